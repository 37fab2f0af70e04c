"""What `read` does to a tensor of any source: codes for missing values, labels and sorting."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor, as_labels, mode_index
from jaxfit.data._options import option

_Any = TypeVar("_Any", Tensor, SparseTensor)
_RUNNERS_UP = 10  # the values just below the maximum, whose counts it is held against


def holds_code(values: np.ndarray, code: float) -> np.ndarray:
    """Where `values` have this code, also if it was stored as float32."""
    with np.errstate(over="ignore"):
        return np.isin(values, [code, float(np.float32(code))])


def with_missing(tensor: _Any, codes: Sequence[float]) -> _Any:
    """With NaN for each code."""
    for code in codes:
        found = holds_code(tensor.values, code)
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


def with_names_and_labels(tensor: _Any, names: Any, labels: Any) -> _Any:
    """With these in place of what the modes had. `labels` may use a mode's old name or its new."""
    modes = _renamed(tensor.modes, {} if names is None else names)
    if not isinstance(labels, Mapping | None):
        raise InputError('labels goes by mode, as in labels={"excitation": [250, 260, 270]}.')
    old_names = {mode.name for mode in tensor.modes} - {mode.name for mode in modes}
    for mode, given in (labels or {}).items():
        n = mode_index("labels", mode, tensor.modes if mode in old_names else modes)
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        new = as_labels(np.array(list(given) if is_list else [given]))
        if len(new) != tensor.shape[n]:
            raise InputError(
                f"labels: {modes[n].name} has {tensor.shape[n]} levels, and {len(new)} labels were "
                "given. Give one for each level."
            )
        modes[n] = replace(modes[n], labels=new)
    return replace(tensor, modes=tuple(modes))


def _renamed(modes: Sequence[Mode], names: Any) -> list[Mode]:
    is_mapping = isinstance(names, Mapping)
    if not is_mapping or not all(isinstance(new, str) and new.strip() for new in names.values()):
        raise InputError('names gives text by mode, as in names={1: "emission (nm)"}.')
    new = {mode_index("names", mode, modes): name.strip() for mode, name in names.items()}
    if len(new) < len(names):
        raise InputError("names gives two names for one mode. Give one.")
    renamed = [replace(mode, name=new.get(n, mode.name)) for n, mode in enumerate(modes)]
    for name in new.values():
        if sum(mode.name == name for mode in renamed) > 1:
            raise InputError(f"names: two modes would be called {name!r}. Give each its own name.")
    return renamed


def ascending(tensor: _Any) -> _Any:
    """With the levels of every numeric axis in rising order."""
    for n, mode in enumerate(tensor.modes):
        if mode.is_numeric and (np.diff(axis := np.array(mode.labels)) < 0).any():
            tensor = tensor._take(n, np.argsort(axis, kind="stable").tolist())
    return tensor
