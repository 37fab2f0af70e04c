"""Refusing, before anything is allocated, data that this machine cannot hold."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jaxfit._errors import InputError
from jaxfit._memory import address_space_left

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_MEMORY = 64e9  # where the system does not say


def memory_limit() -> float:
    """The bytes that data may take: half the memory, since a fit needs a working copy."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(path).read_bytes()))
    return min(min(sizes, default=_ASSUMED_MEMORY), address_space_left()) / 2


def require_bytes(needed: float, what: str, remedy: str) -> None:
    """Refuse `what` if it needs more than the limit."""
    limit = memory_limit()
    if needed > limit:
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, and the limit is "
            f"{limit / 1e9:,.1f} GB (half of what this process may use). {remedy}"
        )


def require_room(shape: Sequence[int], what: str, remedy: str = "Use a part of it.") -> None:
    """Refuse a float64 array of this shape if it is over the limit."""
    cells = math.prod(map(float, shape))
    size = " x ".join(map(str, shape))
    require_bytes(8 * cells, f"{what}, with {size} = {cells:.3g} cells,", remedy)
