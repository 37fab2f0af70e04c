"""The layouts in which fluorometers write a sample as a series of scans.

Each gives the samples in a sheet, or none if the sheet does not have that layout.
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._options import listed, option
from jaxfit.data._tabular._cells import Cell, as_text, is_number, is_text, runs_one_way
from jaxfit.data._tabular._matrix import Matrix
from jaxfit.data._tabular._sheets import Sheet

_AXES = ("emission", "excitation")
_SCAN_NAME = re.compile(r"(?P<sample>.*)[_ -](?P<held>EX|EM)[_ -]?(?P<fixed>\d+([.,]\d+)?)", re.I)
_RANGE = re.compile(
    r"(\d+(?:[.,]\d+)?) " * 3 + r"*;? *(?P<name>Emission|Excitation)\((?P<along>columns|rows)\)"
)
_ENDS_IN_WAVELENGTH = re.compile(r".*?[_ ]?(\d{3,4}(?:[.,]\d+)?)")
_HEADER_ROWS = 50
_Scans = dict[int, re.Match[str]]  # the names of scans, by their first columns


def paired_columns(sheet: Sheet) -> list[Matrix]:
    """Cary Eclipse: a column of wavelengths and one of intensities for each scan, then a log.

    It applies if every other column is headed like `pond_EX_250`, or holds the same axis.
    """
    if matrices := named_pairs(sheet):
        return matrices
    body = _rows_of_numbers(sheet).trimmed()
    count, width = body.cells.shape
    if count < 3 or width < 4 or width % 2 or (body.cells[:, ::2] != body.cells[:, :1]).any():
        return []
    if not runs_one_way(axis := body.numbers()[:, 0].tolist()):
        return []
    return [Matrix(body.part(columns=slice(1, None, 2)), axis, None)]


def named_pairs(sheet: Sheet) -> list[Matrix]:
    """Paired columns under the names of their scans: a matrix for each sample that they name."""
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
        samples = _by_sample(names, sheet.name)
        return [_from_pairs(replace(below, name=name), own) for name, own in samples.items()]
    return []


def scan_settings(sheet: Sheet) -> list[Matrix]:
    """Edinburgh Instruments: a column for each scan, with its settings above its readings."""
    rows = {as_text(row[0]): at for at, row in enumerate(sheet.cells[:_HEADER_ROWS])}
    if "Type" not in rows or "Fixed/Offset" not in rows:
        return []
    scans = np.flatnonzero(sheet.cells[rows["Type"]] != "")[1:]
    kinds = set(sheet.cells[rows["Type"], scans])
    if kinds not in ({"Emission Scan"}, {"Excitation Scan"}):
        raise InputError(
            f"{sheet.place(rows['Type'])}: the scans are of type {listed(sorted(kinds))}. Export "
            "emission scans alone, or excitation scans alone."
        )
    fixed = _with_wavelengths(sheet.part([rows["Fixed/Offset"]], scans), slice(None))[0].tolist()
    below = sheet.part(slice(rows["Fixed/Offset"] + 1, None), [0, *scans])
    readings = _with_wavelengths(_rows_of_numbers(below))
    if len(set(readings[:, 0])) < len(readings):
        raise InputError(f"{sheet.where}: a wavelength repeats in the first column. Delete one.")
    by_wavelength = [dict(readings[:, [0, n]].tolist()) for n in range(1, len(scans) + 1)]
    return [_from_scans(sheet, by_wavelength, fixed, kinds == {"Excitation Scan"})]


def range_header(sheet: Sheet) -> list[Matrix]:
    """Panorama: a line with the first, last and step of each wavelength, then bare intensities."""
    lines = [" ".join(map(as_text, row)).strip() for row in sheet.cells[:2]]
    found = {match["along"]: match for match in map(_RANGE.fullmatch, lines) if match}
    if len(found) < 2 or {match["name"] for match in found.values()} != {"Emission", "Excitation"}:
        return []
    values = sheet.part(slice(2, None)).trimmed().numbers()
    axes = []
    # The axis that is marked "columns" runs down each column.
    for size, match in zip(values.shape, (found["columns"], found["rows"]), strict=True):
        first, last, step = (_number(match[n]) for n in (1, 2, 3))
        if not math.isclose(first + (size - 1) * step, last):
            raise InputError(
                f"{sheet.where}: its header has {match['name'].lower()} from {first:g} to {last:g} "
                f"in steps of {step:g}, and its numbers have {size} such levels. Export it again."
            )
        axes.append(np.linspace(first, last, size).round(9).tolist())
    if found["columns"]["name"] == "Excitation":
        values, axes = values.T, axes[::-1]
    notice = (
        "Panorama writes 0 or 100 where it measured nothing. If the data have such a corner, give "
        f"that number as {option('missing')}."
    )
    return [Matrix(sheet.holding(values), axes[0], axes[1], _AXES, (notice,))]


def numbered_scans(sheet: Sheet) -> list[Matrix]:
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
        return [Matrix(body, numbers[:, 0].tolist(), fixed, _AXES)] if len(numbers) else []
    return []


def stacked_scans(sheet: Sheet) -> list[Matrix]:
    """Shimadzu: two columns, in which the emission wavelengths start again for each scan."""
    body = _rows_of_numbers(sheet).trimmed()
    if body.cells.shape[1] != 2 or not _starts_again(list(body.cells[:, 0])):
        return []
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
    matrix = sheet.holding(values.reshape(-1, length).T)
    return [Matrix(matrix, axis[:length].tolist(), None, _AXES, (notice,))]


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


def _with_wavelengths(body: Sheet, columns: slice = slice(1)) -> np.ndarray:
    """The numbers, of which the first `columns` are wavelengths and may have no gap."""
    numbers = body.numbers()
    for row, column in np.argwhere(np.isnan(numbers[:, columns])).tolist():
        raise InputError(f"{body.place(row, column)}: the wavelength is missing. Fill it in.")
    return numbers


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _by_sample(scans: _Scans, file_name: str) -> dict[str, _Scans]:
    """Scans that all have their own wavelength are one sample, whatever they are called."""
    if len({_number(match["fixed"]) for match in scans.values()}) == len(scans):
        return {file_name: scans}
    samples: dict[str, _Scans] = {}
    for n, match in scans.items():
        samples.setdefault(match["sample"], {})[n] = match
    # Names that each have a lone scan may count the scans, and not name samples.
    return samples if min(map(len, samples.values())) > 1 else {file_name: scans}


def _from_pairs(sheet: Sheet, scans: _Scans) -> Matrix:
    readings = [_scan(sheet.part(columns=[n, n + 1])) for n in scans]
    fixed = [_number(match["fixed"]) for match in scans.values()]
    return _from_scans(sheet, readings, fixed, scans[min(scans)]["held"].upper() == "EM")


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
        return Matrix(sheet.holding(values.T), fixed, axis, _AXES)
    return Matrix(sheet.holding(values), axis, fixed, _AXES)
