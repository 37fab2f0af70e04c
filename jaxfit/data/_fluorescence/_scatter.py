"""Scattered light, which no CP term describes: where it lies, and what takes its place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._roles import ZEROS_SET
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._fluorescence._wavelengths import roles, wavelength_axis
from jaxfit.data._options import option

_WATER_RAMAN_SHIFT = 3400e-7  # the O-H stretch, 3400 per cm, in units of 1 / nm


class Regions(NamedTuple):
    """The entries that are removed, those set to zero, and those of `mask` that are filled again.

    Each broadcasts against the tensor, or is `None` if its step was not asked for.
    """

    mask: np.ndarray | None
    zeros: np.ndarray | None
    interpolated: np.ndarray | None


def scatter_regions(
    modes: Sequence[Mode],
    wavelengths: tuple[int, int],
    rayleigh: Any,
    raman: Any,
    *,
    below_excitation: bool,
    zero_below: bool,
    interpolate: bool,
) -> Regions:
    """The regions that these arguments of `preprocess` describe."""
    has_bands = rayleigh is not None or raman is not None
    if interpolate and not has_bands:
        raise InputError(
            f"interpolate fills the scatter bands. Give their widths with {option('rayleigh')} "
            f"or {option('raman')}."
        )
    em, ex = (wavelength_axis(modes, n) for n in wavelengths)
    water = 1 / (1 / ex - _WATER_RAMAN_SHIFT)
    # A grating passes light again at twice its wavelength, which is the second order.
    lines = (ex, 2 * ex, water, 2 * water)
    widths = (*_widths("rayleigh", rayleigh, both=True), *_widths("raman", raman, both=False))
    bands = [(np.abs(em - at) <= w) & (w > 0) for at, w in zip(lines, widths, strict=True)]
    zeros = (em < ex) & ~bands[0] & bool(zero_below)
    below = (em < ex) & bool(below_excitation)
    mask = np.any([*bands, below], axis=0) & ~zeros
    if (mask | zeros).all():
        raise InputError("The scatter mask covers every entry. Make rayleigh or raman smaller.")
    return Regions(
        mask=mask if has_bands or below_excitation else None,
        zeros=zeros if zero_below else None,
        interpolated=mask & ~below if interpolate else None,
    )


def without_scatter(tensor: Tensor, wavelengths: tuple[int, int], regions: Regions) -> Tensor:
    """A copy with the regions masked, zeroed and filled."""
    mask, zeros, interpolated = regions
    values = tensor.values.copy() if mask is None else np.where(mask, np.nan, tensor.values)
    # A wavelength that a sample lacks altogether stays missing. Its only values would be made
    # up, and they would pass for a measurement of no fluorescence.
    observed = ~np.isnan(tensor.values)
    em, ex = wavelengths
    measured = observed.any(axis=em, keepdims=True) & observed.any(axis=ex, keepdims=True)
    if zeros is not None:
        values[zeros & measured] = 0.0
    if interpolated is not None:
        for n in wavelengths:  # A band at an end of the emission range is bridged by excitation.
            gaps = interpolated & measured & np.isnan(values)
            _bridge(values, gaps, n, np.array(tensor.modes[n].labels))
    return replace(tensor, values=values)


def scatter_notices(
    treated: Tensor, wavelengths: tuple[int, int], regions: Regions
) -> Iterator[str]:
    mask, zeros, interpolated = regions
    with_roles = f", {roles(treated.modes, wavelengths)}"
    if mask is not None:
        yield f"Scatter was masked in {mask.mean():.1%} of the entries{with_roles}."
    if zeros is not None:
        where = with_roles if mask is None else ""
        yield f"{ZEROS_SET}, in {zeros.mean():.1%} of the entries{where}."
    if interpolated is not None:
        left = np.mean(interpolated & np.isnan(treated.values))
        rest = f", but for {left:.2%} of the entries, which lack one on some side" if left else ""
        yield f"The scatter bands were interpolated from their neighbours{rest}."


def _bridge(values: np.ndarray, gaps: np.ndarray, n: int, axis: np.ndarray) -> None:
    """Fill the `gaps` that have values on both sides along mode `n`, in place.

    The cubic is shape-preserving (PCHIP), so it makes no peak and no negative value of its own.
    """
    from scipy.interpolate import PchipInterpolator

    has_gap = gaps.any(axis=n)
    scans = np.moveaxis(values, n, -1)[has_gap]  # (scans, wavelengths)
    wanted = np.moveaxis(gaps, n, -1)[has_gap]
    # Scans that miss the same wavelengths share one interpolator.
    patterns, pattern_of = np.unique(np.isnan(scans), axis=0, return_inverse=True)
    for p, missing in enumerate(patterns):
        knots, first = np.unique(axis[~missing], return_index=True)
        if len(knots) < 2:
            continue
        rows = pattern_of.ravel() == p
        heights = scans[rows][:, ~missing][:, first]
        curves = PchipInterpolator(knots, heights, axis=1, extrapolate=False)(axis)
        scans[rows] = np.where(wanted[rows], curves, scans[rows])
    np.moveaxis(values, n, -1)[has_gap] = scans


def _widths(name: str, given: Any, both: bool) -> tuple[float, float]:
    """Those of the first and second orders. One number is the first's, or that of `both`."""
    if given is None:
        return 0, 0
    if np.shape(given) == (2,):
        first, second = (finite_number(name, width, zero_allowed=True) for width in given)
        return first, second
    width = finite_number(name, given)
    return width, width if both else 0
