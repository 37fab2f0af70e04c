"""What counts as the same term, and as the same error."""

from jaxfit.cp._present._result import Result

# From this congruence on, the field takes two components for the same one, as OpenFluor does.
SAME_TERM = 0.95
# A term that keeps this congruence has not moved: no figure of its loadings would show it.
UNMOVED = 0.999
# An error within this share of the optimum's, or a tenth of this outright, has nothing left to gain.
SETTLED_ERROR = 1e-3


def reached(result: Result) -> float:
    """The error that a solution comes to. With no optimum, the model returned stops short of it."""
    return result.error if result.limit is None else max(result.limit.distance, 0.0)
