"""Random starts, and the batched ALS that tells the promising ones from the weak."""

import math
from collections.abc import Sequence

import jax
import numpy as np

from jaxfit.cp._contract import tree_split
from jaxfit.cp._data import Data
from jaxfit.cp._kernels import run_als
from jaxfit.cp._model import Model
from jaxfit.cp._problem import Problem
from jaxfit.cp._progress import Progress
from jaxfit.cp._result import Options

_SWEEPS = 25
_ROUNDS = 6
_COSTLY = 1 << 19  # Entries times rank, past which a sweep costs more than its overheads.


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


def screen(
    problem: Problem, starts: Model, progress: Progress
) -> tuple[Model, np.ndarray, np.ndarray]:
    """Sweep the starts in rounds. Returns them, their values, and how low each might yet go."""
    count, width = len(starts.factors[0]), _width(problem, starts)
    starts = jax.tree.map(np.array, starts)
    values, hopes = np.full(count, np.inf), np.full(count, -np.inf)
    running = np.arange(count)
    rounds = _ROUNDS // 2 if _is_costly(problem, starts) else _ROUNDS
    for _ in progress.track(range(rounds), "sweeping the starts"):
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
        if _is_costly(problem, starts):
            running = running[np.argsort(values[running])[: max(width, len(running) // 2)]]
    return starts, values, hopes


def pick(starts: Model, which: int | Sequence[int] | np.ndarray) -> Model:
    return Model(factor[which] for factor in starts.factors)


def _is_costly(problem: Problem, starts: Model) -> bool:
    return problem.x.size * starts.rank > _COSTLY


def _width(problem: Problem, starts: Model) -> int:
    """How many starts to sweep at once, so that their partial results stay small."""
    shape, rank = problem.x.shape, starts.rank
    split = tree_split(shape)
    columns = rank if problem.mask is None else rank * (rank + 3) // 2
    each = columns * max(math.prod(shape[:split]), math.prod(shape[split:]))
    most = max(1, max(1 << 23, problem.x.size // 24) // each)
    devices = 1 if problem.mesh is None else problem.mesh.shape.get("starts", 1)
    return min(
        len(starts.factors[0]), devices * min(most, 8 if _is_costly(problem, starts) else most)
    )
