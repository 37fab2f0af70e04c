"""A table with a row a sample and a column a variable, as one view of coupled data."""

from collections.abc import Collection
from dataclasses import replace

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._options import SHEET_OPTIONS, TEXT_OPTIONS, Options, listed, option
from jaxfit.data._tabular._cells import as_text, is_missing, is_number
from jaxfit.data._tabular._columns import Column
from jaxfit.data._tabular._roles import is_called_value, is_index_name, named_column
from jaxfit.data._tabular._table import Table, label_notices
from jaxfit.data._tabular._wide import (
    holds_numbers,
    leading_keys,
    span_a_grid,
    variable_mode,
    without_totals,
)


def is_matrix(table: Table, options: Options) -> bool:
    """Whether one column names the rows, or none does, where a tensor's need two or more."""
    if not options.view or options.layout == "long" or options.variable or options.absent:
        return False
    if options.modes or options.layout == "matrix":
        return len(options.modes or ()) <= 1
    first, *rest = table.columns
    if len(rest) > 1 and any(map(is_called_value, rest)):
        return False
    labels = _labels(table, options)
    keys = leading_keys(
        [c for c in table.columns if c is not labels and not _numbers_rows(c, table)]
    )
    if len(keys) > 1 and span_a_grid(keys):
        return False
    return labels is not None or options.row_labels is False or not _is_whole(first)


def matrix_tensor(table: Table, options: Options) -> Tensor:
    """Its columns of text describe the samples."""
    options.allow("a matrix", "sheet", "modes", *SHEET_OPTIONS, *TEXT_OPTIONS)
    labels = _labels(table, options)
    rest = [c for c in table.columns if c is not labels and not _numbers_rows(c, table)]
    variables = [c for c in rest if holds_numbers(c) and _is_mostly_numbers(c)]
    if not variables:
        raise InputError(
            f"{table.where} has no column of numbers among {listed(c.name for c in rest)}. Write "
            "the values as plain numbers, with no units."
        )
    variables, numbers = without_totals(variables, table.numbers(variables))
    about = {
        c.name: table.dialect.annotations([c.cells[k] for k in c.codes])
        for c in rest
        if c.name and c not in variables
    }
    rows = Mode("mode 0", None, about)
    if labels is not None:
        (key,) = table.levels([labels])
        is_named = not (is_index_name(key.name) or "none" in options.settled.get("header", ()))
        name = key.name.lstrip("#") if is_named else rows.name
        rows = Mode(name, tuple(key.cells[k] for k in key.codes), about)
    # With no name, the variables are this view's own.
    columns = replace(variable_mode(table, variables, ()), name="mode 1")
    options.settle("layout", "a matrix, with a row a sample")
    options.settle("row_labels", "data" if labels is None else "labels")
    table.dialect.record((cell for c in variables for cell in c.cells), options)
    notices = [*table.notices, *_notices(table, labels, about)]
    notices += [] if rows.is_numeric else label_notices([rows], options.sort)
    return Tensor(numbers, (rows, columns), tuple(notices))


def _labels(table: Table, options: Options) -> Column | None:
    """The column that names the rows."""
    if options.modes:
        return named_column(options.modes[0], table.columns, "modes", table.where)
    if options.row_labels is not None:
        return table.columns[0] if options.row_labels else None
    first, *rest = table.columns
    # R and pandas number the rows before a frame's own column of names.
    if _numbers_rows(first, table) and rest and _names_rows(rest[0]):
        return rest[0]
    if _names_rows(first) and not _numbers_rows(first, table):
        return first
    return next((c for c in rest if _names_rows(c) and not _is_mostly_numbers(c)), None)


def _names_rows(column: Column) -> bool:
    return column.size == len(column.codes) and (not column.is_numeric or _is_whole(column))


def _numbers_rows(column: Column, table: Table) -> bool:
    """Whether it has no name of its own, and only counts from 0 or 1."""
    counts = [[str(start + row) for row in range(len(column.codes))] for start in (0, 1)]
    cells = [as_text(column.cells[k]) for k in column.codes]
    return column is table.columns[0] and is_index_name(column.name) and cells in counts


def _is_whole(column: Column) -> bool:
    """Whether it could hold labels: text, or numbers with no fraction."""
    texts = (as_text(cell).removesuffix(".0") for cell in column.cells if is_number(cell))
    return all(text.removeprefix("-").isdecimal() for text in texts) and not column.gaps.any()


def _is_mostly_numbers(column: Column) -> bool:
    """Then a word in it is refused. A column of codes may have a few that are numbers."""
    cells = [cell for cell in column.cells if not is_missing(cell)]
    return 2 * sum(map(is_number, cells)) >= len(cells)


def _notices(table: Table, labels: Column | None, about: Collection[str]) -> list[str]:
    notices = [f"These columns hold text, and are metadata: {listed(about)}."] * bool(about)
    if labels is None:
        notices.append(
            f"{table.where} has no column of labels, so its rows go by their order. If the first "
            f"column holds them, add {option('row_labels')}."
        )
    elif labels.is_numeric:
        notices.append(
            f"Column {labels.name!r} labels the rows. If it is a variable, add --no-row-labels "
            "(row_labels=False in Python)."
        )
    return notices
