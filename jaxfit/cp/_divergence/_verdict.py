"""Follow one solution until there is evidence for a verdict, or no more to be had."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from jaxfit.cp._divergence._curves import Curve, near_limit, to_model, to_point
from jaxfit.cp._divergence._finding import Finding, Verdict, blocks_of, lawless, no_worse, restated
from jaxfit.cp._divergence._grouping import (
    FIRST_STEPS,
    GAIN,
    LIMIT_STEPS,
    SHORTCUT_STEPS,
    STEPS,
    THRESHOLDS,
    at_limit,
    can_use_chart,
    clustered,
    curves_of,
    groups_of,
    in_chart,
    settle_limit,
    unproved_at,
)
from jaxfit.cp._divergence._judge import judge, must_have_optimum, polish
from jaxfit.cp._divergence._limit import Descent, descend, law_at
from jaxfit.cp._divergence._rotations import examine_rotations
from jaxfit.cp._divergence._sensitivity import on_present_levels
from jaxfit.cp._divergence._separation._evidence import examine_separation
from jaxfit.cp._divergence._unobserved._evidence import examine_growth, follow_growth, may_grow
from jaxfit.cp._divergence._unobserved._frame import Frame
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import State, Status
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._host import FIRST_DAMPING, minimise
from jaxfit.cp._solvers._newton._newton import is_ready_for_proof
from jaxfit.cp._tolerances import ROOTS_MET, ROOTS_NEAR

_MOST_CYCLES = 3  # Through all the thresholds.
# The chart is the quicker way on below this independence, or when two terms have stood opposed
# for this many steps.
_CANCELLED, _CRAWL = 5e-3, 3
_NEARLY_CANCELLED = 0.97  # Terms that are this opposed go straight to their limit model.
# Bounds are widened by these factors in turn, and a term lags if it has this share of the largest.
_WIDENINGS, _LAGGING = (3, 10), 0.3
_LAGGING_STEPS = 1000  # The term that lagged is large, so the valley is long. It is seldom met.
_ROOTS_CLOSE = 0.3  # Terms with roots this close have a congruence of about −0.9.
_FIRST_ROUNDS = 2  # So many rounds have only FIRST_STEPS.

# Each takes a finding that is undecided, and returns it or one that is no worse. With a limit, the
# `value` is the limit's and the `model` is a finite one on the way there. A new kind of limit also
# needs its words, in `_present/_limit_words`.
FURTHER_EVIDENCE: tuple[Callable[[Problem, Finding], Finding], ...] = (
    examine_rotations,
    examine_growth,
    examine_separation,
)


def polish_until_cancelled(
    problem: Problem, model: Model, last_step: float = 0, damping: float = FIRST_DAMPING
) -> Finding:
    """Newton on the factors, until it proves a minimum or terms have all but cancelled.

    A caller that needs no proof can end it sooner, with a step shorter than `last_step`.
    """
    opposed = 0

    def cancelled(_: Factors, _before: State, after: State) -> np.bool_:
        nonlocal opposed
        seen = on_present_levels(problem, after.model)
        cosines = problem.views.congruence(seen, seen)
        opposed = opposed + 1 if cosines.min() < -0.9 else 0
        is_crawling = opposed > _CRAWL
        return np.bool_(opposed and (is_crawling or problem.views.independence(seen) < _CANCELLED))

    may_diverge = not must_have_optimum(problem, model)

    def stop(landscape: Factors, before: State, after: State) -> np.bool_:
        is_near = after.memory.length < last_step
        return is_near or (may_diverge and cancelled(landscape, before, after))  # type: ignore

    return judge(problem, minimise(Factors(problem), model, STEPS, stop, damping))


def decide(problem: Problem, finding: Finding) -> Finding:
    """Look for cancelling terms, and then for each further kind of evidence in turn."""
    # These two go first as well, since Newton's method on the factors would only crawl after them.
    for examine in (examine_separation, examine_growth, follow_groups, *FURTHER_EVIDENCE):
        if finding.is_open:
            finding = examine(problem, finding)
    return _cancelling_and_growing(problem, finding) if finding.is_open else finding


def decide_from(problem: Problem, model: Model, damping: float = FIRST_DAMPING) -> Finding:
    """For a lone start after ALS. The evidence is the same, but it is sought in a quicker order.

    With no rivals to compare, terms that already cancel can go straight to their limit model.
    """
    groups = groups_of(problem, model, _NEARLY_CANCELLED)
    if groups and can_use_chart(problem, model):
        start = unproved_at(problem, model)
        if (finding := at_limit(problem, start, groups, SHORTCUT_STEPS)).limit:
            return finding
    finding = polish_until_cancelled(problem, model, damping=damping)
    return decide(problem, finding) if finding.verdict == Verdict.UNDECIDED else finding


def exact_limit(problem: Problem, exact: Finding) -> Finding | None:
    """What to say of an exact fit whose cancelling terms fit as well at their limit, if they do.

    Such terms were still growing when the error fell below rounding.
    """
    groups = groups_of(problem, exact.model, THRESHOLDS[0])
    if not groups or not can_use_chart(problem, exact.model):
        return None
    problem = problem.unhurried()
    curves = curves_of(problem, exact.model, groups)
    # Large terms on one curve need not all diverge: only those whose roots are close can.
    near = clustered(curves, _ROOTS_CLOSE)
    if not near:
        return None
    collapsed = [curve.collapsed() for curve in curves_of(problem, exact.model, near)]
    # If collapsing costs half the digits, the fit rests on the gap between the roots. A limit that
    # fits too is then another solution, as there are many at a rank above the data's.
    if not descend(problem, collapsed, steps=0).value < problem.resolution:
        return None
    limit = descend(problem, collapsed)
    if not no_worse(limit.value, exact.value):
        return None
    doubted = replace(exact, verdict=Verdict.UNDECIDED, status=Status.STALLED)
    return settle_limit(problem, doubted, limit.curves)


def smaller_limit(problem: Problem, limit: Finding, start: Model) -> Finding:
    """A lower limit in which fewer of these terms diverge, if there is one, or else `limit`.

    Under non-negativity a group's roots are never let go, so a term may have been drawn into it
    that would rather stay finite. Bounded fits from `start` show that: the term lags behind.
    """
    groups = [list(curve.terms) for curve in limit.curves if len(curve.terms) > 1]
    if not problem.constraints.nonnegative or all(len(terms) == 2 for terms in groups):
        return limit
    model = start
    for growth in _WIDENINGS:
        bounded = problem.bounded(growth * float(np.max(problem.sizes(start))))
        model = minimise(Factors(bounded), model, LIMIT_STEPS, is_ready_for_proof).model
    sizes = problem.sizes(model)
    leaders = [[r for r in terms if sizes[r] > _LAGGING * sizes[terms].max()] for terms in groups]
    if leaders == groups or any(len(terms) == 1 for terms in leaders):
        return limit
    collapsed = [curve.collapsed() for curve in curves_of(problem, model, leaders)]
    lower = descend(problem, collapsed, _LAGGING_STEPS)
    if no_worse(limit.value, lower.value):
        return limit
    finite = near_limit(lower.curves, problem.constraints.nonnegative, 1 / ROOTS_NEAR)
    unproved = Finding(problem.project(finite), lower.value, Status.OUT_OF_STEPS)
    return settle_limit(problem, unproved, lower.curves)


def follow_groups(problem: Problem, finding: Finding, rounds: int | None = None) -> Finding:
    """Alternate between the chart and the factors until one gives evidence, or both are stuck."""
    can_chart = can_use_chart(problem, finding.model)
    tried = []  # The groupings that have been followed since the objective last fell.
    for count, threshold in enumerate((THRESHOLDS * _MOST_CYCLES)[:rounds], start=1):
        groups = groups_of(problem, finding.model, threshold) if can_chart else []
        is_at_rest = finding.status in (Status.FLAT, Status.STALLED)
        if is_at_rest and (not groups or groups in tried):
            continue
        tried.append(groups)
        # While groups are still gathering, it is quicker to regroup than to go on with the old.
        steps = FIRST_STEPS if count <= _FIRST_ROUNDS else STEPS
        charted = in_chart(problem, finding, groups, steps) if groups else finding
        if not charted.is_open:
            return charted
        onward = polish(problem, charted.model, steps)
        gaining = onward.value < finding.value * (1 - GAIN)
        if no_worse(onward.value, finding.value):
            finding = onward
        if gaining:
            tried.clear()
        has_tried_all = count >= len(THRESHOLDS)
        if not finding.is_open or (has_tried_all and not gaining):
            break
    return finding


def _cancelling_and_growing(problem: Problem, finding: Finding) -> Finding:
    """Follow growth on missing entries, with the terms that cancel held at their limit.

    Neither kind of limit can be proved while the other's terms are still on their way.
    """
    model, groups = finding.model, groups_of(problem, finding.model, THRESHOLDS[0])
    is_possible = can_use_chart(problem, model) and may_grow(problem, model)
    if not (groups and is_possible) or problem.constraints.fixed:
        return finding
    frame, lifted = Frame.at_limit(problem, curves_of(problem, model, groups))
    if not 0 < len(frame.lone_terms(lifted)) < model.rank:
        return finding

    def with_lone_terms_finite(best: Finding, lifted: Model) -> tuple[Finding, Model]:
        limit = descend(problem, _rescaled(problem, frame.curves_at(lifted)))
        onward = Frame.at_limit(problem, limit.curves)[1]
        return settle_limit(problem, best, limit.curves), onward

    found = follow_growth(frame, finding, lifted, with_lone_terms_finite)
    if found.limit is None or not found.limit.regions:
        return found
    # With no residual, the two ways back from the limit might undo each other's error.
    assert found.approach is not None
    limit = Descent(frame.curves_at(found.approach(math.inf)), found.value, Status.CONVERGED)
    cancelling = None if found.is_exact else law_at(problem, limit)
    if cancelling is None:
        return finding
    growing = restated(found.limit, frame.lone_terms(lifted))
    both = replace(
        cancelling,
        kind="cancelling_and_unobserved",
        terms=(*cancelling.terms, *growing.terms),
        blocks=blocks_of(cancelling),
        regions=growing.regions,
    )
    curves = _rescaled(problem, frame.curves_at(found.model))
    model = to_model([curve.separated(ROOTS_MET) for curve in curves])
    return Finding(model, found.value, found.status, found.verdict, lawless(both), curves)


def _rescaled(problem: Problem, curves: Sequence[Curve]) -> list[Curve]:
    """With each lone term's columns back at unit length, as the chart expects them."""
    lone = [curve for curve in curves if len(curve.terms) == 1]
    units = curves_of(problem, Model(to_point(lone).factors[:-1]), [])
    groups = [curve for curve in curves if len(curve.terms) > 1]
    return groups + [replace(new, terms=old.terms) for new, old in zip(units, lone, strict=True)]
