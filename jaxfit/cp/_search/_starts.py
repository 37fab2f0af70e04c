"""Random starts, and batches of models."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search import _schedule as schedule
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers._batch import batches_at_once, sweep_batch
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.cp._solvers._threads import side_by_side

_compiled: set[Hashable] = set()


def batch_generator(options: Options, batch: int) -> np.random.Generator:
    """The random numbers for that batch of starts."""
    return np.random.default_rng([options.seed, batch] if batch else options.seed)


def draw_starts(data: Data, options: Options, batch: int = 0) -> Model:
    """Starts that alternate between positive and signed entries: each kind suits some data."""
    rng = batch_generator(options, batch)
    signed = (np.arange(options.starts) % 2 == 1)[:, None, None]
    factors = []
    for n, rows in enumerate(data.fitted_rows):
        draw = rng.standard_normal((options.starts, len(rows), options.rank))
        draw = np.where(signed & (n not in options.nonnegative), draw, np.abs(draw))
        factors.append(draw * rows[:, None] / math.sqrt(len(rows)))
    return Model(factors)


def compile_kernels(problem: Problem, starts: Model) -> None:
    """XLA compiles without holding Python's lock, so Newton's kernels can compile beside ALS."""
    observations = problem.observations
    arrays, structure = jax.tree.flatten((observations, problem.loss))
    key = (structure, *map(np.shape, arrays), observations.shape, starts.rank)
    if observations.is_large or observations.mesh is not None or key in _compiled:
        return
    _compiled.add(key)
    model, one = pick(starts, 0), pick(starts, [0])
    small = (
        observations.screening_subspace(problem, one.rank) if len(starts.factors[0]) > 1 else None
    )
    jobs: list[Callable[[], Any]] = []
    if not (small and small.is_close):
        jobs.append(partial(sweep_batch, problem, one, sweeps=0))
    if small:
        jobs.append(partial(sweep_batch, small.problem, small.narrowed(one), sweeps=0))
    jobs.append(lambda: (expand(problem, model), problem.value(model)))
    side_by_side(jobs, threads=len(jobs))


def fits_at_once(problem: Problem, rank: int) -> int:
    """How many problems like this one are fitted in threads of their own. It changes no result."""
    # The steps of a smaller problem are mostly Python's own work, which threads cannot share.
    return batches_at_once(problem) if problem.observations.size * rank > schedule.COSTLY else 1


def pick(starts: Model, which: int | slice | Sequence[int] | np.ndarray) -> Model:
    return Model(factor[which] for factor in starts.factors)


def batched(models: Sequence[Model]) -> Model:
    return Model(map(np.stack, zip(*(model.factors for model in models), strict=True)))


def work(problem: Problem, model: Model) -> int:
    """Entries times live terms, which the effort spent on a search is scaled to."""
    entries = min(problem.observations.size, math.prod(model.shape))
    return entries * int(np.count_nonzero(problem.sizes(model)))
