"""From many starts to the best solution that they lead to."""

import math
from dataclasses import dataclass

import numpy as np

from jaxfit.cp._limit import EXACT
from jaxfit.cp._model import Model
from jaxfit.cp._problem import Problem
from jaxfit.cp._progress import Progress
from jaxfit.cp._result import Verdict
from jaxfit.cp._starts import pick, screen
from jaxfit.cp._terms import independence, likeness
from jaxfit.cp._verdict import Finding, approach, pursue

_SAME = 0.99  # Starts whose terms all match this well share one finish.
_LEAST_FINISHED = 2


@dataclass(frozen=True)
class Search:
    """The `best` finding, all the `findings`, and how many starts led to the best."""

    best: Finding
    findings: list[Finding]
    agreeing: int


def search(problem: Problem, starts: Model, progress: Progress, settle: bool = True) -> Search:
    """Screen the starts, run Newton from the distinct hopeful ones, and settle the contenders."""
    starts, values, hopes = screen(problem, starts, progress)
    findings: list[Finding] = []
    led_to = np.full(len(values), -1)
    for start in progress.track(np.argsort(values, kind="stable"), "finishing by Newton"):
        least = min((finding.value for finding in findings), default=np.inf)
        weak = len(findings) >= _LEAST_FINISHED and hopes[start] > least
        if led_to[start] >= 0 or weak or not np.isfinite(values[start]):
            continue
        model = pick(starts, int(start))
        finding = approach(problem, model)
        alike = np.maximum(likeness(model, starts), likeness(finding.model, starts)) > _SAME
        led_to[alike & (led_to < 0)] = led_to[start] = len(findings)
        findings.append(finding)
        unbeatable = finding.is_exact and finding.verdict == Verdict.OPTIMUM
        if unbeatable or len(findings) >= _most_finished(problem, model):
            break
    if settle:
        findings = _settle(problem, findings, progress)
    best = best_of(findings)
    same = [n for n, finding in enumerate(findings) if _agree(finding, best)]
    near = (led_to < 0) & (likeness(best.model, starts) > 0.95)
    return Search(best, findings, int(np.sum(np.isin(led_to, same) | near)))


def best_of(findings: list[Finding]) -> Finding:
    """The lowest. Among equals, a finite optimum comes first and an undecided solution last."""
    handicap = {Verdict.OPTIMUM: 0, Verdict.NO_OPTIMUM: 2 * EXACT, Verdict.UNDECIDED: 1e-9}
    return min(findings, key=lambda finding: math.sqrt(finding.value) + handicap[finding.verdict])


def _settle(problem: Problem, findings: list[Finding], progress: Progress) -> list[Finding]:
    """Pursue each undecided finding that could still come out best."""
    settled, pursued = list(findings), {}
    order = sorted(range(len(findings)), key=lambda n: findings[n].value)
    for n in progress.track(order, "testing limits"):
        finding = findings[n]
        if finding.verdict != Verdict.UNDECIDED:
            continue
        twin = next(
            (m for m in pursued if likeness(finding.model, findings[m].model) > 0.999), None
        )
        if twin is not None:
            settled[n] = settled[twin]
        elif finding is best_of(settled) or _hope(finding) < math.sqrt(best_of(settled).value):
            if len(pursued) < _most_finished(problem, finding.model) // 2:
                settled[n] = pursued[n] = pursue(problem, finding)
    return settled


def _hope(finding: Finding) -> float:
    """A generous guess at the error still to be reached. Cancelled terms have little left to gain."""
    return max(0.0, math.sqrt(finding.value) - 0.1 * independence(finding.model))


def _agree(finding: Finding, best: Finding) -> bool:
    return math.isclose(math.sqrt(finding.value), math.sqrt(best.value), rel_tol=1e-7, abs_tol=1e-9)


def _most_finished(problem: Problem, model: Model) -> int:
    work = problem.x.size * model.rank
    return 12 if work < 1 << 19 else 4 if work < 1 << 23 else 2
