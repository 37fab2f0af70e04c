"""Filling in missing entries from a model."""

from typing import Any

import numpy as np

from jaxfit._tensor import Tensor
from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._present._result import Result


def fill(x: Any, result: Result) -> Any:
    """A copy of `x` with the model's values where entries are missing.

    A `Tensor` or a `DataArray` comes back as one, and anything else as an array. A slice that is
    wholly missing stays NaN, since the data say nothing of it, unless its mode's factor was fixed.
    """
    fit = fitted(x, result)
    model = result.reconstruct()
    for n, counts in enumerate(fit.data.counts):
        if n not in result.options.fixed:
            np.moveaxis(model, n, 0)[counts == 0] = np.nan
    values = np.where(np.isnan(fit.tensor.values), model, fit.tensor.values)
    if isinstance(x, Tensor):
        return Tensor(values, x.modes, x.notices)
    return x.copy(data=values) if hasattr(x, "coords") else values
