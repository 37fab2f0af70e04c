"""Filled entries, in the form that the user gave the data in."""

from typing import Any

import numpy as np

from jaxfit._labelled._tensor import Tensor

# What a netCDF file declares about the range and precision of the numbers that it held. The model's
# values need not obey it: saved under it they would wrap round, be rounded, or be read as missing.
_PACKING = ("dtype", "scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value")
_ROUNDING = ("least_significant_digit", "significant_digits", "quantize_mode")
_RANGES = ("valid_range", "valid_min", "valid_max", "actual_range")


def like(given: Any, values: np.ndarray) -> Any:
    """A `Tensor` or a `DataArray` if that was `given`, and otherwise the array itself."""
    if isinstance(given, Tensor):
        return Tensor(values, given.modes, given.notices)
    return _unpacked(given.copy(data=values)) if hasattr(given, "coords") else values


def _unpacked(array: Any) -> Any:
    array.encoding = {k: v for k, v in array.encoding.items() if k not in _PACKING + _ROUNDING}
    array.attrs = {name: value for name, value in array.attrs.items() if name not in _RANGES}
    return array
