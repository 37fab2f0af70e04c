"""A result in a few plain sentences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxfit.cp._divergence._finding import Limit
from jaxfit.cp._search._bounded import RETURNED_SIZE

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result

_HEADLINES = {
    "optimum": "Verdict: optimum. The best solution found at rank {rank} is a true best fit.",
    "no_optimum": "Verdict: no optimum. The best solution found at rank {rank} has no best fit.",
    "undecided": "Verdict: undecided. The evidence at rank {rank} supports neither answer.",
}


def summary(result: "Result") -> list[str]:
    """The headline, then one paragraph a line."""
    lines = [_HEADLINES[result.verdict].format(rank=result.rank), result.reason]
    if result.limit is not None:
        lines += _divergence(result.limit)
    lines += [_fit_line(result), _agreement(result)]
    return lines + [f"Note: {notice}" for notice in result.notices]


def listed(noun: str, items: Sequence[object], most: int = 8) -> str:
    """Such as 'term 2' or 'terms 0, 1 and 3'."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most} more")
    if len(words) == 1:
        return f"{noun} {words[0]}"
    return f"{noun}s {', '.join(words[:-1])} and {words[-1]}"


def _divergence(limit: Limit) -> list[str]:
    power = {1: "s", 2: "s^2"}.get(limit.exponent, f"s^{limit.exponent:.3g}")  # type: ignore
    return [
        f"At term size s the error is {limit.distance:.8g} + {limit.constant:.3g}/{power}. "
        f"The model returned is the best one whose terms are no larger than {RETURNED_SIZE:g} "
        "times the data.",
        f"Do not interpret {listed('term', limit.terms)} (counting from 0) one by one. Read their "
        "sum, as a shared pattern and its contrasts. Or try another rank, or make a mode "
        "orthogonal or non-negative, or set a bound.",
    ]


def _fit_line(result: "Result") -> str:
    explained = 100 * (1 - result.error**2)
    total = "sum of squares" if result.options.loss == "squares" else "deviance"
    sizes = ", ".join(f"{size:.3g}" for size in result.sizes)
    return (
        f"Error {result.error:.8g} ({explained:.2f}% of the {total} explained). "
        f"Term sizes relative to the data: {sizes}."
    )


def _agreement(result: "Result") -> str:
    starts = result.options.starts
    line = f"{result.agreeing} of {starts} starts led to this solution."
    if result.agreeing < 2:
        return f"{line} A better one may exist: try more starts."
    return line
