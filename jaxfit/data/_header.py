"""Finding a long table in a sheet: its header and rows, apart from titles and footnotes."""

from collections import Counter

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._cells import as_text, is_missing, is_number, is_text, says_total
from jaxfit.data._sheets import Sheet

_SAMPLE_ROWS = 5000


def split_header(sheet: Sheet) -> tuple[list[str], Sheet, list[str]]:
    """The names of the columns, the rows of data, and notices about what was left out."""
    sheet = sheet.part(~_comment_lines(sheet.cells))
    recurring = _recurring(sheet.cells[:_SAMPLE_ROWS])
    at = _header_row(sheet.cells, recurring)
    if at is None:
        body = sheet.part(slice(_first_wide_row(sheet), None))
        names = [f"column {number}" for number in body.columns]
        return names, body, [f"{sheet.where} has no header, so its columns go by their numbers."]
    header, body = sheet.cells[at], sheet.part(slice(at + 1, None))
    notes = _notes(body.cells, recurring[at + 1 :])
    notices = body.left_out(notes)
    body = body.part(~notes & (body.cells != header).any(axis=1))  # joined files repeat the header
    if not len(body.cells):
        raise InputError(f"{sheet.where} has a header and no data. Add a row for each value.")
    return _names(header, body.cells), body, notices


def filled_down(cells: np.ndarray) -> np.ndarray:
    """Repeat the labels that an outline, or a merged cell, gives once for a block of rows."""
    filled, in_block = cells.copy(), np.arange(len(cells)) > 0
    for n, labels in enumerate(filled.T[:-2]):
        blank = labels == ""
        if blank.all():  # a margin, with only a title in it
            continue
        is_outline = blank.sum() >= max(2, in_block.sum() / 2) and in_block[blank].all()
        if not is_outline or _is_grid(cells[:, n + 1 :]):  # or it is a column of values with gaps
            break
        labels[:] = labels[np.maximum.accumulate(np.where(blank, 0, np.arange(len(cells))))]
        in_block = blank
    return filled


def _is_grid(cells: np.ndarray) -> bool:
    """Whether these columns could be all of a table's modes, with no values among them."""
    is_whole = cells.shape[1] >= 3 and (cells != "").all()
    repeats = all(2 * len(set(labels)) <= len(labels) for labels in cells.T)
    return is_whole and repeats and len(set(map(tuple, cells))) == len(cells)


def _comment_lines(cells: np.ndarray) -> np.ndarray:
    lone = (cells[:, 1:] == "").all(axis=1)
    lone[lone] = [str(row[0]).startswith("#") for row in cells[lone]]
    return lone


def _recurring(cells: np.ndarray) -> np.ndarray:
    """Which cells recur in their column, as labels do and names do not."""
    counts = [Counter(column) for column in zip(*set(map(tuple, cells)), strict=True)]
    found = [[c != "" and n[c] > 1 for c, n in zip(row, counts, strict=True)] for row in cells]
    return np.array(found, bool).reshape(cells.shape)


def _header_row(cells: np.ndarray, recurring: np.ndarray) -> int | None:
    """The row above the data with the most names: the last of them, if it is all words."""
    ranks = {}
    for at, (row, recurs) in enumerate(zip(cells, recurring, strict=False)):
        names, has_number = set(filter(is_text, row)), any(map(is_number, row))
        recurs_as_label = any(map(is_text, row[recurs]))
        if recurs.sum() >= 2 or (has_number and len(names) < 3 <= np.sum(row != "") and ranks):
            break
        if len(names) >= 3 and not (has_number and recurs_as_label):
            rank = -at if has_number else at
            ranks[at] = (not str(row[0]).startswith("#"), len(names), not has_number, rank)
    return max(ranks, key=ranks.__getitem__, default=None)


def _first_wide_row(sheet: Sheet) -> int:
    wide = (sheet.cells != "").sum(axis=1) >= 3
    if not wide.any():
        raise InputError(
            f"{sheet.where} holds no table with three or more modes. A long table needs a column "
            "for each mode and one of values, separated by commas, semicolons or tabs."
        )
    return int(np.argmax(wide))


def _notes(cells: np.ndarray, recurring: np.ndarray) -> np.ndarray:
    """Which rows are units under the header, or totals and footnotes under the table."""
    notes = np.zeros(len(cells), bool)
    if len(cells) > 1 and not recurring[0].any() and not any(map(is_number, cells[0])):
        under_numbers = [c for c, below in zip(*cells[:2], strict=True) if is_number(below)]
        notes[0] = "" in list(cells[0]) or not all(map(is_missing, under_numbers))
    for row in range(len(cells) - 1, 0, -1):
        if not _is_footer(cells[row], cells):
            break
        notes[row] = True
    return notes


def _is_footer(row: np.ndarray, cells: np.ndarray) -> bool:
    """Whether a last row starts with a word of its own, and lacks the labels of a row of data."""
    first, rest = row[0], row[1:]
    if not is_text(first) or "\n" in first or np.sum(cells[:, 0] == first) > 1:
        return False
    is_sparse = np.sum(rest != "") < len(rest) - 1 and not any(map(is_text, rest))
    return bool(is_sparse) or says_total(first)


def _names(header: np.ndarray, cells: np.ndarray) -> list[str]:
    names = [as_text(cell) for cell in header]
    names[0] = names[0].removeprefix("# ").lstrip("\ufeff")
    # R's write.table gives the row names no field in the header.
    if names[0] and not names[-1] and (cells[:, -1] != "").any():
        return ["", *names[:-1]] if len(set(cells[:, 0])) == len(cells) else names
    return names
