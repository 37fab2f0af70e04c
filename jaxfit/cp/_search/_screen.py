"""The batched ALS that tells the promising starts from the weak."""

import math
import time
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit.cp._problem._compress import Subspace
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._starts import batched, pick, work
from jaxfit.cp._solvers._batch import COSTLY, batch_width, batches_at_once, sweep_batch

_ROUNDS = (15, 25, 25, 30, 30)  # Sweeps. On easy data the starts have all joined after the first.
# Under least squares a batch takes 25 sweeps in the time of one Newton step, and in a swamp it gets
# further by them. So those starts that still move go on.
_CHEAP_ROUNDS = (*_ROUNDS, *[60] * 7)
SAME_START = 0.99  # Starts whose terms all have this congruence share one finish.
_COSTLY_ROUNDS = (25, 25, 25)  # Each drops half of the starts, so none may judge them too soon.
_LEAST_KEPT, _MOST_LEADERS = 8, 4
_SETTLED = 1e-6  # The gain of a round, as a share of the objective.
_ROUNDS_AHEAD = 30  # A start might yet gain this many times what its last round did.
_MOST_SWEPT_OUT, _MOST_ROUNDS_OUT, _STOPPED = 2, 15, 1e-11
_WIDENING_SWEEPS = 3


class Screened(NamedTuple):
    """The `starts` after ALS, their objective `values`, and a guess at the `lowest` each can go."""

    starts: Model
    values: Float[np.ndarray, " starts"]
    lowest: Float[np.ndarray, " starts"]


def screen(problem: Problem, starts: Model, progress: Progress) -> Screened:
    """Sweep the starts in rounds, until Newton's method is the quicker way on.

    A start that has joined a better one is swept no further, and ends where that one does.
    """
    # A lone start is one that the user gave, and has no rivals to be told from.
    if len(starts.factors[0]) > 1 and (
        core := problem.observations.screening_subspace(problem, starts.rank)
    ):
        return _screen_in(core, problem, starts, progress)
    count, width = len(starts.factors[0]), batch_width(problem, starts.rank)
    starts, at_once = _feasible(problem, starts), width * batches_at_once(problem)
    values, lowest = np.full(count, np.inf), np.full(count, np.inf)
    running, leader = np.arange(count), np.arange(count)
    costly = work(problem, pick(starts, 0)) > COSTLY
    # Half of any time that is left is kept for Newton, without which there is no verdict.
    halfway = (time.monotonic() + problem.deadline) / 2
    for sweeps in progress.track(
        _COSTLY_ROUNDS if costly else _rounds(problem), "sweeping the starts"
    ):
        before = values.copy()
        for batch in np.split(running, range(at_once, len(running), at_once)):
            if np.isfinite(values).any() and time.monotonic() > halfway:
                break
            _sweep_in_place(problem, starts, values, batch, sweeps)
        if not len(running := running[np.isfinite(values[running])]):
            raise InputError(
                "loss is not finite at any start. If it is defined only for some values of m, "
                "such as positive ones, set nonnegative=True or write it in terms of exp(m)."
            )
        running = running[np.argsort(values[running], kind="stable")]
        gains = before[running] - values[running]
        lowest[running] = values[running] - _ROUNDS_AHEAD * gains
        leader = _joined(problem, starts, running)[leader]
        distinct, hopeful = leader[running] == running, lowest[running] <= values.min() + 1e-12
        moving = distinct & hopeful & (gains > _SETTLED * values[running] + 1e-14)
        if not moving[1:].any() and (count > 1 or not moving.any()):
            break
        # Starts with no hope go last, and are swept only to fill a batch.
        allowed = max(len(running) / 2, _LEAST_KEPT) if costly else len(running)
        most = math.ceil(min(np.sum(distinct & hopeful), allowed) / width)
        running = np.append(running[distinct & hopeful], running[distinct & ~hopeful])[
            : most * width
        ]
    if problem.costs.slow_steps:
        distinct = np.flatnonzero((leader == np.arange(count)) & np.isfinite(values))
        for start in distinct[np.argsort(values[distinct], kind="stable")][:_MOST_SWEPT_OUT]:
            lowest[start] = _sweep_out(problem, starts, values, start, halfway)
    if 2 * np.sum(leader == np.argmin(values)) >= count:
        # With so many agreed, those that were dropped after one round get no second chance.
        lowest = np.where(np.isneginf(lowest), values, lowest)
    return Screened(pick(starts, leader), values[leader], lowest[leader])


def _rounds(problem: Problem) -> tuple[int, ...]:
    return _CHEAP_ROUNDS if problem.costs.cheap_sweeps else _ROUNDS


def _screen_in(core: Subspace, problem: Problem, starts: Model, progress: Progress) -> Screened:
    """Screen on the small tensor, and let the best few take up what lies outside it."""
    inner, values, lowest = screen(core.problem, core.narrowed(starts), progress)
    swept, drop = core.widened(inner), 0.0
    # The first start may be an earlier result, which is better than any model in the subspace.
    first = problem.project(pick(starts, 0))
    if (own := float(problem.value(first))) < values[0]:
        values[0] = lowest[0] = own
        for factor, kept in zip(swept.factors, first.factors, strict=True):
            factor[0] = kept
    leaders, widened = np.unique(values)[:_MOST_LEADERS], np.zeros(len(values), bool)
    for joined in [values == value for value in leaders[np.isfinite(leaders)]]:
        start = int(np.argmax(joined))
        model, value = sweep_batch(problem, pick(swept, [start]), _WIDENING_SWEEPS)
        if not (gain := values[start] - value[0]) > 0:
            continue
        drop, widened = max(drop, gain), widened | joined
        values[joined], lowest[joined] = value[0], lowest[joined] - _WIDENING_SWEEPS * gain
        for factor, moved in zip(swept.factors, model.factors, strict=True):
            factor[joined] = moved
    return Screened(swept, values, np.where(widened, lowest, lowest - drop))


def _feasible(problem: Problem, starts: Model) -> Model:
    """A copy. Under least squares the first sweep brings any start inside the constraints."""
    if problem.is_squares:
        return Model(map(np.array, starts.factors))
    return batched([problem.project(pick(starts, n)) for n in range(len(starts.factors[0]))])


def _sweep_in_place(
    problem: Problem, starts: Model, values: np.ndarray, batch: np.ndarray, sweeps: int
) -> None:
    swept, reached = sweep_batch(problem, pick(starts, batch), sweeps)
    finite = np.isfinite(reached)
    values[batch] = np.where(finite, reached, np.inf)
    for factor, moved in zip(starts.factors, swept.factors, strict=True):
        factor[batch[finite]] = moved[finite]


def _sweep_out(
    problem: Problem, starts: Model, values: np.ndarray, start: int, until: float
) -> float:
    """Sweep one start until it has all but stopped. Returns a guess at the lowest it can go."""
    gain = math.inf
    for _ in range(_MOST_ROUNDS_OUT):
        before = values[start]
        if time.monotonic() > until:
            break
        _sweep_in_place(problem, starts, values, np.array([start]), _ROUNDS[-1])
        gain = before - values[start]
        if not gain > _STOPPED * before or values[start] - _ROUNDS_AHEAD * gain > values.min():
            break
    return values[start] - _ROUNDS_AHEAD * max(gain, 0)


def _joined(problem: Problem, starts: Model, ranked: np.ndarray) -> np.ndarray:
    """For each start, the best of `ranked` that it is the same as, or else itself."""
    leader, left = np.arange(len(starts.factors[0])), ranked
    for _ in range(_MOST_LEADERS):
        if len(left) > 1:
            same = problem.likeness(pick(starts, left[0]), pick(starts, left)) > SAME_START
            leader[left[same]] = left[0]
            left = left[1:][~same[1:]]
    return leader
