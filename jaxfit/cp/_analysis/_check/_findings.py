"""What `check` returns."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

from jaxfit._labelled._given import GivenModel
from jaxfit._table import Table, cell
from jaxfit.cp._analysis._check import _words
from jaxfit.cp._analysis._check._thresholds import (
    SAME_TERM,
    SETTLED_ERROR,
    SETTLED_SHARE,
    UNMOVED,
    reached,
)
from jaxfit.cp._analysis._tabular import Tabular
from jaxfit.cp._present._caution_words import known_cautions
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import Terms


@dataclass(frozen=True, eq=False)
class Check(Tabular):
    """What is known of a model from elsewhere. Its terms keep their order, and count from 0.

    Attributes:
        error: The model's own, on these data.
        continued: The result that it leads to.
        best: The best result, with fresh starts too.
        congruences: Each term's with its partner in `best`, or 0 if it has none. Scores that were
            refitted have no part in it.
        partners: Those terms of `best`.
        moves, successors: The same two, for `continued`.
        beaten: Whether fresh starts found a better solution. None if none were tried.
        data_differ: Whether the model fits so badly that it is probably of other data.
        stored_error: If the scores were on another scale and so were refitted, the error before.
        doubts: The signs that the model was fitted under other settings than these.
        notes: What was decided in lining it up.
        given: The model, on the levels that it shares with the data.
        aligned: Its terms, with any refitted scores, in the order and signs of those of `best`.
        x: The data on those levels, for any further analysis of `best`.
    """

    error: float
    continued: Result = field(repr=False)
    best: Result = field(repr=False)
    congruences: tuple[float, ...]
    partners: tuple[int | None, ...]
    moves: tuple[float, ...]
    successors: tuple[int | None, ...] = field(repr=False)
    beaten: bool | None
    data_differ: bool
    stored_error: float | None = field(repr=False)
    doubts: tuple[str, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    given: GivenModel = field(repr=False)
    aligned: Terms = field(repr=False)
    x: Any = field(repr=False)

    @property
    def converged(self) -> bool | None:
        """Whether it is at an optimum. None where these data and settings cannot show that."""
        if self._stays:
            return {"optimum": True, "no_optimum": False}.get(self.continued.verdict)
        return None if self.data_differ or self.doubts else False

    @property
    def cautions(self) -> tuple[tuple[str, ...], ...]:
        """For each term, its partner's cautions, and "differs" if it is not that partner's like."""
        return tuple(map(self._cautions, range(self.given.rank)))

    @property
    def readable(self) -> tuple[bool, ...] | None:
        """For each term, whether it has no caution. None if the terms cannot be judged."""
        if self.data_differ or self.best.verdict == "undecided":
            return None
        return tuple(not own for own in self.cautions)

    @property
    def table(self) -> Table:
        columns = zip(self.moves, self.congruences, self.partners, strict=True)
        rows = [
            (
                str(r),
                cell(move, ".3f"),
                cell(congruence, ".3f"),
                cell(partner, "d"),
                _words.reading(self, r),
            )
            for r, (move, congruence, partner) in enumerate(columns)
        ]
        header = ("term", "with continued", "with best", "term of best", "reading")
        return Table(header, rows, [_words.KEY])

    @property
    def _stays(self) -> bool:
        """Whether going on changes neither its terms nor its error to speak of."""
        # Under a ridge, going on can also raise the error.
        least = reached(self.continued)
        is_level = abs(self.error - least) <= SETTLED_SHARE * least + SETTLED_ERROR
        moves = (move for move, own in zip(self.moves, self.given.weights, strict=True) if own)
        return is_level and min(moves) >= UNMOVED

    @property
    def _passes(self) -> bool:
        return bool(self.converged and self.beaten is False and all(self.readable or [False]))

    def _cautions(self, r: int) -> tuple[str, ...]:
        if not self.given.weights[r]:
            return ("dead",)
        partner, successor = self.partners[r], self.successors[r]
        if successor is not None and "diverges" in known_cautions(self.continued)[successor]:
            return ("diverges",)
        if partner is None or self.congruences[r] < SAME_TERM:
            return ("differs",)
        return known_cautions(self.best)[partner]

    def __str__(self) -> str:
        words = _words.account(self)
        answers = "\n".join(f"{k}. {' '.join(pair)}" for k, pair in enumerate(words.answers, 1))
        parts = words.headline, answers, self.table, f"Next: {words.next_step}"
        return "\n\n".join([*map(str, parts), *filter(None, ["\n".join(words.notes)])])

    def _repr_html_(self) -> str:
        words = _words.account(self)
        answers = "".join(
            f"<li><strong>{escape(question)}</strong> {escape(answer)}</li>"
            for question, answer in words.answers
        )
        return (
            f"<p><strong>{escape(words.headline)}</strong></p><ol>{answers}</ol>"
            f"{self.table._repr_html_()}<p><strong>Next:</strong> {escape(words.next_step)}</p>"
            + "".join(f"<p>{escape(note)}</p>" for note in words.notes)
        )
