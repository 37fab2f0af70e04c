"""The error as a function of the largest term size allowed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from jaxfit._errors import InputError
from jaxfit._precision import require_float64
from jaxfit._table import Table
from jaxfit.cp._analysis._deadline import Deadline
from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._analysis._tabular import Tabular, cell
from jaxfit.cp._arrays import own_devices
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
    """The `errors` of fits bounded at rising `sizes`, and what a limit's law `predicted`.

    The law was not seen to hold below the size `holds_from`, and the table leaves it out there.
    """

    sizes: tuple[float, ...]
    errors: tuple[float, ...]
    predicted: tuple[float, ...] | None
    holds_from: float = 0.0

    @property
    def table(self) -> Table:
        columns = {"size bound": [cell(size, ".3g") for size in self.sizes]}
        columns["error"] = [cell(error, ".8f") for error in self.errors]
        if self.predicted is not None:
            columns["law"] = [
                cell(error if size >= self.holds_from else None, ".8f")
                for size, error in zip(self.sizes, self.predicted, strict=True)
            ]
        return Table(list(columns), list(zip(*columns.values(), strict=True)))


@own_devices()
def size_curve(
    x: Any, result: Result, *, progress: bool = False, time_limit: float | None = None
) -> SizeCurve:
    """The error of the best model near `result`, at each of ten bounds on term size.

    With no optimum the bounds run from 1 to 30, and otherwise from half the largest size to three
    times it. They take the place of the result's own bound. Its other options are kept. After
    `time_limit` seconds, the curve has only the bounds that were reached.
    """
    require_float64("cp.size_curve")
    deadline, fit = Deadline(time_limit), fitted(x, result)
    largest, limit = float(result.sizes.max()), result.limit
    if largest == 0:
        raise InputError("Every term of this model is zero, so there is no size to vary.")
    sizes = _DIVERGING if limit else tuple(largest * multiple for multiple in _AROUND)
    bar = Progress(progress, "size curve")
    problem = replace(fit.problem, deadline=deadline.at)
    found = _curve(problem, fit.model, sizes, bar)
    if result.limit_factors is not None:  # The model returned is better only while terms are small.
        own = fit.data.to_solver(Model(result.limit_factors))
        others = _curve(problem, own, sizes, bar)
        found = {size: min(found[size], others[size]) for size in found.keys() & others.keys()}
    sizes = tuple(sorted(found))
    errors = tuple(found[size] for size in sizes)
    if limit is None or not limit.has_law:
        return SizeCurve(sizes, errors, None)
    return SizeCurve(sizes, errors, tuple(map(float, map(limit.error_at, sizes))), limit.holds_from)


def _curve(
    problem: Problem, model: Model, sizes: tuple[float, ...], progress: Progress
) -> dict[float, float]:
    """The errors at these rising sizes, by continuing down and up from the model's own."""
    below = [size for size in sizes if size < problem.sizes(model).max() * (1 - 1e-6)]
    falling = dict(_continued(problem, model, reversed(below), progress))
    return falling | dict(_continued(problem, model, sizes[len(below) :], progress))


def _continued(
    problem: Problem, model: Model, bounds: Iterable[float], progress: Progress
) -> Iterator[tuple[float, float]]:
    """Each bound in turn, with its error. Each fit starts where the last one ended."""
    for bound in progress.track(list(bounds), "bounded fits"):
        model = polish(problem.bounded(bound), model, _STEPS).model
        if problem.is_late:
            return
        yield bound, error_of(float(problem.unpenalised().value(model)))
