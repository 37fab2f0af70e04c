"""The steps between reading and fitting, which can be undone, and repeated on new samples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jaxfit._align import aligned, with_axes_of
from jaxfit._errors import InputError
from jaxfit._tensor import Mode, Tensor, as_tensor, mode_index
from jaxfit.data._fluorescence._scatter import scatter_mask, wavelength_modes
from jaxfit.data._moments import mean_across, rms_within
from jaxfit.data._options import listed
from jaxfit.data._select import Selection, chosen, losses, nonzero_shares, prevalent
from jaxfit.data._transform import Transform, transform_named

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
        selection: The levels that `exclude` and `crop` kept, or `None` if they dropped none.
        transform: The transform, or `None`.
        prevalent: The levels that `prevalence` then kept, or `None` if it dropped none.
    """

    tensor: Tensor
    center: tuple[int, ...] = ()
    offsets: tuple[np.ndarray, ...] = ()
    scale: tuple[int, ...] = ()
    scales: tuple[np.ndarray, ...] = ()
    mask: np.ndarray | None = None
    selection: Selection | None = None
    transform: Transform | None = None
    prevalent: Selection | None = None

    def undo(self, values: Any) -> np.ndarray:
        """`values`, such as a fitted model's, in the units of the original data.

        An entry is NaN if its mean is unknown, because all that it averages was missing.
        Dropped levels do not come back.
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
        return restored if self.transform is None else self.transform.inverse(restored)

    def apply(self, new_samples: Any, mode: int | str = 0) -> Tensor:
        """New levels of `mode`, treated as the original ones were.

        Their modes and levels are lined up by name and label. The other modes lose the levels
        that were dropped, and `mode` loses none, so samples that were excluded can be scored.
        They get the stored mask, transform, means across `mode` and scales of the other modes.
        A step that works inside one sample (centring across another mode, or scaling within
        `mode`) uses the new sample's own numbers. A single sample may come without its axis.
        """
        along = mode_index("mode", mode, self.tensor.modes)
        self._check_takes_new_levels(along)
        new = self._lined_up(new_samples, along)
        new = replace(new, values=_masked_copy(new.values, self.mask))
        new = new if self.transform is None else self.transform.forward(new)[0]
        new = new if self.prevalent is None else self.prevalent.narrow(new, along)
        values = new.values
        for n, offset in zip(self.center, self.offsets, strict=True):
            values -= offset if n == along else mean_across(values, n)
        for n, divisor in zip(self.scale, self.scales, strict=True):
            values /= _divisors(rms_within(values, n)) if n == along else divisor
        return new

    def _measured(self, source: Any) -> Tensor:
        """The data that were preprocessed, on the grid of `tensor` and in the units of `undo`."""
        kept = self._lined_up(source, None)
        return kept if self.prevalent is None else self.prevalent.narrow(kept)

    def _check_takes_new_levels(self, along: int) -> None:
        mode = f"Mode {along} ({self.tensor.modes[along].name})"
        if self.mask is not None and self.mask.shape[along] > 1:
            role = "the wavelengths that place the scatter mask"
        elif self.transform is not None and self.transform.mode == along:
            role = "the parts of each composition"
        else:
            return
        raise InputError(
            f"{mode} holds {role}, so it cannot take new levels. Give the mode of the samples."
        )

    def _lined_up(self, new_samples: Any, along: int | None) -> Tensor:
        """On the grid that the data had before the rare levels were dropped."""
        grid = self.prevalent or self.tensor
        new = with_axes_of(new_samples, grid.modes, along)
        new = new if self.selection is None else self.selection.narrow(new, along)
        return aligned(new, grid.modes, grid.shape, along)


def preprocess(
    x: Any,
    *,
    center: _Modes = (),
    scale: _Modes = (),
    rayleigh: float | tuple[float, float] | None = None,
    raman: float | None = None,
    emission: int | str | None = None,
    excitation: int | str | None = None,
    exclude: Mapping[Any, Any] | None = None,
    crop: Mapping[Any, Any] | None = None,
    transform: str | None = None,
    clr_mode: int | str | None = None,
    pseudocount: float | None = None,
    prevalence: Mapping[Any, float] | None = None,
) -> Preprocessed:
    """Choose levels, mask scatter, transform, drop rare levels, centre and scale, in that order.

    Missing entries stay missing, and `x` is unchanged.

    Args:
        x: A `Tensor`, an `xarray.DataArray` or any array with three or more modes.
        center: Modes, by index or name. The mean across each is subtracted, in the order given.
        scale: Modes. Each slice of each is divided by its root mean square, in the order given.
        rayleigh: Mask emission within this many nm of the excitation wavelength and of twice
            it. A pair gives the two orders their own widths, and 0 spares one.
        raman: Mask emission within this many nm of water's Raman line.
        emission: The emission mode, if its name or wavelengths do not show it.
        excitation: The excitation mode, likewise.
        exclude: For a mode, the labels of the levels to drop, or their indices if it has none.
        crop: For a mode with a numeric axis, the lowest and highest label to keep.
        transform: `"log1p"`, `"sqrt"`, or `"clr"`, the centred log-ratio.
        clr_mode: The mode that holds the parts of each composition, such as the taxa.
        pseudocount: What `"clr"` adds to every entry first. The default is 1.
        prevalence: For a mode, the share of a level's observed entries that must be non-zero,
            before the transform, for it to be kept.

    >>> x = np.arange(8.0).reshape(2, 2, 2)
    >>> prepared = preprocess(x, center=0, scale=2)
    >>> prepared.tensor.values[:, 0, 0].tolist()
    [-1.0, 1.0]
    >>> np.allclose(prepared.undo(prepared.tensor), x)
    True
    """
    tensor = as_tensor(x)
    center, scale = _indices("center", center, tensor.modes), _indices("scale", scale, tensor.modes)
    function = transform_named(transform, clr_mode, pseudocount, tensor.modes)
    selection = chosen(tensor.modes, tensor.shape, exclude, crop)
    tensor = _noting(
        selection.narrow(tensor) if selection else tensor, losses(selection, "Left out")
    )
    mask, notices = _scatter(tensor, rayleigh, raman, emission, excitation)
    if mask is not None or center or scale:  # the one copy, which later steps work in
        tensor = _noting(replace(tensor, values=_masked_copy(tensor.values, mask)), notices)
    shares = partial(nonzero_shares, tensor.values)
    common = prevalent(tensor.modes, tensor.shape, prevalence, shares)
    if function is not None:
        tensor, function = function.forward(tensor)
        tensor = _noting(tensor, [function.describe(tensor.modes)])
    if common is not None:
        tensor, function = _without_rare(tensor, common, mask), function and function.of(common)
    tensor, offsets, scales = _standardised(tensor, center, scale)
    return Preprocessed(tensor, center, offsets, scale, scales, mask, selection, function, common)


def _noting(tensor: Tensor, notices: Sequence[str]) -> Tensor:
    return replace(tensor, notices=(*tensor.notices, *notices))


def _without_rare(tensor: Tensor, common: Selection, mask: np.ndarray | None) -> Tensor:
    for n in (n for n in common.narrowed if mask is not None and mask.shape[n] > 1):
        raise InputError(
            f"prevalence: {tensor.modes[n].name} holds the wavelengths that place the scatter "
            "mask. Choose its levels with crop or exclude."
        )
    return _noting(common.narrow(tensor), losses(common, "Left out as rare"))


def _standardised(
    tensor: Tensor, center: Sequence[int], scale: Sequence[int]
) -> tuple[Tensor, tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """Centre and scale in place. Returns the means and the divisors too."""
    values = tensor.values
    noise = [_ROUNDING * rms_within(values, n) if center else 0.0 for n in scale]
    offsets = tuple(_center(values, n, tensor.modes[n]) for n in center)
    for n, floor in zip(scale, noise, strict=True):
        tensor = _noting(tensor, _clear_flat_slices(values, n, floor, tensor.modes[n]))
    return tensor, offsets, tuple(_scale(values, n) for n in scale)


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
