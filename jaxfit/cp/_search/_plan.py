"""Which starts a fit searches from: random ones, given ones, and those that are neither."""

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxfit.cp._divergence._finding import Verdict
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import Search, search
from jaxfit.cp._solvers._driver import Status


class Plan(NamedTuple):
    """The `first` batch of starts, and `more` for as long as too few agree.

    To `explore` is to try starts that are neither random nor given, which `init` switches off.
    """

    first: Model
    more: Iterable[Model]
    explore: bool


def place(starts: Model, given: Model, views: Views, fixed: Container[int] = ()) -> None:
    """Make these the first starts. A dead term keeps its random columns, at a small size."""
    count = min(len(starts.factors[0]), len(given.factors[0]))
    live = (views.sizes(given) != 0)[:count, None]
    for n, (batch, factor) in enumerate(zip(starts.factors, given.factors, strict=True)):
        present = batch[0].any(axis=1, keepdims=True)
        if n not in fixed:
            batch[:count] = np.where(live, factor[:count] * present, 0.01 * batch[:count])


def with_fewest_terms(problem: Problem, found: Search, starts: Model, progress: Progress) -> Search:
    """An exact fit that is not unique may have spare terms. Drop them while it stays exact."""
    while found.best.is_exact and found.best.status != Status.CONVERGED:
        live = np.arange(starts.rank) < np.count_nonzero(problem.sizes(found.best.model)) - 1
        if problem.constraints.fixed or not live.any():
            break
        fewer = search(problem, Model(f * live for f in starts.factors), progress, settle=False)
        if not (fewer.best.is_exact and fewer.best.verdict == Verdict.OPTIMUM):
            break
        found = replace(fewer, starts=found.starts)
    return found
