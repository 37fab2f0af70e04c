"""How alike two models are, whatever the order, scale and signs of their columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._table import Table
from jaxfit._tensor import Mode, mode_index
from jaxfit.cp._analysis._tabular import Tabular, cell
from jaxfit.cp._analysis._terms import Terms, as_terms
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._summary import listed


@dataclass(frozen=True)
class Match:
    """Two `terms`, one of each model: their `congruence`, and their columns' absolute `cosines`."""

    terms: tuple[int, int]
    congruence: float
    cosines: tuple[float, ...]


@dataclass(frozen=True)
class Similarity(Tabular):
    """The `score`, the `matches` behind it, and each model's `unmatched` terms."""

    score: float
    matches: tuple[Match, ...]
    unmatched: tuple[tuple[int, ...], ...]
    modes: tuple[str, ...]

    @property
    def table(self) -> Table:
        rows = [
            [*map(str, m.terms), *(cell(value, ".4f") for value in (m.congruence, *m.cosines))]
            for m in self.matches
        ]
        notes = [f"Score {self.score:.4f}, where 1 means the same loadings."] + [
            f"No match for {listed('term', terms)} of the {which} model."
            for which, terms in zip(("first", "second"), self.unmatched, strict=True)
            if terms
        ]
        return Table(("first", "second", "congruence", *self.modes), rows, notes)


def compare(a: Any, b: Any, *, ignore: int | str | None = None) -> Similarity:
    """Pair the terms of two models, so that the sum of their congruences is greatest.

    The congruence of two terms is the cosine between them. The score is that sum over the larger
    number of terms, so a term with no partner counts as 0. Terms that are zero are left out.

    Args:
        a, b: Results, or anything that `as_terms` takes. Their ranks may differ.
        ignore: A mode to leave out, such as the samples of two batches. Signs then do not count.
    """
    from scipy.optimize import linear_sum_assignment

    one, other = as_terms(a), as_terms(b)
    modes = _modes(a, one)
    skipped = None if ignore is None else mode_index("ignore", ignore, modes)
    kept = [n for n in range(len(modes)) if n != skipped]
    _check_shapes(one, other, kept)
    for n in kept:
        check_labels(modes[n], _modes(b, other)[n])
    live = [np.flatnonzero(terms.weights).tolist() for terms in (one, other)]
    cosines = np.clip([one.factors[n].T @ other.factors[n] for n in kept], -1, 1)
    products = np.prod(cosines if skipped is None else np.abs(cosines), axis=0)
    rows, columns = linear_sum_assignment(products[live[0]][:, live[1]], maximize=True)
    pairs = [(live[0][i], live[1][j]) for i, j in zip(rows, columns, strict=True)]
    matches = [Match(p, float(products[p]), tuple(abs(cosines[:, *p]).tolist())) for p in pairs]
    most = max(map(len, live))
    return Similarity(
        score=sum(match.congruence for match in matches) / most if most else 1.0,
        matches=tuple(matches),
        unmatched=tuple(tuple(sorted({*live[k]} - {p[k] for p in pairs})) for k in (0, 1)),
        modes=tuple(modes[n].name for n in kept),
    )


def check_labels(one: Mode, other: Mode) -> None:
    """Refuse two modes of one length that are both labelled, and differently."""
    for i in range(len(one.labels) if one.labels and other.labels else 0):
        if one.label(i) != other.label(i):
            raise InputError(
                f"The labels of {one.name} differ at level {i}: {one.label(i)!r} against "
                f"{other.label(i)!r}. Put the modes and their levels in the same order."
            )


def _modes(model: Any, terms: Terms) -> tuple[Mode, ...]:
    unnamed = tuple(Mode(f"mode {n}") for n in range(len(terms.factors)))
    return model.modes if isinstance(model, Result) else unnamed


def _check_shapes(one: Terms, other: Terms, kept: list[int]) -> None:
    first, second = (tuple(map(len, terms.factors)) for terms in (one, other))
    if len(first) != len(second) or any(first[n] != second[n] for n in kept):
        raise InputError(
            f"The models have shapes {first} and {second}. They must match, apart from one mode "
            "that ignore= may leave out."
        )
