"""Minimise the limit model, and read from it the law by which the error falls."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxfit.cp._divergence._curves import TIGHTEST_ROOTS, Curve, moved_to, to_layout, to_point
from jaxfit.cp._present._result import Limit
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._kernels import run_chart
from jaxfit.cp._solvers._driver import Status

EXACT = 3e-13  # A relative error this small is rounding.
_STEPS = 60
# For k non-negative terms no larger than 1, of magnitude 1: half the least range of the roots.
_HALF_RANGE = {2: 0.5, 3: 1.0, 4: math.sqrt(3) / 4 ** (1 / 3)}


class Descent(NamedTuple):
    """Where Newton ended, on a set of curves."""

    curves: list[Curve]
    value: float
    status: Status


def descend(problem: Problem, curves: Sequence[Curve], steps: int = _STEPS) -> Descent:
    solution = run_chart(problem, to_layout(curves), to_point(curves), steps)
    status = Status(int(solution.status))
    return Descent(moved_to(curves, solution.model), float(solution.value), status)


def law_at(problem: Problem, limit: Descent) -> Limit | None:
    """The law, if this minimum of the limit model beats all the finite models near it."""
    groups = [n for n, curve in enumerate(limit.curves) if len(curve.terms) > 1]
    exact = limit.value <= EXACT**2
    # A flat minimum is a family of equal limits, unless the limit model is diverging in its turn.
    flat = limit.status == Status.FLAT and not exact and _is_moderate(limit.curves)
    if limit.status != Status.CONVERGED and not flat:
        return None
    laws = [(_exact_law if exact else _group_law)(problem, limit, n) for n in groups]
    if any(constant <= 0 for _, constant in laws):
        return None
    exponent = min(p for p, _ in laws)
    slowest = [constant for p, constant in laws if p == exponent]
    return Limit(
        distance=0.0 if exact else math.sqrt(limit.value),
        constant=math.hypot(*slowest) if exact else sum(slowest),
        exponent=int(exponent) if exponent.is_integer() else exponent,
        terms=tuple(r for n in groups for r in limit.curves[n].terms),
    )


def _group_law(problem: Problem, limit: Descent, n: int) -> tuple[float, float]:
    """The exponent and constant for curve n. A constant lost in rounding is given as zero."""
    curve, distance = limit.curves[n], math.sqrt(limit.value)
    k = len(curve.terms)
    noise = curve.magnitude * (1e-7 * distance + 1e-14)
    if (push := _cost_of_signs(problem, limit, n)) > noise:
        reach = _HALF_RANGE[k] * curve.magnitude ** (1 / (k - 1))
        return 1 / (k - 1), push * reach / (2 * distance)
    # The objective is quadratic in the spread, so a central difference gives −2⟨E, K⟩ exactly.
    spread = distance / curve.magnitude
    wider, narrower = (_parted(problem, limit, n, s, steps=0) for s in (spread, -spread))
    slope = (wider - narrower) / (2 * spread)
    return 2 / (k - 1), slope * _unit_spread(curve) / (2 * distance) if slope > noise else 0.0


def _exact_law(problem: Problem, limit: Descent, n: int) -> tuple[float, float]:
    """With no residual, the error is the part of K that the other parameters cannot absorb."""
    curve, spread = limit.curves[n], 1e-5
    slope = math.sqrt(_parted(problem, limit, n, spread, _STEPS)) / spread
    resolved = slope > 1e-4 * curve.magnitude and slope * spread > 100 * EXACT
    return 2 / (len(curve.terms) - 1), slope * _unit_spread(curve) if resolved else 0.0


def _parted(problem: Problem, limit: Descent, n: int, spread: float, steps: int) -> float:
    spreads = [spread * (m == n) for m in range(len(limit.curves))]
    layout = to_layout(limit.curves, spreads)
    return float(run_chart(problem, layout, to_point(limit.curves), steps).value)


def _unit_spread(curve: Curve) -> float:
    """Half the sum of the squared roots when the largest term has size 1."""
    k = len(curve.terms)
    return float(np.sum(TIGHTEST_ROOTS[k] ** 2)) / 2 * curve.magnitude ** (2 / (k - 1))


def _cost_of_signs(problem: Problem, limit: Descent, n: int) -> float:
    """The slope of the objective as parting roots lift the entries that are held at zero.

    Where p is zero and v is not, p ± εv stays non-negative only if p rises by ε|v|.
    """
    curve, step = limit.curves[n], 1e-6
    lifts = [
        np.outer((c[:, 0] == 0) * np.abs(c[:, 1]), np.eye(c.shape[1])[0])
        * (mode in problem.constraints.nonnegative)
        for mode, c in enumerate(curve.coefficients)
    ]
    if not any(lift.any() for lift in lifts):
        return 0.0

    def rise(by: float) -> float:
        moved = tuple(c + by * lift for c, lift in zip(curve.coefficients, lifts, strict=True))
        curves = [replace(c, coefficients=moved) if c is curve else c for c in limit.curves]
        return descend(problem, curves, steps=0).value - limit.value

    return (4 * rise(step) - rise(2 * step)) / (2 * step)


def _is_moderate(curves: Sequence[Curve]) -> bool:
    return all(
        c.scale * math.prod(float(np.linalg.norm(m)) for m in c.coefficients) < 10 for c in curves
    )
