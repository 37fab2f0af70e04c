"""The finite model that stands in for a solution with no optimum."""

import math
from dataclasses import replace

import numpy as np

from jaxfit.cp._divergence._curves import to_model
from jaxfit.cp._divergence._finding import Finding, Verdict, restated
from jaxfit.cp._divergence._judge import judge
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._narrow import finish
from jaxfit.cp._search._search import Search, agree
from jaxfit.cp._solvers._batch import sweep_one
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._host import minimise
from jaxfit.cp._solvers._newton._newton import is_ready_for_proof

# With no optimum, the model returned is the best whose terms are no larger than this.
RETURNED_SIZE = 3.0
_STEPS, _SWEEPS, _OPENINGS = 200, 25, 3
_MOST_RIVALS = 2


def best_within_size(problem: Problem, found: Search, own: Finding) -> Finding:
    """The best solution's `own` bounded model or a rival's, carrying the limit in its numbering."""
    best = found.best
    assert best.limit is not None
    lowest = own
    # Rounding the key keeps one of each set of findings that are the same solution.
    rivals = {round(_least_error(problem, f), 9): f for f in found.findings if not agree(f, best)}
    for least_error in sorted(rivals)[:_MOST_RIVALS]:
        if least_error**2 >= lowest.value:
            break
        rival = within_size(problem, rivals[least_error])
        if rival.value < lowest.value * (1 - 1e-9):
            lowest = rival
    if lowest is own:
        return replace(own, limit=best.limit)
    notice = (
        f"Within size {RETURNED_SIZE:g} another solution fits better, and is the one returned. "
        "The terms named as diverging are its closest matches to those that do."
    )
    return replace(
        lowest,
        limit=restated(best.limit, _matches(problem, own, lowest, best.limit.terms)),
        notices=(notice,),
        replaces=own.model,
    )


def within_size(problem: Problem, finding: Finding) -> Finding:
    """The minimum near this solution among models within the returned size."""
    bounded = problem.bounded(RETURNED_SIZE)
    start, size = finding.model, RETURNED_SIZE
    grouped = [r for curve in finding.curves if len(curve.terms) > 1 for r in curve.terms]
    # Cutting a term down to the bound would undo its cancelling, so open the groups far enough.
    for _ in range(_OPENINGS if grouped else 0):
        start = to_model([curve.opened(size) for curve in finding.curves])
        size *= RETURNED_SIZE / problem.sizes(start)[grouped].max()
    return finish(bounded, sweep_one(bounded, bounded.project(start), _SWEEPS), _minimum)


def _minimum(bounded: Problem, model: Model) -> Finding:
    """No verdict rests on it, so it is spared the proof."""
    return judge(bounded, minimise(Factors(bounded), model, _STEPS, is_ready_for_proof))


def _least_error(problem: Problem, finding: Finding) -> float:
    """About the least error that this solution could have within the returned size."""
    if (limit := finding.limit) is not None:
        return float(limit.error_at(2 * RETURNED_SIZE)) if limit.has_law else limit.distance
    is_small = max(problem.sizes(finding.model)) <= RETURNED_SIZE
    settled = finding.verdict == Verdict.OPTIMUM or is_small
    return finding.error if settled else math.inf


def _matches(
    problem: Problem, one: Finding, other: Finding, terms: tuple[int, ...]
) -> dict[int, int]:
    from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

    cosines = problem.views.congruence(one.model, other.model)[list(terms)]
    partners = linear_sum_assignment(np.abs(cosines), maximize=True)[1].tolist()
    return dict(zip(terms, partners, strict=True))
