"""What `read` does to a tensor of any source: codes for missing values, labels and sorting."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Tensor, as_labels, mode_index
from jaxfit.data._options import option

_Any = TypeVar("_Any", Tensor, SparseTensor)
_RUNNERS_UP = 10  # the values just below the maximum, whose counts it is held against


def with_missing(tensor: _Any, codes: Sequence[float]) -> _Any:
    """With NaN for each code. One that was stored as float32 is still found."""
    for code in codes:
        with np.errstate(over="ignore"):
            found = np.isin(tensor.values, [code, float(np.float32(code))])
        if isinstance(tensor, SparseTensor) and (found.any() or code == 0):
            raise InputError(f"A sparse tensor cannot hold missing values, such as {code:g}.")
        notice = f"{found.sum():,} entries hold {code:.15g}, and count as missing."
        values = np.where(found, np.nan, tensor.values)
        tensor = replace(tensor, values=values, notices=(*tensor.notices, notice))
    return tensor


def noting_saturation(tensor: _Any) -> _Any:
    """With a notice if the maximum recurs and the values just below it do not, as at a ceiling."""
    values = tensor.values
    peak = np.fmax.reduce(values, None, initial=-np.inf)
    if peak <= 0 or (count := np.count_nonzero(values == peak)) < 3:
        return tensor
    below = np.unique(values[values < peak], return_counts=True)[1][-_RUNNERS_UP:]
    if len(below) < _RUNNERS_UP or count <= 2 * below.max():
        return tensor
    notice = (
        f"The maximum, {peak:.15g}, repeats in {count:,} entries, as when a detector saturates. If "
        f"it is off scale, give it as {option('missing')}."
    )
    return replace(tensor, notices=(*tensor.notices, notice))


def with_labels(tensor: _Any, labels: Any) -> _Any:
    """With these labels for the modes that `labels` names, in place of any that they had."""
    if not isinstance(labels, Mapping):
        raise InputError('labels goes by mode, as in labels={"excitation": [250, 260, 270]}.')
    modes = list(tensor.modes)
    for mode, given in labels.items():
        n = mode_index("labels", mode, modes)
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        new = as_labels(np.array(list(given) if is_list else [given]))
        if len(new) != tensor.shape[n]:
            raise InputError(
                f"labels: {modes[n].name} has {tensor.shape[n]} levels, and {len(new)} labels were "
                "given. Give one for each level."
            )
        modes[n] = replace(modes[n], labels=new)
    return replace(tensor, modes=tuple(modes))


def ascending(tensor: _Any) -> _Any:
    """With the levels of every numeric axis in rising order."""
    for n, mode in enumerate(tensor.modes):
        if mode.is_numeric and (np.diff(axis := np.array(mode.labels)) < 0).any():
            tensor = tensor._take(n, np.argsort(axis, kind="stable").tolist())
    return tensor
