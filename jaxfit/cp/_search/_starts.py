"""Random starts, and the batched ALS that tells the promising ones from the weak."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._solvers._batch import COSTLY, batch_width, sweep_batch
from jaxfit.cp._solvers._newton._expand import expand

_SWEEPS = 25
_ROUNDS = 6
_JOINED = 0.999
_MOST_LEADERS = 8
_ROUNDS_AHEAD = 30  # A start might yet gain this many times what its last round did.


class Screened(NamedTuple):
    """The `starts` after ALS, their objective `values`, and a guess at the `lowest` each can go."""

    starts: Model
    values: Float[np.ndarray, " starts"]
    lowest: Float[np.ndarray, " starts"]


def draw_starts(data: Data, options: Options) -> Model:
    """Starts that alternate between positive and signed entries: each kind suits some data."""
    rng = np.random.default_rng(options.seed)
    signed = (np.arange(options.starts) % 2 == 1)[:, None, None]
    factors = []
    for n, counts in enumerate(data.counts):
        draw = rng.standard_normal((options.starts, len(counts), options.rank))
        draw = np.where(signed & (n not in options.nonnegative), draw, np.abs(draw))
        factors.append(draw * (counts > 0)[:, None] / math.sqrt(len(counts)))
    return Model(factors)


def screen(problem: Problem, starts: Model, progress: Progress) -> Screened:
    """Sweep the starts in rounds.

    A start that has joined a better one is swept no further, and ends where that one does.
    """
    count, width = len(starts.factors[0]), batch_width(problem, starts.rank)
    starts = _feasible(problem, starts)
    values, lowest = np.full(count, np.inf), np.full(count, -np.inf)
    running, leader = np.arange(count), np.arange(count)
    costly = work(problem, pick(starts, 0)) > COSTLY
    for turn in progress.track(range(_ROUNDS // 2 if costly else _ROUNDS), "sweeping the starts"):
        before = values[running]
        swept, reached = (sweep_batch if turn else _first_sweeps)(
            problem, pick(starts, running), _SWEEPS
        )
        values[running] = np.where(np.isfinite(reached), reached, np.inf)
        for factor, moved in zip(starts.factors, swept.factors, strict=True):
            factor[running] = np.where(np.isfinite(reached)[:, None, None], moved, 0)
        running, before = (a[np.isfinite(reached)] for a in (running, before))
        if not np.isfinite(values).any():
            raise InputError(
                "loss is not finite at any start. If it is defined only for some values of m, "
                "such as positive ones, set nonnegative=True or write it in terms of exp(m)."
            )
        gains = before - values[running]
        lowest[running] = values[running] - _ROUNDS_AHEAD * gains
        hopeful = lowest[running] <= values.min() + 1e-12
        if not np.any(hopeful & (gains > 1e-7 * values[running] + 1e-14)):
            break
        if len(running) > width:
            running = running[np.argsort(values[running], kind="stable")]
            most = max(width, len(running) // 2) if costly else len(running)
            leader = _joined(problem, starts, running)[leader]
            running = running[leader[running] == running][:most]
    return Screened(pick(starts, leader), values[leader], lowest[leader])


def pick(starts: Model, which: int | Sequence[int] | np.ndarray) -> Model:
    return Model(factor[which] for factor in starts.factors)


def batched(models: Sequence[Model]) -> Model:
    return Model(map(np.stack, zip(*(model.factors for model in models), strict=True)))


def work(problem: Problem, model: Model) -> int:
    """Entries times live terms, which the effort spent on a search is scaled to."""
    entries = min(problem.observations.size, math.prod(model.shape))
    return entries * int(np.count_nonzero(model.sizes))


def _feasible(problem: Problem, starts: Model) -> Model:
    """A copy. Under least squares the first sweep brings any start inside the constraints."""
    if problem.is_squares:
        return Model(map(np.array, starts.factors))
    return batched([problem.project(pick(starts, n)) for n in range(len(starts.factors[0]))])


def _first_sweeps(problem: Problem, starts: Model, sweeps: int) -> tuple[Model, np.ndarray]:
    """XLA compiles without holding Python's lock, so Newton's kernels compile beside ALS."""
    if problem.observations.is_large or problem.observations.mesh is not None:
        return sweep_batch(problem, starts, sweeps)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda model: (expand(problem, model), problem.value(model)), pick(starts, 0))
        return sweep_batch(problem, starts, sweeps)


def _joined(problem: Problem, starts: Model, ranked: np.ndarray) -> np.ndarray:
    """For each start, the best of `ranked` that it is the same as, or else itself."""
    leader, left = np.arange(len(starts.factors[0])), ranked
    for _ in range(_MOST_LEADERS):
        if len(left) > 1:
            same = problem.likeness(pick(starts, left[0]), pick(starts, left)) > _JOINED
            leader[left[same]] = left[0]
            left = left[1:][~same[1:]]
    return leader
