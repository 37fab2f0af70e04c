"""Filling in missing entries from a model."""

from typing import Any

from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._present._result import Result


def fill(x: Any, result: Result) -> Any:
    """A copy of `x` with the model's values where entries are missing.

    A `Tensor` or a `DataArray` comes back as one, PARAFAC2's slices as they were given, and
    anything else as an array. A slice that is wholly missing stays NaN, since the data say nothing
    of it, unless its mode is smooth or fixed. So does a wholly missing row under PARAFAC2.
    """
    fit = fitted(x, result)
    return fit.study.filled(x, fit.data, result)
