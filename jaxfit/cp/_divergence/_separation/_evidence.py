"""The verdict on separation.

The evidence has two parts. In some rows of the factors there is a direction that leaves the other
entries as they are, while it sends some the way in which their loss falls for ever. And the loss on
those others is at a proved minimum, from which that direction still exists.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._arrays import Scalar
from jaxfit.cp._divergence._finding import Finding, Growth, Limit, Verdict, error_of
from jaxfit.cp._divergence._judge import must_have_optimum
from jaxfit.cp._divergence._separation._directions import separating_direction, unseen_directions
from jaxfit.cp._problem._asymptotes import Asymptotes
from jaxfit.cp._problem._contract import khatri_rao
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import full_tensor
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._host import minimise
from jaxfit.cp._solvers._newton._landscape import Local
from jaxfit.cp._tolerances import RUN_OFF, SAME_LIMIT

Mask = Bool[np.ndarray, "*levels"]

_ROUNDS, _STEPS = 4, 40
_ON_THE_WAY = 5  # How far out m is, in the finite model that is handed on.


class _Row(NamedTuple):
    """A `level` of a `mode`, whose row runs off along `direction`."""

    mode: int
    level: int
    direction: Float[np.ndarray, " rank"]


class _Separation(NamedTuple):
    """A `model` with some `rows` sent far out, and the entries that are `separated` with them."""

    model: Model
    rows: list[_Row]
    separated: Mask


def examine_separation(problem: Problem, finding: Finding) -> Finding:
    """Drop the entries that run off, minimise over the rest, and see if they still run off."""
    model = finding.model
    is_curved = any(kind.curved for kind in problem.constraints.kinds)
    if is_curved or must_have_optimum(problem, model):
        return finding
    asymptotes = Asymptotes.of(problem, model.shape)
    if asymptotes is None:
        return finding
    separation = _separate(asymptotes, model, None, RUN_OFF)
    for _ in range(_ROUNDS):
        if not separation.rows:
            break
        before = separation
        model, value, proved = _minimise_the_rest(asymptotes, model, before)
        separation = _separate(asymptotes, model, before, RUN_OFF)
        if not np.array_equal(separation.separated, before.separated):
            continue
        # The whole objective, far out, is the check on all that went before.
        reached = abs(problem.value(separation.model) - value) <= SAME_LIMIT
        if not (proved and reached and value <= finding.value + SAME_LIMIT):
            break
        value = max(value, 0.0)
        finite = _separate(asymptotes, model, before, _ON_THE_WAY).model
        limit = _limit(separation, value)
        return Finding(finite, value, Status.CONVERGED, Verdict.NO_OPTIMUM, limit)
    return finding


def _minimise_the_rest(
    asymptotes: Asymptotes, model: Model, separation: _Separation
) -> tuple[Model, float, bool]:
    """The best model of the other entries, the whole objective's limit, and if that is proved."""
    kept = (asymptotes.weights > 0) & ~separation.separated
    if not kept.any():
        return model, 0.0, True
    rest, infimum = asymptotes.without(separation.separated)
    landscape = _Unseparated(rest, kept, separation.rows)
    solution = minimise(landscape, landscape.drawn_in(model), _STEPS)
    proved = solution.status == Status.CONVERGED and landscape.is_generic(solution.model)
    return solution.model, float(solution.value) + infimum, bool(proved)


def _separate(
    asymptotes: Asymptotes, model: Model, earlier: _Separation | None, depth: float
) -> _Separation:
    """Send each row that can run off along its direction, until its entries are at m = ±`depth`.

    The modes take turns, and the model is linear in each. So the last to move an entry decides it.
    """
    constraints = asymptotes.problem.constraints
    factors = [np.array(factor) for factor in model.factors]
    rows: list[_Row] = []
    separated = np.zeros(model.shape, bool)
    suspects = separated.copy() if earlier is None else earlier.separated
    for n in (n for n in range(len(factors)) if n not in constraints.fixed):
        # An entry that is on the wrong side of zero is not running off, which spares most searches.
        margins = asymptotes.escapes * full_tensor(factors)
        escapes = asymptotes.escapes * ((margins > 0) | suspects)
        # Entries that a later mode will carry off need not be held still by this one.
        counted = (asymptotes.weights > 0) & ~(suspects & _in_later_rows(earlier, n, model.shape))
        design = _design(factors, n)
        for level, (own, signs, margin) in enumerate(_slices(n, counted, escapes, margins)):
            found = separating_direction(design[own], signs[own], n in constraints.nonnegative)
            if found is None:
                continue
            direction, is_moved = found
            moved = np.flatnonzero(own)[is_moved]
            speeds = signs[moved] * (design[moved] @ direction)
            length = np.max((depth / asymptotes.unit - margin[moved]) / speeds, initial=0)
            factors[n][level] += length * direction
            np.moveaxis(separated, n, 0)[level].flat[moved] = True
            rows.append(_Row(n, level, direction))
    return _Separation(Model(factors), rows, separated)


def _in_later_rows(separation: _Separation | None, n: int, shape: tuple[int, ...]) -> Mask:
    later = np.zeros(shape, bool)
    for row in separation.rows if separation else ():
        np.moveaxis(later, row.mode, 0)[row.level] |= row.mode > n
    return later


def _design(factors: list[np.ndarray], n: int) -> Float[np.ndarray, "entries rank"]:
    """What a row of mode n is multiplied by, to give the entries of its slice."""
    return khatri_rao([factor.T for m, factor in enumerate(factors) if m != n]).T


def _slices(n: int, *arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    return zip(*(np.moveaxis(a, n, 0).reshape(a.shape[n], -1) for a in arrays), strict=True)


def _limit(separation: _Separation, value: float) -> Limit:
    """A region for each mode that has such rows, under the term that they move most."""
    regions, terms, factors = [], set(), separation.model.factors
    for n in sorted({row.mode for row in separation.rows}):
        own = [row for row in separation.rows if row.mode == n]
        lengths = np.linalg.norm(_design(list(factors), n), axis=0)
        parts = np.abs([row.direction * lengths for row in own])
        parts /= parts.max(axis=1, keepdims=True)
        terms |= set(np.flatnonzero(parts.max(axis=0) > 1e-9).tolist())
        levels = [tuple(range(len(factor))) for factor in factors]
        levels[n] = tuple(row.level for row in own)
        regions.append(Growth(int(np.argmax(parts.sum(axis=0))), tuple(levels)))
    no_law = math.nan, math.nan
    return Limit(
        error_of(value), *no_law, tuple(sorted(terms)), "separation", regions=tuple(regions)
    )


@dataclass(frozen=True)
class _Unseparated:
    """The landscape of the entries that are `kept`. They leave the `rows` free in some ways."""

    problem: Problem
    kept: Mask
    rows: list[_Row]

    def value(self, model: Model) -> Scalar:
        return self.problem.value(model)

    def retract(self, model: Model) -> Model:
        return Factors(self.problem).retract(model)

    def correct(self, model: Model) -> Model:
        return self.retract(model)  # A sweep would wander along the free directions.

    def local(self, model: Model, value: Scalar) -> Local:
        plain, where, held = Factors(self.problem).local(model, value), spans(model.shape), []
        for row, design in self._designs(model):
            at = where[row.mode].start + row.level
            for direction in unseen_directions(design).T if len(design) else ():
                held.append(np.zeros_like(plain.gradient))
                held[-1][at] = direction * np.sqrt(plain.scale[at].max())
        return replace(
            plain, symmetries=np.concatenate([plain.symmetries, *(h[None] for h in held)])
        )

    def drawn_in(self, model: Model) -> Model:
        """With those rows no longer than the rest, where they would spoil the terms' balance."""
        factors = [np.array(factor) for factor in model.factors]
        for row, design in self._designs(model):
            own, free = factors[row.mode], unseen_directions(design)
            run = free @ (free.T @ own[row.level])
            typical = np.median(np.linalg.norm(own, axis=1))
            if row.mode not in self.problem.constraints.nonnegative or not len(design):
                own[row.level] -= run * (1 - min(1, typical / (np.linalg.norm(run) or 1)))
        return Model(factors)

    def is_generic(self, model: Model) -> bool:
        """Whether those rows are free because too few entries hold them, and not by a coincidence.

        Otherwise the least change in another factor would bring them to bear on the entries kept.
        """
        linear = len(self.problem.constraints.fixed) == len(model.shape) - 1
        return linear or all(
            len(design) + unseen_directions(design).shape[1] == model.rank
            for _, design in self._designs(model)
        )

    def _designs(self, model: Model) -> Iterator[tuple[_Row, np.ndarray]]:
        whole = {n: _design(list(model.factors), n) for n in {row.mode for row in self.rows}}
        for row in self.rows:
            yield row, whole[row.mode][self.kept.take(row.level, row.mode).ravel()]
