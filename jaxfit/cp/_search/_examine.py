"""The last examination, which every result passes through.

Many routes lead to a verdict, and each trusts its own derivatives. This step trusts only values of
the objective at finite models, so it serves any loss, constraint and kind of data. Where a claim
fails, the search goes on from the better model. A verdict that cannot be mended is withdrawn.
"""

from dataclasses import replace
from typing import NamedTuple

from jaxfit.cp._divergence._finding import Finding, Verdict, no_worse
from jaxfit.cp._divergence._law import Point, trace_law
from jaxfit.cp._divergence._verdict import decide_from, exact_limit, smaller_limit
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._bounded import best_within_size, within_size
from jaxfit.cp._search._search import Search, best_of
from jaxfit.cp._solvers._driver import Status

# Each round ends lower than the last. One that follows is rare, so this only ensures an end.
_MOST_ROUNDS = 6


class Examined(NamedTuple):
    """What was `found`, with a verdict that stands, and the finite model to be `shown` for it."""

    found: Search
    shown: Finding


def examined(problem: Problem, found: Search) -> Examined:
    """Test the best finding, and each one that takes its place, until one stands."""
    for _ in range(_MOST_ROUNDS):
        best = found.best
        if best.verdict == Verdict.UNDECIDED:
            return Examined(found, best)
        if best.verdict == Verdict.OPTIMUM:
            outcome = _examine_optimum(problem, found)
        else:
            outcome = _examine_limit(problem, found)
        if isinstance(outcome, Examined):
            return outcome
        found = outcome
    unexamined = _undecided(problem, found.best.model)
    return Examined(replace(found, best=unexamined), unexamined)


def _examine_optimum(problem: Problem, found: Search) -> Examined | Search:
    """The model must have the value that is claimed, and must not be on its way to a limit."""
    best = found.best
    measured = _undecided(problem, best.model)
    if not _may_equal(problem, measured, best.value):
        return replace(found, best=measured)
    if best.is_exact and (limit := exact_limit(problem, best)) is not None:
        others = [finding for finding in found.findings if finding is not best]
        findings = [limit, *others]
        return replace(found, best=best_of(findings), findings=findings)
    return Examined(found, best)


def _examine_limit(problem: Problem, found: Search) -> Examined | Search:
    """No finite model in hand may beat the limit, and its law must be seen to hold."""
    best = found.best
    assert best.limit is not None
    if not best.limit.distance >= 0:
        return replace(found, best=_undecided(problem, best.model))
    own = within_size(problem, best)
    limit, points = trace_law(problem, best, Point(own.model, own.value))
    best = replace(best, limit=limit)
    found = replace(found, best=best)
    shown = best_within_size(problem, found, own)
    lowest = min([*points, Point(shown.model, shown.value)], key=lambda point: point.value)
    if _beats(problem, lowest, best.value):
        return _led_on(found, _onward(problem, lowest))
    # A law that is slow to take hold is a sign of a shallow limit, with a lower one beside it.
    if limit.holds_from > 0 or not limit.has_law:
        nearby = smaller_limit(problem, best, own.model)
        if not no_worse(best.value, nearby.value):
            return _led_on(found, nearby)
    return Examined(found, shown)


def _beats(problem: Problem, point: Point, value: float) -> bool:
    """Whether the point is lower by more than its own rounding."""
    return not no_worse(value, point.value + point.rounding(problem))


def _may_equal(problem: Problem, measured: Finding, value: float) -> bool:
    rounding = Point(measured.model, measured.value).rounding(problem) + problem.resolution**2
    return no_worse(measured.value - rounding, value) and no_worse(value, measured.value + rounding)


def _onward(problem: Problem, point: Point) -> Finding:
    """What lies downhill of this point, or else the point itself."""
    finding = decide_from(problem, point.model)
    return _undecided(problem, point.model) if _beats(problem, point, finding.value) else finding


def _led_on(found: Search, better: Finding) -> Search:
    """No start ended at the better solution, so it counts as found once."""
    return replace(found, best=better, findings=[*found.findings, better], agreeing=1)


def _undecided(problem: Problem, model: Model) -> Finding:
    return Finding(model, float(problem.value(model)), Status.OUT_OF_STEPS)
