"""From many starts to the best solution that they lead to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from jaxfit.cp._divergence._finding import Finding, Verdict
from jaxfit.cp._divergence._judge import polish
from jaxfit.cp._divergence._verdict import decide
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search import _schedule as schedule
from jaxfit.cp._search._narrow import finish
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._regrow import has_spare_term, is_crawling, regrown
from jaxfit.cp._search._screen import screen, screen_whole
from jaxfit.cp._search._starts import pick, work
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._tolerances import EXACT

_HANDICAP = {Verdict.OPTIMUM: 0, Verdict.NO_OPTIMUM: 2 * EXACT, Verdict.UNDECIDED: 1e-9}


@dataclass(frozen=True)
class Search:
    """The `best` finding, all the `findings`, and how many of the `starts` led to the best."""

    best: Finding
    findings: list[Finding]
    agreeing: int
    starts: int


def search(
    problem: Problem,
    starts: Model,
    progress: Progress,
    settle: bool = True,
    regrow: bool = False,
    more: Iterable[Model] = (),
) -> Search:
    """Screen the starts, run Newton from the distinct promising ones, and settle the contenders.

    With `regrow`, a spare term of the best solution is tried elsewhere. Without it, a lone start is
    taken as given. Batches are taken from `more` until several starts agree.
    """
    runs = _Runs(problem, progress)
    for batch in chain([starts], more):
        runs.enter(batch, regrow)
        if settle:
            runs.settle()
        if regrow:
            runs.regrow()
        if (
            runs.agreeing() >= schedule.ENOUGH_AGREEING
            or _is_unbeatable(runs.best)
            or problem.is_late
        ):
            break
    count = sum(len(batch.factors[0]) for batch, _ in runs.screened)
    return Search(runs.best, [run.finding for run in runs.all], runs.agreeing(), count)


def most_batches(problem: Problem, start: Model) -> int:
    """The budget of a search that goes on until several starts agree."""
    return schedule.MOST_BATCHES if work(problem, start) <= schedule.ONE_BATCH else 1


def best_of(findings: Iterable[Finding]) -> Finding:
    """The lowest. Among equals, a finite optimum comes first and an undecided solution last."""

    def handicapped(finding: Finding) -> float:
        cancelling = 0.0
        if finding.verdict == Verdict.UNDECIDED:  # It only breaks ties, so any views will do.
            cancelling = 1 - Views.whole(len(finding.model.shape)).independence(finding.model)
        return finding.error + _HANDICAP[finding.verdict] + 1e-11 * cancelling

    return min(findings, key=handicapped)


def agree(finding: Finding, best: Finding) -> bool:
    return math.isclose(finding.error, best.error, rel_tol=1e-7, abs_tol=1e-9)


@dataclass
class _Run:
    """Where Newton `first` stopped, the latest `finding` from there, and whether that is final."""

    first: Model
    finding: Finding
    settled: bool


@dataclass
class _Runs:
    """`all` the runs, and each `screened` batch with the run that each start shares, or −1."""

    problem: Problem
    progress: Progress
    all: list[_Run] = field(default_factory=list)
    screened: list[tuple[Model, np.ndarray]] = field(default_factory=list)
    regrown_from: Finding | None = None

    @property
    def best(self) -> Finding:
        return best_of(run.finding for run in self.all)

    def agreeing(self) -> int:
        best = self.best
        same = [n for n, run in enumerate(self.all) if agree(run.finding, best)]
        return sum(
            int(
                np.sum(
                    np.where(
                        led < 0,
                        self._alike(best.model, s, schedule.NEAR_SOLUTION),
                        np.isin(led, same),
                    )
                )
            )
            for s, led in self.screened
        )

    def enter(self, batch: Model, regrow: bool) -> None:
        """Run Newton from each distinct start that could still win."""
        screening = screen if regrow or len(batch.factors[0]) > 1 else screen_whole
        starts, values, lowest = screening(self.problem, batch, self.progress)
        led_to, earlier = np.full(len(values), -1), len(self.all)
        self.screened.append((starts, led_to))
        for n, run in enumerate(self.all):
            led_to[self._alike(run.first, starts) & (led_to < 0)] = n
        for start in self.progress.track(np.argsort(values, kind="stable"), "finishing by Newton"):
            least = min((run.finding.value for run in self.all), default=math.inf)
            fewest = 1 if self.problem.costs.slow_steps else schedule.LEAST_FINISHED
            assured = len(self.all) >= fewest or np.sum(led_to >= 0) >= schedule.ENOUGH_AGREEING
            weak = assured and lowest[start] > least
            if led_to[start] >= 0 or weak or not np.isfinite(values[start]):
                continue
            model = pick(starts, int(start))
            finding = finish(replace(self.problem, cutoff=least), model)
            alike = self._alike(model, starts) | self._alike(finding.model, starts)
            led_to[alike & (led_to < 0)] = led_to[start] = len(self.all)
            self.all.append(_Run(finding.model, finding, not finding.is_open))
            if regrow and finding is self.best and is_crawling(self.problem, finding):
                self.regrow(settle=False)
            spent = len(self.all) - earlier >= _most_finished(self.problem, model)
            if spent or _is_unbeatable(self.best) or self.problem.is_late:
                break

    def settle(self) -> None:
        """Follow each undecided finding for as long as it could still come out best."""
        waiting = sorted((r for r in self.all if not r.settled), key=lambda r: r.finding.value)
        followed = 0
        for run in self.progress.track(waiting, "testing limits"):
            if twin := self._twin(run):
                run.finding = twin.finding
            elif run.finding is self.best:
                run.finding, followed = decide(self.problem, run.finding), followed + 1
            elif followed < _most_finished(self.problem, run.first) // 2:
                racing = replace(self.problem, cutoff=self.best.value)
                run.finding, followed = _from_behind(racing, run.finding), followed + 1
            run.settled = True
        # A run that gave up behind a leader can still tie with it, and then needs its verdict.
        best = self.best
        if best.status == Status.ABANDONED and not self.problem.is_late:
            self._replace(best, decide(self.problem, replace(best, status=Status.STOPPED)))

    def regrow(self, settle: bool = True) -> None:
        """Move the best solution's least useful term, for as long as that lowers the error."""
        problem = self.problem
        for _ in range(self.best.model.rank):
            best = self.best
            if best is self.regrown_from or _is_unbeatable(best) or problem.is_late:
                return
            self.regrown_from = best
            # On large data a move costs as much as the whole search, so it needs a plainer sign.
            spare = has_spare_term(problem, best, plainly=problem.observations.is_large)
            if best.verdict != Verdict.UNDECIDED and not spare:
                return
            racing = replace(problem, cutoff=best.value)
            moved = finish(racing, regrown(problem, best.model))
            moved = decide(racing, moved) if settle and moved.is_open else moved
            if moved.status != Status.ABANDONED and best_of([best, moved]) is moved:
                # The starts that led to the old solution lead on to the new one.
                self._replace(best, moved)

    def _replace(self, old: Finding, new: Finding) -> None:
        for run in self.all:
            if agree(run.finding, old):
                run.finding, run.settled = new, run.settled or not new.is_open

    def _twin(self, run: _Run) -> _Run | None:
        """A settled run that went the same way, and got no higher."""
        for other in self.all:
            if other.settled and other.finding.value <= run.finding.value:
                models = (other.first, other.finding.model)
                if any(self._alike(run.first, model, schedule.SAME_SOLUTION) for model in models):
                    return other
        return None

    def _alike(self, one: Model, others: Model, above: float = schedule.SAME_START) -> np.ndarray:
        return self.problem.likeness(one, others) > above


def _from_behind(racing: Problem, finding: Finding) -> Finding:
    """On costly data, a run must first show on the factors that it might catch up."""
    if work(racing, finding.model) > schedule.COSTLY:
        finding = polish(racing, finding.model, schedule.STEPS_BEFORE_CHART)
    return decide(racing, finding)


def _is_unbeatable(finding: Finding) -> bool:
    return finding.is_exact and finding.verdict == Verdict.OPTIMUM


def _most_finished(problem: Problem, model: Model) -> int:
    cost = work(problem, model)
    return next(most for below, most in schedule.MOST_FINISHED if cost < below)
