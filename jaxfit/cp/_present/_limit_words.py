"""What is said of each kind of limit."""

from collections.abc import Callable
from typing import NamedTuple

from jaxfit.cp._divergence._finding import Limit
from jaxfit.cp._present._listed import listed
from jaxfit.cp._search._data import Data


class Words(NamedTuple):
    """The `reason` that there is no optimum, and `advice` on what to read and what to change."""

    reason: Callable[[Limit, Data], str]
    advice: Callable[[Limit], str]


def _cancelling_reason(limit: Limit, _: Data) -> str:
    return (
        f"{listed('Term', limit.terms)} grow for ever and cancel each other, while the error "
        "creeps down to a limit that no finite model reaches."
    )


def _cancelling_advice(limit: Limit) -> str:
    return (
        f"Do not interpret {listed('term', limit.terms)} (counting from 0) one by one. Read their "
        "sum, as a shared pattern and its contrasts. Or try another rank, or make a mode "
        "orthogonal or non-negative, or set a bound."
    )


# By `Limit.kind`.
LIMIT_WORDS = {
    "cancelling": Words(_cancelling_reason, _cancelling_advice),
}
