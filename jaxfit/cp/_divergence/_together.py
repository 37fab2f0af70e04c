"""Verdicts on many problems of one shape, as refits are. The evidence is that of a lone fit."""

from collections.abc import Sequence
from dataclasses import replace

from jaxfit.cp._divergence._chart_sweeps import Swept, can_sweep_chart, swept_curves
from jaxfit.cp._divergence._curves import Curve, to_model
from jaxfit.cp._divergence._finding import Finding, Verdict
from jaxfit.cp._divergence._grouping import (
    FIRST_STEPS,
    SHORTCUT_STEPS,
    THRESHOLDS,
    can_use_chart,
    curves_of,
    follow_roots,
    groups_of,
    in_chart,
    settle_limit,
    unproved_at,
)
from jaxfit.cp._divergence._verdict import decide_from
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._tolerances import ROOTS_NEAR

_OPPOSED = 0.1  # Sweeps lose nothing by having a pair on a curve, so the least sign will do.
_DRAWN_IN = 0.6  # A term that is joining a group is at least this opposed to it, after sweeps.


def decide_each(cases: Sequence[tuple[Problem, Model]], damping: float) -> list[Finding]:
    """`decide_from` for many problems, whose opposed terms are first swept together."""
    proposed = {n: curves for n, case in enumerate(cases) if (curves := _opposed_curves(*case))}
    ends = swept_curves([(cases[n][0], curves) for n, curves in proposed.items()])
    swept = dict(zip(proposed, ends, strict=True))
    findings = []
    for n, (problem, model) in enumerate(cases):
        finding = _decide_swept(problem, model, end) if (end := swept.get(n)) else None
        findings.append(finding or decide_from(problem, model, damping))
    return findings


def _opposed_curves(problem: Problem, model: Model) -> list[Curve] | None:
    """None if there is nothing for sweeps in the chart to do."""
    if not (can_sweep_chart(problem) and can_use_chart(problem, model)):
        return None
    groups = groups_of(problem, model, THRESHOLDS[0]) or groups_of(problem, model, _OPPOSED, most=2)
    if not groups:
        return None
    curves = curves_of(problem, model, groups)
    return None if any(curve.roles.finite for curve in curves) else curves


def _decide_swept(problem: Problem, model: Model, swept: Swept) -> Finding | None:
    """The verdict on the curves that this model's sweeps ended on, if they have one."""
    finding, curves = unproved_at(problem, model), swept.curves
    if not swept.at_rest:
        onward = unproved_at(problem, to_model([curve.separated(ROOTS_NEAR) for curve in curves]))
        # The spread enters the sweeps to first order only, so they can have gone uphill.
        if onward.value < finding.value and (groups := groups_of(problem, onward.model, _DRAWN_IN)):
            finding = in_chart(problem, onward, groups, FIRST_STEPS)
    elif all(curve.at_limit for curve in curves):
        finding = settle_limit(problem, finding, curves, SHORTCUT_STEPS)
    else:
        free = [replace(curve, at_limit=False) for curve in curves]
        finding, _ = follow_roots(problem, finding, free, SHORTCUT_STEPS)
    return None if finding.verdict == Verdict.UNDECIDED else finding
