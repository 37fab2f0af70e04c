"""Random starts, and the batched ALS that tells the promising ones from the weak."""

import math
from collections.abc import Sequence

import jax
import numpy as np

from jaxfit.cp._contract import tree_split
from jaxfit.cp._kernels import run_als
from jaxfit.cp._model import Model
from jaxfit.cp._problem import Problem
from jaxfit.cp._progress import Progress

_SWEEPS = 25
_ROUNDS = 6
_COSTLY = 1 << 19  # Entries times rank, past which a sweep costs more than its overheads.


def draw_starts(problem: Problem, rng: np.random.Generator, count: int, rank: int) -> Model:
    """Starts that alternate between positive and signed entries: each kind suits some data."""
    shape = problem.x.shape
    present = np.split(np.asarray(problem.present), np.cumsum(shape[:-1]))
    signed = (np.arange(count) % 2 == 1)[:, None, None]
    factors = []
    for n, levels in enumerate(shape):
        draw = rng.standard_normal((count, levels, rank)) / math.sqrt(levels)
        keep_signs = signed & (n not in problem.constraints.nonnegative)
        factors.append(np.where(keep_signs, draw, np.abs(draw)) * present[n])
    return Model(factors)


def screen(
    problem: Problem, starts: Model, progress: Progress
) -> tuple[Model, np.ndarray, np.ndarray]:
    """Sweep the starts in rounds. Returns them, their values, and how low each might yet go."""
    count, width = len(starts.factors[0]), _width(problem, starts)
    starts = jax.tree.map(np.array, starts)
    values, hopes = np.full(count, np.inf), np.full(count, -np.inf)
    running = np.arange(count)
    for _ in range(_ROUNDS if width == count or not _is_costly(problem, starts) else _ROUNDS // 2):
        before = values.copy()
        for batch in np.resize(running, (math.ceil(len(running) / width), width)):
            progress.note("sweeping starts")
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
    return min(len(starts.factors[0]), most, 8 if _is_costly(problem, starts) else most)
