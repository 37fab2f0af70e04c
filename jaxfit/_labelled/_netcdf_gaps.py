"""The values that netCDF counts as missing and xarray leaves in place, as netCDF4-python has it."""

from typing import Any

import numpy as np

# What a cell holds if it was never written, by type. Bytes have none: any of theirs may be data.
_UNWRITTEN = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


def with_netcdf_gaps(
    values: np.ndarray, attrs: dict[Any, Any], encoding: dict[Any, Any]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """A `DataArray`'s `values` with NaN where unwritten or outside the valid range, and notices.

    The rules speak of the numbers as stored. Arithmetic on a `DataArray` keeps its `attrs` and
    drops its `encoding`, so they are applied only while the latter shows that it is as read.
    """
    stored_as = np.dtype(encoding.get("dtype", object))
    if stored_as.kind not in "iuf":
        gaps = values == _UNWRITTEN["f8"]
        return np.where(gaps, np.nan, values) if gaps.any() else values, ()
    stored, slack = values, 0.0
    is_packed = "scale_factor" in encoding or "add_offset" in encoding
    offset, scale = encoding.get("add_offset", 0), encoding.get("scale_factor", 1)
    if is_packed:
        stored = (values - offset) / scale
        if stored_as.kind == "f":  # unpacking rounded, perhaps in float32
            slack = 4 * np.finfo(np.float32).eps * (np.abs(values) + abs(offset)) / abs(scale)
        else:
            stored = np.round(stored)
    is_unsigned = str(encoding.get("_Unsigned")).lower() == "true" and stored_as.kind == "i"

    def as_stored(number: Any) -> float:
        """NaN, which nothing equals or exceeds, for a number that the type cannot hold."""
        if not isinstance(number, int | float | np.number):
            return np.nan
        with np.errstate(all="ignore"):
            cast = np.array(number).astype(stored_as)
        if cast != number:
            return np.nan
        return float(cast.view(stored_as.str.replace("i", "u")) if is_unsigned else cast)

    valid = np.ravel(attrs.get("valid_range", ()))
    low, high = valid if len(valid) == 2 else (attrs.get("valid_min"), attrs.get("valid_max"))
    bounds = [bound for bound in (low, high) if bound is not None]
    # A range of floats cannot be in the units of packed integers, so it is in the unpacked ones.
    if is_packed and stored_as.kind != "f" and np.array(bounds).dtype.kind == "f":
        least, most = (np.nan if bound is None else float(bound) for bound in (low, high))
        half_step = abs(scale) / 2  # by which packing may have moved a value at a bound
        outside = (values + half_step < least) | (values - half_step > most)
    else:
        outside = (stored + slack < as_stored(low)) | (stored - slack > as_stored(high))
    # Under mask_and_scale=False the codes are still among the attributes.
    codes = [
        code for key in ("_FillValue", "missing_value") for code in np.ravel(attrs.get(key, ()))
    ]
    if encoding.get("_FillValue") is None and "_FillValue" not in attrs:
        codes.append(_UNWRITTEN.get(stored_as.str[1:]))
    coded = np.zeros(values.shape, bool)
    for code in codes:
        coded |= np.abs(stored - as_stored(code)) <= slack
    gaps, count = coded | outside, np.count_nonzero(outside & ~coded)
    notice = (
        f"{count:,} of {values.size:,} entries lie outside the valid range that the file states, "
        "and count as missing."
    )
    return np.where(gaps, np.nan, values) if gaps.any() else values, (notice,) if count else ()
