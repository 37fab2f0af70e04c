"""`fit`: from data to a model and a verdict."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jaxfit._errors import whole_number
from jaxfit._precision import require_float64
from jaxfit._sparse import SparseTensor, as_sparse, is_sparse
from jaxfit._tensor import as_tensor
from jaxfit.cp._arguments import DEFAULT_STARTS, checked_options, fixed_factors, given_starts
from jaxfit.cp._divergence._finding import Verdict, error_of
from jaxfit.cp._present._assemble import Fixed, assemble, zero_result
from jaxfit.cp._present._misfit import with_misfit
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._constraints import check_modes
from jaxfit.cp._problem._losses import Huber, Squares, as_loss
from jaxfit.cp._problem._losses._deviance import unscaled
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._search._bounded import bounded_stand_in
from jaxfit.cp._search._data import Data, prepare
from jaxfit.cp._search._delta import with_delta
from jaxfit.cp._search._devices import distribute, is_distributed
from jaxfit.cp._search._nonzeros import prepare_sparse
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import Search, search
from jaxfit.cp._search._starts import draw_starts
from jaxfit.cp._solvers._driver import Status


def fit(
    x: Any,
    rank: int,
    *,
    starts: int | None = None,
    seed: int = 0,
    ridge: float = 0.0,
    bound: float | None = None,
    nonnegative: bool | Iterable[int | str] = False,
    orthogonal: int | str | None = None,
    fixed: Mapping[Any, Any] | None = None,
    init: Any = None,
    mesh: Mesh | None = None,
    progress: bool = False,
    noise: Any = None,
    loss: str | Callable[[Any, Any], Any] = "squares",
    delta: float | None = None,
) -> Result:
    """Fit a CP model, and say whether the best solution found is an optimum.

    Args:
        x: An array with three or more modes, a `data.Tensor` or an `xarray.DataArray`. NaN means
            missing. Or a sparse tensor: a `data.SparseTensor`, `scipy.sparse.coo_array`,
            `pyttb.sptensor` or `BCOO`. Modes are given below by index, from 0, or by name.
        rank: The number of terms.
        starts: How many starts to try: 32, or as many as `init` holds.
        seed: The same seed gives the same result.
        ridge: μ in ‖x − model‖² + μ Σ‖factor‖², applied to x / ‖x‖.
        bound: The largest norm that a term may have, as a multiple of ‖x‖.
        nonnegative: True for every mode, or a list of modes.
        orthogonal: A mode whose columns must be orthogonal.
        fixed: Known factors, by mode. They come back as given.
        init: The first start: an earlier result, or any other model that `as_terms` takes.
            A `Model` whose factors have a leading axis gives several starts.
        mesh: Devices to share the work: its axis "starts" divides the starts, and its axis
            "levels" divides the longest mode. An `x` that is already sharded stays as it is.
        progress: Show a progress bar on standard error.
        noise: The standard deviation of each entry, broadcast against `x`. Each entry's loss is
            divided by its square.
        loss: "squares", "huber" for outliers, "poisson" or "poisson_log" for counts, "bernoulli"
            for binary data, or a function of (x, m) in `jax.numpy` that gives the loss of each
            entry x where the model's value is m. "poisson" makes every mode non-negative.
        delta: Where "huber" turns from quadratic to linear, in the units of `x`. By default it is
            1.345 times a robust estimate of the noise.

    >>> x = np.zeros((2, 2, 2))
    >>> x[0, 0, 1] = x[0, 1, 0] = x[1, 0, 0] = 1
    >>> fit(x, rank=2).verdict
    'no_optimum'
    """
    require_float64("cp.fit")
    x, asked_loss = as_sparse(x) if is_sparse(x) else x, as_loss(loss, delta)
    data = load(x, mesh, noise, asked_loss, bool(fixed))
    warm = None if init is None else given_starts(init, data.shape, whole_number("rank", rank, 1))
    if starts is None:
        starts = DEFAULT_STARTS if warm is None else len(warm.factors[0])
    asked = {"rank": rank, "starts": starts, "seed": seed, "ridge": ridge, "bound": bound}
    asked |= {"nonnegative": nonnegative, "orthogonal": orthogonal, "fixed": fixed}
    asked |= {"noise": noise, "loss": unscaled(data.loss)}
    options = checked_options(data.modes, data.shape, asked)
    given = fixed_factors(fixed, data.modes, data.shape, options)
    check_modes(options.constraints, data.shape, options.rank)
    if data.norm == 0:
        return zero_result(data, options, given)
    first = draw_starts(data, options)
    if warm is not None:
        place(first, Model([warm.factors[0] / data.norm, *warm.factors[1:]]))
    for n, factor in given.items():
        first.factors[n][:] = unit_columns([factor])[0]
    if isinstance(asked_loss, Squares):
        return fit_from(first, data, options, given, progress)
    tensor = x if isinstance(x, SparseTensor) else as_tensor(x)
    if isinstance(asked_loss, Huber) and asked_loss.delta is None:
        data, options = with_delta(as_tensor(tensor), data, options, first)
    return with_misfit(fit_from(first, data, options, given, progress), tensor)


def load(x: Any, mesh: Mesh | None, noise: Any, loss: Any, fixed: bool = False) -> Data:
    if isinstance(x, SparseTensor):
        return prepare_sparse(x, mesh, noise, as_loss(loss))
    if mesh is not None or is_distributed(x):
        return distribute(x, mesh, noise, loss, fixed)
    return prepare(as_tensor(x), noise, loss, fixed)


def fit_from(first: Model, data: Data, options: Options, given: Fixed, progress: bool) -> Result:
    """The rest of `fit`, once its arguments are checked and its `first` models are drawn."""
    problem = data.problem(options)
    bar = Progress(progress, f"rank {options.rank}")
    found = with_fewest_terms(problem, search(problem, first, bar), first, bar)
    shown = found.best
    if shown.verdict == Verdict.NO_OPTIMUM:
        shown = bounded_stand_in(problem, found)
    value = problem.unpenalised().value(shown.model) if options.ridge else shown.value
    return assemble(data, options, given, found, shown, max(error_of(float(value)), 0.0))


def place(starts: Model, given: Model) -> None:
    """Make these the first starts. A dead term keeps its random columns, at a small size."""
    count = min(len(starts.factors[0]), len(given.factors[0]))
    live = (given.sizes != 0)[:count, None]
    for batch, factor in zip(starts.factors, given.factors, strict=True):
        present = batch[0].any(axis=1, keepdims=True)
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
        found = fewer
    return found
