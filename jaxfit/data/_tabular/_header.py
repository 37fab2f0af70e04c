"""Finding a table in a sheet: its header and rows, apart from titles, units and footnotes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._options import option
from jaxfit.data._tabular._cells import (
    as_text,
    is_missing,
    is_number,
    is_text,
    runs_one_way,
    says_total,
)
from jaxfit.data._tabular._sheets import Sheet

_SAMPLE_ROWS = 5000
_FEWEST_NAMES = 3  # a row with fewer is a title, or a setting and its value


def without_comments(sheet: Sheet) -> Sheet:
    """Without the lines that are one cell starting with #."""
    lone = (sheet.cells[:, 1:] == "").all(axis=1)
    lone[lone] = [str(row[0]).startswith("#") for row in sheet.cells[lone]]
    return sheet.part(~lone)


def from_stated_header(sheet: Sheet, header: int) -> Sheet:
    """The rows from the one that the user calls the header, or the next if that is blank."""
    table = without_comments(sheet.part(sheet.lines > header)).trimmed()
    if len(table.cells) < 2:
        fault = "has no data below"
    elif 2 * np.sum(table.cells[0] != "") <= np.median(np.sum(table.cells != "", axis=1)):
        fault = "has no names for most of its columns in"
    else:
        return table
    raise InputError(
        f"{sheet.where} {fault} row {header}, counted from 0. Check {option('header')}."
    )


def row_naming(sheet: Sheet, names: Sequence[str]) -> int | None:
    """The first row that holds all of `names`, in any letter case."""
    wanted = {as_text(str(name)).casefold() for name in names}
    rows = enumerate(map(set, sheet.cells[:_SAMPLE_ROWS] if wanted else ()))
    return next((at for at, row in rows if wanted <= {as_text(c).casefold() for c in row}), None)


def row_of_names(sheet: Sheet) -> int | None:
    """The row above the data that looks most like a header, if any has enough names."""
    cells = sheet.cells[:_SAMPLE_ROWS]
    candidates: list[int] = []
    for at, (row, recurs) in enumerate(zip(cells, _recurring(cells), strict=True)):
        has_names, has_number = _count_names(row) >= _FEWEST_NAMES, any(map(is_number, row))
        is_row_of_numbers = has_number and not has_names and np.sum(row != "") >= _FEWEST_NAMES
        if recurs.sum() >= 2 or (candidates and is_row_of_numbers):
            break  # the data have begun
        if has_names and not (has_number and any(map(is_text, row[recurs]))):
            candidates.append(at)
    return max(candidates, key=lambda at: _merit(cells[at], at), default=None)


def starts_with_names(sheet: Sheet, at: int) -> bool:
    """Whether row `at` has two words, and none of its words recurs below it as labels do."""
    cells = sheet.cells[at : at + _SAMPLE_ROWS]
    words = [n for n, cell in enumerate(cells[0]) if is_text(cell)]
    return len(words) >= 2 and len(cells) > 1 and not (cells[1:, words] == cells[0, words]).any()


def row_over_matrix(sheet: Sheet) -> int | None:
    """The header of a matrix that has one column, or whose columns are named by numbers."""
    at = first_full_row(sheet)
    corner, *names = sheet.cells[at]
    if not names or is_number(corner) or corner in sheet.cells[at + 1 :, 0]:
        return None
    if all(map(is_text, names)) or corner == "":
        return at
    # Otherwise the corner may be a sample's label, and only an axis tells that it is not.
    is_axis = all(map(is_number, names)) and runs_one_way(sheet.dialect.labels(names))
    return at if is_axis and len(names) > _FEWEST_NAMES else None


def first_wide_row(sheet: Sheet) -> int:
    """Where the table starts, if it has no row of names."""
    wide = (sheet.cells != "").sum(axis=1) >= _FEWEST_NAMES
    if not wide.any():
        raise InputError(
            f"{sheet.where} holds no table with three or more modes. A long table needs a column "
            "for each mode and one of values, separated by commas, semicolons or tabs."
        )
    return int(np.argmax(wide))


def first_full_row(sheet: Sheet) -> int:
    """The header of a table whose rows may all be words, or whose columns are named by numbers.

    It has a cell over each column but the first. A title has fewer.
    """
    cells = sheet.cells[:_SAMPLE_ROWS]
    filled = cells != ""
    columns = np.flatnonzero(2 * filled.sum(axis=0) >= filled.sum(axis=0).max())
    for at, row in enumerate(filled[:-1]):
        if row[columns[1:]].all():
            return at
        # R's header lacks a last cell, and so may a title. Only the first stands over data.
        below = cells[at + 1]
        is_over_data = any(map(is_number, below)) or (cells[at + 2 :] == below)[:, columns].any()
        if len(columns) > 2 and row[columns[:-1]].all() and is_over_data:
            return at
    return 0


def split_at(sheet: Sheet, at: int) -> tuple[list[str], Sheet, list[str]]:
    """The names in row `at`, the rows of data below it, and notices about what was left out."""
    header, body = sheet.cells[at], sheet.part(slice(at + 1, None))
    notes = np.zeros(len(body.cells), bool)
    notes[:1] = _starts_with_units(body.cells[:_SAMPLE_ROWS])
    notes[len(notes) - _count_footers(body.cells) :] = True
    notices = body.left_out(notes)
    body = body.part(~notes & (body.cells != header).any(axis=1))  # joined files repeat the header
    if not len(body.cells):
        raise InputError(f"{sheet.where} has a header and no data. Add a row for each value.")
    return names_in(header, body.cells), body, notices


def _count_names(row: np.ndarray) -> int:
    return len(set(filter(is_text, row)))


def _merit(row: np.ndarray, at: int) -> tuple[bool, int, bool, int]:
    """What makes one candidate the header, the weightiest first."""
    is_comment, all_words = str(row[0]).startswith("#"), not any(map(is_number, row))
    # Words above the header are a title, and a row with numbers below it is data.
    return not is_comment, _count_names(row), all_words, at if all_words else -at


def _recurring(cells: np.ndarray) -> np.ndarray:
    """Which cells recur in their column, as labels do and names do not."""
    counts = [Counter(column) for column in zip(*set(map(tuple, cells)), strict=True)]
    found = [[c != "" and n[c] > 1 for c, n in zip(row, counts, strict=True)] for row in cells]
    return np.array(found, bool).reshape(cells.shape)


def _starts_with_units(cells: np.ndarray) -> bool:
    """Whether the first row has no label or number, and has a gap or a word above a number."""
    if len(cells) < 2 or any(map(is_number, cells[0])) or _recurring(cells)[0].any():
        return False
    above_numbers = [cell for cell, below in zip(*cells[:2], strict=True) if is_number(below)]
    return "" in list(cells[0]) or not all(map(is_missing, above_numbers))


def _count_footers(cells: np.ndarray) -> int:
    count = 0
    while count < len(cells) - 1 and _is_footer(cells[-1 - count], cells):
        count += 1
    return count


def _is_footer(row: np.ndarray, cells: np.ndarray) -> bool:
    """Whether a last row starts with a word of its own, and lacks the labels of a row of data."""
    first, rest = row[0], row[1:]
    if not is_text(first) or "\n" in first or np.sum(cells[:, 0] == first) > 1:
        return False
    is_sparse = np.sum(rest != "") < len(rest) - 1 and not any(map(is_text, rest))
    # Where every row has a word of its own, one with numbers is data, whatever its gaps.
    is_named_row = any(map(is_number, rest)) and len(set(cells[:, 0])) == len(cells)
    return bool(is_sparse and not is_named_row) or says_total(first)


def names_in(header: np.ndarray, cells: np.ndarray) -> list[str]:
    """The name of each column of `cells`."""
    names = [as_text(cell) for cell in header]
    names[0] = names[0].removeprefix("# ").lstrip("\ufeff")
    # R's write.table gives the row names no field in the header.
    if names[0] and not names[-1] and np.mean(cells[:, -1] != "") >= 0.5:
        return ["", *names[:-1]] if len(set(cells[:, 0])) == len(cells) else names
    return names
