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
from jaxfit.cp._problem._contract import khatri_rao
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._runaways import Runaways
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


class _Pushed(NamedTuple):
    """A `model` with some `rows` sent far out, and the entries that are `gone` with them."""

    model: Model
    rows: list[_Row]
    gone: Mask


def examine_separation(problem: Problem, finding: Finding) -> Finding:
    """Drop the entries that run off, minimise over the rest, and see if they still run off."""
    model, curved = finding.model, any(kind.curved for kind in problem.constraints.kinds)
    if curved or must_have_optimum(problem, model):
        return finding
    if (runaways := Runaways.of(problem, model.shape)) is None:
        return finding
    pushed = _push(runaways, model, None, RUN_OFF)
    for _ in range(_ROUNDS):
        if not pushed.rows:
            break
        before, value, proved = pushed, 0.0, True
        if (runaways.weights * ~before.gone).any():
            rest, floor = runaways.without(before.gone)
            landscape = _Rest(rest, runaways.weights * ~before.gone > 0, before.rows)
            solution = minimise(landscape, landscape.drawn_in(model), _STEPS)
            model, value = solution.model, float(solution.value) + floor
            proved = solution.status == Status.CONVERGED and landscape.is_generic(model)
        pushed = _push(runaways, model, before, RUN_OFF)
        if not np.array_equal(pushed.gone, before.gone):
            continue
        # The whole objective, far out, is the check on all that went before.
        reached = abs(problem.value(pushed.model) - value) <= SAME_LIMIT
        if not (proved and reached and value <= finding.value + SAME_LIMIT):
            break
        near = _push(runaways, model, before, _ON_THE_WAY).model
        limit = _limit(pushed, max(value, 0.0))
        return Finding(near, max(value, 0.0), Status.CONVERGED, Verdict.NO_OPTIMUM, limit)
    return finding


def _push(runaways: Runaways, model: Model, earlier: _Pushed | None, depth: float) -> _Pushed:
    """Send each row that can run off along its direction, until its entries are at m = ±`depth`.

    The modes take turns, and the model is linear in each. So the last to move an entry decides it.
    """
    factors, constraints = [np.array(f) for f in model.factors], runaways.problem.constraints
    rows, gone = [], np.zeros(model.shape, bool)
    suspects = gone.copy() if earlier is None else earlier.gone
    for n in (n for n in range(len(factors)) if n not in constraints.fixed):
        # An entry that is on the wrong side of zero is not running off, which spares most searches.
        margins = runaways.escapes * full_tensor(factors)
        escapes = runaways.escapes * ((margins > 0) | suspects)
        counted = (runaways.weights > 0) & ~(suspects & _in_later_rows(earlier, n, model.shape))
        design = _design(factors, n)
        for level, (own, ways, margin) in enumerate(_slices(n, counted, escapes, margins)):
            found = separating_direction(design[own], ways[own], n in constraints.nonnegative)
            if found is not None:
                direction, moved = found[0], np.flatnonzero(own)[found[1]]
                speeds = ways[moved] * (design[moved] @ direction)
                length = np.max((depth / runaways.unit - margin[moved]) / speeds, initial=0)
                factors[n][level] += length * direction
                np.moveaxis(gone, n, 0)[level].flat[moved] = True
                rows.append(_Row(n, level, direction))
    return _Pushed(Model(factors), rows, gone)


def _in_later_rows(pushed: _Pushed | None, n: int, shape: tuple[int, ...]) -> Mask:
    later = np.zeros(shape, bool)
    for row in pushed.rows if pushed else ():
        np.moveaxis(later, row.mode, 0)[row.level] |= row.mode > n
    return later


def _design(factors: list[np.ndarray], n: int) -> Float[np.ndarray, "entries rank"]:
    """What a row of mode n is multiplied by, to give the entries of its slice."""
    return khatri_rao([factor.T for m, factor in enumerate(factors) if m != n]).T


def _slices(n: int, *arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    return zip(*(np.moveaxis(a, n, 0).reshape(a.shape[n], -1) for a in arrays), strict=True)


def _limit(pushed: _Pushed, value: float) -> Limit:
    """A region for each mode that has such rows, under the term that they move most."""
    regions, terms, factors = [], set(), pushed.model.factors
    for n in sorted({row.mode for row in pushed.rows}):
        own = [row for row in pushed.rows if row.mode == n]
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
class _Rest:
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
