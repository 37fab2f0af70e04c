"""When an analysis of many fits must end."""

import math
import time
from typing import Any

from jaxfit._errors import finite_number


class Deadline:
    """`time_limit` seconds from now, or never."""

    def __init__(self, time_limit: Any) -> None:
        seconds = math.inf if time_limit is None else finite_number("time_limit", time_limit)
        self.at = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self.at - time.monotonic()

    @property
    def has_passed(self) -> bool:
        return self.left <= 0
