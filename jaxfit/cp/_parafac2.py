"""`parafac2`: from slices whose rows do not correspond to a model and a verdict."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from jaxfit._precision import require_float64
from jaxfit.cp._families.parafac2._result import Parafac2Result
from jaxfit.cp._pipeline import fit_model


def parafac2(
    slices: Any,
    rank: int,
    *,
    starts: int | None = None,
    seed: int = 0,
    ridge: float | Literal["auto"] = 0.0,
    bound: float | None = None,
    nonnegative: bool | Iterable[int | str] = False,
    init: Any = None,
    progress: bool = False,
    time_limit: float | None = None,
    smooth: Mapping[Any, int | str] | None = None,
) -> Parafac2Result:
    """Fit a PARAFAC2 model, and say whether the best solution found is an optimum.

    Slice k is modelled as Pₖ F Dₖ Aᵀ. Each slice has its own profiles Pₖ F over its rows, and
    only the angles between them are the same in all slices.

    Args:
        slices: Matrices or data frames with the same columns, in a list or by label in a mapping.
            Or a three-way array or `data.Tensor`, whose modes are slices, rows and columns. NaN
            means missing, and a row that is wholly missing counts as absent.
        rank: The number of terms.
        starts: How many starts to try: 8, or one with `init`.
        seed: The same seed gives the same result.
        ridge: μ in ‖x − model‖² + μ Σ‖factor‖², applied to x / ‖x‖. Or "auto", to choose it on
            held-out data: `result.options.ridge` is then the number.
        bound: The largest norm that a term may have, as a multiple of ‖x‖.
        nonnegative: A list of the slices' mode, the columns' mode or both, by index or name.
        init: The first start: an earlier result, or TensorLy's `Parafac2Tensor`.
        progress: Show a progress bar on standard error.
        time_limit: Seconds after which to return the best solution so far.
        smooth: As in `fit`, for the columns, or for non-negative scores.

    >>> import numpy as np
    >>> slices = [np.outer(np.arange(rows), [1.0, 2.0, 3.0]) for rows in (3, 4, 5)]
    >>> result = parafac2(slices, rank=1)
    >>> result.verdict, [matrix.shape for matrix in result.reconstruct()]
    ('optimum', [(3, 3), (4, 3), (5, 3)])
    """
    require_float64("cp.parafac2")
    return fit_model(
        "parafac2",
        slices,
        rank,
        starts=starts,
        seed=seed,
        ridge=ridge,
        bound=bound,
        nonnegative=nonnegative,
        init=init,
        progress=progress,
        time_limit=time_limit,
        smooth=smooth,
    )
