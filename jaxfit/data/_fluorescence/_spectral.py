"""Spectral correction: the factors that undo an instrument's bias along each wavelength axis."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, is_a
from jaxfit.data._fluorescence._absorbance import sheets_of
from jaxfit.data._fluorescence._wavelengths import SHORTEST
from jaxfit.data._options import Options, option
from jaxfit.data._tabular._scans import spectra

Curve = tuple[tuple[float, float], ...]
"""Pairs of a wavelength and its factor, in rising order. With none, every factor is 1."""

_FORM = "Give two columns: wavelengths, and the positive factors that readings are multiplied by."


def as_curve(name: str, source: Any, options: Options | None = None) -> Curve:
    """The factors that the argument `name` gives: a file, a table, a `Series` or a dict."""
    if source is None:
        return ()
    if isinstance(source, str | os.PathLike):
        source = _read(name, Path(source).expanduser(), options or Options())
    elif isinstance(source, Mapping) or is_a(source, "pandas", "Series"):
        source = list(source.items())
    elif is_a(source, "pandas", "DataFrame") and source.shape[1] == 1:
        source = source.reset_index()
    try:
        pairs = np.asarray(source, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers. {_FORM}") from error
    if pairs.ndim != 2 or pairs.shape[1] != 2 or len(pairs) < 2:
        raise InputError(f"{name} has shape {pairs.shape}. {_FORM}")
    for wavelength, factor in pairs[~(np.isfinite(pairs) & (pairs > 0)).all(axis=1)]:
        raise InputError(f"{name} has the factor {factor:g} at {wavelength:g} nm. {_FORM}")
    if pairs[:, 0].max() < SHORTEST:
        raise InputError(f"{name} does not start with wavelengths in nm. {_FORM}")
    if len(set(pairs[:, 0])) < len(pairs):
        raise InputError(f"{name} repeats a wavelength. Give each one once.")
    return tuple(sorted((wavelength, factor) for wavelength, factor in pairs.tolist()))


def factors_at(curve: Curve, mode: Mode) -> np.ndarray:
    """Interpolated linearly, and NaN beyond the curve's ends."""
    wavelengths = np.array(mode.labels, float)
    if not curve:
        return np.ones(len(wavelengths))
    return np.interp(wavelengths, *np.transpose(curve), left=np.nan, right=np.nan)


def require_cover(role: str, curve: Curve, mode: Mode) -> None:
    if np.isnan(factors_at(curve, mode)).any():
        low, high = curve[0][0], curve[-1][0]
        raise InputError(
            f"The {role} correction covers {low:g} to {high:g} nm, and the data go beyond it. "
            f"Leave those wavelengths out with {option('crop')}, as in "
            f"--crop '{mode.name}={low:g}:{high:g}'."
        )


def _read(name: str, path: Path, options: Options) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{name}: {path} is not a file. {_FORM}")
    sheets = sheets_of(name, path, options)
    if len(sheets) != 1:
        raise InputError(f"{name}: {path} has {len(sheets)} sheets. Save one by itself.")
    return spectra(sheets[0])[1]
