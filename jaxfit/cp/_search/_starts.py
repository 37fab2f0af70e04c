"""Random starts, and the batched ALS that tells the promising ones from the weak."""

import math
from collections.abc import Sequence

import jax
import numpy as np

from jaxfit.cp._present._result import Options
from jaxfit.cp._problem._contract import tree_split
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import likeness
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._kernels import run_als
from jaxfit.cp._search._progress import Progress

_SWEEPS = 25
_ROUNDS = 6
# Entries times rank, past which a sweep costs more than its overheads, and far more.
_SLIGHT, _COSTLY = 1 << 16, 1 << 19
_JOINED = 0.999
_MOST_LEADERS = 8


def draw_starts(data: Data, options: Options, spare: int = 0) -> Model:
    """Starts that alternate between positive and signed entries: each kind suits some data.

    `spare` more terms are zero, and stay so. With them a fit shares a higher rank's compilation.
    """
    rng = np.random.default_rng(options.seed)
    signed = (np.arange(options.starts) % 2 == 1)[:, None, None]
    factors = []
    for n, counts in enumerate(data.counts):
        draw = rng.standard_normal((options.starts, len(counts), options.rank))
        draw = np.where(signed & (n not in options.nonnegative), draw, np.abs(draw))
        draw = draw * (counts > 0)[:, None] / math.sqrt(len(counts))
        factors.append(np.pad(draw, [(0, 0), (0, 0), (0, spare)]))
    return Model(factors)


def screen(
    problem: Problem, starts: Model, progress: Progress
) -> tuple[Model, np.ndarray, np.ndarray]:
    """Sweep the starts in rounds. Returns them, their values, and how low each might yet go.

    A start that has joined a better one is swept no further, and ends where that one does.
    """
    count, width = len(starts.factors[0]), _width(problem, starts)
    starts = jax.tree.map(np.array, starts)
    values, hopes = np.full(count, np.inf), np.full(count, -np.inf)
    running, leader = np.arange(count), np.arange(count)
    costly = work(problem, pick(starts, 0)) > _COSTLY
    for _ in progress.track(range(_ROUNDS // 2 if costly else _ROUNDS), "sweeping the starts"):
        before = values.copy()
        for batch in np.resize(running, (math.ceil(len(running) / width), width)):
            solution = run_als(problem, pick(starts, batch), _SWEEPS)
            values[batch] = np.nan_to_num(solution.value, nan=np.inf)
            for factor, swept in zip(starts.factors, solution.model.factors, strict=True):
                factor[batch] = swept
        gains = before[running] - values[running]
        hopes[running] = values[running] - 30 * gains
        hopeful = hopes[running] <= values.min() + 1e-12
        if not np.any(hopeful & (gains > 1e-7 * values[running] + 1e-14)):
            break
        if len(running) > width:
            running = running[np.argsort(values[running], kind="stable")]
            most = max(width, len(running) // 2) if costly else len(running)
            leader = _joined(starts, running)[leader]
            running = running[leader[running] == running][:most]
    return pick(starts, leader), values[leader], hopes[leader]


def pick(starts: Model, which: int | Sequence[int] | np.ndarray) -> Model:
    return Model(factor[which] for factor in starts.factors)


def work(problem: Problem, model: Model) -> int:
    """Entries times live terms, which the effort spent on a search is scaled to."""
    return problem.x.size * int(np.count_nonzero(model.sizes))


def _joined(starts: Model, ranked: np.ndarray) -> np.ndarray:
    """For each start, the best of `ranked` that it is the same as, or else itself."""
    leader, left = np.arange(len(starts.factors[0])), ranked
    for _ in range(_MOST_LEADERS):
        if len(left) > 1:
            same = likeness(pick(starts, left[0]), pick(starts, left)) > _JOINED
            leader[left[same]] = left[0]
            left = left[1:][~same[1:]]
    return leader


def _width(problem: Problem, starts: Model) -> int:
    """How many starts to sweep at once, so that their partial results stay small."""
    shape, rank = problem.x.shape, starts.rank
    split = tree_split(shape)
    columns = rank if problem.mask is None else rank * (rank + 3) // 2
    each = columns * max(math.prod(shape[:split]), math.prod(shape[split:]))
    most = max(1, max(1 << 23, problem.x.size // 24) // each)
    devices = 1 if problem.mesh is None else problem.mesh.shape.get("starts", 1)
    if problem.x.size * rank > _SLIGHT:  # Narrow batches shrink in number as starts drop out.
        most = min(most, 8 if problem.x.size * rank > _COSTLY else 4)
    return min(len(starts.factors[0]), devices * most)
