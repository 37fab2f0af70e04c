"""The layouts in which fluorometers write one sample as a series of scans."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._options import option
from jaxfit.data._tabular._cells import Cell, as_text, counts_rows, is_number, runs_one_way
from jaxfit.data._tabular._matrix import Matrix
from jaxfit.data._tabular._sheets import Sheet

_AXES = ("emission", "excitation")
_SCAN_NAME = re.compile(r".*_(EX|EM)_(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_ENDS_IN_WAVELENGTH = re.compile(r".*?[_ ]?(\d{3,4}(?:[.,]\d+)?)")
_HEADER_ROWS = 50


def paired_columns(sheet: Sheet) -> Matrix | None:
    """Cary Eclipse: a column of wavelengths and one of intensities for each scan, then a log.

    It applies if every other column is headed like `pond_EX_250`, or holds the same axis.
    """
    if matrix := named_pairs(sheet):
        return matrix
    body = _rows_of_numbers(sheet)
    count, width = body.cells.shape
    if count < 3 or width < 4 or width % 2 or (body.cells[:, ::2] != body.cells[:, :1]).any():
        return None
    if not runs_one_way(axis := body.dialect.labels(list(body.cells[:, 0]))):
        return None
    return Matrix(body.part(columns=slice(1, None, 2)), axis, None)


def named_pairs(sheet: Sheet) -> Matrix | None:
    """Paired columns under the names of their scans."""
    for at, row in enumerate(sheet.cells[:_HEADER_ROWS]):
        names = {n: m for n, cell in enumerate(row) if (m := _SCAN_NAME.fullmatch(as_text(cell)))}
        if len(names) >= 2 and all(n + 1 < len(row) and row[n + 1] == "" for n in names):
            below = sheet.part(slice(at + 1, None))
            log = np.flatnonzero(below.cells[:, min(names)] == row[min(names)])
            below = below.part(slice(log[0] if len(log) else None))
            scans = [_scan(below.part(columns=[n, n + 1])) for n in names]
            fixed = [float(m[2].replace(",", ".")) for m in names.values()]
            is_excitation_scan = names[min(names)][1].upper() == "EM"
            return _from_scans(sheet, scans, fixed, is_excitation_scan)
    return None


def numbered_scans(sheet: Sheet) -> Matrix | None:
    """Cary Eclipse, customised: a row of names such as `pond_250`, over a row of 1, 2, 3, ..."""
    for at, (names, numbers) in enumerate(
        zip(sheet.cells[:_HEADER_ROWS], sheet.cells[1:], strict=False)
    ):
        count = int(np.sum(numbers != ""))
        if numbers[0] != "" or count < 2 or not counts_rows(numbers[1 : count + 1]):
            continue
        found = [_ENDS_IN_WAVELENGTH.fullmatch(as_text(name)) for name in names[1 : count + 1]]
        if all(found):
            body = _rows_of_numbers(sheet.part(slice(at + 2, None)), trim=False)
            rows = body.dialect.labels(list(body.cells[:, 0]))
            fixed = [float(m[1].replace(",", ".")) for m in found if m]
            return (
                Matrix(body.part(columns=slice(1, count + 1)), rows, fixed, _AXES) if rows else None
            )
    return None


def stacked_scans(sheet: Sheet) -> Matrix | None:
    """Shimadzu: two columns, in which the emission wavelengths start again for each scan."""
    body = _rows_of_numbers(sheet)
    if body.cells.shape[1] != 2:
        return None
    axis = body.dialect.labels(list(body.cells[:, 0]))
    length = axis.index(axis[0], 1) if axis.count(axis[0]) > 1 else 0  # type: ignore[arg-type]
    if length < 2 or not runs_one_way(axis[:length]) or axis[1:2] != axis[length + 1 : length + 2]:
        return None
    for row in (n for n, label in enumerate(axis) if label != axis[n % length]):
        raise InputError(
            f"{body.place(row)}: this scan has {as_text(axis[row])} where the first has "
            f"{as_text(axis[row % length])}. Stacked scans must share their wavelengths."
        )
    if len(axis) % length:
        raise InputError(f"{body.where} ends in the middle of a scan. Export it again.")
    values = body.part(columns=[1]).numbers().reshape(-1, length).T
    notice = (
        "Stacked scans do not record their excitation wavelengths. Give them with "
        f"{option('labels')}, as in --labels excitation=250:450:5."
    )
    return Matrix(_holding(sheet, values), axis[:length], None, _AXES, (notice,))


def spectra(sheet: Sheet) -> tuple[Sequence[Cell], np.ndarray]:
    """A column of wavelengths and columns of numbers, with the cells above them as their names."""
    body = _rows_of_numbers(sheet)
    above = sheet.cells[sheet.lines < body.lines[0]] if len(body.lines) else ()
    in_body = np.isin(sheet.columns, body.columns)
    headers = [row[in_body] for row in above if (row[in_body][1:] != "").all()]
    return (list(headers[0]) if headers else []), body.numbers()


def _rows_of_numbers(sheet: Sheet, trim: bool = True) -> Sheet:
    """The rows from the first to the last that starts with a number: not titles, and not a log."""
    kept = np.array([is_number(row[0]) for row in sheet.cells], bool)
    # A slip in the first column must be refused with the rest of its row, not passed over.
    for row in range(*np.flatnonzero(kept)[[0, -1]]) if kept.any() else ():
        kept[row] = any(map(is_number, sheet.cells[row]))
    return sheet.part(kept).trimmed() if trim else sheet.part(kept)


def _scan(pair: Sheet) -> dict[float, float]:
    body = _rows_of_numbers(pair, trim=False)
    scan: dict[float, float] = {}
    for row, (wavelength, value) in enumerate(body.numbers().tolist()):
        if wavelength in scan or np.isnan(wavelength):
            raise InputError(f"{body.place(row, 0)}: the wavelength is absent or repeated.")
        scan[wavelength] = value
    return scan


def _from_scans(
    sheet: Sheet, scans: list[dict[float, float]], fixed: list[float], is_excitation_scan: bool
) -> Matrix:
    """Scans may cover different ranges. What one of them did not reach is missing."""
    axis = sorted({wavelength for scan in scans for wavelength in scan})
    if not axis or len(set(fixed)) < len(fixed):
        fault = "two scans at one wavelength" if axis else "the names of scans, and no numbers"
        raise InputError(f"{sheet.where} has {fault}. Export each sample to a file of its own.")
    values = np.array([[scan.get(wavelength, np.nan) for scan in scans] for wavelength in axis])
    if is_excitation_scan:
        return Matrix(_holding(sheet, values.T), fixed, axis, _AXES)
    return Matrix(_holding(sheet, values), axis, fixed, _AXES)


def _holding(sheet: Sheet, values: np.ndarray) -> Sheet:
    lines, columns = (np.arange(size) + 1 for size in values.shape)
    return replace(sheet, cells=values.astype(object), lines=lines, columns=columns)
