"""Absorbance spectra, by the names of their samples, at the wavelengths of a matrix."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._tensor import Mode, Tensor, as_labels, is_a, modes_of
from jaxfit.data._fluorescence._names import companion, names_of
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular._cells import as_text
from jaxfit.data._tabular._folders import files_below, is_pattern
from jaxfit.data._tabular._scans import spectra
from jaxfit.data._tabular._sheets import TEXT_SUFFIXES, Sheet, text_sheet
from jaxfit.data._tabular._xlsx import WORKBOOK_SUFFIXES, workbook_sheets

_FORMS = (
    "Give a file for each sample, with wavelengths and absorbances as two columns; or one table "
    "or array, with a column of wavelengths and then a column for each sample."
)
_HEADINGS = ("abs", "absorbance", "od")
_BASELINE = (680.0, 700.0)  # nm, as in staRdom's abs_blcor


def read_absorbance(source: Any, options: Options) -> dict[str, np.ndarray]:
    """Each spectrum in a file, a folder or a pattern, as rows of wavelength and absorbance."""
    path = Path(source).expanduser()
    if not (path.exists() or is_pattern(path)):
        raise InputError(f"absorbance: {path} does not exist. {_FORMS}")
    found: dict[str, np.ndarray] = {}
    files = [path] if path.is_file() else files_below(path)
    for file in files:
        for sheet in sheets_of("absorbance", file, options):
            for name, spectrum in _in_sheet(sheet).items():
                # Samples of one name in several folders are labelled as folder/name.
                is_twin = sum(other.stem == file.stem for other in files) > 1
                name = f"{file.parent.name}/{name}" if is_twin else name
                if found.setdefault(name, spectrum) is not spectrum:
                    raise InputError(f"absorbance: {path} has two spectra of {name!r}. Remove one.")
    if not found:
        raise InputError(f"absorbance: {path} holds no spectra. {_FORMS}")
    return found


def spectrum_of_each(source: Any, names: Sequence[str]) -> list[np.ndarray | None]:
    """Each sample's spectrum, if `source` has it."""
    if isinstance(source, np.ndarray | list | tuple):  # with no names to go by, by order
        numbers = _columns(source, 1 + len(names))
        return [numbers[:, [0, n]] for n in range(1, numbers.shape[1])]
    found = _by_name(source, names)
    known = list(found)
    places = (companion(name, known) for name in names)
    return [None if n is None else found[known[n]] for n in places]


def at_wavelengths(spectrum: np.ndarray, wavelengths: np.ndarray, name: str) -> np.ndarray:
    """The absorbance, interpolated linearly. It is never extrapolated."""
    axis, values = spectrum[np.isfinite(spectrum).all(axis=1)].T
    low, high = axis.min(initial=np.inf), axis.max(initial=-np.inf)
    if len(np.unique(axis)) < max(2, len(axis)):
        raise InputError(f"The absorbance of {name!r} repeats a wavelength, or has fewer than two.")
    if wavelengths.min() < low or high < wavelengths.max():
        raise InputError(
            f"The absorbance of {name!r} covers {low:g} to {high:g} nm, and its fluorescence needs "
            f"{wavelengths.min():g} to {wavelengths.max():g} nm. Leave out the wavelengths beyond "
            f"it with {option('crop')}, or measure it further."
        )
    return np.interp(wavelengths, np.sort(axis), values[np.argsort(axis)])


def without_baseline(spectrum: np.ndarray, band: tuple[float, float], name: str) -> np.ndarray:
    """Less its mean over `band`, where nothing should absorb."""
    (low, high), (axis, values) = band, spectrum.T
    inside = values[(low <= axis) & (axis <= high) & np.isfinite(values)]
    if not inside.size:
        raise InputError(
            f"The absorbance of {name!r} has no reading from {low:g} to {high:g} nm. Give "
            f"{option('absorbance_baseline')} a range that was measured, where nothing absorbs."
        )
    return np.column_stack([axis, values - inside.mean()])


def baseline_band(given: Any) -> tuple[float, float] | None:
    """The range that `absorbance_baseline` asks for."""
    if given is None or isinstance(given, bool):
        return _BASELINE if given else None
    if np.shape(given) == (2,):
        low, high = (finite_number("absorbance_baseline", end) for end in given)
        if low <= high:
            return low, high
    raise InputError(
        f"absorbance_baseline must be True or a range such as (680, 700), not {given}."
    )


def sheets_of(argument: str, file: Path, options: Options) -> list[Sheet]:
    """Those of a text table or a workbook that has two columns or more."""
    if file.suffix.lower() in TEXT_SUFFIXES:
        return [text_sheet(file, options, columns=2)]
    if file.suffix.lower() not in WORKBOOK_SUFFIXES:
        raise InputError(f"{argument}: {file} is not a table. Save it as .csv or .xlsx.")
    sheets = workbook_sheets(file, options)[0]
    return [replace(sheets[0], name=file.stem)] if len(sheets) == 1 else sheets


def _in_sheet(sheet: Sheet) -> dict[str, np.ndarray]:
    header, numbers = spectra(sheet)
    names = [as_text(cell) for cell in header[1:]]
    if min(numbers.shape) < 2:
        return {}
    if numbers.shape[1] == 2:
        return {as_text(sheet.name): numbers}
    headed = [n for n, name in enumerate(names, 1) if name.casefold() in _HEADINGS]
    if len(headed) == 1:  # one sample, beside its transmittance or the detector's readings
        return {as_text(sheet.name): numbers[:, [0, *headed]]}
    if len(set(names)) < numbers.shape[1] - 1:
        raise InputError(f"{sheet.where} does not name each column's sample. {_FORMS}")
    return {name: numbers[:, [0, n]] for n, name in enumerate(names, 1)}


def _by_name(source: Any, names: Sequence[str]) -> dict[str, np.ndarray]:
    if isinstance(source, str | os.PathLike):
        return read_absorbance(source, Options())
    if isinstance(source, Mapping):
        return {
            Mode("", as_labels(np.array([k]))).label(0): _columns(v, 2) for k, v in source.items()
        }
    if is_a(source, "pandas", "DataFrame"):
        counts_rows = is_a(source.index, "pandas", "RangeIndex") and source.index.start == 0
        table = source if counts_rows else source.reset_index(allow_duplicates=True)
        names, source = [as_text(str(name)) for name in table.columns[1:]], table.to_numpy()
    elif isinstance(source, Tensor) or is_a(source, "xarray", "DataArray"):
        names, source = _labelled(source, names)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"absorbance has several spectra of {listed(repeated)}. Give one each.")
    numbers = _columns(source, 1 + len(names))
    return {name: numbers[:, [0, n]] for n, name in enumerate(names, 1)}


def _labelled(source: Any, names: Sequence[str]) -> tuple[Sequence[str], np.ndarray]:
    """An array of samples by wavelengths, in either order, as names and a table."""
    modes, values = modes_of(source, 0), np.asarray(source)
    values = values[:, :, 0] if values.shape[2:] == (1,) else values
    axes = [n for n, mode in enumerate(modes[:2]) if mode.is_numeric]
    if values.ndim != 2 or not axes:
        raise InputError("absorbance needs two modes: samples, and wavelengths with their labels.")
    axis = max(axes, key=values.shape.__getitem__)
    samples = modes[1 - axis]
    names = names_of(samples, values.shape[1 - axis]) if samples.labels else names
    return names, np.column_stack([modes[axis].labels or (), values.T if axis else values])


def _columns(array: Any, count: int) -> np.ndarray:
    try:
        numbers = np.ma.filled(np.ma.asarray(array, float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"absorbance must hold numbers. {_FORMS}") from error
    if numbers.ndim != 2 or numbers.shape[1] != count:
        raise InputError(f"absorbance has shape {numbers.shape}, not {count} columns. {_FORMS}")
    return numbers
