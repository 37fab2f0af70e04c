"""Hold a limit's law against finite models on the way to it."""

import math
from collections.abc import Iterator
from itertools import count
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
# It is given up if after the first few, its excess is still this many times the law's.
_FIRST_STEPS, _OUT_OF_REACH = 2, 300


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
    law = _Law(problem, limit)
    agreeing = []
    if law.agrees(first):
        agreeing.append(law.size(first.model))
        # With one size in hand, a model that is far enough out agrees without being refitted.
        for point in law.approaching(finding):
            points.append(point)
            if law.agrees(point) and _are_apart([*agreeing, law.size(point.model)]):
                return limit, points
    for start in law.approaching(finding):
        point = law.refitted(start)
        points.append(point)
        if law.agrees(point):
            agreeing.append(law.size(point.model))
        if _are_apart(agreeing):
            is_late = min(agreeing) > law.size(first.model)
            return (with_law_from(limit, min(agreeing)) if is_late else limit), points
    return lawless(limit), points


class _Law(NamedTuple):
    """A `limit`'s law, beside the `problem` whose models it is about."""

    problem: Problem
    limit: Limit

    def size(self, model: Model) -> float:
        """That of the largest diverging term."""
        return float(np.max(self.problem.sizes(model)[list(self.limit.terms)]))

    def ratio(self, point: Point) -> float:
        """The point's excess over the limit, as a multiple of what the law gives at its size."""
        excess = error_of(point.value) - self.limit.distance
        return excess * self.size(point.model) ** self.limit.exponent / self.limit.constant

    def agrees(self, point: Point) -> bool:
        return self.is_resolved(point.model) and 1 / LAW_FACTOR < self.ratio(point) < LAW_FACTOR

    def is_resolved(self, model: Model) -> bool:
        """Whether the excess that the law gives this model is clear of the model's rounding."""
        size = self.size(model)
        if not size > 0:
            return False
        predicted = Point(model, float(self.limit.error_at(size)) ** 2)
        return predicted.value - self.limit.distance**2 > predicted.rounding(self.problem)

    def approaching(self, finding: Finding) -> Iterator[Point]:
        """Ever larger models on the way to the limit, for as long as they can test the law."""
        if finding.approach is None:
            return
        for growth in _GROWTHS:
            model = self.problem.project(finding.approach(growth))
            if not self.is_resolved(model):
                return
            value = float(self.problem.value(model))
            if math.isfinite(value):
                yield Point(model, value)

    def refitted(self, point: Point) -> Point:
        """With no term any larger, until its error has come down to the law's."""

        steps = count(1)

        def is_settled(_: Factors, _before: State, after: State) -> np.bool_:
            ratio = self.ratio(Point(after.model, float(after.value)))
            is_out_of_reach = next(steps) >= _FIRST_STEPS and ratio > _OUT_OF_REACH
            return np.bool_(ratio < LAW_FACTOR or is_out_of_reach)

        if self.ratio(point) < LAW_FACTOR:
            return point
        bounded = self.problem.bounded(float(np.max(self.problem.sizes(point.model))))
        solution = minimise(Factors(bounded), point.model, _STEPS, is_settled)
        return Point(solution.model, float(solution.value))


def _are_apart(sizes: list[float]) -> bool:
    return bool(sizes) and max(sizes) >= LAW_SPAN * min(sizes)
