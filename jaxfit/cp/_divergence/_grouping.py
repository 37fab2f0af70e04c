"""Propose groups of cancelling terms, and follow one proposal in the chart to its evidence."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from jaxfit.cp._divergence._curves import Curve, near_limit, to_curves, to_model
from jaxfit.cp._divergence._finding import Finding, Verdict, no_worse
from jaxfit.cp._divergence._judge import must_have_optimum
from jaxfit.cp._divergence._limit import descend, law_at
from jaxfit.cp._divergence._roots import MOST_TERMS
from jaxfit.cp._divergence._sensitivity import on_present_levels
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import cancelling_groups, unit_columns
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._tolerances import EXACT, ROOTS_MET, ROOTS_NEAR

# These congruences only propose groups, one threshold a round. The verdict never rests on them.
THRESHOLDS = (0.85, 0.6, 0.9, 0.4, 0.98, 0.75)
# Groups can take long to gather, so the rounds go on while each gains this share of the objective.
GAIN = 1e-7
STEPS, LIMIT_STEPS = 40, 60
FIRST_STEPS = 15  # While groups may still be gathering.
SHORTCUT_STEPS = 8  # A limit that is near takes about four.
_ALL_BUT_EXACT = 1e-10
_WILD = 1e3  # A curve with coefficients this large joins terms that do not belong together.
# The chart outruns the factors, so it goes on while it gains, unless a large group makes it slow.
_MOST_RUNS, _CHEAP_GROUP = 3, 4


def can_use_chart(problem: Problem, model: Model) -> bool:
    charted = all(kind.charted for kind in problem.constraints.kinds)
    return charted and not must_have_optimum(problem, model) and bool(_signed_modes(problem))


def groups_of(
    problem: Problem, model: Model, threshold: float, most: int = MOST_TERMS
) -> list[list[int]]:
    """Terms can share a curve only if their fixed columns are parallel."""
    model = on_present_levels(problem, model)
    units = unit_columns(model.factors[n] for n in problem.constraints.fixed)
    return [
        terms
        for terms in cancelling_groups(problem.views.congruence(model, model), threshold, most)
        if all(np.linalg.svdvals(unit[:, terms])[1:].sum() < EXACT for unit in units)
    ]


def curves_of(problem: Problem, model: Model, groups: list[list[int]]) -> list[Curve]:
    seen = on_present_levels(problem, model)
    given = {n: model.factors[n] for n in problem.constraints.fixed}
    return to_curves(seen, groups, _signed_modes(problem), given, problem.views)


def unproved_at(problem: Problem, model: Model) -> Finding:
    return Finding(model, float(problem.value(model)), Status.OUT_OF_STEPS)


def in_chart(problem: Problem, finding: Finding, groups: list[list[int]], steps: int) -> Finding:
    """Let the groups' roots move. If some meet, test the limit model of exactly those terms."""
    curves = curves_of(problem, finding.model, groups)
    curved = set().union(*(curve.roles.curved for curve in curves if len(curve.terms) > 1))
    # The signs of a non-negative mode are not simple bounds on a moving curve.
    if curved.isdisjoint(problem.constraints.nonnegative):
        finding, groups = follow_roots(problem, finding, curves, steps)
    return at_limit(problem, finding, groups) if groups else finding


def at_limit(
    problem: Problem, finding: Finding, groups: list[list[int]], steps: int = LIMIT_STEPS
) -> Finding:
    curves = curves_of(problem, finding.model, groups)
    return settle_limit(problem, finding, [curve.collapsed() for curve in curves], steps)


def settle_limit(
    problem: Problem, finding: Finding, curves: list[Curve], steps: int = LIMIT_STEPS
) -> Finding:
    """The verdict on these collapsed curves if they are no worse than `finding`, or else that."""
    limit = descend(problem, curves, steps)
    # Where the chart has proved this same minimum, the limit is known not to diverge in its turn.
    confined = finding.status == Status.CONVERGED and no_worse(finding.value, limit.value)
    law = law_at(problem, limit, confined) if no_worse(limit.value, finding.value) else None
    if law is None:
        return finding
    model = to_model([curve.separated(ROOTS_MET) for curve in limit.curves])
    approach = partial(near_limit, limit.curves, problem.constraints.nonnegative)
    return Finding(
        model, limit.value, limit.status, Verdict.NO_OPTIMUM, law, limit.curves, approach=approach
    )


def follow_roots(
    problem: Problem, finding: Finding, curves: list[Curve], steps: int
) -> tuple[Finding, list[list[int]]]:
    """The minimum with the groups' roots free to move, and the sets of terms whose roots meet."""
    if any(np.abs(mode).max() > _WILD for curve in curves for mode in curve.coefficients):
        return finding, []
    value, status = finding.value, finding.status
    is_patient = steps == STEPS and max(len(curve.terms) for curve in curves) <= _CHEAP_GROUP
    for _ in range(_MOST_RUNS if is_patient else 1):
        before = value
        curves, value, status = descend(problem, curves, steps)
        gaining = _ALL_BUT_EXACT < value < before * (1 - GAIN)
        if status != Status.OUT_OF_STEPS or not gaining:
            break
    if not no_worse(value, finding.value):
        return finding, []

    gap = ROOTS_MET if status == Status.CONVERGED else ROOTS_NEAR
    met = clustered(curves, gap)
    model = to_model([curve.separated(gap) for curve in curves])
    # A proved minimum whose roots stay apart is a finite model, however large its terms are.
    verdict = Verdict.OPTIMUM if status == Status.CONVERGED and not met else Verdict.UNDECIDED
    if status == Status.ABANDONED or (status == Status.OUT_OF_STEPS and value > _ALL_BUT_EXACT):
        met = []  # Something else is still moving, so these groups are not the whole story.
    return Finding(model, value, status, verdict), met


def clustered(curves: Sequence[Curve], gap: float) -> list[list[int]]:
    """The sets of two or more terms whose roots are no more than `gap` apart."""
    runs = ((curve, run) for curve in curves for run in curve.clusters(gap))
    return [[curve.terms[i] for i in run] for curve, run in runs if len(run) > 1]


def _signed_modes(problem: Problem) -> list[int]:
    return [
        n for n, kind in enumerate(problem.constraints.kinds) if kind.movable and kind.floor < 0
    ]
