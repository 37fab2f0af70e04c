"""Filling in missing entries from a model."""

from typing import Any

import numpy as np

from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._present._result import Result

# What a netCDF file declares about the range and precision of the numbers that it held. The model's
# values need not obey it: saved under it they would wrap round, be rounded, or be read as missing.
_PACKING = ("dtype", "scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value")
_ROUNDING = ("least_significant_digit", "significant_digits", "quantize_mode")
_RANGES = ("valid_range", "valid_min", "valid_max", "actual_range")


def fill(x: Any, result: Result) -> Any:
    """A copy of `x` with the model's values where entries are missing.

    A `Tensor` or a `DataArray` comes back as one, and anything else as an array. A slice that is
    wholly missing stays NaN, since the data say nothing of it, unless its mode's factor was fixed.
    """
    fit = fitted(x, result)
    model = result.predict()
    for n, counts in enumerate(fit.data.counts):
        if n not in result.options.fixed:
            np.moveaxis(model, n, 0)[counts == 0] = np.nan
    values = np.where(np.isnan(fit.tensor.values), model, fit.tensor.values)
    if isinstance(x, Tensor):
        return Tensor(values, x.modes, x.notices)
    return _unpacked(x.copy(data=values)) if hasattr(x, "coords") else values


def _unpacked(array: Any) -> Any:
    array.encoding = {k: v for k, v in array.encoding.items() if k not in _PACKING + _ROUNDING}
    array.attrs = {name: value for name, value in array.attrs.items() if name not in _RANGES}
    return array
