"""Follow one solution until there is evidence for a verdict, or no more to be had."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxfit.cp._divergence._chart_sweeps import can_sweep_chart, swept_curves
from jaxfit.cp._divergence._curves import Curve, near_limit, to_curves, to_model, to_point
from jaxfit.cp._divergence._finding import Finding, Verdict, blocks_of, lawless, no_worse, restated
from jaxfit.cp._divergence._judge import judge, must_have_optimum, polish
from jaxfit.cp._divergence._limit import Descent, descend, law_at
from jaxfit.cp._divergence._roots import MOST_TERMS
from jaxfit.cp._divergence._rotations import examine_rotations
from jaxfit.cp._divergence._sensitivity import on_present_levels
from jaxfit.cp._divergence._separation._evidence import examine_separation
from jaxfit.cp._divergence._unobserved._evidence import examine_growth, follow_growth, may_grow
from jaxfit.cp._divergence._unobserved._frame import Frame
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import cancelling_groups, unit_columns
from jaxfit.cp._solvers._driver import State, Status
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._host import FIRST_DAMPING, minimise
from jaxfit.cp._solvers._newton._newton import is_ready_for_proof
from jaxfit.cp._tolerances import EXACT, ROOTS_MET, ROOTS_NEAR

# These congruences only propose groups, one threshold a round. The verdict never rests on them.
_THRESHOLDS = (0.85, 0.6, 0.9, 0.4, 0.98, 0.75)
# Groups can take long to gather, so the rounds go on while each gains this share of the objective.
_GAIN, _MOST_CYCLES = 1e-7, 3
# The chart is the quicker way on below this independence, or when two terms have stood opposed
# for this many steps.
_CANCELLED, _CRAWL = 5e-3, 3
_NEARLY_CANCELLED, _SHORTCUT_STEPS = 0.97, 8  # A limit that is this near takes about four steps.
_OPPOSED = 0.1  # Sweeps lose nothing by having a pair on a curve, so the least sign will do.
_ALL_BUT_EXACT = 1e-10
# Bounds are widened by these factors in turn, and a term lags if it has this share of the largest.
_WIDENINGS, _LAGGING = (3, 10), 0.3
_LAGGING_STEPS = 1000  # The term that lagged is large, so the valley is long. It is seldom met.
_ROOTS_CLOSE = 0.3  # Terms with roots this close have a congruence of about −0.9.
_WILD = 1e3  # A curve with coefficients this large joins terms that do not belong together.
# The chart outruns the factors, so it goes on while it gains, unless a large group makes it slow.
_MOST_RUNS, _CHEAP_GROUP = 3, 4
_STEPS, _LIMIT_STEPS = 40, 60
_FIRST_STEPS, _FIRST_ROUNDS = 15, 2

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

    return judge(problem, minimise(Factors(problem), model, _STEPS, stop, damping))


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
    groups = _groups(problem, model, _NEARLY_CANCELLED)
    if groups and _can_chart(problem, model):
        start = Finding(model, float(problem.value(model)), Status.OUT_OF_STEPS)
        if (finding := _at_limit(problem, start, groups, _SHORTCUT_STEPS)).limit:
            return finding
    finding = polish_until_cancelled(problem, model, damping=damping)
    return decide(problem, finding) if finding.verdict == Verdict.UNDECIDED else finding


def decide_each(cases: Sequence[tuple[Problem, Model]], damping: float) -> list[Finding]:
    """`decide_from` for many problems, whose opposed terms are first swept together."""
    proposed = {n: curves for n, case in enumerate(cases) if (curves := _opposed_curves(*case))}
    swept = swept_curves([(cases[n][0], curves) for n, curves in proposed.items()])
    at_rest = dict(zip(proposed, swept, strict=True))
    findings = []
    for n, (problem, model) in enumerate(cases):
        finding = _decide_at_rest(problem, model, curves) if (curves := at_rest.get(n)) else None
        findings.append(finding or decide_from(problem, model, damping))
    return findings


def _opposed_curves(problem: Problem, model: Model) -> list[Curve] | None:
    """None if there is nothing for sweeps in the chart to do."""
    if not (can_sweep_chart(problem) and _can_chart(problem, model)):
        return None
    groups = _groups(problem, model, _THRESHOLDS[0]) or _groups(problem, model, _OPPOSED, most=2)
    if not groups:
        return None
    curves = _curves(problem, model, groups)
    return None if any(curve.roles.finite for curve in curves) else curves


def _decide_at_rest(problem: Problem, model: Model, curves: list[Curve]) -> Finding | None:
    """The verdict on the `curves` that this model's sweeps came to rest on, if they have one."""
    finding = Finding(model, float(problem.value(model)), Status.OUT_OF_STEPS)
    if all(curve.at_limit for curve in curves):
        finding = settle_limit(problem, finding, curves, _SHORTCUT_STEPS)
    else:
        free = [replace(curve, at_limit=False) for curve in curves]
        finding, _ = _follow_roots(problem, finding, free, _SHORTCUT_STEPS)
    return None if finding.verdict == Verdict.UNDECIDED else finding


def exact_limit(problem: Problem, exact: Finding) -> Finding | None:
    """What to say of an exact fit whose cancelling terms fit as well at their limit, if they do.

    Such terms were still growing when the error fell below rounding.
    """
    groups = _groups(problem, exact.model, _THRESHOLDS[0])
    if not groups or not _can_chart(problem, exact.model):
        return None
    problem = problem.unhurried()
    curves = _curves(problem, exact.model, groups)
    # Large terms on one curve need not all diverge: only those whose roots are close can.
    near = _clustered(curves, _ROOTS_CLOSE)
    if not near:
        return None
    collapsed = [curve.collapsed() for curve in _curves(problem, exact.model, near)]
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
        model = minimise(Factors(bounded), model, _LIMIT_STEPS, is_ready_for_proof).model
    sizes = problem.sizes(model)
    leaders = [[r for r in terms if sizes[r] > _LAGGING * sizes[terms].max()] for terms in groups]
    if leaders == groups or any(len(terms) == 1 for terms in leaders):
        return limit
    collapsed = [curve.collapsed() for curve in _curves(problem, model, leaders)]
    lower = descend(problem, collapsed, _LAGGING_STEPS)
    if no_worse(limit.value, lower.value):
        return limit
    finite = near_limit(lower.curves, problem.constraints.nonnegative, 1 / ROOTS_NEAR)
    unproved = Finding(problem.project(finite), lower.value, Status.OUT_OF_STEPS)
    return settle_limit(problem, unproved, lower.curves)


def follow_groups(problem: Problem, finding: Finding, rounds: int | None = None) -> Finding:
    """Alternate between the chart and the factors until one gives evidence, or both are stuck."""
    can_chart = _can_chart(problem, finding.model)
    tried = []  # The groupings that have been followed since the objective last fell.
    for count, threshold in enumerate((_THRESHOLDS * _MOST_CYCLES)[:rounds], start=1):
        groups = _groups(problem, finding.model, threshold) if can_chart else []
        is_at_rest = finding.status in (Status.FLAT, Status.STALLED)
        if is_at_rest and (not groups or groups in tried):
            continue
        tried.append(groups)
        # While groups are still gathering, it is quicker to regroup than to go on with the old.
        steps = _FIRST_STEPS if count <= _FIRST_ROUNDS else _STEPS
        charted = _in_chart(problem, finding, groups, steps) if groups else finding
        if not charted.is_open:
            return charted
        onward = polish(problem, charted.model, steps)
        gaining = onward.value < finding.value * (1 - _GAIN)
        if no_worse(onward.value, finding.value):
            finding = onward
        if gaining:
            tried.clear()
        has_tried_all = count >= len(_THRESHOLDS)
        if not finding.is_open or (has_tried_all and not gaining):
            break
    return finding


def _cancelling_and_growing(problem: Problem, finding: Finding) -> Finding:
    """Follow growth on missing entries, with the terms that cancel held at their limit.

    Neither kind of limit can be proved while the other's terms are still on their way.
    """
    model, groups = finding.model, _groups(problem, finding.model, _THRESHOLDS[0])
    is_possible = _can_chart(problem, model) and may_grow(problem, model)
    if not (groups and is_possible) or problem.constraints.fixed:
        return finding
    frame, lifted = Frame.at_limit(problem, _curves(problem, model, groups))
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
    units = _curves(problem, Model(to_point(lone).factors[:-1]), [])
    groups = [curve for curve in curves if len(curve.terms) > 1]
    return groups + [replace(new, terms=old.terms) for new, old in zip(units, lone, strict=True)]


def _can_chart(problem: Problem, model: Model) -> bool:
    charted = all(kind.charted for kind in problem.constraints.kinds)
    return charted and not must_have_optimum(problem, model) and bool(_signed_modes(problem))


def _signed_modes(problem: Problem) -> list[int]:
    return [
        n for n, kind in enumerate(problem.constraints.kinds) if kind.movable and kind.floor < 0
    ]


def _groups(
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


def _curves(problem: Problem, model: Model, groups: list[list[int]]) -> list[Curve]:
    seen = on_present_levels(problem, model)
    given = {n: model.factors[n] for n in problem.constraints.fixed}
    return to_curves(seen, groups, _signed_modes(problem), given, problem.views)


def _in_chart(problem: Problem, finding: Finding, groups: list[list[int]], steps: int) -> Finding:
    """Let the groups' roots move. If some meet, test the limit model of exactly those terms."""
    curves = _curves(problem, finding.model, groups)
    curved = set().union(*(curve.roles.curved for curve in curves if len(curve.terms) > 1))
    # The signs of a non-negative mode are not simple bounds on a moving curve.
    if curved.isdisjoint(problem.constraints.nonnegative):
        finding, groups = _follow_roots(problem, finding, curves, steps)
    return _at_limit(problem, finding, groups) if groups else finding


def _at_limit(
    problem: Problem, finding: Finding, groups: list[list[int]], steps: int = _LIMIT_STEPS
) -> Finding:
    curves = _curves(problem, finding.model, groups)
    return settle_limit(problem, finding, [curve.collapsed() for curve in curves], steps)


def settle_limit(
    problem: Problem, finding: Finding, curves: list[Curve], steps: int = _LIMIT_STEPS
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


def _follow_roots(
    problem: Problem, finding: Finding, curves: list[Curve], steps: int
) -> tuple[Finding, list[list[int]]]:
    """The minimum with the groups' roots free to move, and the sets of terms whose roots meet."""
    if any(np.abs(mode).max() > _WILD for curve in curves for mode in curve.coefficients):
        return finding, []
    value, status = finding.value, finding.status
    is_patient = steps == _STEPS and max(len(curve.terms) for curve in curves) <= _CHEAP_GROUP
    for _ in range(_MOST_RUNS if is_patient else 1):
        before = value
        curves, value, status = descend(problem, curves, steps)
        gaining = _ALL_BUT_EXACT < value < before * (1 - _GAIN)
        if status != Status.OUT_OF_STEPS or not gaining:
            break
    if not no_worse(value, finding.value):
        return finding, []

    gap = ROOTS_MET if status == Status.CONVERGED else ROOTS_NEAR
    met = _clustered(curves, gap)
    model = to_model([curve.separated(gap) for curve in curves])
    # A proved minimum whose roots stay apart is a finite model, however large its terms are.
    verdict = Verdict.OPTIMUM if status == Status.CONVERGED and not met else Verdict.UNDECIDED
    if status == Status.ABANDONED or (status == Status.OUT_OF_STEPS and value > _ALL_BUT_EXACT):
        met = []  # Something else is still moving, so these groups are not the whole story.
    return Finding(model, value, status, verdict), met


def _clustered(curves: Sequence[Curve], gap: float) -> list[list[int]]:
    """The sets of two or more terms whose roots are no more than `gap` apart."""
    runs = ((curve, run) for curve in curves for run in curve.clusters(gap))
    return [[curve.terms[i] for i in run] for curve, run in runs if len(run) > 1]
