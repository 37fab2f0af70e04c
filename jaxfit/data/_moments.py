"""Means and root mean squares that skip NaN, cannot overflow and need little spare memory."""

import math
from collections.abc import Callable

import numpy as np

_BLOCK_CELLS = 2**21
_Axes = tuple[int, ...]


def mean_across(values: np.ndarray, mode: int) -> np.ndarray:
    """The mean of each fibre along `mode`, or NaN if it has no entries."""
    return _in_blocks(_mean, values, (mode,))


def rms_within(values: np.ndarray, mode: int) -> np.ndarray:
    """The root mean square of each slice of `mode`, or NaN if it has no entries."""
    return _in_blocks(_rms, values, tuple(n for n in range(values.ndim) if n != mode))


def sparse_rms_within(
    indices: np.ndarray, values: np.ndarray, shape: tuple[int, ...], mode: int
) -> np.ndarray:
    """As `rms_within`, for a tensor that is zero apart from `values` at `indices`."""
    levels, peaks = indices[:, mode], np.zeros(shape[mode])
    np.maximum.at(peaks, levels, np.abs(values))
    squares = np.bincount(levels, (values / peaks[levels]) ** 2, shape[mode])
    rms = peaks * np.sqrt(squares / (math.prod(shape) / shape[mode]))
    return rms.reshape([size if n == mode else 1 for n, size in enumerate(shape)])


def _in_blocks(
    reduce: Callable[[np.ndarray, _Axes], np.ndarray], values: np.ndarray, axes: _Axes
) -> np.ndarray:
    kept = max((n for n in range(values.ndim) if n not in axes), key=values.shape.__getitem__)
    count = min(values.shape[kept], math.ceil(values.size / _BLOCK_CELLS))
    return np.concatenate([reduce(b, axes) for b in np.array_split(values, count, kept)], kept)


def _mean(block: np.ndarray, axes: _Axes) -> np.ndarray:
    unit, exponent = _near_one(block, axes)
    lowest, highest = (f.reduce(unit, axes, keepdims=True) for f in (np.fmin, np.fmax))
    # The clip undoes rounding, so that a constant fibre centres to exactly zero.
    return np.ldexp(np.clip(_average(unit, axes), lowest, highest), exponent)


def _rms(block: np.ndarray, axes: _Axes) -> np.ndarray:
    unit, exponent = _near_one(block, axes)
    return np.ldexp(np.sqrt(_average(unit**2, axes)), exponent)


def _near_one(block: np.ndarray, axes: _Axes) -> tuple[np.ndarray, np.ndarray]:
    """The block divided by powers of two, which is exact, and their exponents."""
    _, exponent = np.frexp(np.fmax.reduce(np.abs(block), axes, keepdims=True, initial=0.0))
    return np.ldexp(block, -exponent), exponent


def _average(block: np.ndarray, axes: _Axes) -> np.ndarray:
    observed = ~np.isnan(block)
    count = observed.sum(axes, keepdims=True)
    return block.sum(axes, keepdims=True, where=observed) / np.where(count, count, np.nan)
