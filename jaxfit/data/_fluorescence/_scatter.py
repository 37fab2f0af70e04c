"""Where scattered light, which no CP term describes, lies in fluorescence data."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._tensor import Mode, mode_index
from jaxfit.data._options import option

_WATER_RAMAN_SHIFT = 3400e-7  # the O-H stretch, 3400 per cm, in units of 1 / nm
_SHORTEST, _LONGEST = 150, 1700  # nm: the reach of fluorescence spectrometers
_NAMES = {
    "emission": re.compile(r"emission|(?<![a-z])em(?:ax|wl|(?![a-z]))", re.IGNORECASE),
    "excitation": re.compile(r"excitation|(?<![a-z])exc?(?:ax|wl|(?![a-z]))", re.IGNORECASE),
}


def wavelength_modes(modes: Sequence[Mode], emission: Any, excitation: Any) -> tuple[int, int]:
    """The emission and excitation modes: as given, or else from their names or their ranges."""
    given = {"emission": emission, "excitation": excitation}
    em, ex = (None if m is None else mode_index(role, m, modes) for role, m in given.items())
    if em is None and ex is None:
        em, ex = _named("emission", modes), _named("excitation", modes)
        em, ex = _by_range(modes) if em is None or ex is None else (em, ex)
    em = _partner("emission", ex, modes) if em is None else em
    ex = _partner("excitation", em, modes) if ex is None else ex
    if em is None or ex is None or em == ex:
        raise InputError(
            "Masking scatter needs an emission mode and an excitation mode, labelled with "
            "wavelengths in nm, and the data do not show which they are. Name them with "
            f"{option('emission')} and {option('excitation')}."
        )
    for n in (n for n in (em, ex) if not _has_wavelengths(modes[n])):
        raise InputError(
            f"Masking scatter needs wavelengths in nm ({_SHORTEST} to {_LONGEST}) as the labels "
            f"of mode {n} ({modes[n].name}). Read the data from a form that carries them."
        )
    return em, ex


def scatter_mask(
    modes: Sequence[Mode], emission: int, excitation: int, rayleigh: Any, raman: Any
) -> np.ndarray:
    """True within the given distances of the scatter lines. It broadcasts against the tensor."""
    em, ex = _axis(modes, emission), _axis(modes, excitation)
    first, second = _rayleigh_widths(rayleigh)
    width = 0 if raman is None else finite_number("raman", raman)
    lines = ((ex, first), (2 * ex, second), (1 / (1 / ex - _WATER_RAMAN_SHIFT), width))
    return np.any([(np.abs(em - line) <= width) & (width > 0) for line, width in lines], axis=0)


def _rayleigh_widths(rayleigh: Any) -> tuple[float, float]:
    if rayleigh is None:
        return 0, 0
    if np.shape(rayleigh) == (2,):
        first, second = (finite_number("rayleigh", w, zero_allowed=True) for w in rayleigh)
        return first, second
    width = finite_number("rayleigh", rayleigh)
    return width, width


def _axis(modes: Sequence[Mode], n: int) -> np.ndarray:
    return np.array(modes[n].labels).reshape([-1 if m == n else 1 for m in range(len(modes))])


def _has_wavelengths(mode: Mode) -> bool:
    return mode.is_numeric and all(_SHORTEST <= float(x) <= _LONGEST for x in mode.labels or ())


def _only(found: list[int]) -> int | None:
    return found[0] if len(found) == 1 else None


def _named(role: str, modes: Sequence[Mode]) -> int | None:
    return _only([n for n, mode in enumerate(modes) if _NAMES[role].search(mode.name)])


def _partner(role: str, known: int | None, modes: Sequence[Mode]) -> int | None:
    """The other mode of the pair: by its name, or as the only other one with wavelengths."""
    if known is None:
        return None
    if (named := _named(role, modes)) not in (None, known):
        return named
    return _only([n for n, mode in enumerate(modes) if n != known and _has_wavelengths(mode)])


def _by_range(modes: Sequence[Mode]) -> tuple[int | None, int | None]:
    """Emitted light is the longer, so its range must be the higher one at both ends."""
    axes = {n: _axis(modes, n) for n, mode in enumerate(modes) if _has_wavelengths(mode)}
    if len(axes) == 2:
        (ex, low), (em, high) = sorted(axes.items(), key=lambda item: item[1].max())
        if high.min() >= low.min() and high.max() > low.max():
            return em, ex
    return _named("emission", modes), _named("excitation", modes)
