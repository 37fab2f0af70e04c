"""`residuals`: what the model leaves of each entry."""

from typing import Any

import numpy as np

from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._present._result import Result


def residuals(x: Any, result: Result) -> np.ndarray:
    """x − model under least squares, and deviance residuals under any other loss.

    The square of one is that entry's deviance, and its sign is that of x − mean. Missing entries
    are NaN. None is divided by its `noise`.
    """
    fit = fitted(x, result)
    return np.where(np.isnan(fit.tensor.values), np.nan, fit.residual * (fit.data.norm or 1))
