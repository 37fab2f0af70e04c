"""`coupled`: from tensors and matrices that share their samples to one model and a verdict."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from jaxfit._precision import require_float64
from jaxfit.cp._families.coupled._result import CoupledResult
from jaxfit.cp._pipeline import fit_model


def coupled(
    views: Mapping[str, Any],
    rank: int,
    weights: float | Mapping[str, float] | None = None,
    *,
    starts: int | None = None,
    seed: int = 0,
    ridge: float | Literal["auto"] = 0.0,
    bound: float | None = None,
    nonnegative: bool | Iterable[int | str] = False,
    orthogonal: int | str | None = None,
    init: Any = None,
    progress: bool = False,
    time_limit: float | None = None,
    samples: str | None = None,
    smooth: Mapping[Any, int | str] | None = None,
) -> CoupledResult:
    """Fit one CP model to several views, and say whether the best solution found is an optimum.

    There is one factor for each mode, and each view is the CP model of its own modes' factors. The
    objective is Σ weight × ‖view − model‖², over the observed entries.

    Args:
        views: Tensors and matrices by name: arrays, `data.Tensor`s, `xarray.DataArray`s or data
            frames. NaN means missing. Plain arrays share mode 0. Labelled data share the modes that
            have the same name, on the union of their labels.
        rank: The number of terms.
        weights: By default each view counts equally, whatever its units and size. 1 takes the
            views as they are, and a mapping gives each view's weight in the objective.
        starts: How many starts to try. By default, batches of 32 until three agree.
        seed: The same seed gives the same result.
        ridge: μ in the objective + μ Σ‖factor‖², with the weighted views scaled to a norm of 1.
            Or "auto", to choose it on held-out data.
        bound: The largest norm that a term may have, as a multiple of the weighted views' norm.
        nonnegative: True for every mode, or a list of modes. An index counts the samples, then any
            other shared modes, and then each view's own, as `result.modes` does.
        orthogonal: A mode whose columns must be orthogonal.
        init: The first start: an earlier result.
        progress: Show a progress bar on standard error.
        time_limit: Seconds after which to return the best solution so far.
        samples: The name of the samples' mode, if the views all share more than one.
        smooth: As in `fit`.

    >>> import numpy as np
    >>> scores = np.array([1.0, 2.0, 3.0])
    >>> x, y = np.multiply.outer(scores, np.ones((2, 2))), np.outer(scores, [1.0, -1.0])
    >>> y[2] = np.nan
    >>> result = coupled({"tensor": x, "matrix": y}, rank=1)
    >>> result.verdict, result.reconstruct()["matrix"][2].round(6)
    ('optimum', array([ 3., -3.]))
    """
    require_float64("cp.coupled")
    return fit_model(
        "coupled",
        views,
        rank,
        weights=weights,
        starts=starts,
        seed=seed,
        ridge=ridge,
        bound=bound,
        nonnegative=nonnegative,
        orthogonal=orthogonal,
        init=init,
        progress=progress,
        time_limit=time_limit,
        samples=samples,
        smooth=smooth,
    )
