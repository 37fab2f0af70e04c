"""A table whose modes are in its metadata: a feature table, either way round, or a long one."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._metadata._join import has_column, joined_modes
from jaxfit.data._metadata._match import is_gap, matches, same_name
from jaxfit.data._options import SHEET_OPTIONS, TEXT_OPTIONS, Options, listed, option
from jaxfit.data._tabular._cells import as_text, is_missing, is_number
from jaxfit.data._tabular._columns import Column, column, relabelled
from jaxfit.data._tabular._roles import is_index_name
from jaxfit.data._tabular._table import Table
from jaxfit.data._tabular._wide import without_totals


def is_feature_table(table: Table, options: Options) -> bool:
    """Whether it has a row or a column for each sample, and the metadata place the samples."""
    if not options.metadata or options.layout == "long":
        return False
    own = [name for name in options.modes or () if has_column(table, name)]
    if options.modes and len(own) == len(options.modes):
        return False
    names = {column.name for column in table.columns}
    has_sample_columns = len(names & _cells_of_metadata(options, repeated=False)) > 1
    if options.modes:
        return not own or (has_sample_columns and own == [table.columns[0].name])
    first, *rest = table.columns
    has_sample_rows = first.size == len(first.codes) and not first.is_numeric
    if not any(c.repeats and not c.is_numeric for c in table.columns[:2]) and (
        (has_sample_columns and first.size == len(first.codes))
        or (has_sample_rows and all(c.is_numeric for c in rest))
    ):
        columns = [c.name for about in options.metadata for c in about.columns if c.name]
        raise InputError(
            f"{table.where} is a matrix of samples and features. Say which columns of the metadata "
            f"place a sample, such as its subject and its day, with {option('modes')}. They are "
            f"{listed(columns, 20)}."
        )
    return False


def feature_matrix(table: Table, options: Options) -> Tensor:
    """The table's numbers, with both axes labelled. Its other columns describe its rows."""
    options.allow("a feature table", "sheet", *SHEET_OPTIONS, *TEXT_OPTIONS)
    labels = _label_column(table, options)
    rest = [c for c in table.columns if c is not labels and (c.name or not _is_index(c, table))]
    variables = _variables(rest, options)
    if len(variables) < 2:
        raise InputError(
            f"{table.where} is not a feature table: it needs two or more columns of numbers, and "
            f"has {listed(c.name for c in table.columns)}. If it is long, add its own modes to "
            f"{option('modes')}."
        )
    if any(c.name == "" for c in variables):
        raise InputError(f"{table.where} has a column with no name. Name it, or delete it.")
    variables, numbers = without_totals(variables, table.numbers(variables))
    others = [c for c in rest if c.name and c not in variables]
    about = {c.name: table.dialect.annotations([c.cells[k] for k in c.codes]) for c in others}
    rows = Mode("", None, about)
    if labels is not None:
        (key,) = table.levels([labels])
        rows = Mode(labels.name.lstrip("#"), tuple(key.cells[k] for k in key.codes), about)
    dialect = table.dialect.settled(cell for c in variables for cell in c.cells)
    names: Any = None if options.header is False else dialect.labels([c.name for c in variables])
    modes, has_sample_rows = _named(rows, Mode("", names and tuple(names)), table, options)
    options.settle(
        "layout", f"a feature table, with a {('column', 'row')[has_sample_rows]} a sample"
    )
    options.settle("row_labels", "data" if labels is None else "labels")
    table.dialect.record((cell for c in variables for cell in c.cells), options)
    notice = f"{table.where}: these columns hold no features: {listed(about)}."
    return Tensor(numbers, modes, (*table.notices, *([notice] if about else [])))


def with_mode_columns(table: Table, options: Options) -> Table:
    """With the modes that only the metadata have as its first columns, through a shared one."""
    for about in options.metadata:
        lacked = [name for name in options.modes or () if not has_column(table, name)]
        if wanted := [name for name in lacked if has_column(about, name)]:
            table = _with_columns(table, about, wanted, options)
    return table


def _with_columns(table: Table, about: Table, wanted: Sequence[str], options: Options) -> Table:
    first = table.fields[0]
    keys = [c for c in table.columns if c is first or has_column(about, c.name) or not c.is_numeric]
    labelled = [Mode(c.name, table.dialect.annotations(c.cells)) for c in keys]
    modes, notices = joined_modes(labelled, about)
    added, spent = [], []
    for key, mode in zip(keys, modes, strict=True):
        names = [own for own in mode.metadata if any(same_name(own, name) for name in wanted)]
        for name in names:
            cells = ["" if is_gap(value) else value for value in mode.metadata[name]]
            added.append(replace(relabelled(key, cells), name=name))
        if names and not any(same_name(key.name, name) for name in options.modes or ()):
            spent.append(key)
    columns = [*added, *(c for c in table.fields if c not in spent)]
    has_gap = np.any([np.zeros(len(first.codes), bool), *(c.blank for c in added)], axis=0)
    kept = np.flatnonzero(~has_gap)
    if not kept.size:
        raise InputError(f"No row of {table.where} has all of {listed(wanted)}. Fill them in.")
    if has_gap.any():
        notices.append(f"Left out, for lack of a {' or '.join(wanted)}: {has_gap.sum():,} rows.")
        columns = [column(c.name, (c.cells[k] for k in c.codes[kept])) for c in columns]
    notices = [*table.notices, *notices]
    return Table(table.where, columns, lambda row: table.row(kept[row]), table.dialect, notices)


def _cells_of_metadata(options: Options, repeated: bool = True) -> set[str]:
    columns = (c for about in options.metadata for c in about.columns if repeated or not c.repeats)
    return {as_text(cell) for c in columns for cell in c.cells} - {""}


def _is_index(one: Column, table: Table) -> bool:
    """Whether it holds the row numbers of a data frame."""
    return one is table.columns[0] and is_index_name(one.name) and one.is_numeric


def _label_column(table: Table, options: Options) -> Column | None:
    first = table.columns[0]
    if options.row_labels is not None:
        return first if options.row_labels else None
    distinct = [c for c in table.columns if not c.repeats]
    in_both = [
        c for c in distinct if c.name and any(has_column(t, c.name) for t in options.metadata)
    ]
    # Codes may be numbers, but measurements repeat, or have fractions, or a sample's name.
    is_whole = all(as_text(cell).isdecimal() for cell in first.cells)
    is_code = is_whole and first.size == len(first.codes)
    is_code = is_code and first.name not in _cells_of_metadata(options, repeated=False)
    leading = [first] if not first.is_numeric or (is_code and not _is_index(first, table)) else []
    worded = [c for c in distinct if not c.is_numeric]
    axis = [first] if first in distinct and first.name not in _cells_of_metadata(options) else []
    return next(iter(in_both + leading + worded + axis), None)


def _variables(columns: Sequence[Column], options: Options) -> list[Column]:
    """The columns of numbers, apart from those that the metadata have too.

    Some programs start each row with a setting or a count of the columns, the same in every row.
    """
    samples = _cells_of_metadata(options, repeated=False)

    def is_setting(c: Column) -> bool:
        is_constant = c.size == 1 and len(c.codes) > 3 and c.name not in samples
        return is_constant and as_text(c.cells[0]) not in ("0", "0.0") and not c.gaps.any()

    numeric = [
        c
        for c in columns
        if any(map(is_number, c.cells)) or (c.name and all(map(is_missing, c.cells)))
        if not (c.name and any(has_column(about, c.name) for about in options.metadata))
    ]
    return list(itertools.dropwhile(is_setting, numeric))


def _named(
    rows: Mode, columns: Mode, table: Table, options: Options
) -> tuple[tuple[Mode, Mode], bool]:
    """The two modes with their names, and whether the rows are the samples."""
    placing = [t for t in options.metadata if any(has_column(t, n) for n in options.modes or ())]
    for name in () if placing else options.modes or ():
        held = [c.name for t in (*options.metadata, table) for c in t.columns if c.name]
        raise InputError(
            f"modes: neither {table.where} nor its metadata have a column called {name!r}. They "
            f"have {listed(held, 20)}."
        )
    about = max(placing, key=lambda t: sum(has_column(t, name) for name in options.modes or ()))
    axes = [replace(rows, name=rows.name or "row"), replace(columns, name="column")]
    found = matches(about, [axis for axis in axes if axis.labels])
    if not found:
        joined_modes(axes, about)  # which explains that nothing matches
    key = found[0].column
    has_sample_rows = bool(rows.labels) and found[0].n == 0
    if has_sample_rows and options.header is None and rows.name in map(as_text, key.cells):
        raise InputError(
            f"{table.where} seems to have no header, since its first row is the sample "
            f"{rows.name!r}. Add --no-header (header=False in Python), or give {option('header')}."
        )
    samples = key.name or "sample"
    if has_sample_rows:
        return (replace(rows, name=samples), replace(columns, name="variable")), True
    features = "variable" if not rows.name or has_column(about, rows.name) else rows.name
    return (replace(rows, name=features), replace(columns, name=samples)), False
