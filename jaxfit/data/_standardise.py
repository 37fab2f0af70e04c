"""Centring and scaling, in place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._moments import mean_across, rms_within, sparse_rms_within
from jaxfit.data._options import listed

_ROUNDING = 16 * np.finfo(np.float64).eps
_Arrays = tuple[np.ndarray, ...]


def standardised(
    tensor: Any, center: Sequence[int], scale: Sequence[int], ragged: bool = False
) -> tuple[Any, _Arrays, _Arrays]:
    """The tensor centred and then scaled, the means, and the divisors."""
    noise = [_ROUNDING * _rms(tensor, n) if center else 0.0 for n in scale]
    offsets = tuple(_center(tensor.values, n, tensor.modes[n], ragged) for n in center)
    for n, floor in zip(scale, noise, strict=True):
        tensor = replace(tensor, notices=(*tensor.notices, *_clear_flat_slices(tensor, n, floor)))
    return tensor, offsets, tuple(divide(tensor, n) for n in scale)


def divide(tensor: Tensor | SparseTensor, n: int, divisors: np.ndarray | None = None) -> np.ndarray:
    """Divide each slice of mode `n`, by default by its root mean square. Returns the divisors."""
    if divisors is None:
        divisors = np.where((rms := _rms(tensor, n)) > 0, rms, 1.0)
    is_sparse = isinstance(tensor, SparseTensor)
    tensor.values[...] /= divisors.ravel()[tensor.indices[:, n]] if is_sparse else divisors
    return divisors


def _rms(tensor: Tensor | SparseTensor, n: int) -> np.ndarray:
    if isinstance(tensor, SparseTensor):
        return sparse_rms_within(tensor.indices, tensor.values, tensor.shape, n)
    return rms_within(tensor.values, n)


def _center(values: np.ndarray, n: int, mode: Mode, ragged: bool) -> np.ndarray:
    pooled = ragged and n == 0  # Rows that do not correspond have no means of their own.
    if values.shape[n] == 1 and not pooled:
        raise InputError(
            f"center: mode {n} ({mode.name}) has one level, so centring across it would leave "
            "only zeros. Centre across another mode."
        )
    offset = (
        mean_across(values.reshape(1, -1, values.shape[-1]), 1)
        if pooled
        else mean_across(values, n)
    )
    values -= offset
    return offset


def _clear_flat_slices(tensor: Tensor | SparseTensor, n: int, noise: Any) -> list[str]:
    """Zero the slices in which centring left only rounding error, which scaling would inflate."""
    flat, mode = _rms(tensor, n) <= noise, tensor.modes[n]
    if not flat.any():
        return []
    if isinstance(tensor, Tensor):
        np.multiply(tensor.values, 0.0, out=tensor.values, where=flat)
    levels = listed(mode.label(int(level)) for level in np.flatnonzero(flat))
    return [f"In {mode.name}, these slices are zero or constant, and were not scaled: {levels}."]
