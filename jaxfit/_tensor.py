"""An array with named, labelled modes: what readers return and what fits accept."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from jaxfit._errors import InputError


@dataclass(frozen=True)
class Mode:
    """One mode's name, and a label for each of its levels (all text or all numbers), if any."""

    name: str
    labels: tuple[str, ...] | tuple[float, ...] | None = None

    @property
    def is_numeric(self) -> bool:
        """Whether the labels are positions on an axis, such as wavelengths."""
        return bool(self.labels) and not isinstance(self.labels[0], str)

    def label(self, level: int) -> str:
        """The text that names a level: its label, or else its index."""
        label = level if self.labels is None else self.labels[level]
        return label if isinstance(label, str) else f"{label:.15g}"


@dataclass(frozen=True, eq=False)
class Tensor:
    """float64 `values` (NaN means missing), their `modes`, and `notices` for the user."""

    values: np.ndarray
    modes: tuple[Mode, ...]
    notices: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)


def as_tensor(x: Any) -> Tensor:
    """Check any array, `Tensor` or `xarray.DataArray`, and keep its names and labels."""
    values = _checked_values(x)
    return Tensor(values, modes_of(x, values.ndim), x.notices if isinstance(x, Tensor) else ())


def modes_of(x: Any, ndim: int) -> tuple[Mode, ...]:
    """The names and labels that `x` carries, or plain ones."""
    if isinstance(x, Tensor):
        return x.modes
    if hasattr(x, "dims") and hasattr(x, "coords"):
        return tuple(_xarray_mode(x, dim) for dim in x.dims)
    return tuple(Mode(f"mode {n}") for n in range(ndim))


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 3:
        raise InputError(
            f"The data have {len(shape)} modes (shape {shape}), and a CP model needs three or "
            "more. Stack your matrices along a new mode; for a single matrix, use PCA."
        )
    if 0 in shape:
        raise InputError(f"Mode {shape.index(0)} is empty (shape {shape}). Give it data.")


def mode_index(argument: str, mode: Any, modes: Sequence[Mode]) -> int:
    """The index of a mode that `argument` gives by its index or its name."""
    names = [m.name for m in modes]
    if isinstance(mode, str) and mode in names:
        return names.index(mode)
    if isinstance(mode, Integral) and not isinstance(mode, bool) and 0 <= int(mode) < len(modes):
        return int(mode)
    named = [f"{n}" if name == f"mode {n}" else f"{n} ({name})" for n, name in enumerate(names)]
    raise InputError(f"{argument}: there is no mode {mode!r}. The modes are {', '.join(named)}.")


def _xarray_mode(x: Any, dim: Any) -> Mode:
    if dim not in x.coords:
        return Mode(str(dim))
    labels = np.asarray(x.coords[dim].values)
    numeric = labels.dtype.kind in "iuf"
    return Mode(str(dim), tuple(labels.astype(float if numeric else str).tolist()))


def _checked_values(x: Any) -> np.ndarray:
    try:
        raw = np.asarray(x)
    except ValueError as error:
        raise InputError("The data are ragged. Pad the short rows with NaN.") from error
    check_shape(raw.shape)
    values = _as_float(raw)
    if isinstance(x, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(x), np.nan, values)
    if np.isinf(values).any():
        raise InputError(
            f"The entry at {_first(np.isinf(values))} is infinite. "
            "Correct it, or set it to NaN to treat it as missing."
        )
    return values


def _as_float(raw: np.ndarray) -> np.ndarray:
    if raw.dtype.kind == "c":
        raise InputError(
            f"The data are complex, as at {_first(np.imag(raw) != 0)}, and only real data can be "
            "fitted. Take the real part or the magnitude."
        )
    if raw.dtype.kind in "OUS":
        is_text = np.vectorize(lambda entry: isinstance(entry, str | bytes), otypes=[bool])(raw)
        if is_text.any():
            at = _first(is_text)
            raise InputError(
                f"The entry at {at} is text ({raw.item(at)!r}). "
                "Give numbers, with NaN where one is missing."
            )
    try:
        return raw.astype(
            np.float64, casting="unsafe" if raw.dtype == object else "same_kind", copy=False
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"The data hold {raw.dtype} entries. Give real numbers.") from error


def _first(where: np.ndarray) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(where), where.shape))
