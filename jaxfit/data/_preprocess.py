"""Masking, centring and scaling that can be undone, and repeated on new samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._tensor import Mode, Tensor, as_tensor, mode_index
from jaxfit.data._moments import mean_across, rms_within
from jaxfit.data._options import listed
from jaxfit.data._scatter import scatter_mask, wavelength_modes

_Modes = int | str | Iterable[int | str] | None
_ROUNDING = 16 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """A preprocessed tensor, and what was done to it. Each array broadcasts against the tensor.

    Attributes:
        tensor: The data to fit.
        center: The modes centred across, in order.
        offsets: The means subtracted, one array for each of `center`.
        scale: The modes scaled within, in order.
        scales: The divisors, one array for each of `scale`.
        mask: True where scatter was set to missing, or `None`.
    """

    tensor: Tensor
    center: tuple[int, ...] = ()
    offsets: tuple[np.ndarray, ...] = ()
    scale: tuple[int, ...] = ()
    scales: tuple[np.ndarray, ...] = ()
    mask: np.ndarray | None = None

    def undo(self, values: Any) -> np.ndarray:
        """`values`, such as a fitted model's, in the units of the original data.

        An entry is NaN if its mean is unknown, because all that it averages was missing.
        """
        restored = np.array(values, dtype=np.float64)
        if restored.shape != self.tensor.shape:
            raise InputError(
                f"undo needs values of the tensor's shape {self.tensor.shape}, "
                f"not {restored.shape}."
            )
        for divisor in reversed(self.scales):
            restored *= divisor
        for offset in reversed(self.offsets):
            restored += offset
        return restored

    def apply(self, new_samples: Any, mode: int | str = 0) -> Tensor:
        """New levels of `mode`, treated as the original ones were.

        They get the stored mask, means across `mode` and scales of the other modes. A step that
        works inside one sample (centring across another mode, or scaling within `mode`) uses
        the new sample's own numbers. A single sample may come without the axis of `mode`.
        """
        along = mode_index("mode", mode, self.tensor.modes)
        new = self._lined_up(new_samples, along)
        values = _masked_copy(new.values, self.mask)
        for n, offset in zip(self.center, self.offsets, strict=True):
            values -= offset if n == along else mean_across(values, n)
        for n, divisor in zip(self.scale, self.scales, strict=True):
            values /= _divisors(rms_within(values, n)) if n == along else divisor
        return replace(new, values=values)

    def _lined_up(self, new_samples: Any, along: int) -> Tensor:
        modes, shape = self.tensor.modes, self.tensor.shape
        if self.mask is not None and self.mask.shape[along] > 1:
            raise InputError(
                f"Mode {along} ({modes[along].name}) holds the wavelengths that place the scatter "
                "mask, so it cannot take new levels. Give the mode of the samples."
            )
        if np.ndim(new_samples) == len(shape) - 1:
            new_samples = np.expand_dims(np.asanyarray(new_samples), along)
        new = as_tensor(new_samples)
        if new.shape[:along] + new.shape[along + 1 :] != shape[:along] + shape[along + 1 :]:
            raise InputError(
                f"The new samples have shape {new.shape}, and must match the original {shape} in "
                f"every mode but {along}. Put them on the same grid, with NaN where unmeasured."
            )
        lined_up = [
            Mode(old.name, given.labels) if n == along else _same_levels(old, given)
            for n, (old, given) in enumerate(zip(modes, new.modes, strict=True))
        ]
        return replace(new, modes=tuple(lined_up))


def preprocess(
    x: Any,
    *,
    center: _Modes = (),
    scale: _Modes = (),
    rayleigh: float | tuple[float, float] | None = None,
    raman: float | None = None,
    emission: int | str | None = None,
    excitation: int | str | None = None,
) -> Preprocessed:
    """Mask scatter, then centre, then scale. Missing entries stay missing, and `x` is unchanged.

    Args:
        x: A `Tensor`, an `xarray.DataArray` or any array with three or more modes.
        center: Modes, by index or name. The mean across each is subtracted, in the order given.
        scale: Modes. Each slice of each is divided by its root mean square, in the order given.
        rayleigh: Mask emission within this many nm of the excitation wavelength and of twice
            it. A pair gives the two orders their own widths, and 0 spares one.
        raman: Mask emission within this many nm of water's Raman line.
        emission: The emission mode, if its name or wavelengths do not show it.
        excitation: The excitation mode, likewise.

    >>> x = np.arange(8.0).reshape(2, 2, 2)
    >>> prepared = preprocess(x, center=0, scale=2)
    >>> prepared.tensor.values[:, 0, 0].tolist()
    [-1.0, 1.0]
    >>> np.allclose(prepared.undo(prepared.tensor), x)
    True
    """
    tensor = as_tensor(x)
    center, scale = _indices("center", center, tensor.modes), _indices("scale", scale, tensor.modes)
    mask, notices = _scatter(tensor, rayleigh, raman, emission, excitation)
    if mask is None and not center and not scale:
        return Preprocessed(tensor)
    values = _masked_copy(tensor.values, mask)
    noise = [_ROUNDING * rms_within(values, n) if center else 0.0 for n in scale]
    offsets = tuple(_center(values, n, tensor.modes[n]) for n in center)
    for n, floor in zip(scale, noise, strict=True):
        notices += _clear_flat_slices(values, n, floor, tensor.modes[n])
    scales = tuple(_scale(values, n) for n in scale)
    prepared = Tensor(values, tensor.modes, (*tensor.notices, *notices))
    return Preprocessed(prepared, center, offsets, scale, scales, mask)


def _indices(argument: str, given: _Modes, modes: Sequence[Mode]) -> tuple[int, ...]:
    if given is None:
        return ()
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(dict.fromkeys(mode_index(argument, mode, modes) for mode in several))


def _scatter(
    tensor: Tensor, rayleigh: Any, raman: Any, emission: Any, excitation: Any
) -> tuple[np.ndarray | None, list[str]]:
    if rayleigh is None and raman is None:
        if emission is not None or excitation is not None:
            raise InputError("emission and excitation only place a mask. Add rayleigh or raman.")
        return None, []
    em, ex = wavelength_modes(tensor.modes, emission, excitation)
    mask = scatter_mask(tensor.modes, em, ex, rayleigh, raman)
    if mask.all():
        raise InputError("The scatter mask covers every entry. Make rayleigh or raman smaller.")
    notice = (
        f"Scatter was masked in {mask.mean():.1%} of the entries, with mode {em} "
        f"({tensor.modes[em].name}) as emission and mode {ex} ({tensor.modes[ex].name}) as "
        "excitation."
    )
    return mask, [notice]


def _masked_copy(values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return values.copy() if mask is None else np.where(mask, np.nan, values)


def _center(values: np.ndarray, n: int, mode: Mode) -> np.ndarray:
    """Subtract, in place, the means across mode `n`, and return them."""
    if values.shape[n] == 1:
        raise InputError(
            f"center: mode {n} ({mode.name}) has one level, so centring across it would leave "
            "only zeros. Centre across another mode."
        )
    offset = mean_across(values, n)
    values -= offset
    return offset


def _clear_flat_slices(values: np.ndarray, n: int, noise: Any, mode: Mode) -> list[str]:
    """Zero the slices in which centring left only rounding error, which scaling would inflate."""
    flat = rms_within(values, n) <= noise
    if not flat.any():
        return []
    np.multiply(values, 0.0, out=values, where=flat)
    levels = listed(mode.label(int(level)) for level in np.flatnonzero(flat))
    return [f"In {mode.name}, these slices are zero or constant, and were not scaled: {levels}."]


def _scale(values: np.ndarray, n: int) -> np.ndarray:
    """Divide, in place, each slice of mode `n` by its root mean square, and return those."""
    divisors = _divisors(rms_within(values, n))
    values /= divisors
    return divisors


def _divisors(rms: np.ndarray) -> np.ndarray:
    return np.where(rms > 0, rms, 1.0)


def _same_levels(old: Mode, new: Mode) -> Mode:
    for level in range(len(old.labels or ()) if new.labels else 0):
        if old.label(level) != new.label(level):
            raise InputError(
                f"Level {level} of {old.name} is {new.label(level)!r} in the new samples and "
                f"{old.label(level)!r} in the original. Give the same labels in the same order."
            )
    return old
