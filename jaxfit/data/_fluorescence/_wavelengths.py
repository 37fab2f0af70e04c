"""Which modes of fluorescence data are emission and excitation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._roles import LONGEST, SHORTEST, has_wavelengths, named, only
from jaxfit._labelled._tensor import Mode, mode_index
from jaxfit.data._options import option

_CLEAR_OF_SCATTER = 20  # nm
_ROLES = ("emission", "excitation")


def wavelength_modes(
    modes: Sequence[Mode], emission: Any, excitation: Any, values: np.ndarray | None = None
) -> tuple[int, int]:
    """The emission and excitation modes: as given, or else from their names or their ranges.

    `values`, if given, may speak against the ranges.
    """
    given = {"emission": emission, "excitation": excitation}
    em, ex = (None if m is None else mode_index(role, m, modes) for role, m in given.items())
    if em is None and ex is None:
        em, ex = named("emission", modes), named("excitation", modes)
        em, ex = _by_range(modes, values) if em is None or ex is None else (em, ex)
    em = _partner("emission", ex, modes) if em is None else em
    ex = _partner("excitation", em, modes) if ex is None else ex
    if em is None or ex is None or em == ex:
        raise InputError(
            "Fluorescence steps need an emission mode and an excitation mode, labelled with "
            "wavelengths in nm, and the data do not show which they are. Name them with "
            f"{option('emission')} and {option('excitation')}."
        )
    for n in (n for n in (em, ex) if not has_wavelengths(modes[n])):
        raise InputError(
            f"Fluorescence steps need wavelengths in nm ({SHORTEST} to {LONGEST}) as the labels "
            f"of mode {n} ({modes[n].name}). Give them with {option('labels')}."
        )
    return em, ex


def names_wavelengths(modes: Sequence[Mode]) -> bool:
    """Whether the modes' own names say that they are emission and excitation."""
    return all(named(role, modes) is not None for role in _ROLES)


def with_roles(modes: Sequence[Mode], wavelengths: Sequence[int]) -> tuple[Mode, ...]:
    """So that a fit knows which modes were taken as emission and excitation."""
    own = dict(zip(wavelengths, _ROLES, strict=True))
    return tuple(replace(mode, role=own.get(n)) for n, mode in enumerate(modes))


def roles(modes: Sequence[Mode], wavelengths: Sequence[int]) -> str:
    """Which modes were taken as which, for a notice."""
    em, ex = (f"mode {n} ({modes[n].name})" for n in wavelengths)
    return f"with {em} as emission and {ex} as excitation"


def wavelength_axis(modes: Sequence[Mode], n: int) -> np.ndarray:
    """The labels of mode `n`, shaped to broadcast against the tensor."""
    return np.array(modes[n].labels).reshape([-1 if m == n else 1 for m in range(len(modes))])


def _partner(role: str, known: int | None, modes: Sequence[Mode]) -> int | None:
    """The other mode of the pair: by its name, or as the only other one with wavelengths."""
    if known is None:
        return None
    if (n := named(role, modes)) not in (None, known):
        return n
    return only([n for n, mode in enumerate(modes) if n != known and has_wavelengths(mode)])


def _by_range(modes: Sequence[Mode], values: np.ndarray | None) -> tuple[int | None, int | None]:
    """Emitted light is the longer, so its range must be the higher one at both ends."""
    axes = {n: wavelength_axis(modes, n) for n, mode in enumerate(modes) if has_wavelengths(mode)}
    if len(axes) == 2:
        (ex, low), (em, high) = sorted(axes.items(), key=lambda item: item[1].max())
        is_higher = high.min() >= low.min() and high.max() > low.max()
        if is_higher and not _looks_swapped(high, low, values):
            return em, ex
    return named("emission", modes), named("excitation", modes)


def _looks_swapped(em: np.ndarray, ex: np.ndarray, values: np.ndarray | None) -> bool:
    """Whether anything speaks against these roles, as when absorbance widens the excitation."""
    # A detector's pixels fall at odd wavelengths, and a monochromator is set to round ones.
    if (2 * ex % 1).any() and not (2 * em % 1).any():
        return True
    if values is None:
        return False
    sides = [
        np.broadcast_to(a > b + _CLEAR_OF_SCATTER, values.shape) for a, b in ((em, ex), (ex, em))
    ]
    stokes, dark = (np.abs(values[side & ~np.isnan(values)]) for side in sides)
    return bool(stokes.size and dark.size and np.median(dark) > 2 * np.median(stokes))
