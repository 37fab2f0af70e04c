"""Putting one model on the modes and levels of another, by name, label and interpolation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import label_keys, level_order
from jaxfit._labelled._tensor import Mode, modes_of
from jaxfit.cp._present._result import Result

_LEAST_OVERLAP = 0.5  # of the shorter axis; loadings can agree on less by chance


def named_modes(model: Any, count: int) -> tuple[Mode, ...]:
    """The names and labels that a result or a Dataset from `to_xarray` has, or plain ones."""
    if isinstance(model, Result):
        return model.modes
    names = [f"factor_{n}" for n in range(count)]
    if set(names) <= set(getattr(model, "data_vars", ())):
        return tuple(modes_of(model[name].transpose(..., "term"), 2)[0] for name in names)
    return tuple(Mode(f"mode {n}") for n in range(count))


def needs_interpolation(given: Mode, wanted: Mode) -> bool:
    """Whether both are numeric axes, on different grids."""
    if not (given.is_numeric and wanted.is_numeric):
        return False
    have, want = label_keys(given, wanted)
    return set(have) != set(want) and len(set(have)) == len(have)


def on_levels(factor: np.ndarray, given: Mode, wanted: Mode) -> np.ndarray:
    """The factor's rows at the wanted levels. NaN beyond the ends of an interpolated axis."""
    if not needs_interpolation(given, wanted):
        order = level_order(given, wanted)
        return factor if order is None else factor[order]
    have, want = np.array(given.labels, float), np.array(wanted.labels, float)
    _check_overlap(wanted.name, have, want)
    order = np.argsort(have)
    columns = [np.interp(want, have[order], f[order], left=np.nan, right=np.nan) for f in factor.T]
    return np.column_stack(columns)


def overlap(*axes: Sequence[Any] | np.ndarray) -> tuple[float, float]:
    return max(map(min, axes)), min(map(max, axes))


def _check_overlap(name: str, have: np.ndarray, want: np.ndarray) -> None:
    low, high = overlap(have, want)
    inside = np.sum((low <= want) & (want <= high))
    if inside < 2 or high - low < _LEAST_OVERLAP * min(np.ptp(have), np.ptp(want)):
        raise InputError(
            f"The labels of {name} differ: they run from {want.min():g} to {want.max():g} in one "
            f"model and from {have.min():g} to {have.max():g} in the other, which overlap too "
            "little to interpolate. Check their units, or leave the mode out with ignore=."
        )
