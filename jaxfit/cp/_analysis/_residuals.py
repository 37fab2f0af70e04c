"""`residuals`: what the model leaves of each entry."""

from typing import Any

from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._present._result import Result


def residuals(x: Any, result: Result) -> Any:
    """x − model under least squares, and deviance residuals under any other loss.

    The square of one is that entry's deviance, and its sign is that of x − mean. Missing entries
    are NaN. None is divided by its `noise`. They come as an array, or for PARAFAC2 as a list of
    matrices.
    """
    return fitted(x, result).study.residuals(result)
