"""Crossing a swamp on a large tensor, in a small subspace that follows the model.

A swamp takes hundreds of Newton steps, each of several passes over the tensor. But nearly all of
their motion mixes the terms with each other. So the tensor is compressed onto the factors and the
directions in which they are being pulled, the small problem is solved, and that is repeated. This
only supplies a start: every verdict is reached on the whole tensor.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from jaxfit.cp._arrays import Factor
from jaxfit.cp._divergence._chart import Chart
from jaxfit.cp._divergence._curves import Curve, to_layout, to_point
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._divergence._grouping import settle_limit
from jaxfit.cp._divergence._judge import polish
from jaxfit.cp._divergence._limit import Descent, descend
from jaxfit.cp._divergence._verdict import follow_groups, polish_until_cancelled
from jaxfit.cp._problem._compress import Compressed, can_compress, without_missing
from jaxfit.cp._problem._model import Model, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search import _schedule as schedule
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._newton._expand import expand

_TIE = 10 * schedule.SUBSPACE_SETTLED


def finish(
    problem: Problem,
    model: Model,
    ending: Callable[[Problem, Model], Finding] = polish_until_cancelled,
) -> Finding:
    """What `ending` finds from this model, by the quickest way."""
    if can_compress(problem, model.rank, per_term=3):  # As `_subspace` does.
        first = polish(problem, model, schedule.STEPS_BEFORE_SUBSPACE)
        if first.status != Status.OUT_OF_STEPS:
            return first
        finding, curves = _narrowed(problem, first)
        if curves:
            limit = _at_minimum(problem, curves)
            if limit.value > problem.cutoff * (1 - _TIE):  # Then it needs no proof of its own.
                return replace(finding, value=limit.value, status=Status.ABANDONED)
            if (finding := settle_limit(problem, finding, limit.curves)).limit:
                return finding
        model = finding.model
    return ending(problem, model)


def _narrowed(problem: Problem, finding: Finding) -> tuple[Finding, list[Curve]]:
    """A better finite model, and the curves of the limit that it seems to tend to, if any."""
    earlier, slow = finding.model, False
    for _ in range(schedule.SUBSPACE_ROUNDS):
        model = finding.model
        small = _subspace(problem, model.factors, expand(problem, model).gradient.factors, earlier)
        found = polish(small.problem, Model(small.factors), schedule.SUBSPACE_STEPS)
        found = follow_groups(small.problem, found, rounds=2) if slow and found.is_open else found
        if found.curves:
            return finding, [_mapped(small.bases, curve) for curve in found.curves]
        moved = Model(basis @ f for basis, f in zip(small.bases, found.model.factors, strict=True))
        gain = finding.value - (value := float(problem.value(moved)))
        if gain > 0:
            earlier, finding = model, Finding(moved, value, Status.OUT_OF_STEPS)
        hopeless = value - schedule.SUBSPACE_ROUNDS_AHEAD * gain > problem.cutoff
        if (slow and not gain > schedule.SUBSPACE_SETTLED * value) or hopeless or problem.is_late:
            break
        slow = slow or gain < schedule.SUBSPACE_SLOW * value
    return finding, []


def _at_minimum(problem: Problem, curves: list[Curve]) -> Descent:
    """The same rounds, on the limit model."""
    earlier, value = to_point(curves), np.float64(math.inf)
    for _ in range(schedule.SUBSPACE_ROUNDS):
        chart, point = Chart(problem, to_layout(curves)), to_point(curves)
        gain = value - (value := chart.value(point))
        if not gain > schedule.SUBSPACE_SETTLED * value or problem.is_late:
            break
        pulls = unstack(chart.local(point, value).gradient, point.shape).factors
        small = _subspace(problem, point.factors[:-1], pulls, earlier)
        inside = [_mapped([basis.T for basis in small.bases], curve) for curve in curves]
        found = descend(small.problem, inside, schedule.SUBSPACE_STEPS).curves
        earlier, curves = point, [_mapped(small.bases, curve) for curve in found]
    return Descent(curves, float(value), Status.OUT_OF_STEPS)


def _subspace(
    problem: Problem, columns: Sequence[Factor], pulls: Sequence[Factor], earlier: Model
) -> Compressed:
    """With the last round's columns too, the rounds converge as conjugate gradients do."""
    wide = [np.hstack(mode) for mode in zip(columns, pulls, earlier.factors, strict=False)]
    inner, bases, coordinates = problem.observations.compressed(problem, wide)
    inner = replace(inner, cutoff=math.inf)  # Its values lack what the span leaves out.
    own = [part[:, : earlier.rank] for part in coordinates]
    return Compressed(inner, without_missing(problem, bases), own)


def _mapped(matrices: Sequence[np.ndarray], curve: Curve) -> Curve:
    pairs = zip(matrices, curve.coefficients, strict=True)
    return replace(curve, coefficients=tuple(matrix @ c for matrix, c in pairs))
