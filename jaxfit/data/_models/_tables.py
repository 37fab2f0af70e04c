"""A model as a table for each mode: a row a level, and a column a term."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._given import GivenModel
from jaxfit._labelled._tensor import Mode
from jaxfit.data._models._stored import given_model
from jaxfit.data._options import listed
from jaxfit.data._tabular._cells import (
    Cell,
    as_text,
    counts_rows,
    is_number,
    is_text,
    runs_one_way,
    says_total,
)
from jaxfit.data._tabular._sheets import Sheet

_WEIGHTS = ("weights", "lambda")
_LAYOUT = (
    "Give each table a header that names the terms, such as C1 and C2, with an empty cell above "
    "any labels."
)


@dataclass(frozen=True)
class _Table:
    """One mode's `body`, whose first column may hold labels, and its `header` if it has one."""

    header: list[str] | None
    body: Sheet
    notices: list[str]

    def ranks(self) -> set[int]:
        """How many terms it can have: one less than its columns if the first holds labels."""
        first, width = list(self.body.cells[:, 0]), self.body.cells.shape[1]
        if any(map(is_text, first)) or (self.header and not self.header[0]):
            return {width - 1}
        # C1, C2 and C3 are terms, and nm before them is not.
        stems = [re.sub(r"\d+", "", name) for name in self.header or ()]
        if len(stems) > 2 and len(set(stems[1:])) == 1:
            return {width} if stems[0] == stems[1] else {width - 1}
        labels = self.body.dialect.labels(first)
        are_codes = all(as_text(cell).isdecimal() for cell in first)
        may_label = are_codes or runs_one_way(labels)
        return {width, width - 1} if may_label else {width}

    def mode(self, rank: int) -> Mode:
        name, first = as_text(self.body.name), list(self.body.cells[:, 0])
        corner = self.header[0] if self.header else ""
        # R and pandas number the rows of a matrix that has no labels.
        if self.body.cells.shape[1] == rank or (not corner and counts_rows(first)):
            return Mode(name)
        for row in (row for row, label in enumerate(first) if label == ""):
            raise InputError(f"{self.body.place(row)} has no label. Label it or delete it.")
        labels: Any = tuple(self.body.dialect.labels(first))
        return Mode(corner or name, labels)

    def loadings(self, rank: int, terms: list[str] | None) -> np.ndarray:
        """With its columns in the order of `terms`, if it has the same names."""
        values = self.body.part(columns=slice(-rank, None)).numbers()
        own = self.header and self.header[-rank:]
        if own and terms and len(set(own)) == rank and set(own) == set(terms):
            return values[:, [own.index(term) for term in terms]]
        return values


def model_of_tables(sheets: Sequence[Sheet], source: str) -> GivenModel:
    """The modes come in the order of `sheets`. One called weights or lambda holds the weights."""
    of_weights = [sheet for sheet in sheets if sheet.name.casefold() in _WEIGHTS]
    tables = [_table(sheet) for sheet in sheets if sheet not in of_weights]
    if len(tables) < 3:
        raise InputError(
            f"{source} has {len(tables)} of the three or more tables that a model needs, one for "
            "each mode. Give their folder, a pattern, or a workbook with a sheet for each."
        )
    rank = _rank(tables, source)
    terms = next((table.header[-rank:] for table in tables if table.header), None)
    notices = [f"The model's modes are, in order, {listed(t.body.name for t in tables)}."]
    return given_model(
        source,
        [table.loadings(rank, terms) for table in tables],
        [table.mode(rank) for table in tables],
        _weights(of_weights[0], rank) if of_weights else None,
        notices=(*notices, *(notice for table in tables for notice in table.notices)),
    )


def _rank(tables: Sequence[_Table], source: str) -> int:
    possible = [table.ranks() - {0} for table in tables]
    ranks = set.intersection(*possible)
    if len(ranks) > 1:
        raise InputError(f"{source}: each first column may hold labels or loadings. {_LAYOUT}")
    if not ranks:
        counts = (
            f"{table.body.name!r} has {' or '.join(map(str, sorted(own))) or 0}"
            for table, own in zip(tables, possible, strict=True)
        )
        raise InputError(
            f"{source}: the tables differ in their columns of loadings: {', '.join(counts)}. "
            "Each needs a row a level and a column a term, and no other table may lie among them."
        )
    return ranks.pop()


def _table(sheet: Sheet) -> _Table:
    if not sheet.cells.size:
        raise InputError(f"{sheet.where} is empty. Give a row for each level.")
    start = _first_level(sheet)
    at, header = _header(sheet.cells[:start])
    rows = np.arange(len(sheet.cells))
    is_level = (rows >= start) & ~np.array([says_total(cell) for cell in sheet.cells[:, 0]])
    if not is_level.any():
        raise InputError(f"{sheet.where} has no loadings. Give a row for each level.")
    return _Table(header, sheet.part(is_level), sheet.left_out(~is_level & (rows != at)))


def _first_level(sheet: Sheet) -> int:
    """The row below the titles, the header and any units."""
    count = len(sheet.cells)
    start = next((n for n, row in enumerate(sheet.cells) if _is_level(row)), count)
    if _header(sheet.cells[:start])[1] is None and start < count - 1:
        return start + _numbers_the_terms(sheet.part(slice(start, None)))
    return start


def _is_level(row: Sequence[Cell]) -> bool:
    """A level whose loadings are all missing counts too, so that it is refused and not lost."""
    return any(is_number(cell) or as_text(cell).casefold() in ("na", "nan") for cell in row)


def _header(above: np.ndarray) -> tuple[int | None, list[str] | None]:
    """The first of these rows that names every column but the first, and its names."""
    rows = [[as_text(cell) for cell in row] for row in above]
    for at, row in enumerate(rows):
        if all(row[1:]):
            return at, row
    if rows and all(rows[-1][:-1]):  # R's write.table leaves out the corner
        return len(rows) - 1, ["", *rows[-1][:-1]]
    return None, None


def _numbers_the_terms(sheet: Sheet) -> bool:
    """Whether the first row is a header of 0, 1, 2, ... or 1, 2, 3, ..., as pandas writes."""
    row: list[Cell] = list(sheet.cells[0])
    is_corner = row[0] == "" or (is_text(row[0]) and all(map(is_number, sheet.cells[1:, 0])))
    if is_corner:
        return counts_rows(row[1:])
    numbers = row[1:] if is_text(row[0]) else row
    # Loadings with a peak of 1 can begin 0, 1. They do not go on to 2 and 3.
    if len(numbers) < 3 and counts_rows(numbers):
        raise InputError(f"{sheet.place(0)} may number the terms, or hold loadings. {_LAYOUT}")
    return counts_rows(numbers)


def _weights(sheet: Sheet, rank: int) -> np.ndarray:
    """One row or one column, which may have a header and labels."""
    is_bare = sheet.cells.size == rank
    body = sheet if is_bare else _table(sheet).body
    rows, columns = body.cells.shape
    if rows == 1 and columns in (rank, rank + 1):
        return body.part(columns=slice(-rank, None)).numbers().ravel()
    if rows == rank and columns in (1, 2):
        return body.part(columns=slice(-1, None)).numbers().ravel()
    raise InputError(f"{sheet.where} must hold {rank} weights, as one row or one column.")
