"""What counts as the same term, as the same error, and as a far worse one."""

from jaxfit.cp._present._result import Result

# From this congruence on, the field takes two components for the same one, as OpenFluor does.
SAME_TERM = 0.95
# A term that keeps this congruence has not moved: no figure of its loadings would show it.
UNMOVED = 0.999
# An error has nothing left to gain within this share of the optimum's. That of an exact fit is
# zero, which no tool reaches, so a little is allowed outright.
SETTLED_SHARE, SETTLED_ERROR = 1e-3, 1e-4
# A model fits far worse than it should if it misses this share of what can be explained, or the
# smaller share at several times the error. In a swamp, a fit that stops early misses far less.
_MUCH, _SOME, _SEVERAL_TIMES = 0.1, 0.02, 3


def is_far_worse(error: float, finished: float) -> bool:
    missed, explained = error**2 - finished**2, 1 - finished**2
    return missed > explained * (_SOME if error > _SEVERAL_TIMES * finished else _MUCH)


def reached(result: Result) -> float:
    """The error that a solution comes to. With no optimum, the model returned stops short of it."""
    return result.error if result.limit is None else max(result.limit.distance, 0.0)
