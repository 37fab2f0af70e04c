"""How much more memory this process may map, under a limit such as `ulimit -v`."""

import math
import mmap

from jaxfit._errors import InputError


def address_space_left() -> float:
    """In bytes. Infinite with no limit, or where the system does not say what is in use."""
    try:
        import resource

        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        with open("/proc/self/statm") as usage:  # noqa: PTH123
            mapped = int(usage.read().split()[0]) * mmap.PAGESIZE
    except (ImportError, OSError):
        return math.inf
    return math.inf if limit == resource.RLIM_INFINITY else max(limit - mapped, 0)


def require_address_space(needed: float, what: str) -> None:
    """XLA ends the process when it cannot allocate, so this must be asked beforehand."""
    if needed > (left := address_space_left()):
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB more memory, and this process's limit "
            f"(ulimit -v) leaves {left / 1e9:,.1f} GB. Raise that limit, or use a part of the data."
        )
