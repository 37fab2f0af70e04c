"""From many starts to the best solution that they lead to."""

import math
from dataclasses import dataclass

import numpy as np

from jaxfit.cp._divergence._finding import Finding, Verdict, error_of
from jaxfit.cp._divergence._verdict import decide, polish_until_cancelled
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import independence
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._starts import pick, screen, work
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._tolerances import EXACT

_SAME = 0.99  # Starts whose terms all match this well share one finish.
_LEAST_FINISHED = 2
_HANDICAP = {Verdict.OPTIMUM: 0, Verdict.NO_OPTIMUM: 2 * EXACT, Verdict.UNDECIDED: 1e-9}


@dataclass(frozen=True)
class Search:
    """The `best` finding, all the `findings`, and how many starts led to the best."""

    best: Finding
    findings: list[Finding]
    agreeing: int


def search(problem: Problem, starts: Model, progress: Progress, settle: bool = True) -> Search:
    """Screen the starts, run Newton from the distinct hopeful ones, and settle the contenders."""
    starts, values, lowest = screen(problem, starts, progress)
    findings: list[Finding] = []
    floors: list[float] = []
    led_to = np.full(len(values), -1)
    for start in progress.track(np.argsort(values, kind="stable"), "finishing by Newton"):
        least = min((finding.value for finding in findings), default=np.inf)
        weak = len(findings) >= _LEAST_FINISHED and lowest[start] > least
        if led_to[start] >= 0 or weak or not np.isfinite(values[start]):
            continue
        model = pick(starts, int(start))
        finding = polish_until_cancelled(problem, model)
        alike = np.maximum(*(problem.likeness(m, starts) for m in (model, finding.model))) > _SAME
        led_to[alike & (led_to < 0)] = led_to[start] = len(findings)
        findings.append(finding)
        floors.append(_floor(finding, float(values[start])))
        unbeatable = finding.is_exact and finding.verdict == Verdict.OPTIMUM
        if unbeatable or len(findings) >= _most_finished(problem, model):
            break
    if settle:
        findings = _settle(problem, findings, floors, progress)
    best = best_of(findings)
    same = [n for n, finding in enumerate(findings) if agree(finding, best)]
    near = (led_to < 0) & (problem.likeness(best.model, starts) > 0.95)
    return Search(best, findings, int(np.sum(np.isin(led_to, same) | near)))


def best_of(findings: list[Finding]) -> Finding:
    """The lowest. Among equals, a finite optimum comes first and an undecided solution last."""

    def handicapped(finding: Finding) -> float:
        cancelling = 1 - independence(finding.model) if finding.verdict == Verdict.UNDECIDED else 0
        return finding.error + _HANDICAP[finding.verdict] + 1e-11 * cancelling

    return min(findings, key=handicapped)


def _settle(
    problem: Problem, findings: list[Finding], floors: list[float], progress: Progress
) -> list[Finding]:
    """Follow each undecided finding that could still come out best."""
    settled, followed = list(findings), {}
    order = sorted(range(len(findings)), key=lambda n: findings[n].value)
    for n in progress.track(order, "testing limits"):
        finding = findings[n]
        if finding.verdict != Verdict.UNDECIDED:
            continue
        twin = next(
            (m for m in followed if problem.likeness(finding.model, findings[m].model) > 0.999),
            None,
        )
        if twin is not None:
            settled[n] = settled[twin]
            continue
        leader = best_of(settled)
        could_win = finding is leader or floors[n] < leader.error
        if could_win and len(followed) < _most_finished(problem, finding.model) // 2:
            settled[n] = followed[n] = decide(problem, finding)
    return settled


def _floor(finding: Finding, began: float) -> float:
    """A generous guess at the error still to be reached, after Newton set out from `began`.

    Terms that have cancelled have little left to gain, and so has a long run that gained little.
    """
    error, left = finding.error, 0.1 * independence(finding.model)
    if finding.status != Status.STOPPED:
        left = min(left, 10 * abs(error_of(began) - error))
    return max(0.0, error - left)


def agree(finding: Finding, best: Finding) -> bool:
    return math.isclose(finding.error, best.error, rel_tol=1e-7, abs_tol=1e-9)


def _most_finished(problem: Problem, model: Model) -> int:
    cost = work(problem, model)
    return 12 if cost < 1 << 19 else 4 if cost < 1 << 23 else 2
