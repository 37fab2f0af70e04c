"""A result in words: the answer, a row for each term, the next step, and then the evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from jaxfit._table import Table, cell
from jaxfit.cp._divergence._finding import Limit
from jaxfit.cp._present._caution_words import readings, unsupported_notes
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._next_step import next_step
from jaxfit.cp._search._bounded import RETURNED_SIZE
from jaxfit.cp._search._schedule import ENOUGH_AGREEING
from jaxfit.cp._tolerances import EXACT

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result

_UNDECIDED = "The evidence at rank {rank} supports neither answer."
_MEANINGS = {
    ("optimum", "local"): "The best solution found at rank {rank} is a local minimum.",
    ("optimum", "global"): "A best fit is proved to exist at rank {rank}.",
    ("no_optimum", "local"): "The best solution found at rank {rank} is a limit, and not a fit.",
    ("no_optimum", "global"): "No best fit exists at rank {rank}.",
}
_LOCAL = "The verdict is local: a better solution, with another verdict, is not ruled out."


@dataclass(frozen=True)
class Summary:
    """What a terminal, a notebook and a report say of a result, in this order."""

    headline: str
    terms: Table
    next_step: str
    evidence: tuple[str, ...]
    shares: Table | None = None

    def __str__(self) -> str:
        parts = self.headline, self.terms, f"Next: {self.next_step}", "\n".join(self.evidence)
        return "\n\n".join(map(str, filter(None, (*parts, self.shares))))

    def _repr_html_(self) -> str:
        return (
            f"<p><strong>{escape(self.headline)}</strong></p>{self.terms._repr_html_()}"
            f"<p><strong>Next:</strong> {escape(self.next_step)}</p>"
            + "".join(f"<p>{escape(line)}</p>" for line in self.evidence)
            + (self.shares._repr_html_() if self.shares else "")
        )


def summary(
    result: "Result", names: Sequence[str] = (), unreplicated: Sequence[int] | None = None
) -> Summary:
    """The terms may have `names`. If they were tested on halves, some may be `unreplicated`."""
    figures = zip(result.weights, result.sizes, readings(result, unreplicated or ()), strict=True)
    rows = [
        (names[r] if names else str(r), cell(weight, ".6g"), cell(size, ".3g"), reading)
        for r, (weight, size, reading) in enumerate(figures)
    ]
    but = f" The halves disagree on {listed('term', unreplicated)}." if unreplicated else ""
    return Summary(
        headline=f"Verdict: {result.verdict.replace('_', ' ')}. {_answer(result)}{but}",
        terms=Table(("term", "weight", "size", "reading"), rows),
        next_step=next_step(result, unreplicated),
        evidence=tuple(_evidence(result)),
        shares=result._shares(names),
    )


def _meaning(result: "Result") -> str:
    return _MEANINGS.get((result.verdict, result.scope), _UNDECIDED).format(rank=result.rank)


def _answer(result: "Result") -> str:
    if result.readable is None or result.verdict == "undecided":
        return _meaning(result)
    count, rank = sum(result.readable), result.rank
    if rank == 1:
        return f"The one term {'can' if count else 'cannot'} be read."
    if count == rank:
        return "Both terms can be read." if rank == 2 else f"All {rank} terms can be read."
    if rank == 2 and not count:
        return "Neither term can be read."
    return f"{count or 'None'} of the {rank} terms can be read."


def _evidence(result: "Result") -> Iterator[str]:
    meaning = [] if _answer(result) == _meaning(result) else [_meaning(result)]
    is_local = result.scope == "local" and result.verdict != "undecided"
    yield " ".join([*meaning, result.reason, *[_LOCAL] * is_local])
    if result.limit is not None:
        yield _divergence(result.limit)
    yield f"{_fit_line(result)} {_agreement(result)}"
    yield from (f"Note: {note}" for note in (*result.notices, *unsupported_notes(result)))


def _divergence(limit: Limit) -> str:
    law = f"The error falls towards {limit.distance:.8g}."
    if limit.has_law:
        power = {1: "s", 2: "s^2"}.get(limit.exponent, f"s^{limit.exponent:.3g}")  # type: ignore
        law = f"At term size s the error is {limit.distance:.8g} + {limit.constant:.3g}/{power}."
        if limit.holds_from:
            law += f" That was seen to hold only from a size of {limit.holds_from:g} on."
    return (
        f"{law} The model returned is the best one whose terms are no larger than "
        f"{RETURNED_SIZE:g} times the data."
    )


def _fit_line(result: "Result") -> str:
    explained = 100 * (1 - result.error**2)
    total = "sum of squares" if result.options.loss_kind.least_squares else "deviance"
    return (
        f"Error {result.error:.8g} ({explained:.2f}% of the {total} explained). "
        "A term's size is its norm over that of the data."
    )


def _agreement(result: "Result") -> str:
    starts = result.options.starts
    line = f"{result.agreeing} of {starts} starts led to this solution."
    if result.agreeing < ENOUGH_AGREEING and result.error > EXACT:
        return f"{line} That is too few to trust: a better one may exist."
    return line
