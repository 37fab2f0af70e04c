"""Which starts a fit searches from: random ones, given ones, and those that are neither."""

from collections.abc import Container, Mapping
from dataclasses import replace

import numpy as np

from jaxfit.cp._divergence._finding import Verdict
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._pencil_start import pencil_start
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import Search, most_batches, search
from jaxfit.cp._search._starts import batched, compile_kernels, draw_starts, pick
from jaxfit.cp._solvers._driver import Status


def drawn(data: Data, options: Options, given: Mapping[int, np.ndarray], batch: int = 0) -> Model:
    starts = draw_starts(data, options, batch)
    for n, factor in given.items():
        starts.factors[n][:] = unit_columns([factor])[0]
    return starts


def searched(
    first: Model,
    data: Data,
    options: Options,
    given: Mapping[int, np.ndarray],
    progress: Progress,
    explore: bool,
    open_ended: bool,
) -> Search:
    """To `explore` is to use starts that are not random too. If `open_ended`, more are drawn."""
    problem = data.problem(options)
    compile_kernels(problem, first)
    if explore and options.starts > 1 and (pencil := pencil_start(problem, pick(first, -1))):
        place(pick(first, slice(-1, None)), batched([pencil]))
    batches = range(1, most_batches(problem, pick(first, 0)) if open_ended else 1)
    more = (drawn(data, options, given, batch) for batch in batches)
    found = search(problem, first, progress, regrow=explore, more=more)
    return with_fewest_terms(problem, found, first, progress)


def place(starts: Model, given: Model, fixed: Container[int] = ()) -> None:
    """Make these the first starts. A dead term keeps its random columns, at a small size."""
    count = min(len(starts.factors[0]), len(given.factors[0]))
    live = (given.sizes != 0)[:count, None]
    for n, (batch, factor) in enumerate(zip(starts.factors, given.factors, strict=True)):
        present = batch[0].any(axis=1, keepdims=True)
        if n not in fixed:
            batch[:count] = np.where(live, factor[:count] * present, 0.01 * batch[:count])


def with_fewest_terms(problem: Problem, found: Search, starts: Model, progress: Progress) -> Search:
    """An exact fit that is not unique may have spare terms. Drop them while it stays exact."""
    while found.best.is_exact and found.best.status != Status.CONVERGED:
        live = np.arange(starts.rank) < np.count_nonzero(found.best.model.sizes) - 1
        if problem.constraints.fixed or not live.any():
            break
        fewer = search(problem, Model(f * live for f in starts.factors), progress, settle=False)
        if not (fewer.best.is_exact and fewer.best.verdict == Verdict.OPTIMUM):
            break
        found = replace(fewer, starts=found.starts)
    return found
