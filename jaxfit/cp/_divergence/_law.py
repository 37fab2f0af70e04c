"""Hold a limit's law against finite models on the way to it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxfit.cp._divergence._finding import Finding, Limit, error_of, lawless, with_law_from
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import State
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._host import minimise
from jaxfit.cp._tolerances import LAW_FACTOR, LAW_SPAN

# How far the diverging terms are grown, as multiples of the size of what they tend to.
_GROWTHS = (3, 10, 30, *(10.0**power for power in range(2, 10)))
# A model near the limit needs only a few steps, and one that needs more is too far from it.
_STEPS = 10


class Point(NamedTuple):
    """A finite `model`, and the objective's `value` there."""

    model: Model
    value: float

    def rounding(self, problem: Problem) -> float:
        return float(problem.rounding(self.model, np.float64(self.value)))


def trace_law(problem: Problem, finding: Finding, first: Point) -> tuple[Limit, list[Point]]:
    """The limit, with its law only if two finite models bear it out, and the models measured.

    `first` is the best model of some moderate size.
    """
    limit, points = finding.limit, [first]
    assert limit is not None
    if not limit.has_law:
        return limit, points
    agreeing = [_size(problem, limit, first.model)] if _agrees(problem, limit, first) else []
    # With one size in hand, a model that is far enough out agrees without being refitted.
    for point in _approaching(problem, finding) if agreeing else ():
        points.append(point)
        if _agrees(problem, limit, point) and _are_apart(
            [*agreeing, _size(problem, limit, point.model)]
        ):
            return limit, points
    for point in _approaching(problem, finding):
        points.append(point := _refitted(problem, limit, point))
        if _agrees(problem, limit, point):
            agreeing.append(_size(problem, limit, point.model))
        if _are_apart(agreeing):
            from_the_first = min(agreeing) <= _size(problem, limit, first.model)
            return (limit if from_the_first else with_law_from(limit, min(agreeing))), points
    return lawless(limit), points


def _approaching(problem: Problem, finding: Finding) -> Iterator[Point]:
    """Ever larger models, for as long as the law's excess over the limit is clear of rounding."""
    assert finding.limit is not None
    for growth in _GROWTHS if finding.approach else ():
        assert finding.approach is not None
        model = problem.project(finding.approach(growth))
        point = Point(model, float(problem.value(model)))
        if not math.isfinite(point.value):
            continue
        if not _is_resolved(problem, finding.limit, model):
            return
        yield point


def _refitted(problem: Problem, limit: Limit, point: Point) -> Point:
    """With no term any larger, until its error has come down to the law's."""

    def near_enough(_: Factors, _before: State, after: State) -> np.bool_:
        return np.bool_(_ratio(problem, limit, Point(after.model, float(after.value))) < LAW_FACTOR)

    if _ratio(problem, limit, point) < LAW_FACTOR:
        return point
    bounded = problem.bounded(float(np.max(problem.sizes(point.model))))
    solution = minimise(Factors(bounded), point.model, _STEPS, near_enough)
    return Point(solution.model, float(solution.value))


def _agrees(problem: Problem, limit: Limit, point: Point) -> bool:
    resolved = _is_resolved(problem, limit, point.model)
    return resolved and 1 / LAW_FACTOR < _ratio(problem, limit, point) < LAW_FACTOR


def _is_resolved(problem: Problem, limit: Limit, model: Model) -> bool:
    if not (size := _size(problem, limit, model)) > 0:
        return False
    predicted = Point(model, float(limit.error_at(size)) ** 2)
    return predicted.value - limit.distance**2 > predicted.rounding(problem)


def _ratio(problem: Problem, limit: Limit, point: Point) -> float:
    """The point's excess over the limit, as a multiple of what the law gives at its size."""
    excess = error_of(point.value) - limit.distance
    return excess * _size(problem, limit, point.model) ** limit.exponent / limit.constant


def _size(problem: Problem, limit: Limit, model: Model) -> float:
    return float(np.max(problem.sizes(model)[list(limit.terms)]))


def _are_apart(sizes: list[float]) -> bool:
    return bool(sizes) and max(sizes) >= LAW_SPAN * min(sizes)
