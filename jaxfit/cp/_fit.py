"""`fit`: from data to a model and a verdict."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from jax.sharding import Mesh

from jaxfit._precision import require_float64
from jaxfit.cp._pipeline import fit_model
from jaxfit.cp._present._result import Result


def fit(
    x: Any,
    rank: int,
    *,
    starts: int | None = None,
    seed: int = 0,
    ridge: float | Literal["auto"] = 0.0,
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
    samples: int | str | None = None,
    smooth: Mapping[Any, int | str] | None = None,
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
        ridge: μ in ‖x − model‖² + μ Σ‖factor‖², applied to x / ‖x‖. Or "auto", to choose it on
            held-out data: `result.options.ridge` is then the number.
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
        samples: The mode of the samples, by default the first. The cautions are about these.
        smooth: For each mode with numbers or dates for labels, how many cubic splines its loadings
            lie on, or "auto" to choose by held-out data. `result.curves` then reads them anywhere.

    >>> import numpy as np
    >>> x = np.zeros((2, 2, 2))
    >>> x[0, 0, 1] = x[0, 1, 0] = x[1, 0, 0] = 1
    >>> fit(x, rank=2).verdict
    'no_optimum'
    """
    require_float64("cp.fit")
    return fit_model(
        "cp",
        x,
        rank,
        starts=starts,
        seed=seed,
        ridge=ridge,
        bound=bound,
        nonnegative=nonnegative,
        orthogonal=orthogonal,
        fixed=fixed,
        init=init,
        mesh=mesh,
        progress=progress,
        noise=noise,
        loss=loss,
        delta=delta,
        time_limit=time_limit,
        samples=samples,
        smooth=smooth,
    )
