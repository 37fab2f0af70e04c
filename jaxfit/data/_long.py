"""Long tables: a column for each mode, and one of values."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxfit._errors import InputError
from jaxfit._tensor import Labels, Mode, Tensor
from jaxfit.data import _roles
from jaxfit.data._cells import Dialect, as_text, mixed_labels
from jaxfit.data._columns import Column, column, relabelled, row_keys
from jaxfit.data._header import filled_down, split_header
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options, listed, option
from jaxfit.data._sheets import Sheet, text_sheet


@dataclass(frozen=True)
class LongTable:
    """Columns of equal length. `row` gives the number by which the source knows a row."""

    where: str
    columns: Sequence[Column]
    row: Callable[[int], object]
    dialect: Dialect

    def place(self, row: int, at: Column) -> str:
        return f"{self.where}, row {self.row(row)}, column {at.name!r}"


def read_long_text(path: Path, options: Options) -> Tensor:
    """The long table in a delimited text file."""
    options.allow("a text file", "variable", "modes", "decimal", "encoding")
    return read_long_sheet(text_sheet(path, options), options)


def read_long_sheet(sheet: Sheet, options: Options) -> Tensor:
    """The long table in a sheet, under any title."""
    names, body, notices = split_header(sheet)
    columns = [
        c for c in map(column, names, filled_down(body.cells).T) if c.name or not c.blank.all()
    ]
    table = LongTable(sheet.where, columns, body.lines.__getitem__, sheet.dialect)
    tensor = long_tensor(table, options)
    return replace(tensor, notices=(*notices, *tensor.notices))


def long_tensor(table: LongTable, options: Options) -> Tensor:
    """The tensor with each row's value in its cell, and NaN in the cells that have no row."""
    values, modes, is_guess = _assign_roles(table, options)
    others = [c for c in table.columns if c is not values and c not in modes]
    modes = [_levels(mode, table) for mode in modes]
    metadata = [_metadata(mode, others, table.dialect) for mode in modes]
    notices = _role_notices(values, others, metadata, is_guess, table, options)
    numbers = table.dialect.values(values.cells, lambda n: table.place(values.first_row(n), values))
    if np.isnan(numbers).all():
        raise InputError(f"{table.where}: column {values.name!r} has no numbers. Fill it in.")
    _refuse_repeats(modes, table)
    array = np.full([mode.size for mode in modes], np.nan)
    array[tuple(mode.codes for mode in modes)] = numbers[values.codes]
    if absent := array.size - len(values.codes):
        notices.append(f"{absent:,} of {array.size:,} cells have no row, and count as missing.")
    for mode in modes:
        notices += [*_similar_levels(mode), *mixed_labels(mode.name, mode.cells)]
    named = (Mode(m.name or f"mode {n}", tuple(m.cells), metadata[n]) for n, m in enumerate(modes))
    return Tensor(array, tuple(named), tuple(notices))


def _assign_roles(table: LongTable, options: Options) -> tuple[Column, list[Column], bool]:
    """The column of values, the columns that are modes, and whether the first was inferred."""
    where, columns = table.where, table.columns
    chosen = [_roles.named_column(name, columns, "modes", where) for name in options.modes or ()]
    values = None
    if options.variable is not None:
        values = _roles.named_column(options.variable, columns, "variable", where)
    free = [c for c in _roles.without_row_names(columns) if c not in chosen and c is not values]
    _require_enough(table, chosen, free, values)
    values = values or _roles.evident_values(free)
    is_guess = values is None
    values = values or _roles.inferred_values(free, chosen, where)
    rest = [c for c in free if c is not values]
    modes = chosen or _roles.mode_columns(rest)
    _require_a_grid(modes, table, is_guess)
    return values, modes, is_guess


def _metadata(mode: Column, others: list[Column], dialect: Dialect) -> dict[str, Labels]:
    """The columns that vary, but never within one level of `mode`."""
    first_rows = np.unique(mode.codes, return_index=True)[1]
    return {
        c.name: dialect.annotations([c.cells[code] for code in c.codes[first_rows]])
        for c in others
        if c.name and 1 < c.size <= mode.size and (c.codes == c.codes[first_rows][mode.codes]).all()
    }


def _require_enough(
    table: LongTable, chosen: list[Column], free: list[Column], values: Column | None
) -> None:
    if chosen and (len(set(chosen)) < max(3, len(chosen)) or values in chosen):
        raise InputError("modes must name three or more different columns, besides the values.")
    if len(chosen) + len(free) + (values is not None) < 4 or not (free or values):
        names = listed(c.name for c in table.columns)
        raise InputError(f"{table.where} has too few columns: {names}. {_roles.LAYOUTS}")


def _role_notices(
    values: Column,
    others: list[Column],
    metadata: list[dict[str, Labels]],
    is_guess: bool,
    table: LongTable,
    options: Options,
) -> list[str]:
    notices = []
    kept = list(dict.fromkeys(name for columns in metadata for name in columns))
    candidates = [] if options.modes else _roles.without_row_names(table.columns)
    unused = [c.name for c in others if c in candidates and c.name not in kept]
    if kept and not options.modes:
        notices.append(
            f"These columns describe a mode's levels, and are its metadata: {listed(kept)}."
        )
    if is_guess and values is not table.columns[-1]:
        notices.append(f"The values were taken from column {values.name!r}.")
    if unused:
        notices.append(
            f"These columns are not modes of the grid, and were left out: {listed(unused)}. "
            f"To choose the modes yourself, use {option('modes')}."
        )
    return notices


def _require_a_grid(modes: list[Column], table: LongTable, is_guess: bool) -> None:
    names = listed(mode.name for mode in modes)
    remedy = f"Check that all of {names} are modes, and choose them with {option('modes')}."
    require_room([mode.size for mode in modes], f"The tensor in {table.where}", remedy)
    for mode in modes:
        if is_guess and mode.size > 0.8 * len(mode.codes):
            raise InputError(
                f"{table.where} does not look like a long table: column {mode.name!r} has a new "
                f"label in nearly every row. {_roles.LAYOUTS} If it is one, name its column of "
                f"values with {option('variable')}."
            )


def _levels(mode: Column, table: LongTable) -> Column:
    if mode.blank.any():
        raise InputError(
            f"{table.place(int(np.argmax(mode.blank)), mode)}: the label is empty. "
            "Fill it in, or delete the row."
        )
    return relabelled(mode, table.dialect.labels(mode.cells))


def _refuse_repeats(modes: list[Column], table: LongTable) -> None:
    keys = row_keys(modes)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    for row in np.flatnonzero(first[group] != np.arange(len(keys))):
        cell = ", ".join(f"{m.name} = {as_text(m.cells[m.codes[row]])}" for m in modes)
        later, earlier = table.row(int(row)), table.row(int(first[group[row]]))
        raise InputError(
            f"{table.where}: row {later} repeats row {earlier} "
            f"({cell}). Delete or average repeated rows, or add a column that numbers replicates."
        )


def _similar_levels(mode: Column) -> Iterator[str]:
    """A notice for the first two labels that may be one label, mistyped."""
    seen: dict[str, str] = {}
    for label in mode.cells if isinstance(mode.cells[0], str) else ():
        key = re.sub(r"\s|\.$", "", unicodedata.normalize("NFKC", label).casefold())
        if seen.setdefault(key, label) != label:
            yield f"{mode.name!r} has both {seen[key]!r} and {label!r}, kept as separate levels."
            return
