"""Follow one solution until there is evidence for a verdict, or no more to be had."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxfit.cp._divergence._curves import MOST_TERMS, Curve, to_curves, to_model
from jaxfit.cp._divergence._limit import EXACT, descend, law_at
from jaxfit.cp._present._result import Limit, Verdict
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import cancelling_groups, independence
from jaxfit.cp._search._kernels import run_newton
from jaxfit.cp._solvers._driver import Solution, Status

# These congruences only propose groups, one threshold a round. The verdict never rests on them.
_THRESHOLDS = (0.9, 0.7, 0.98, 0.8, 0.5, 0.9)
# Groups can take long to gather, so the rounds go on while each gains this share of the objective.
_GAIN, _MOST_CYCLES = 1e-7, 3
_CANCELLED = 1e-3
_MET = 1e-5  # Roots this close have met.
_STEPS = 40


@dataclass(frozen=True)
class Finding:
    """A solution and what is known of it. With a `limit`, `value` and `curves` are the limit's."""

    model: Model
    value: float
    status: Status
    verdict: Verdict = Verdict.UNDECIDED
    limit: Limit | None = None
    curves: Sequence[Curve] = ()
    notices: tuple[str, ...] = ()

    @property
    def is_exact(self) -> bool:
        return self.value <= EXACT**2


def approach(problem: Problem, model: Model) -> Finding:
    """Newton on the factors, until it proves a minimum or terms have all but cancelled."""
    cancelled = -1.0 if must_have_optimum(problem) else _CANCELLED
    return judge(problem, run_newton(problem, model, _STEPS, cancelled))


def pursue(problem: Problem, finding: Finding) -> Finding:
    """Alternate between the chart and the factors until one gives evidence, or both are stuck."""
    tried = []
    for count, threshold in enumerate(_THRESHOLDS * _MOST_CYCLES, start=1):
        groups = (
            cancelling_groups(finding.model, threshold, MOST_TERMS) if _can_chart(problem) else []
        )
        if finding.status in (Status.FLAT, Status.STALLED) and (not groups or groups in tried):
            continue
        tried.append(groups)
        examined = _examine(problem, finding, groups) if groups else finding
        if examined.verdict != Verdict.UNDECIDED:
            return examined
        onward = judge(problem, run_newton(problem, examined.model, _STEPS))
        gaining = onward.value < finding.value * (1 - _GAIN)
        if _no_worse(onward.value, finding.value):
            finding = onward
        if finding.verdict != Verdict.UNDECIDED or (count >= len(_THRESHOLDS) and not gaining):
            break
    return finding


def judge(problem: Problem, solution: Solution) -> Finding:
    """An optimum needs Newton's proof, or else terms of modest size and another reason."""
    model, value, status = solution.model, float(solution.value), Status(int(solution.status))
    modest = np.max(model.sizes) < 100 and independence(model) > 1e-5
    # An exact fit cannot be bettered. A flat minimum will do where divergence is impossible.
    unbeatable = value <= EXACT**2 or (status == Status.FLAT and must_have_optimum(problem))
    proved = status == Status.CONVERGED or (modest and unbeatable)
    return Finding(model, value, status, Verdict.OPTIMUM if proved else Verdict.UNDECIDED)


def must_have_optimum(problem: Problem) -> bool:
    """Whether the penalty or the constraints rule out terms that grow for ever."""
    constraints, modes = problem.constraints, problem.x.ndim
    cannot_cancel = constraints.orthogonal is not None or len(constraints.nonnegative) == modes
    linear = len(constraints.fixed) == modes - 1
    held = problem.ridge > 0 or constraints.bound is not None
    return bool(held or linear or (cannot_cancel and problem.mask is None))


def _can_chart(problem: Problem) -> bool:
    constraints = problem.constraints
    plain = constraints.orthogonal is None and not constraints.fixed
    return plain and not must_have_optimum(problem) and bool(_signed_modes(problem))


def _signed_modes(problem: Problem) -> list[int]:
    return [n for n in range(problem.x.ndim) if n not in problem.constraints.nonnegative]


def _examine(problem: Problem, finding: Finding, groups: list[list[int]]) -> Finding:
    """Let the groups' roots move. If some meet, test the limit model of exactly those terms."""
    if not problem.constraints.nonnegative:  # Its signs are not simple bounds on a moving curve.
        finding, groups = _follow_roots(problem, finding, groups)
    if not groups:
        return finding
    curves = to_curves(finding.model, groups, _signed_modes(problem))
    limit = descend(problem, [curve.collapsed() for curve in curves])
    if not _no_worse(limit.value, finding.value) or not (law := law_at(problem, limit)):
        return finding
    model = to_model([curve.separated(_MET) for curve in limit.curves])
    return Finding(model, limit.value, limit.status, Verdict.NO_OPTIMUM, law, limit.curves)


def _follow_roots(
    problem: Problem, finding: Finding, groups: list[list[int]]
) -> tuple[Finding, list[list[int]]]:
    curves, value, status = descend(
        problem, to_curves(finding.model, groups, _signed_modes(problem)), _STEPS
    )
    if not _no_worse(value, finding.value):
        return finding, []
    # Roots close in slowly on a limit that fits exactly, so without a proof allow a wider gap.
    gap = _MET if status == Status.CONVERGED else 1e-2
    met = [[c.terms[i] for i in run] for c in curves for run in c.clusters(gap) if len(run) > 1]
    model = to_model([curve.separated(gap) for curve in curves])
    proved = status == Status.CONVERGED and not met
    if status == Status.OUT_OF_STEPS and value > 1e-10:
        met = []  # Something else is still moving, so these groups are not the whole story.
    return Finding(model, value, status, Verdict.OPTIMUM if proved else Verdict.UNDECIDED), met


def _no_worse(value: float, than: float) -> bool:
    return math.sqrt(value) <= math.sqrt(than) * (1 + 1e-10) + EXACT
