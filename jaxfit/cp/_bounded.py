"""The finite model that stands in for a solution with no optimum."""

from dataclasses import replace

import numpy as np

from jaxfit.cp._curves import to_model
from jaxfit.cp._kernels import run_newton, with_bound
from jaxfit.cp._problem import Problem
from jaxfit.cp._search import Search
from jaxfit.cp._summary import RETURNED_SIZE
from jaxfit.cp._terms import congruence, likeness
from jaxfit.cp._verdict import Finding, judge

_STEPS = 200


def bounded_stand_in(problem: Problem, found: Search) -> Finding:
    """The best model within the returned size, carrying the limit with its terms renumbered."""
    best, bounded = found.best, with_bound(problem, RETURNED_SIZE)
    assert best.limit is not None
    start = to_model([curve.opened(RETURNED_SIZE) for curve in best.curves])
    own = lowest = judge(bounded, run_newton(bounded, start, _STEPS))
    for other in found.findings:
        if other.value < lowest.value and likeness(other.model, best.model) < 0.99:
            rival = judge(bounded, run_newton(bounded, other.model, _STEPS))
            lowest = rival if rival.value < lowest.value * (1 - 1e-9) else lowest
    if lowest is own:
        return replace(own, limit=best.limit)
    notice = (
        f"Within size {RETURNED_SIZE:g} another solution fits better, and is the one returned. "
        "The terms named as diverging are its closest matches to those that do."
    )
    return replace(
        lowest,
        limit=replace(best.limit, terms=_matches(own, lowest, best.limit.terms)),
        notices=(notice,),
    )


def _matches(one: Finding, other: Finding, terms: tuple[int, ...]) -> tuple[int, ...]:
    from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

    cosines = congruence(one.model.factors, other.model.factors)[list(terms)]
    return tuple(linear_sum_assignment(np.abs(cosines), maximize=True)[1].tolist())
