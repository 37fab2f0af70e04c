"""One sample's matrix in a sheet, with labels in its first row and column."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular._cells import (
    Cell,
    as_text,
    counts_rows,
    is_missing,
    is_number,
    is_text,
    runs_one_way,
    says_total,
)
from jaxfit.data._tabular._processing import processing_of
from jaxfit.data._tabular._sheets import Sheet

# "230 nm", and the X230 that R makes of a column called 230.
_WAVELENGTH = re.compile(r"X(\d{3,}(?:\.\d+)?)|([\d.,]+) ?nm")


@dataclass(frozen=True)
class Matrix:
    """The cells that hold values, and their labels. An axis without labels has `None`.

    `names` are those of its two axes, where the file gives them. `folder` is where it was found.
    `header` is the file's row of column labels, from 0, and `corner` is where the labels meet.
    `processing` is what the header says that the instrument's software did to it.
    """

    body: Sheet
    rows: list[float] | list[str] | None
    columns: list[float] | list[str] | None
    names: tuple[str, str] = ("", "")
    notices: tuple[str, ...] = ()
    folder: str = ""
    layout: str = "matrix"
    header: int | None = None
    corner: Cell | None = None
    processing: str = ""

    def values(self) -> np.ndarray:
        """The numbers, once the labels are seen to give each its own place."""
        body = self.body
        _check_labels(self.rows, "row", body.lines, body.where)
        _check_labels(self.columns, "column", body.columns, body.where)
        return body.numbers()

    @property
    def has_numeric_columns(self) -> bool:
        return bool(self.columns) and isinstance(self.columns[0], float) and not self.is_spectrum

    @property
    def is_spectrum(self) -> bool:
        """Whether it is one column of values, beside one of labels."""
        return self.body.cells.shape[1] + (self.rows is not None) <= 2


def find_matrix(sheet: Sheet, options: Options) -> Matrix | None:
    """The matrix under any title, or `None` if the sheet has no block of numbers."""
    if options.header is None:
        start = _header_row(sheet.cells)
    elif options.header is False:
        start = count_titles(sheet)
    else:
        start = int(np.sum(sheet.lines <= options.header))
    titles = sheet.left_out(np.arange(len(sheet.cells)) < start) if options.header is False else []
    processing = processing_of(sheet)
    sheet = sheet.part(slice(start, None)).trimmed()
    if min(sheet.cells.shape) < 2 or not _holds_numbers(sheet.cells[1:, 1:]):
        return None
    if options.header is not False and options.row_labels is not False:
        sheet = _with_corner(sheet)
    if options.header is not False and options.row_labels is None:
        sheet = _without_row_numbers(sheet)
    has_header, has_row_labels = _edges(sheet, options)
    if has_header and has_row_labels:
        matrix = _labelled(sheet, options)
    elif has_header:
        matrix = Matrix(sheet.part(slice(1, None)), None, _labels(sheet.cells[0], sheet))
    elif has_row_labels:
        matrix = Matrix(sheet.part(columns=slice(1, None)), _labels(sheet.cells[:, 0], sheet), None)
    else:
        matrix = Matrix(sheet, None, None)
    header = int(sheet.lines[0]) - 1 if has_header else None
    return replace(matrix, header=header, processing=processing, notices=(*titles, *matrix.notices))


def count_titles(sheet: Sheet) -> int:
    """How many of the first rows are a lone word or a comment, and so cannot be data."""
    for at, row in enumerate(sheet.cells):
        filled = row[row != ""]
        is_comment = str(filled[0]).startswith("#") and not any(map(is_number, filled))
        if not is_comment and (len(filled) > 1 or not is_text(filled[0])):
            return at
    return 0


def _edges(sheet: Sheet, options: Options) -> tuple[bool, bool]:
    """Whether the first row is a header, and whether the first column holds labels."""
    top, side = sheet.cells[0], sheet.cells[1:, 0]
    if options.header is False:
        return False, all(map(is_text, side)) if options.row_labels is None else options.row_labels
    if options.row_labels is False:
        return options.header is not None or all(map(is_text, top)), False
    if options.row_labels:
        # A first row that has no label of its own, or that has words, is not a row of data.
        is_header = is_missing(top[0]) or all(map(is_text, top[1:])) or not _has_no_labels(sheet)
        return options.header is not None or is_header, True
    if _has_no_labels(sheet):
        return options.header is not None, options.header is not None and top[0] == ""
    return True, not (all(map(is_text, top)) and _are_measurements(side, sheet))


def _labelled(sheet: Sheet, options: Options) -> Matrix:
    corner, below = sheet.cells[0, 0], sheet.part(slice(1, None))
    notes = _note_rows(below)
    body = below.part(~notes)
    if options.row_labels is None:
        _refuse_settings(body)
    remarks = _remark_columns(sheet.cells[0], body)
    notices = below.left_out(notes) + [
        f"{sheet.where}: column {n} holds remarks, and was left out."
        for n in sheet.columns[remarks]
    ]
    kept = np.flatnonzero(~remarks)[1:]
    rows, columns = _labels(body.cells[:, 0], sheet), _labels(sheet.cells[0, kept], sheet)
    name = as_text(corner) if is_text(corner) else ""
    return Matrix(body.part(columns=kept), rows, columns, (name, ""), tuple(notices), corner=corner)


def _refuse_settings(body: Sheet) -> None:
    """Rows such as Start and Stop, which stand above an axis and are the same for every scan."""
    side = body.cells[:, 0]
    count = len(list(itertools.takewhile(is_text, side)))
    if count < 2 or len(side) - count < 3 or not runs_one_way(_labels(side[count:], body)):
        return
    if any(len(set(row[1:])) == 1 and is_number(row[1]) for row in body.cells[:count]):
        raise InputError(
            f"{body.where}: the rows {listed(side[:count])} may be the instrument's settings. If "
            f"so, delete them or, if the last of them labels the columns, give "
            f"{body.lines[count - 1] - 1} as {option('header')}. If they are data, add "
            f"{option('row_labels')}."
        )


def _holds_numbers(cells: np.ndarray) -> bool:
    """Whether the cells are numbers, allowing for slips, or else are all marked as missing."""
    sample = cells[:100, :100].ravel()
    return any(map(is_number, sample)) or all(map(is_missing, sample))


def _header_row(cells: np.ndarray) -> int:
    """The first row that spans the matrix, unless it is a title over the row that does."""
    filled = cells != ""
    shared = np.flatnonzero(filled.sum(axis=0) >= max(2, filled.sum(axis=0).max(initial=0) / 4))[1:]
    for at, row in enumerate(cells[:-1]):
        spanned = filled[at, shared].sum()
        if str(row[0]).startswith("#") or not spanned or spanned < len(shared) - 1:
            continue
        below, is_words = cells[at + 1], not any(map(is_number, row))
        heads_axis = is_text(below[0]) and all(map(is_number, cells[at + 2 : at + 5, 0]))
        has_corner = below[0] == "" or (heads_axis and at + 3 < len(cells))
        is_over_header = is_words and filled[at + 1, shared].all() and has_corner
        is_short = spanned < len(shared) and len(shared) < 4 and not _is_one_kind(row[filled[at]])
        if not (is_over_header and any(map(is_number, below))) and not is_short:
            return at
    return 0


def _is_one_kind(cells: Sequence[Cell] | np.ndarray) -> bool:
    return len({is_number(cell) for cell in cells}) == 1


def _with_corner(sheet: Sheet) -> Sheet:
    """Move a header that starts over the row labels, as R writes it, one place to the right."""
    header = sheet.cells[0]
    if header[-1] != "" or header[0] == "" or not _is_one_kind(header[:-1]):
        return sheet
    if np.mean(sheet.cells[1:, -1] != "") < 0.5:  # a stray remark, not the last column
        return sheet
    return replace(sheet, cells=np.vstack([np.roll(header, 1), sheet.cells[1:]]))


def _without_row_numbers(sheet: Sheet) -> Sheet:
    """Drop a data frame's index, where the next column holds the row labels."""
    corner, name, *rest = sheet.cells[0]
    is_named_axis = is_text(name) and bool(rest) and isinstance(_labels(rest, sheet)[0], float)
    is_axis = is_named_axis and isinstance(_labels([name], sheet)[0], str)
    if corner == "" and (is_axis or all(map(is_text, sheet.cells[1:, 1]))):
        return (
            sheet.part(columns=slice(1, None)) if counts_rows(list(sheet.cells[1:, 0])) else sheet
        )
    return sheet


def _has_no_labels(sheet: Sheet) -> bool:
    """Whether the first row and column are data. Labels may meet in a placeholder, 0 or NaN."""
    corner, edges = sheet.cells[0, 0], (sheet.cells[0, 1:], sheet.cells[1:, 0])
    if is_text(corner) or any(all(map(is_text, edge)) for edge in edges):
        return False
    if corner == "":
        return all(_are_measurements(edge, sheet) for edge in edges)
    is_placeholder = is_missing(corner) or sheet.dialect.labels([corner]) == [0]
    return not (is_placeholder and all(runs_one_way(_labels(edge, sheet)) for edge in edges))


def _are_measurements(cells: np.ndarray, sheet: Sheet) -> bool:
    labels = _labels(cells, sheet)
    return not runs_one_way(labels) and any(isinstance(n, float) and n % 1 for n in labels)


def _labels(cells: Sequence[Cell] | np.ndarray, sheet: Sheet) -> list[float] | list[str]:
    found = [_WAVELENGTH.fullmatch(as_text(cell)) for cell in cells]
    if all(found):
        return sheet.dialect.labels([match[1] or match[2] for match in found if match])
    return sheet.dialect.labels(list(cells))


def _note_rows(sheet: Sheet) -> np.ndarray:
    """Which rows are units, footnotes or totals. The first column of `sheet` is its labels."""
    labels, body = sheet.cells[:, 0], sheet.cells[:, 1:]
    has_numbers = np.array([any(map(is_number, row)) for row in body])
    if not has_numbers.any():
        return has_numbers
    on_an_axis = np.mean([is_number(label) for label in labels[has_numbers]]) > 0.5
    trailing = np.logical_and.accumulate((body == "").all(axis=1)[::-1])[::-1]
    is_word = np.array([not is_number(label) for label in labels])
    notes = ~has_numbers & ((labels == "") | (is_word & (on_an_axis | trailing)))
    notes[np.flatnonzero(~notes)[-1]] = _ends_with_totals(sheet.part(~notes))
    return notes


def _remark_columns(header: np.ndarray, sheet: Sheet) -> np.ndarray:
    """Which last columns have words and no numbers, beside rows that are surely labelled."""
    side = sheet.cells[:, 0]
    if not all(map(is_text, side)) and not runs_one_way(_labels(side, sheet)):
        return np.zeros(len(header), bool)
    worded = [
        n > 1 and not is_number(name) and any(map(is_text, c)) and not any(map(is_number, c))
        for n, (name, c) in enumerate(zip(header, sheet.cells.T, strict=True))
    ]
    return np.logical_and.accumulate(worded[::-1])[::-1]


def _ends_with_totals(sheet: Sheet) -> bool:
    if len(sheet.cells) < 3 or not says_total(sheet.cells[-1, 0]):
        return False
    values = sheet.part(columns=slice(1, None)).numbers()
    return np.allclose(np.nansum(values[:-1], axis=0), values[-1], rtol=1e-3, atol=0)


def _check_labels(
    labels: Sequence[Cell] | None, kind: str, numbers: np.ndarray, where: str
) -> None:
    seen: dict[Cell, int] = {}
    edge, flag = ("column", "--no-row-labels") if kind == "row" else ("row", "--no-header")
    or_data = f"If the first {edge} is data, give {flag}."
    for label, number in zip(labels or (), numbers, strict=False):
        if label == "":
            raise InputError(
                f"{where}: {kind} {number} has no label. Label it, or delete it. {or_data}"
            )
        if seen.setdefault(label, number) != number:
            raise InputError(
                f"{where}: {kind} {number} repeats the label {as_text(label)!r} of {kind} "
                f"{seen[label]}. A matrix needs a different label for each row and column. "
                + or_data
            )
