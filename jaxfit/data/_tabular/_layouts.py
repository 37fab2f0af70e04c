"""Choosing among the named layouts. Where two fit, the user chooses."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Tensor
from jaxfit.data._metadata._features import feature_matrix, is_feature_table, with_mode_columns
from jaxfit.data._options import SHEET_OPTIONS, TABLE_OPTIONS, TEXT_OPTIONS, Options, listed, option
from jaxfit.data._tabular import _header, _scans
from jaxfit.data._tabular._columns import coverage, is_within
from jaxfit.data._tabular._long import Long, as_long, long_tensor
from jaxfit.data._tabular._matrix import Matrix, count_titles, find_matrix
from jaxfit.data._tabular._roles import WELL_FILLED, is_called_value
from jaxfit.data._tabular._sheets import Sheet
from jaxfit.data._tabular._stack import stack
from jaxfit.data._tabular._table import Table, sheet_table
from jaxfit.data._tabular._view import is_matrix, matrix_tensor
from jaxfit.data._tabular._wide import Wide, as_wide, wide_tensor

_INSTRUMENTS: dict[str, Callable[[Sheet], list[Matrix]]] = {
    "paired-columns": _scans.paired_columns,
    "numbered-scans": _scans.numbered_scans,
    "stacked-scans": _scans.stacked_scans,
    "scan-settings": _scans.scan_settings,
    "range-header": _scans.range_header,
}
_SAMPLES = (*_INSTRUMENTS, "matrix")
# The layouts that name themselves, so that one file is enough to tell them from a table.
_EVIDENT = {
    "paired-columns": _scans.named_pairs,
    "scan-settings": _scans.scan_settings,
    "range-header": _scans.range_header,
}
_NEARLY_FULL = 0.8  # a grid of samples, of which a few were lost


def sample_matrices(sheet: Sheet, options: Options) -> list[Matrix]:
    """The samples in a sheet, in any layout that is allowed. Most layouts hold one."""
    if options.layout in _INSTRUMENTS:
        options.allow(f"the layout {options.layout!r}", *TABLE_OPTIONS, *TEXT_OPTIONS, "sheet")
        return _instrument_matrices(sheet, {options.layout: _INSTRUMENTS[options.layout]})
    is_open = options.layout is None and not options.states_edges
    if is_open and (matrices := _instrument_matrices(sheet, _INSTRUMENTS)):
        return matrices
    matrix = find_matrix(sheet, options)
    return [matrix] if matrix else []


def sheet_tensor(sheet: Sheet, options: Options) -> Tensor | SparseTensor:
    """The tensor in one sheet: a long or wide table, or the samples of an instrument."""
    if options.view and options.layout == "matrix":
        return table_tensor(_table(sheet, options), options)
    if options.layout in _SAMPLES:
        options.allow("a matrix", "sheet", *SHEET_OPTIONS, *TEXT_OPTIONS)
        if matrices := sample_matrices(sheet, options):
            return stack(matrices, sheet.where, options)
        raise InputError(f"{sheet.where} does not have the layout {options.layout!r}.")
    is_open = not options.asks_for_table and not options.states_edges
    if is_open and (matrices := _instrument_matrices(sheet, _EVIDENT)):
        options.allow("a matrix", "sheet", *SHEET_OPTIONS, *TEXT_OPTIONS)
        return stack(matrices, sheet.where, options)
    return table_tensor(_table(sheet, options), options)


def table_tensor(table: Table, options: Options) -> Tensor | SparseTensor:
    """The tensor in a long or a wide table, or a view's matrix."""
    if is_matrix(table, options):
        return matrix_tensor(table, options)
    if options.layout in _SAMPLES:
        raise InputError(f"{table.where} can be long or wide, not {options.layout!r}.")
    if is_feature_table(table, options):
        return feature_matrix(table, options)
    table = with_mode_columns(table, options)
    if options.layout == "wide" or (options.layout is None and _names_two_keys(table, options)):
        return wide_tensor(table, _stated_wide(table, options), options)
    is_long = options.layout == "long" or options.modes or options.absent
    wide = None if is_long or any(map(is_called_value, table.columns)) else as_wide(table, options)
    try:
        long = as_long(table, options)
    except InputError:
        if wide is None or options.variable not in (None, *(c.name for c in wide.variables)):
            raise
        if len(wide.keys) > 2 or options.variable is not None:
            raise _two_layouts(table, wide) from None
        return wide_tensor(table, wide, options)
    if wide and _is_rival(wide, long):
        raise _two_layouts(table, wide)
    return long_tensor(table, long, options)


def _names_two_keys(table: Table, options: Options) -> bool:
    """Two modes are those of a wide table's rows, unless they are all that a long view has."""
    has_values = (
        options.variable or len(table.fields) == 3 or any(map(is_called_value, table.columns))
    )
    return len(options.modes or ()) == 2 and not (options.view and has_values)


def _is_rival(wide: Wide, long: Long) -> bool:
    """Whether the wide reading uses more of the table, or fills a grid that the long one cannot."""
    measured = [c for c in wide.variables if not any(is_within(c, key) for key in wide.keys)]
    if len(measured) > 2 and long.inferred:
        return True
    is_full = coverage(wide.keys) >= _NEARLY_FULL or len(measured) > 2
    return is_full and coverage(long.keys) < WELL_FILLED


def _instrument_matrices(
    sheet: Sheet, layouts: Mapping[str, Callable[[Sheet], list[Matrix]]]
) -> list[Matrix]:
    found = {name: matrices for name, find in layouts.items() if (matrices := find(sheet))}
    if len(found) > 1:
        raise InputError(f"{sheet.where} fits {listed(found)}. Choose with {option('layout')}.")
    return [replace(matrix, layout=name) for name in found for matrix in found[name]]


def _table(sheet: Sheet, options: Options) -> Table:
    if not _header.without_comments(sheet).cells.size:
        raise InputError(f"{sheet.where} holds no table: it is empty. Check the file.")
    if options.separator is not None and sheet.cells.shape[1] == 1:
        raise InputError(
            f"{sheet.where} has no {options.separator!r} between its cells. Check "
            f"{option('separator')}."
        )
    if options.header is not None and options.header is not False:
        return _headed(_header.from_stated_header(sheet, options.header), 0, options)
    sheet = _header.without_comments(sheet)
    if options.header is False:
        return _headless(sheet, count_titles(sheet), options)
    at = _header.row_naming(sheet, options.modes or ())
    if at is None and options.modes and options.metadata:
        at = _header.first_full_row(sheet)
    at = _header.row_of_names(sheet) if at is None else at
    if at is not None:
        return _headed(sheet, at, options)
    if options.view and (at := _header.row_over_matrix(sheet)) is not None:
        return _headed(sheet, at, options)
    at = _header.first_wide_row(sheet)
    if options.layout == "wide" or (options.layout is None and _heads_wide_table(sheet, at)):
        return _headed(sheet, at, options)
    return _headless(sheet, at, options)


def _headed(sheet: Sheet, at: int, options: Options) -> Table:
    options.settle("header", f"row {sheet.lines[at] - 1}")
    return replace(sheet_table(*_header.split_at(sheet, at)), row_labels=options.row_labels)


def _headless(sheet: Sheet, at: int, options: Options) -> Table:
    options.settle("header", "none")
    body = sheet.part(slice(at, None))
    notice = f"{sheet.where} has no header, so its columns go by their numbers."
    table = sheet_table([f"column {number}" for number in body.columns], body, [notice])
    return replace(table, row_labels=options.row_labels)


def _heads_wide_table(sheet: Sheet, at: int) -> bool:
    """Whether a row that is mostly numbers, such as masses, names the columns below it."""
    if not _header.starts_with_names(sheet, at):
        return False
    return as_wide(sheet_table(*_header.split_at(sheet, at)), Options()) is not None


def _stated_wide(table: Table, options: Options) -> Wide:
    options.allow("a wide table", "modes", "repeats", "sheet", *SHEET_OPTIONS, *TEXT_OPTIONS)
    if wide := as_wide(table, options):
        return wide
    raise InputError(
        f"{table.where} is not a wide table as it stands. That has two or more columns that name "
        f"each row, such as subject and day, which {option('modes')} can give, and then two or "
        "more columns of numbers. A long table needs three or more modes."
    )


def _two_layouts(table: Table, wide: Wide) -> InputError:
    shape = " x ".join(str(n) for n in (*(key.size for key in wide.keys), len(wide.variables)))
    keys, variables = (listed(c.name for c in columns) for columns in wide)
    as_long = (
        f"If one of them holds the values of a long table, name it with {option('variable')}."
        if len(wide.keys) > 2
        else "As a long table it has gaps, or drops columns; if that is meant, give 'long'."
    )
    return InputError(
        f"{table.where} fits two layouts. As a wide table it is {shape}, with rows named by {keys} "
        f"and a last mode of {variables}: give 'wide' as {option('layout')}. {as_long}"
    )
