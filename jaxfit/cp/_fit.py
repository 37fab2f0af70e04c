"""`fit`: from data to a model and a verdict."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from jax.sharding import Mesh

from jaxfit._errors import whole_number
from jaxfit._labelled._sparse import SparseTensor, as_sparse, is_sparse
from jaxfit._labelled._tensor import as_tensor
from jaxfit._precision import require_float64
from jaxfit.cp._arguments import (
    DEFAULT_STARTS,
    checked_options,
    excess_parameters,
    fixed_factors,
    given_starts,
)
from jaxfit.cp._present._assemble import zero_result
from jaxfit.cp._present._conclude import concluded
from jaxfit.cp._present._misfit import with_misfit
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._constraints import check_modes
from jaxfit.cp._problem._losses import Huber, Squares, as_loss
from jaxfit.cp._problem._losses._deviance import unscaled
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._data import Data, prepare
from jaxfit.cp._search._delta import with_delta
from jaxfit.cp._search._devices import distribute, is_distributed
from jaxfit.cp._search._nonzeros import prepare_sparse
from jaxfit.cp._search._plan import drawn, place, searched
from jaxfit.cp._search._progress import Progress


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
    time_limit: float | None = None,
) -> Result:
    """Fit a CP model, and say whether the best solution found is an optimum.

    Args:
        x: An array with three or more modes, a `data.Tensor` or an `xarray.DataArray`. NaN means
            missing. Or a sparse tensor: a `data.SparseTensor`, `scipy.sparse.coo_array`,
            `pyttb.sptensor` or `BCOO`. Modes are given below by index, from 0, or by name.
        rank: The number of terms.
        starts: How many starts to try. By default, as many as `init` holds, or else batches of 32
            until three agree, up to 128 (32 past a million entries times terms).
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
        time_limit: Seconds after which to return the best solution so far. The step under way, or
            a compilation, is finished first.

    >>> import numpy as np
    >>> x = np.zeros((2, 2, 2))
    >>> x[0, 0, 1] = x[0, 1, 0] = x[1, 0, 0] = 1
    >>> fit(x, rank=2).verdict
    'no_optimum'
    """
    require_float64("cp.fit")
    began, open_ended = time.monotonic(), starts is None and init is None
    x, asked_loss = as_sparse(x) if is_sparse(x) else x, as_loss(loss, delta)
    data = load(x, mesh, noise, asked_loss, bool(fixed))
    warm = None if init is None else given_starts(init, data.shape, whole_number("rank", rank, 1))
    if starts is None:
        starts = DEFAULT_STARTS if warm is None else len(warm.factors[0])
    asked = {"rank": rank, "starts": starts, "seed": seed, "ridge": ridge, "bound": bound}
    asked |= {"nonnegative": nonnegative, "orthogonal": orthogonal, "fixed": fixed}
    asked |= {"noise": noise, "loss": unscaled(data.loss), "time_limit": time_limit}
    options = checked_options(data.modes, data.shape, asked)
    given = fixed_factors(fixed, data.modes, data.shape, options)
    check_modes(options.constraints, data.shape, options.rank)
    if data.norm == 0:
        return zero_result(data, options, given)
    for notice in (excess := excess_parameters(options, data.counts)):
        logging.getLogger("jaxfit").warning("Note: %s", notice)  # Now, before the wait.
    deadline = began + (options.time_limit or math.inf)
    data = replace(data, notices=(*data.notices, *excess), deadline=deadline)
    first = drawn(data, options, given)
    if warm is not None:
        place(first, Model([warm.factors[0] / data.norm, *warm.factors[1:]]), given)
    if isinstance(asked_loss, Huber) and asked_loss.delta is None:
        data, options = with_delta(as_tensor(x), data, options, first)
    bar = Progress(progress, f"rank {options.rank}")
    found = searched(first, data, options, given, bar, warm is None, open_ended)
    result = concluded(found, data, replace(options, starts=found.starts), given)
    if isinstance(asked_loss, Squares):
        return result
    return with_misfit(result, x if isinstance(x, SparseTensor) else as_tensor(x))


def load(x: Any, mesh: Mesh | None, noise: Any, loss: Any, fixed: bool = False) -> Data:
    if isinstance(x, SparseTensor):
        return prepare_sparse(x, mesh, noise, as_loss(loss))
    if mesh is not None or is_distributed(x):
        return distribute(x, mesh, noise, loss, fixed)
    return prepare(as_tensor(x), noise, loss, fixed)
