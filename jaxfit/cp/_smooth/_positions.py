"""Where a mode's levels lie on its axis."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit._labelled._align import is_date
from jaxfit._labelled._tensor import Mode, as_labels

Positions = Float[np.ndarray, " levels"]

_EPOCH, _DAY = np.datetime64("1970-01-01"), np.timedelta64(1, "D")


def is_dated(mode: Mode) -> bool:
    return bool(mode.labels) and all(is_date(mode.label(i)) for i in range(len(mode.labels)))


def positions(mode: Mode, levels: int) -> Positions:
    """The labels as numbers: dates count in days, and levels with no labels count from 0."""
    if mode.labels is None:
        return np.arange(levels, dtype=float)
    if is_dated(mode):
        return (np.array(mode.labels, "datetime64[us]") - _EPOCH) / _DAY
    for label in mode.labels:
        if not np.isfinite(_number(label)):
            raise InputError(
                f"smooth: {mode.name} has the label {label!r}, and splines need a number or a date "
                "for every level. Label the levels by position, such as 7 or 2021-03-07 for a "
                "day, or smooth another mode."
            )
    return np.array(mode.labels, float)


def positions_asked(mode: Mode, at: Any) -> Positions:
    """One position or a list of them, of the same kind as the mode's labels."""
    given = np.atleast_1d(np.asarray(at))
    if given.ndim != 1:
        raise InputError(f"at must be a list of positions, not an array of shape {given.shape}.")
    if not given.size:
        return np.zeros(0)
    asked = Mode(mode.name, as_labels(given))
    are_numbers = all(np.isfinite(_number(label)) for label in asked.labels or ())
    if not (is_dated(asked) if is_dated(mode) else are_numbers):
        kind = f"dates, such as {mode.label(0)}" if is_dated(mode) else "finite numbers"
        raise InputError(f"Positions along {mode.name} must be {kind}. Check those given.")
    return positions(asked, len(given))


def as_dates(days: Positions) -> np.ndarray:
    """The inverse of `positions`, to the second."""
    return _EPOCH + np.round(days * 86400).astype("timedelta64[s]")


def spelled(mode: Mode, position: float) -> str:
    """A position as the mode's own labels would give it."""
    if is_dated(mode):
        return str(np.datetime_as_string(as_dates(np.array(position)), unit="auto"))
    return f"{position:.10g}"


def _number(label: str | float) -> float:
    try:
        return float(label)
    except ValueError:
        return np.nan
