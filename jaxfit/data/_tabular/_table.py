"""A table of named columns, and what its long and wide layouts share: columns as modes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Labels, Mode
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular._cells import Dialect, mixed_labels, runs_one_way, similar_labels
from jaxfit.data._tabular._columns import Column, cells_by_level, column, relabelled
from jaxfit.data._tabular._roles import without_row_names
from jaxfit.data._tabular._sheets import Sheet


@dataclass(frozen=True)
class Table:
    """Columns of equal length. `row` gives the number by which the source knows a row."""

    where: str
    columns: Sequence[Column]
    row: Callable[[int], object]
    dialect: Dialect
    notices: Sequence[str] = ()
    row_labels: bool | None = None

    @property
    def fields(self) -> list[Column]:
        """The columns, without a first one that only names or numbers the rows."""
        if self.row_labels is None:
            return without_row_names(self.columns)
        first = self.columns[0]
        names_rows = self.row_labels and (first.size == len(first.codes) or not first.name)
        return list(self.columns[names_rows:])

    def place(self, row: int, at: Column) -> str:
        return f"{self.where}, row {self.row(row)}, column {at.name!r}"

    def row_name(self, row: int) -> str:
        return f"row {self.row(row)}"

    def numbers(self, columns: Sequence[Column]) -> np.ndarray:
        """These columns as a matrix of rows by columns. They share one decimal mark."""
        cells = [cell for each in columns for cell in each.cells]
        starts = np.cumsum([0, *(each.size for each in columns)])

        def place(n: int) -> str:
            at = int(np.searchsorted(starts, n, side="right")) - 1
            return self.place(columns[at].first_row(n - starts[at]), columns[at])

        numbers = self.dialect.values(cells, place)
        if np.isnan(numbers).all():
            names = listed(each.name for each in columns)
            raise InputError(f"{self.where}: column {names} has no numbers. Fill it in.")
        return np.column_stack([numbers[starts[n] + c.codes] for n, c in enumerate(columns)])

    def levels(self, keys: Sequence[Column]) -> list[Column]:
        """Each key with its cells as labels."""
        for key in (key for key in keys if key.blank.any()):
            raise InputError(
                f"{self.place(int(np.argmax(key.blank)), key)}: the label is empty. "
                "Fill it in, or delete the row."
            )
        return [relabelled(key, self.dialect.labels(key.cells)) for key in keys]

    def modes(self, levels: Sequence[Column], others: Sequence[Column]) -> tuple[Mode, ...]:
        """A mode for each of `levels`, with those of `others` that describe it as metadata."""
        return tuple(
            Mode(key.name or f"mode {n}", tuple(key.cells), self._metadata(key, others))
            for n, key in enumerate(levels)
        )

    def record(
        self, layout: str, keys: Sequence[Column], values: Sequence[Column], options: Options
    ) -> None:
        """Settle the layout, the modes and the spelling of the `values`."""
        options.settle("layout", layout)
        options.settle("modes", listed(key.name for key in keys))
        self.dialect.record((cell for each in values for cell in each.cells), options)
        if len(self.fields) < len(self.columns):
            options.settle("row_labels", "names of rows, and no mode")

    def _metadata(self, key: Column, others: Sequence[Column]) -> dict[str, Labels]:
        found = {c.name: cells for c in others if c.name and (cells := cells_by_level(c, key))}
        return {name: self.dialect.annotations(cells) for name, cells in found.items()}


def sheet_table(names: Sequence[str], body: Sheet, notices: Sequence[str]) -> Table:
    """As `plain_table`, with the labels of an outline in each of its rows."""
    return plain_table(names, replace(body, cells=_filled_down(body.cells)), notices)


def plain_table(names: Sequence[str], body: Sheet, notices: Sequence[str]) -> Table:
    """The rows of a sheet under these names, without the columns that are wholly empty."""
    columns = map(column, names, body.cells.T)
    kept = [c for c in columns if c.name or not c.blank.all()]
    return Table(body.where, kept, body.lines.__getitem__, body.dialect, notices)


def other_column_notices(names: Sequence[str], modes: Sequence[Mode]) -> Iterator[str]:
    """What became of the columns that are neither modes nor values."""
    kept = [name for name in names if any(name in mode.metadata for mode in modes)]
    if kept:
        yield f"These columns describe a mode's levels, and are its metadata: {listed(kept)}."
    if unused := [name for name in names if name not in kept]:
        yield (
            f"These columns are not modes of the grid, and were left out: {listed(unused)}. "
            f"To choose the modes yourself, use {option('modes')}."
        )


def label_notices(modes: Sequence[Mode], is_sorted: bool) -> Iterator[str]:
    """Labels that may be slips, and axes that the order of the rows has scrambled."""
    for mode in modes:
        labels = mode.labels or ()
        if not mode.is_numeric:
            yield from similar_labels(mode.name, labels)
            yield from mixed_labels(mode.name, labels)
        elif not is_sorted and not runs_one_way(labels):
            shown = ", ".join(map(mode.label, _first_turn(np.array(labels))))
            yield (
                f"The levels of {mode.name!r} are in the order in which they first appear, which "
                f"is not numeric order (as in {shown}). {option('sort')} sorts them."
            )


def _first_turn(axis: np.ndarray) -> range:
    at = int(np.argmax(np.diff(np.sign(np.diff(axis))) != 0))
    return range(at, at + 3)


def _filled_down(cells: np.ndarray) -> np.ndarray:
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
