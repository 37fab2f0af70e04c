"""The layouts in which fluorometers write one sample as a series of scans."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._options import option
from jaxfit.data._tabular._cells import Cell, as_text, is_number, is_text, runs_one_way
from jaxfit.data._tabular._matrix import Matrix
from jaxfit.data._tabular._sheets import Sheet

_AXES = ("emission", "excitation")
_SCAN_NAME = re.compile(r".*[_ -](EX|EM)[_ -]?(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_ENDS_IN_WAVELENGTH = re.compile(r".*?[_ ]?(\d{3,4}(?:[.,]\d+)?)")
_HEADER_ROWS = 50


def paired_columns(sheet: Sheet) -> Matrix | None:
    """Cary Eclipse: a column of wavelengths and one of intensities for each scan, then a log.

    It applies if every other column is headed like `pond_EX_250`, or holds the same axis.
    """
    if matrix := named_pairs(sheet):
        return matrix
    body = _rows_of_numbers(sheet).trimmed()
    count, width = body.cells.shape
    if count < 3 or width < 4 or width % 2 or (body.cells[:, ::2] != body.cells[:, :1]).any():
        return None
    if not runs_one_way(axis := body.numbers()[:, 0].tolist()):
        return None
    return Matrix(body.part(columns=slice(1, None, 2)), axis, None)


def named_pairs(sheet: Sheet) -> Matrix | None:
    """Paired columns under the names of their scans."""
    for at, row in enumerate(sheet.cells[:_HEADER_ROWS]):
        names = {n: m for n, cell in enumerate(row) if (m := _SCAN_NAME.fullmatch(as_text(cell)))}
        if len(names) < 2 or any(n + 1 in names for n in names):
            continue
        for n in (n for n in names if list(row[n + 1 : n + 2]) != [""]):
            raise InputError(
                f"{sheet.place(at, n)}: this scan needs two columns, of wavelengths and then of "
                "intensities. Export the file again."
            )
        below = sheet.part(slice(at + 1, None))
        log = np.flatnonzero(below.cells[:, min(names)] == row[min(names)])
        below = below.part(slice(log[0] if len(log) else None))
        scans = [_scan(below.part(columns=[n, n + 1])) for n in names]
        is_excitation_scan = names[min(names)][1].upper() == "EM"
        return _from_scans(
            sheet, scans, [_number(m[2]) for m in names.values()], is_excitation_scan
        )
    return None


def numbered_scans(sheet: Sheet) -> Matrix | None:
    """Cary Eclipse, customised: a row of names such as `pond_250`, over a row of 1, 2, 3, ..."""
    for at, row in enumerate(sheet.cells[1:_HEADER_ROWS], 1):
        scans = [n for n, cell in enumerate(row) if is_number(cell)]
        is_numbered = {as_text(row[n]) for n in scans} == {str(n + 1) for n in range(len(scans))}
        if not is_numbered or len(scans) < 2 or "" not in list(row) or is_text(row[0]):
            continue
        found = {n: _ENDS_IN_WAVELENGTH.fullmatch(as_text(sheet.cells[at - 1, n])) for n in scans}
        axis = list(row).index("")
        if not any(found.values()) or any(is_number(sheet.cells[at - 1, n]) for n in scans):
            continue
        for n in (n for n in scans if not found[n]):
            raise InputError(f"{sheet.place(at - 1, n)}: end the scan's name with its wavelength.")
        body = _rows_of_numbers(sheet.part(slice(at + 1, None), [axis, *scans]), whole=True)
        numbers, fixed = _with_wavelengths(body), [_number(m[1]) for m in found.values() if m]
        body = body.part(columns=slice(1, None))
        return Matrix(body, numbers[:, 0].tolist(), fixed, _AXES) if len(numbers) else None
    return None


def stacked_scans(sheet: Sheet) -> Matrix | None:
    """Shimadzu: two columns, in which the emission wavelengths start again for each scan."""
    body = _rows_of_numbers(sheet).trimmed()
    if body.cells.shape[1] != 2 or not _starts_again(list(body.cells[:, 0])):
        return None
    axis, values = _with_wavelengths(body).T
    length = len(set(axis))
    for row in np.flatnonzero(axis != np.resize(axis[:length], len(axis)))[:1].tolist():
        raise InputError(
            f"{body.place(row)}: this scan has {as_text(axis[row])} where the first has "
            f"{as_text(axis[row % length])}. Stacked scans must share their wavelengths."
        )
    if len(axis) % length or not runs_one_way(axis[:length].tolist()):
        raise InputError(f"{body.where} starts or ends in the middle of a scan. Export it again.")
    notice = (
        "Stacked scans do not record their excitation wavelengths. Give them with "
        f"{option('labels')}, as in --labels excitation=250:450:5."
    )
    matrix = _holding(sheet, values.reshape(-1, length).T)
    return Matrix(matrix, axis[:length].tolist(), None, _AXES, (notice,))


def spectra(sheet: Sheet) -> tuple[Sequence[Cell], np.ndarray]:
    """A column of wavelengths and columns of numbers, with the cells above them as their names."""
    body = _rows_of_numbers(sheet)
    numeric = [any(map(is_number, column)) for column in body.cells.T]
    above = sheet.cells[sheet.lines < body.lines[0]][:, numeric] if any(numeric) else ()
    headers = [list(row) for row in above if (row[1:] != "").all()]
    return (headers[0] if headers else []), body.part(columns=np.flatnonzero(numeric)).numbers()


def _starts_again(cells: list[Cell]) -> bool:
    """Whether these are wavelengths, and a quarter of their steps have been taken before."""
    steps = [pair for pair in itertools.pairwise(cells) if pair[0] != pair[1]]
    are_wavelengths = len(cells) >= 4 and bool(re.match(r"\d{3}", as_text(cells[0])))
    return are_wavelengths and 4 * (len(steps) - len(set(steps))) >= len(cells)


def _rows_of_numbers(sheet: Sheet, whole: bool = False) -> Sheet:
    """The rows from the first to the last that starts with a number: not titles, and not a log.

    A row that has a slip in its first cell is kept, so as to be refused. With `whole`, that holds
    just before the first and after the last too, where otherwise a header or a setting may stand.
    """
    starts = np.flatnonzero([is_number(row[0]) for row in sheet.cells])
    if not len(starts):
        return sheet.part(slice(0))
    first, last = sheet.lines[starts[[0, -1]]]
    inside = np.flatnonzero((first - whole <= sheet.lines) & (sheet.lines <= last + whole))
    return sheet.part([row for row in inside if any(map(is_number, sheet.cells[row]))])


def _with_wavelengths(body: Sheet) -> np.ndarray:
    """The numbers, of which the first column may have no gap."""
    numbers = body.numbers()
    for row in np.flatnonzero(np.isnan(numbers[:, 0])).tolist():
        raise InputError(f"{body.place(row, 0)}: the wavelength is missing. Fill it in.")
    return numbers


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _scan(pair: Sheet) -> dict[float, float]:
    body = _rows_of_numbers(pair, whole=True)
    scan: dict[float, float] = {}
    for row, (wavelength, value) in enumerate(_with_wavelengths(body).tolist()):
        if wavelength in scan:
            raise InputError(f"{body.place(row, 0)}: the wavelength repeats. Delete one of them.")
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
