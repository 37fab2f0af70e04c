"""A result in a few plain sentences."""

from typing import TYPE_CHECKING

from jaxfit.cp._divergence._finding import Limit
from jaxfit.cp._search._bounded import RETURNED_SIZE
from jaxfit.cp._search._search import ENOUGH_AGREEING
from jaxfit.cp._tolerances import EXACT

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result

_UNDECIDED = "Verdict: undecided. The evidence at rank {rank} supports neither answer."
_HEADLINES = {
    ("optimum", "local"): (
        "Verdict: optimum. The best solution found at rank {rank} is a local minimum."
    ),
    ("optimum", "global"): "Verdict: optimum. A best fit is proved to exist at rank {rank}.",
    ("no_optimum", "local"): (
        "Verdict: no optimum. The best solution found at rank {rank} is a limit, and not a fit."
    ),
    ("no_optimum", "global"): "Verdict: no optimum. No best fit exists at rank {rank}.",
}
_LOCAL = "The verdict is local: a better solution, with another verdict, is not ruled out."


def summary(result: "Result") -> list[str]:
    """The headline, then one paragraph a line."""
    headline = _HEADLINES.get((result.verdict, result.scope), _UNDECIDED)
    lines = [headline.format(rank=result.rank), result.reason]
    if result.scope == "local" and result.verdict != "undecided":
        lines[-1] += f" {_LOCAL}"
    if result.limit is not None:
        lines += [_divergence(result.limit), result._advice(result.limit)]
    lines += [_fit_line(result), _agreement(result)]
    return lines + [f"Note: {notice}" for notice in result.notices]


def _divergence(limit: Limit) -> str:
    law = f"The error falls towards {limit.distance:.8g}."
    if limit.has_law:
        power = {1: "s", 2: "s^2"}.get(limit.exponent, f"s^{limit.exponent:.3g}")  # type: ignore
        law = f"At term size s the error is {limit.distance:.8g} + {limit.constant:.3g}/{power}"
        law += f", from a size of about {limit.holds_from:g} on." if limit.holds_from else "."
    return (
        f"{law} The model returned is the best one whose terms are no larger than "
        f"{RETURNED_SIZE:g} times the data."
    )


def _fit_line(result: "Result") -> str:
    explained = 100 * (1 - result.error**2)
    total = "sum of squares" if result.options.loss_kind.least_squares else "deviance"
    sizes = ", ".join(f"{size:.3g}" for size in result.sizes)
    return (
        f"Error {result.error:.8g} ({explained:.2f}% of the {total} explained). "
        f"Term sizes relative to the data: {sizes}."
    )


def _agreement(result: "Result") -> str:
    starts = result.options.starts
    line = f"{result.agreeing} of {starts} starts led to this solution."
    if result.agreeing < ENOUGH_AGREEING and result.error > EXACT:
        return f"{line} That is too few to trust. A better one may exist: try more starts."
    return line
