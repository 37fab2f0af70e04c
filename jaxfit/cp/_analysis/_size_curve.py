"""The error as a function of the largest term size allowed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from jaxfit._errors import InputError
from jaxfit._precision import require_float64
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._analysis._tabular import Tabular, cell
from jaxfit.cp._divergence._finding import error_of
from jaxfit.cp._divergence._judge import polish
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._progress import Progress

_DIVERGING = (1.0, 1.5, 2.0, 3.0, 4.5, 6.5, 10.0, 14.0, 20.0, 30.0)
_AROUND = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5, 2.0, 3.0)  # Multiples of the largest size.
_STEPS = 400


@dataclass(frozen=True)
class SizeCurve(Tabular):
    """The `errors` of fits bounded at rising `sizes`, and what a limit's law `predicted`."""

    sizes: tuple[float, ...]
    errors: tuple[float, ...]
    predicted: tuple[float, ...] | None

    @property
    def table(self) -> Table:
        columns = {"size bound": [cell(size, ".3g") for size in self.sizes]}
        for name, errors in (("error", self.errors), ("law", self.predicted)):
            if errors is not None:
                columns[name] = [cell(error, ".8f") for error in errors]
        return Table(list(columns), list(zip(*columns.values(), strict=True)))


def size_curve(x: Any, result: Result, *, progress: bool = False) -> SizeCurve:
    """The error of the best model near `result`, at each of ten bounds on term size.

    With no optimum the bounds run from 1 to 30, and otherwise from half the largest size to three
    times it. They take the place of the result's own bound. Its other options are kept.
    """
    require_float64("cp.size_curve")
    fit = fitted(x, result)
    largest, limit = float(result.sizes.max()), result.limit
    if largest == 0:
        raise InputError("Every term of this model is zero, so there is no size to vary.")
    sizes = _DIVERGING if limit else tuple(largest * multiple for multiple in _AROUND)
    below = [size for size in sizes if size < largest * (1 - 1e-6)]
    bar = Progress(progress, "size curve")
    falling = list(_continued(fit.problem, fit.model, reversed(below), bar))
    rising = list(_continued(fit.problem, fit.model, sizes[len(below) :], bar))
    predicted = tuple(map(float, map(limit.error_at, sizes))) if limit and limit.has_law else None
    return SizeCurve(sizes, (*reversed(falling), *rising), predicted)


def _continued(
    problem: Problem, model: Model, bounds: Iterable[float], progress: Progress
) -> Iterator[float]:
    """The error at each bound in turn. Each fit starts where the last one ended."""
    for bound in progress.track(list(bounds), "bounded fits"):
        model = polish(problem.bounded(bound), model, _STEPS).model
        yield error_of(float(problem.unpenalised().value(model)))
