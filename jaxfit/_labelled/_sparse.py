"""A tensor of which only the non-zero entries are stored. It is never made dense."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import (
    NEVER_DENSE,
    Mode,
    check_shape,
    is_a,
    is_sparse,
    modes_of,
    real_numbers,
)

_MOST_CELLS = 1 << 33  # 64 GiB of float64.
_MOST_LEVELS = 10**8  # 0.8 GB for each term of each start


@dataclass(frozen=True, eq=False)
class SparseTensor:
    """Entry `indices[e]` holds `values[e]`. Every other entry is zero, and none is missing.

    Attributes:
        indices: Integers of shape (non-zeros, modes), from 0. No row repeats.
        values: Finite float64 of shape (non-zeros,).
        shape: The number of levels of each mode.
        modes: Their names and labels.
        notices: What the user should know.
    """

    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, ...]
    modes: tuple[Mode, ...]
    notices: tuple[str, ...] = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise InputError(NEVER_DENSE)

    def _take(self, n: int, levels: Sequence[int]) -> "SparseTensor":
        """With only these levels of mode `n`, in this order."""
        place = np.full(self.shape[n], -1, self.indices.dtype)
        place[list(levels)] = np.arange(len(levels))
        kept = place[self.indices[:, n]] >= 0
        indices = self.indices[kept]
        indices[:, n] = place[indices[:, n]]
        shape = (*self.shape[:n], len(levels), *self.shape[n + 1 :])
        modes = (*self.modes[:n], self.modes[n].take(levels), *self.modes[n + 1 :])
        return SparseTensor(indices, self.values[kept], shape, modes, self.notices)

    def _transposed(self, order: Sequence[int]) -> "SparseTensor":
        shape, modes = (tuple(each[n] for n in order) for each in (self.shape, self.modes))
        return replace(self, indices=self.indices[:, list(order)], shape=shape, modes=modes)


def as_sparse(x: Any) -> SparseTensor:
    """Check a `SparseTensor`, a list of SciPy's matrices, or another library's sparse array.

    The entries come back in row-major order, with repeated ones summed, as those libraries mean
    them, and stored zeros dropped.
    """
    if not is_sparse(x):
        raise InputError(f"A {type(x).__name__} is not a sparse tensor.")
    x = _stacked(x) if isinstance(x, list | tuple) else x
    shape = tuple(map(int, x.shape))
    check_shape(shape)
    indices, values = _entries(x, shape)
    indices, values = _canonical(*_checked(indices, values, shape), shape)
    if isinstance(x, SparseTensor):
        return SparseTensor(indices, values, shape, x.modes, x.notices)
    return SparseTensor(indices, values, shape, modes_of(None, len(shape)))


def check_levels(tensor: SparseTensor) -> None:
    """Refuse a mode that is long only because its indices are codes, before a fit allocates it."""
    for mode, size in zip(tensor.modes, tensor.shape, strict=True):
        if size > max(_MOST_LEVELS, len(tensor.values)):
            raise InputError(
                f"{mode.name} has {size:,} levels for {len(tensor.values):,} entries, and a fit "
                f"keeps loadings for every level. The limit is {_MOST_LEVELS:,} levels, or one for "
                "each entry if that is more. Number the levels that occur with no gaps."
            )


def checked_entries(at: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`at` as a row of indices for each of some entries of a tensor of this shape."""
    at = np.asarray(at)
    if at.ndim != 2 or at.shape[1] != len(shape) or at.dtype.kind not in "iu":
        raise InputError(
            f"at needs a row of {len(shape)} whole numbers for each entry, such as "
            f"[{[0] * len(shape)}], not an array of {at.dtype} with shape {at.shape}."
        )
    _check_inside(at, shape)
    return at


def check_holdable(shape: tuple[int, ...]) -> None:
    """Refuse the full tensor of a model that could only have been fitted to sparse data."""
    if (cells := math.prod(shape)) > _MOST_CELLS:
        raise InputError(
            f"A full tensor of shape {shape} would take {8 * cells / 1e9:.3g} GB. Ask for some "
            "entries only, as in result.reconstruct(at=indices) or result.predict(at=indices)."
        )


def _check_inside(indices: np.ndarray, shape: tuple[int, ...]) -> None:
    for at in indices[((indices < 0) | (indices >= shape)).any(axis=1)][:1].tolist():
        raise InputError(f"The entry at {tuple(at)} lies outside the shape {shape}. Count from 0.")


def _stacked(matrices: Sequence[Any]) -> SparseTensor:
    """SciPy's matrices along a new first mode."""
    size = matrices[0].shape
    for k in (k for k, matrix in enumerate(matrices) if matrix.shape != size):
        raise InputError(
            f"Sparse matrix {k} has shape {matrices[k].shape}, and matrix 0 has {size}. Give them "
            "all the same shape."
        )
    places, values = zip(*(_entries(matrix, size) for matrix in matrices), strict=True)
    sample = np.repeat(np.arange(len(matrices)), list(map(len, values)))
    indices, shape = np.column_stack([sample, np.concatenate(places)]), (len(matrices), *size)
    return SparseTensor(indices, np.concatenate(values), shape, modes_of(None, len(shape)))


def _entries(x: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    if isinstance(x, SparseTensor):
        return x.indices, x.values
    if hasattr(x, "subs"):
        return x.subs.reshape(-1, len(shape)).astype(int, copy=False), x.vals.ravel()
    if is_a(x, "sparse", "SparseArray"):
        if x.fill_value != 0:
            raise InputError(
                f"This array's absent entries are {x.fill_value}, and those of a sparse tensor are "
                "zero. Make it dense with its todense()."
            )
        return (coo := x.asformat("coo")).coords.T, coo.data
    if hasattr(x, "tocoo"):
        return np.column_stack((coo := x.tocoo()).coords), coo.data
    flat = x.update_layout(n_batch=0, n_dense=0) if x.n_batch or x.n_dense else x
    indices, values = np.asarray(flat.indices), np.asarray(flat.data)
    real = (indices < shape).all(axis=1)  # a BCOO is padded with entries out of range
    return indices[real], values[real]


def _checked(indices: Any, values: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    indices, values = np.asarray(indices), real_numbers(np.asarray(values))
    if (
        values.ndim != 1
        or indices.shape != (len(values), len(shape))
        or indices.dtype.kind not in "iu"
    ):
        raise InputError(
            f"A sparse tensor of {len(shape)} modes needs a vector of values, and a row of "
            f"{len(shape)} whole numbers for each, not indices of shape {indices.shape}."
        )
    _check_inside(indices, shape)
    for at in indices[~np.isfinite(values)][:1].tolist():
        raise InputError(
            f"The entry at {tuple(at)} is infinite or missing, and a sparse tensor holds only "
            "finite numbers. Correct it, or give a dense array with NaN there."
        )
    return indices.astype(np.int32 if max(shape) < 2**31 else np.int64, copy=False), values


def _canonical(
    indices: np.ndarray, values: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    if not len(values):
        return indices, values
    try:  # one key sorts several times faster than a key a mode
        order = np.argsort(np.ravel_multi_index(tuple(indices.T), shape), kind="stable")
    except ValueError:  # more cells than an integer can count
        order = np.lexsort(indices.T[::-1])
    indices = indices[order]
    starts = np.flatnonzero(np.r_[True, (indices[1:] != indices[:-1]).any(axis=1)])
    sums = np.add.reduceat(values[order], starts)
    return indices[starts[sums != 0]], sums[sums != 0]
