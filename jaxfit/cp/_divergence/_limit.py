"""Minimise the limit model, and read from it the law by which the error falls."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxfit.cp._divergence._chart import Chart
from jaxfit.cp._divergence._curves import Curve, moved_to, to_layout, to_model, to_nodes, to_point
from jaxfit.cp._divergence._finding import Block, Limit
from jaxfit.cp._divergence._roots import half_range, tightest_roots
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import peak_signs
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.cp._solvers._newton._host import minimise
from jaxfit.cp._tolerances import (
    CLEAR_OF_EXACT,
    EXACT,
    EXACT_GAP,
    EXACT_SPREAD,
    MODERATE_LIMIT,
    SLOPE_NOISE,
    SLOPE_ROUNDING,
    SPREAD_OVER_RESOLUTION,
    UNABSORBED,
)

_STEPS = 60


class Descent(NamedTuple):
    """Where Newton ended, on a set of curves."""

    curves: list[Curve]
    value: float
    status: Status


class _Law(NamedTuple):
    """One group's. A constant that is lost in rounding is given as zero."""

    exponent: float
    constant: float


def descend(problem: Problem, curves: Sequence[Curve], steps: int = _STEPS) -> Descent:
    solution = minimise(Chart(problem, to_layout(curves)), to_point(curves), steps)
    status = Status(int(solution.status))
    return Descent(moved_to(curves, solution.model), float(solution.value), status)


def law_at(problem: Problem, limit: Descent, confined: bool = False) -> Limit | None:
    """The law, if this minimum of the limit model beats all the finite models near it."""
    groups = [n for n, curve in enumerate(limit.curves) if len(curve.terms) > 1]
    exact = abs(limit.value) <= EXACT**2
    # A flat minimum is a family of equal limits, unless the limit model is diverging in its turn,
    # or entries are running off under a loss that levels off.
    flat = limit.status == Status.FLAT and not exact and (confined or _is_moderate(limit.curves))
    if limit.status != Status.CONVERGED and not (flat and problem.loss.coercive):
        return None
    if limit.value < 0 and not exact:  # A user's loss whose least value was misjudged.
        return None
    # In a view where the terms stay finite, the error moves in proportion to the gaps between the
    # roots. So unless it is zero, it is lower on one side of the limit.
    is_partial = [bool(limit.curves[n].roles.finite) for n in groups]
    if not groups or (any(is_partial) and not exact):
        return None
    if exact:
        ways = (_partial_law if partial else _exact_law for partial in is_partial)
        laws = [way(problem, limit, n) for way, n in zip(ways, groups, strict=True)]
    else:
        lifted = _lifted(limit.curves)
        gradient = expand(problem, lifted).gradient
        laws = [_group_law(problem, limit, n, lifted, gradient) for n in groups]
    if not all(law.constant > 0 for law in laws):
        return None
    exponent = min(law.exponent for law in laws)
    slowest = [law.constant for law in laws if law.exponent == exponent]
    return Limit(
        distance=0.0 if exact else math.sqrt(limit.value),
        constant=math.hypot(*slowest) if exact else sum(slowest),
        exponent=int(exponent) if exponent.is_integer() else exponent,
        terms=tuple(r for n in groups for r in limit.curves[n].terms),
        blocks=tuple(block for n in groups for block in to_blocks(limit.curves[n])),
    )


def to_blocks(curve: Curve) -> list[Block]:
    """One for each view in which the terms cancel."""
    return [_block(curve, read) for read in curve.roles.cancelling]


def _block(curve: Curve, read: Sequence[int]) -> Block:
    """The limit of k terms is the curve's Taylor coefficient of order k − 1, in these bases."""
    k, bases, coordinates = len(curve.terms), [], []
    for n, coefficients in enumerate(curve.coefficients):
        if n not in read:
            bases.append(np.zeros((len(coefficients), 1)))
            coordinates.append(np.eye(1, k))
            continue
        basis, upper = np.linalg.qr(coefficients)
        signs = peak_signs(basis)
        bases.append(basis * signs)
        coordinates.append(signs[:, None] * upper)
    core = sum(
        reduce(np.multiply.outer, [c[:, j] for c, j in zip(coordinates, powers, strict=True)])
        for powers in product(range(k), repeat=len(bases))
        if sum(powers) == k - 1
    )
    return Block(curve.terms, tuple(bases), curve.scale * np.asarray(core))


def _group_law(problem: Problem, limit: Descent, n: int, lifted: Model, gradient: Model) -> _Law:
    """From the objective's `gradient` at the `lifted` limit model."""
    curve, distance = limit.curves[n], math.sqrt(limit.value)
    k = len(curve.terms)
    noise = curve.magnitude * (SLOPE_NOISE * distance + SLOPE_ROUNDING)
    if (push := _cost_of_signs(problem, limit.curves, n, gradient)) > noise:
        reach = half_range(k) * curve.magnitude ** (1 / (k - 1))
        return _Law(1 / (k - 1), push * reach / (2 * distance))
    # The spread enters the first factor linearly, so this is ⟨∇f, K⟩: −2⟨E, K⟩ under squares.
    parted = _lifted(limit.curves, _spread_of(n, 1.0, limit.curves))
    slope = float(np.vdot(gradient.factors[0], parted.factors[0] - lifted.factors[0]))
    return _Law(2 / (k - 1), slope * _unit_spread(curve) / (2 * distance) if slope > noise else 0)


def _exact_law(problem: Problem, limit: Descent, n: int) -> _Law:
    """With no residual, the error is the part of K that the other parameters cannot absorb."""
    curve = limit.curves[n]
    spread = max(EXACT_SPREAD, SPREAD_OVER_RESOLUTION * problem.resolution)
    layout = to_layout(limit.curves, _spread_of(n, spread, limit.curves))
    parted = minimise(Chart(problem.unhurried(), layout), to_point(limit.curves), _STEPS)
    error = math.sqrt(max(parted.value, 0))
    slope = error / spread
    resolved = slope > UNABSORBED * curve.magnitude and error > CLEAR_OF_EXACT * problem.resolution
    return _Law(2 / (len(curve.terms) - 1), slope * _unit_spread(curve) if resolved else 0)


def _partial_law(problem: Problem, limit: Descent, n: int) -> _Law:
    """As `_exact_law`, for terms that stay finite in some view, and miss it as their roots part."""
    curve, curves = limit.curves[n], list(limit.curves)
    k = len(curve.terms)
    curves[n] = replace(curve, roots=EXACT_GAP * tightest_roots(k), at_limit=False)
    layout = to_layout(curves)
    held = replace(layout, free_roots=np.zeros_like(layout.free_roots))
    parted = minimise(Chart(problem.unhurried(), held), to_point(curves), _STEPS)
    error = math.sqrt(max(parted.value, 0))
    terms = to_model([replace(moved_to(curves, parted.model)[n], terms=tuple(range(k)))])
    constant = error * float(problem.sizes(terms).max()) ** (1 / (k - 1))
    return _Law(1 / (k - 1), constant if error > UNABSORBED * EXACT_GAP else 0)


def _lifted(curves: Sequence[Curve], spreads: Sequence[float] | None = None) -> Model:
    return to_nodes(curves, spreads).lift(to_point(curves))


def _spread_of(n: int, spread: float, curves: Sequence[Curve]) -> list[float]:
    return [spread * (m == n) for m in range(len(curves))]


def _unit_spread(curve: Curve) -> float:
    """Half the sum of the squared roots when the largest term has size 1."""
    k = len(curve.terms)
    return float(np.sum(tightest_roots(k) ** 2)) / 2 * curve.magnitude ** (2 / (k - 1))


def _cost_of_signs(problem: Problem, curves: Sequence[Curve], n: int, gradient: Model) -> float:
    """The slope of the objective as parting roots lift the entries that are held at zero.

    Where p is zero and v is not, p ± εv stays non-negative only if p rises by ε|v|.
    """
    if not problem.constraints.nonnegative:
        return 0.0
    layout = to_nodes(curves)
    head = spans([len(curve.terms) for curve in curves])[n].start
    slope = 0.0
    for mode in problem.constraints.nonnegative:
        p, v = curves[n].coefficients[mode].T[:2]
        constant = layout.powers[mode, head]
        nodes = constant * (layout.node_weights(np.zeros(len(layout.heads))) if mode == 0 else 1)
        slope += float(((p == 0) * np.abs(v)) @ gradient.factors[mode] @ nodes)
    return slope


def _is_moderate(curves: Sequence[Curve]) -> bool:
    return all(
        c.scale * c.over_views([np.linalg.norm(m) for m in c.coefficients]) < MODERATE_LIMIT
        for c in curves
    )
