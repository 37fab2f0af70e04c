"""The columns of a long table, each as its distinct cells and a code for every row."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxfit.data._tabular._cells import is_missing, is_number, is_text

_SAMPLE_CELLS = 1000


@dataclass(frozen=True, eq=False)
class Column:
    """`cells` are distinct, and as read in order of appearance. Row r holds `cells[codes[r]]`."""

    name: str
    cells: Sequence[Any]
    codes: np.ndarray

    @property
    def size(self) -> int:
        return len(self.cells)

    @property
    def repeats(self) -> bool:
        """Whether its cells recur as the levels of a mode do."""
        return 2 * self.size <= len(self.codes)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether it holds numbers, allowing for a few slips."""
        sample = self.cells[:_SAMPLE_CELLS]
        return sum(map(is_number, sample)) > sum(map(is_text, sample))

    @cached_property
    def blank(self) -> np.ndarray:
        """Which rows are empty."""
        return np.array([cell == "" for cell in self.cells], bool)[self.codes]

    @cached_property
    def gaps(self) -> np.ndarray:
        """Which rows are empty, or say that they have no value."""
        return np.array([is_missing(cell) for cell in self.cells], bool)[self.codes]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


def column(name: str, cells: Iterable[Any]) -> Column:
    """The column that has these cells, one for each row."""
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(cell, len(seen)) for cell in cells], np.int64)
    return Column(name, list(seen), codes)


def relabelled(original: Column, cells: Iterable[Any]) -> Column:
    """The column with each distinct cell replaced, joining those that become equal."""
    joined = column(original.name, cells)
    return Column(original.name, joined.cells, joined.codes[original.codes])


def ascending(levels: Column) -> Column:
    """The column with its cells in rising order, if they are numbers."""
    if isinstance(levels.cells[0], str):
        return levels
    cells, places = np.unique(levels.cells, return_inverse=True)
    return Column(levels.name, cells.tolist(), places[levels.codes])


def is_within(one: Column, key: Column) -> bool:
    """Whether `one` varies, but never within a level of `key`."""
    if not 1 < one.size <= key.size:
        return False
    by_level = np.zeros(key.size, one.codes.dtype)
    by_level[key.codes] = one.codes
    return bool((by_level[key.codes] == one.codes).all())


def cells_by_level(one: Column, key: Column) -> list[Any] | None:
    """The cell that `one` has in each level of `key`, or `None` if it does not describe them.

    A gap is filled from its level's other rows, unless most rows have one, as among remarks.
    """
    known = np.ones(len(one.codes), bool) if is_within(one, key) else ~one.gaps
    by_level = np.full(key.size, -1)
    by_level[key.codes[known]] = one.codes[known]
    is_constant = (by_level[key.codes[known]] == one.codes[known]).all()
    if not is_constant or known.mean() < 0.5 or len(set(by_level.tolist())) < 2:
        return None
    return ["" if code < 0 else one.cells[code] for code in by_level]


def row_keys(columns: Sequence[Column]) -> np.ndarray:
    """A number for each row, equal where the rows agree in all of `columns`."""
    keys, span = np.zeros_like(columns[0].codes), 1
    for each in columns:
        if span * each.size >= 2**63:
            keys, span = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, span = keys * each.size + each.codes, span * each.size
    return keys


def distinct_rows(columns: Sequence[Column]) -> int:
    """How many different rows `columns` have."""
    return 1 + int(np.count_nonzero(np.diff(np.sort(row_keys(columns)))))


def coverage(columns: Sequence[Column]) -> float:
    """The share of all combinations of levels that have a row."""
    return distinct_rows(columns) / math.prod(c.size for c in columns)
