"""The batched ALS that tells the promising starts from the weak."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxfit._errors import InputError
from jaxfit.cp._problem._compress import Subspace
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search import _schedule as schedule
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._starts import batched, pick, work
from jaxfit.cp._solvers._batch import batch_width, batches_at_once, sweep_batch

Indices = Int[np.ndarray, " some"]


class Screened(NamedTuple):
    """The `starts` after ALS, their objective `values`, and a guess at the `lowest` each can go."""

    starts: Model
    values: Float[np.ndarray, " starts"]
    lowest: Float[np.ndarray, " starts"]


def screen(
    problem: Problem, starts: Model, progress: Progress, rounds_in_subspace: Sequence[int] = ()
) -> Screened:
    """Sweep the starts in rounds, until Newton's method is the quicker way on.

    A start that has joined a better one is swept no further, and ends where that one does.
    `rounds_in_subspace` replaces the usual schedule there.
    """
    subspace = problem.observations.screening_subspace(problem, starts.rank)
    if subspace is None:
        return screen_whole(problem, starts, progress)
    return _screen_in(subspace, problem, starts, progress, rounds_in_subspace)


def screen_whole(problem: Problem, starts: Model, progress: Progress) -> Screened:
    """With no subspace, as suits one given start: it has no rivals, and may be near its end."""
    race = _Race(problem, starts)
    race.run(progress)
    if problem.costs.slow_steps:
        race.sweep_on()
    return race.outcome()


class _Race:
    """The starts as they are swept, each with its value and a guess at the lowest it can go.

    A start's `leader` is the better start that it has joined, or else itself.
    """

    def __init__(self, problem: Problem, starts: Model) -> None:
        self.problem = problem
        self.starts = _feasible(problem, starts)
        self.count = len(starts.factors[0])
        self.values = np.full(self.count, np.inf)
        self.lowest = np.full(self.count, np.inf)
        self.leader = np.arange(self.count)
        self.width = batch_width(problem, starts.rank)
        self.is_costly = work(problem, pick(starts, 0)) > schedule.COSTLY
        # Half of any time that is left is kept for Newton, without which there is no verdict.
        self.deadline = (time.monotonic() + problem.deadline) / 2

    def run(self, progress: Progress, rounds: Sequence[int] = ()) -> None:
        running = np.arange(self.count)
        for sweeps in progress.track(rounds or self._rounds(), "sweeping the starts"):
            before = self.values.copy()
            self._sweep_in_turn(running, sweeps)
            running = self._ranked(running)

            gains = before[running] - self.values[running]
            self.lowest[running] = self.values[running] - schedule.ROUNDS_AHEAD * gains
            self.leader = _joined(self.problem, self.starts, running)[self.leader]

            distinct = self.leader[running] == running
            contending = distinct & (self.lowest[running] <= self.values.min() + 1e-12)
            moving = contending & (gains > schedule.SETTLED * self.values[running] + 1e-14)
            # The best start goes on by Newton's method, once no rival is closing on it.
            rivals_moving = moving[1:].any() if self.count > 1 else moving.any()
            if not rivals_moving:
                return
            running = self._next_batches(running, contending, distinct)

    def sweep_on(self) -> None:
        """Sweep each of the best distinct starts alone, until it all but stops or cannot win."""
        for start in self._leaders()[: schedule.MOST_SWEPT_ON]:
            gain = math.inf
            for _ in range(schedule.MOST_ROUNDS_ON):
                if time.monotonic() > self.deadline:
                    break
                before = self.values[start]
                self._sweep(np.array([start]), schedule.ROUNDS[-1])
                gain = before - self.values[start]
                reach = self.values[start] - schedule.ROUNDS_AHEAD * gain
                if not gain > schedule.STOPPED * before or reach > self.values.min():
                    break
            self.lowest[start] = self.values[start] - schedule.ROUNDS_AHEAD * max(gain, 0)

    def settle_best(self) -> None:
        """Sweep the best start until it settles. Its nearest rivals fill the rest of its batch."""
        for _ in range(schedule.MOST_ROUNDS_ON):
            if time.monotonic() > self.deadline:
                return
            batch = self._leaders()[: self.width]
            before = self.values[batch]
            self._sweep(batch, schedule.ROUNDS[-1])
            after = self.values[batch]
            gains = np.maximum(before - after, 0)
            self.lowest[batch] = after - schedule.ROUNDS_AHEAD * gains
            if not gains[np.argmin(after)] > schedule.SETTLED * after.min():
                return

    def outcome(self) -> Screened:
        lowest, leader = self.lowest, self.leader
        if 2 * np.sum(leader == np.argmin(self.values)) >= self.count:
            # With so many agreed, those that were dropped after one round get no second chance.
            lowest = np.where(np.isneginf(lowest), self.values, lowest)
        return Screened(pick(self.starts, leader), self.values[leader], lowest[leader])

    def _rounds(self) -> tuple[int, ...]:
        if self.is_costly:
            return schedule.COSTLY_ROUNDS
        return schedule.CHEAP_ROUNDS if self.problem.costs.cheap_sweeps else schedule.ROUNDS

    def _leaders(self) -> Indices:
        """The starts that have joined no other, from the best down."""
        return self._ranked(np.flatnonzero(self.leader == np.arange(self.count)))

    def _ranked(self, some: Indices) -> Indices:
        """Those whose value is finite, from the best down."""
        finite = some[np.isfinite(self.values[some])]
        if not len(finite):
            raise InputError(
                "loss is not finite at any start. If it is defined only for some values of m, "
                "such as positive ones, set nonnegative=True or write it in terms of exp(m)."
            )
        return finite[np.argsort(self.values[finite], kind="stable")]

    def _next_batches(
        self, ranked: Indices, contending: np.ndarray, distinct: np.ndarray
    ) -> Indices:
        """The contenders, and as many of the other distinct starts as fill their last batch."""
        kept = np.sum(contending)
        if self.is_costly:
            kept = min(kept, max(len(ranked) / 2, schedule.LEAST_KEPT))
        lanes = self.width * math.ceil(kept / self.width)
        return np.append(ranked[contending], ranked[distinct & ~contending])[:lanes]

    def _sweep_in_turn(self, some: Indices, sweeps: int) -> None:
        """As many at a time as the threads can take, with a look at the clock in between."""
        at_once = self.width * batches_at_once(self.problem)
        for first in range(0, len(some), at_once):
            if np.isfinite(self.values).any() and time.monotonic() > self.deadline:
                return
            self._sweep(some[first : first + at_once], sweeps)

    def _sweep(self, some: Indices, sweeps: int) -> None:
        swept, reached = sweep_batch(self.problem, pick(self.starts, some), sweeps)
        finite = np.isfinite(reached)
        self.values[some] = np.where(finite, reached, np.inf)
        _put(self.starts, some[finite], pick(swept, finite))


def _screen_in(
    subspace: Subspace, problem: Problem, starts: Model, progress: Progress, rounds: Sequence[int]
) -> Screened:
    """Screen on the small problem, and let the best few take up what lies outside it."""
    race = _Race(subspace.problem, subspace.narrowed(starts))
    race.run(progress, rounds)
    race.settle_best()
    inner, values, lowest = race.outcome()
    swept = subspace.widened(inner)

    # The first start may be an earlier result, which is better than any model in the subspace.
    first = problem.project(pick(starts, 0))
    if (own := float(problem.value(first))) < values[0]:
        values[0] = lowest[0] = own
        _put(swept, 0, first)
    if subspace.is_close:
        return Screened(swept, values, lowest)

    # Starts that have joined have the very same value, so one of each value stands for them all.
    distinct, leaders, led_by = np.unique(values, return_index=True, return_inverse=True)
    leaders = leaders[np.isfinite(distinct)][: schedule.MOST_LEADERS]
    widened, reached = sweep_batch(problem, pick(swept, leaders), schedule.WIDENING_SWEEPS)
    gains = values[leaders] - reached
    # Any start might gain as much as the leaders did, and a leader may go on gaining.
    lowest -= np.nanmax(gains, initial=0)
    for n in np.flatnonzero(np.isfinite(reached)):
        joined = led_by == n
        values[joined] = reached[n]
        lowest[joined] -= (schedule.WIDENING_SWEEPS - 1) * max(gains[n], 0)
        _put(swept, joined, pick(widened, int(n)))
    return Screened(swept, values, lowest)


def _feasible(problem: Problem, starts: Model) -> Model:
    """A copy. Under least squares the first sweep brings any start inside the constraints."""
    if problem.is_squares:
        return Model(map(np.array, starts.factors))
    return batched([problem.project(pick(starts, n)) for n in range(len(starts.factors[0]))])


def _put(starts: Model, where: int | np.ndarray, models: Model) -> None:
    for factor, new in zip(starts.factors, models.factors, strict=True):
        factor[where] = new


def _joined(problem: Problem, starts: Model, ranked: Indices) -> Int[np.ndarray, " starts"]:
    """For each start, the best of `ranked` that it is the same as, or else itself."""
    leader, left = np.arange(len(starts.factors[0])), ranked
    for _ in range(schedule.MOST_LEADERS):
        if len(left) > 1:
            likeness = problem.likeness(pick(starts, left[0]), pick(starts, left))
            same = likeness > schedule.SAME_START
            leader[left[same]] = left[0]
            left = left[1:][~same[1:]]
    return leader
