"""Refusing a `mask` or a `noise` that cannot weigh the data."""

from typing import Any

import jax
import jax.core
import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import is_sparse
from jaxfit.cp._arrays import Array, real_array


def unmasked(x: Any) -> Array:
    """`x` as an array, with NaN for the hidden entries of a NumPy masked array."""
    if is_sparse(x):
        raise InputError("This takes a full array. Give a sparse tensor to cp.fit instead.")
    if isinstance(x, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(x), np.nan, x.data)
    return x if isinstance(x, jax.Array) else np.asarray(x)


def check_weights(x: Array, mask: Array | None, noise: Array | None) -> None:
    """Traced arrays have only their shapes checked. The noise of a missing entry is ignored."""
    weights, deviations = _spread("mask", mask, x.shape), _spread("noise", noise, x.shape)
    if weights is not None:
        bad = ~(np.isfinite(weights) & (weights >= 0))
        _refuse(bad, weights, "mask must be true or false, or a finite weight of zero or more")
    if deviations is not None:
        bad = ~(np.isfinite(deviations) & (deviations > 0))
        if _is_traced(x) or _is_traced(mask):  # Which entries are missing cannot be seen.
            bad &= ~np.isnan(deviations)
        else:
            bad &= ~np.isnan(x) & (True if weights is None else weights != 0)
        _refuse(bad, deviations, "noise must be a positive, finite standard deviation")


def _spread(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """`given` over the whole shape, if its values can be seen."""
    if given is None:
        return None
    array = given if _is_traced(given) else real_array(name, given)
    ends = zip(array.shape[::-1], shape[::-1], strict=False)
    if array.ndim > len(shape) or any(own not in (1, levels) for own, levels in ends):
        slices = (shape[0], *[1] * (len(shape) - 1))
        raise InputError(
            f"{name} has shape {array.shape}, which does not broadcast against the data's {shape}. "
            f"Give it length 1 in each mode along which it is constant, as in {slices}."
        )
    return None if _is_traced(array) else np.broadcast_to(array, shape)


def _refuse(bad: np.ndarray, values: np.ndarray, rule: str) -> None:
    if bad.any():
        at = tuple(int(i) for i in np.unravel_index(np.argmax(bad), bad.shape))
        raise InputError(
            f"{rule}, and at {at} it is {values[at]:g}. Correct it, or set that entry of the data "
            "to NaN to leave it out."
        )


def _is_traced(array: Any) -> bool:
    return isinstance(array, jax.core.Tracer)
