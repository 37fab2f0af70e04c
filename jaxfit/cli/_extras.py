"""The analyses after a fit. Each is announced, keeps to the time limit, and can be skipped."""

import argparse
import time
from collections.abc import Callable
from typing import TypeVar

from jaxfit.cli import _output

T = TypeVar("T")


class Extras:
    """One that was asked for has the whole of --time-limit. The others share what is left of it."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.interrupted = False

    def run(self, name: str, analysis: Callable[..., T], asked: bool = True) -> T | None:
        """`analysis` takes `progress` and `time_limit`. None if it was skipped."""
        args, limit = self.args, self.args.time_limit
        if limit is not None and not asked:
            limit -= time.monotonic() - args.began
        if self.interrupted:
            return None
        if limit is not None and limit <= 0:
            _output.say(args, "", f"The time limit has passed, so there is no time for {name}.")
            return None
        saved = f"The fit is saved in {args.out}. " if args.out else ""
        try:
            _output.say(args, "", f"{saved}Running {name}, which Ctrl-C skips.")
            return analysis(progress=_output.progress(), time_limit=limit)
        except KeyboardInterrupt:
            self.interrupted = True
            _output.say(args, "", f"Skipped {name}, and any further fits.")
            return None

    def finish(self) -> None:
        """Once everything is written, end as an interrupted command does."""
        if self.interrupted:
            raise KeyboardInterrupt
