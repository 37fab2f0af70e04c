"""How alike two models are, whatever the order, scale and signs of their columns."""

from collections.abc import Collection, Sequence
from dataclasses import InitVar, dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import axis_order
from jaxfit._labelled._tensor import Mode, mode_index
from jaxfit._table import Table
from jaxfit.cp._analysis._shared_axes import named_modes, needs_interpolation, on_levels, overlap
from jaxfit.cp._analysis._tabular import Tabular, cell
from jaxfit.cp._families._table import family_of
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._terms import Terms, column_lengths
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._views import Views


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
    notes: tuple[str, ...] = ()
    second: InitVar[Terms | None] = None

    def __post_init__(self, second: Terms | None) -> None:
        vars(self)["_second"] = second  # Not a field, so that `asdict` still gives JSON.

    @property
    def aligned(self) -> Terms:
        """The second model, with the first's modes, levels, order of terms and signs.

        Term r is the partner of the first's term r, or zero if that has none. Terms with no
        partner follow. Loadings are NaN beyond the ends of an axis that was interpolated.
        """
        return vars(self).get("_second")  # type: ignore  # The first release pickled none.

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
        return Table(("first", "second", "congruence", *self.modes), rows, [*notes, *self.notes])


def compare(a: Any, b: Any, *, ignore: int | str | None = None) -> Similarity:
    """Pair the terms of two models, so that the sum of their congruences is greatest.

    The congruence of two terms is the cosine between them. The score is that sum over the larger
    number of terms, so a term with no partner counts as 0. Terms that are zero are left out.
    Modes are lined up by name and levels by label. Where a numeric axis has another grid, `b` is
    interpolated at the levels of `a`, and they are compared over the range that both cover.

    Args:
        a, b: Results, or anything that `as_terms` takes. Their ranks may differ. A PARAFAC2
            model is compared by its scores and loadings, since its rows have no common profiles.
        ignore: A mode to leave out, such as the samples of two batches. Signs then do not count.
    """
    families = family_of(a), family_of(b)
    one, other = families[0].terms(a), families[1].terms(b)
    modes, given = named_modes(a, len(one.factors)), named_modes(b, len(other.factors))
    skipped = {n for family in families for n in family.rotating}
    if ignore is not None:
        skipped.add(mode_index("ignore", ignore, modes))
    views, theirs = families[0].views_of(a), families[1].views_of(b)
    is_coupled = views.are_several or theirs.are_several
    if is_coupled and (views != theirs or axis_order(given, modes) != list(range(len(modes)))):
        raise InputError(
            "A coupled model can be compared only with one of the same views, in the same order. "
            "For one tensor, compare result.views[name]."
        )
    return similarity(one, other, skipped, modes, given, views)


def similarity(
    one: Terms,
    other: Terms,
    skipped: Collection[int],
    modes: Sequence[Mode],
    given: Sequence[Mode],
    views: Views | None = None,
) -> Similarity:
    """Over all but the `skipped` among the `modes` of `one`. Those of `other` are as `given`."""
    from scipy.optimize import linear_sum_assignment

    kept = [n for n in range(len(modes)) if n not in skipped]
    views = views or Views.whole(len(modes))
    both = _shares_in_both(views, one, other)
    other, notes = _lined_up(other, given, one, modes, kept)
    live = [np.flatnonzero(terms.weights).tolist() for terms in (one, other)]
    cosines = np.array([_cosines(one.factors[n], other.factors[n]) for n in kept])
    by_mode = np.ones((len(modes), *cosines.shape[1:]))
    by_mode[kept] = cosines
    parts = both * views.products(by_mode)
    # A mode that is left out may change the sign of the views that read it.
    parts = parts if set(skipped) <= set(views.common) else np.abs(parts)
    products = np.abs(parts.sum(axis=0)) if skipped else parts.sum(axis=0)
    by_mode[list(skipped)] = 0
    by_mode[list(views.carriers())] *= both
    rows, columns = linear_sum_assignment(products[live[0]][:, live[1]], maximize=True)
    pairs = [(live[0][i], live[1][j]) for i, j in zip(rows, columns, strict=True)]
    matches = [Match(p, float(products[p]), tuple(abs(cosines[:, *p]).tolist())) for p in pairs]
    most = max(map(len, live))
    return Similarity(
        score=sum(match.congruence for match in matches) / most if most else 1.0,
        matches=tuple(matches),
        unmatched=tuple(tuple(sorted({*live[k]} - {p[k] for p in pairs})) for k in (0, 1)),
        modes=tuple(modes[n].name for n in kept),
        notes=tuple(notes),
        second=_in_order(other, len(one.weights), pairs, by_mode, views),
    )


def _shares_in_both(views: Views, one: Terms, other: Terms) -> np.ndarray:
    """For each view and each pair of terms, the geometric mean of their shares in that view."""
    if not views.are_several:
        return np.ones((1, 1, 1))
    first, second = (views.part_sizes(Model(terms.factors)) for terms in (one, other))
    return first[:, :, None] * second[:, None]


def check_labels(one: Mode, other: Mode) -> None:
    """Refuse two modes of one length that are both labelled, and differently."""
    for i in range(len(one.labels) if one.labels and other.labels else 0):
        if one.label(i) != other.label(i):
            raise InputError(
                f"The labels of {one.name} differ at level {i}: {one.label(i)!r} against "
                f"{other.label(i)!r}. Put the modes and their levels in the same order."
            )


def _lined_up(
    other: Terms, given: Sequence[Mode], one: Terms, modes: Sequence[Mode], kept: list[int]
) -> tuple[Terms, list[str]]:
    """`other` on the modes and levels of `one`, and a note on each axis that was interpolated."""
    first, second = (tuple(map(len, terms.factors)) for terms in (one, other))
    refusal = InputError(
        f"The models have shapes {first} and {second}. They must match, apart from numeric axes "
        "and one mode that ignore= may leave out."
    )
    if len(first) != len(second):
        raise refusal
    order, notes = axis_order(given, modes), []
    factors = [other.factors[m] for m in order]
    for n in kept:
        theirs = given[order[n]]
        if needs_interpolation(theirs, modes[n]):
            low, high = overlap(theirs.labels or (), modes[n].labels or ())
            notes.append(
                f"The second model was interpolated in {modes[n].name}, and compared from "
                f"{low:g} to {high:g}."
            )
        elif len(factors[n]) != first[n]:
            raise refusal
        factors[n] = on_levels(factors[n], theirs, modes[n])
    return Terms(other.weights, tuple(factors)), notes


def _cosines(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between each column of `one` and each of `other`, over the levels that `other` has."""
    covered = ~np.isnan(other).any(axis=1)
    one, other = one[covered], other[covered]
    lengths = np.outer(column_lengths(one), column_lengths(other))
    return np.clip(one.T @ other / np.where(lengths > 0, lengths, 1), -1, 1)


def _in_order(
    other: Terms, rank: int, pairs: list[tuple[int, int]], overlaps: np.ndarray, views: Views
) -> Terms:
    """`other` with each term in its partner's place, and as near to its signs as it can be."""
    partners, count = dict(pairs), len(other.weights)
    factors = [factor.copy() for factor in other.factors]
    for pair in pairs:
        signs = views.agreeing_signs(overlaps[:, *pair, None])
        for factor, sign in zip(factors, signs, strict=True):
            factor[:, pair[1]] *= sign
    spare = [r for r in np.flatnonzero(other.weights).tolist() if r not in partners.values()]
    order = [partners.get(r, count) for r in range(rank)] + spare  # Column `count` is padding.
    padded = (np.pad(factor, ((0, 0), (0, 1)))[:, order] for factor in factors)
    return Terms(np.append(other.weights, 0)[order], tuple(padded))
