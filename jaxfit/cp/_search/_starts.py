"""Random starts, and the batched ALS that tells the promising ones from the weak."""

import math
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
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

_ROUNDS = (15, 25, 25, 30, 30)  # Sweeps. On easy data the starts have all joined after the first.
SAME_START = 0.99  # Starts whose terms all have this congruence share one finish.
_COSTLY_ROUNDS = (25, 25, 25)  # Each drops half of the starts, so none may judge them too soon.
_LEAST_KEPT, _MOST_LEADERS = 8, 4
_SETTLED = 1e-6  # The gain of a round, as a share of the objective.
_ROUNDS_AHEAD = 30  # A start might yet gain this many times what its last round did.
_MOST_SWEPT_OUT, _MOST_ROUNDS_OUT, _STOPPED = 2, 15, 1e-11

_compiled: set[Hashable] = set()


class Screened(NamedTuple):
    """The `starts` after ALS, their objective `values`, and a guess at the `lowest` each can go."""

    starts: Model
    values: Float[np.ndarray, " starts"]
    lowest: Float[np.ndarray, " starts"]


def draw_starts(data: Data, options: Options, batch: int = 0) -> Model:
    """Starts that alternate between positive and signed entries: each kind suits some data."""
    rng = np.random.default_rng([options.seed, batch] if batch else options.seed)
    signed = (np.arange(options.starts) % 2 == 1)[:, None, None]
    factors = []
    for n, counts in enumerate(data.counts):
        draw = rng.standard_normal((options.starts, len(counts), options.rank))
        draw = np.where(signed & (n not in options.nonnegative), draw, np.abs(draw))
        factors.append(draw * (counts > 0)[:, None] / math.sqrt(len(counts)))
    return Model(factors)


def screen(problem: Problem, starts: Model, progress: Progress) -> Screened:
    """Sweep the starts in rounds, until Newton's method is the quicker way on.

    A start that has joined a better one is swept no further, and ends where that one does.
    """
    count, width = len(starts.factors[0]), batch_width(problem, starts.rank)
    starts = _feasible(problem, starts)
    values, lowest = np.full(count, np.inf), np.full(count, np.inf)
    running, leader = np.arange(count), np.arange(count)
    costly = work(problem, pick(starts, 0)) > COSTLY
    # Half of any time that is left is kept for Newton, without which there is no verdict.
    halfway = (time.monotonic() + problem.deadline) / 2
    for sweeps in progress.track(_COSTLY_ROUNDS if costly else _ROUNDS, "sweeping the starts"):
        before = values.copy()
        for batch in np.split(running, range(width, len(running), width)):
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
    if problem.observations.has_dear_steps:
        distinct = np.flatnonzero((leader == np.arange(count)) & np.isfinite(values))
        for start in distinct[np.argsort(values[distinct], kind="stable")][:_MOST_SWEPT_OUT]:
            lowest[start] = _sweep_out(problem, starts, values, start, halfway)
    return Screened(pick(starts, leader), values[leader], lowest[leader])


def compile_kernels(problem: Problem, starts: Model) -> None:
    """XLA compiles without holding Python's lock, so Newton's kernels can compile beside ALS."""
    observations = problem.observations
    key = (jax.tree.structure((observations, problem.loss)), observations.shape, starts.rank)
    if not observations.is_large and observations.mesh is None and key not in _compiled:
        _compiled.add(key)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(
                lambda model: (expand(problem, model), problem.value(model)), pick(starts, 0)
            )
            sweep_batch(problem, pick(starts, [0]), sweeps=0)


def pick(starts: Model, which: int | slice | Sequence[int] | np.ndarray) -> Model:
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
        if not (gain := before - values[start]) > _STOPPED * before:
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
