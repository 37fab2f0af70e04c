"""Choosing among the named layouts. Where two fit, the user chooses."""

from collections.abc import Callable

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Tensor
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular import _header, _scans
from jaxfit.data._tabular._columns import coverage, is_within
from jaxfit.data._tabular._long import Long, as_long, long_tensor
from jaxfit.data._tabular._matrix import Matrix, find_matrix
from jaxfit.data._tabular._roles import WELL_FILLED, is_called_value
from jaxfit.data._tabular._sheets import Sheet
from jaxfit.data._tabular._stack import stack
from jaxfit.data._tabular._table import Table, sheet_table
from jaxfit.data._tabular._wide import Wide, as_wide, wide_tensor

# The layouts of one sample. Each gives `None` for a sheet that does not have it.
_INSTRUMENTS: dict[str, Callable[[Sheet], Matrix | None]] = {
    "paired-columns": _scans.paired_columns,
    "numbered-scans": _scans.numbered_scans,
    "stacked-scans": _scans.stacked_scans,
}
_SAMPLES = {**_INSTRUMENTS, "matrix": find_matrix}
_NEARLY_FULL = 0.8  # a grid of samples, of which a few were lost


def sample_matrix(sheet: Sheet, options: Options) -> Matrix | None:
    """The one sample in a sheet, or `None` if it holds none in any layout that is allowed."""
    if options.layout is not None:
        return _SAMPLES[options.layout](sheet)
    return _instrument_matrix(sheet) or find_matrix(sheet)


def sheet_tensor(sheet: Sheet, options: Options) -> Tensor | SparseTensor:
    """The tensor in one sheet: a long or wide table, or a single sample."""
    if options.layout in _SAMPLES:
        options.allow("a matrix", "sheet", "decimal", "encoding", "layout", "missing")
        if matrix := sample_matrix(sheet, options):
            return stack([matrix], sheet.where)
        raise InputError(f"{sheet.where} does not have the layout {options.layout!r}.")
    if not options.asks_for_table and (matrix := _scans.named_pairs(sheet)):
        return stack([matrix], sheet.where)
    return table_tensor(_table(sheet, options), options)


def table_tensor(table: Table, options: Options) -> Tensor | SparseTensor:
    """The tensor in a long or a wide table."""
    if options.layout in _SAMPLES:
        raise InputError(f"{table.where} can be long or wide, not {options.layout!r}.")
    if options.layout == "wide" or (options.layout is None and len(options.modes or ()) == 2):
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


def _is_rival(wide: Wide, long: Long) -> bool:
    """Whether the wide reading uses more of the table, or fills a grid that the long one cannot."""
    measured = [c for c in wide.variables if not any(is_within(c, key) for key in wide.keys)]
    if len(measured) > 2 and long.inferred:
        return True
    is_full = coverage(wide.keys) >= _NEARLY_FULL or len(measured) > 2
    return is_full and coverage(long.keys) < WELL_FILLED


def _instrument_matrix(sheet: Sheet) -> Matrix | None:
    found = {name: matrix for name, find in _INSTRUMENTS.items() if (matrix := find(sheet))}
    if len(found) > 1:
        raise InputError(f"{sheet.where} fits {listed(found)}. Choose with {option('layout')}.")
    return next(iter(found.values()), None)


def _table(sheet: Sheet, options: Options) -> Table:
    sheet = _header.without_comments(sheet)
    at = _header.row_naming(sheet, options.modes or ())
    at = _header.row_of_names(sheet) if at is None else at
    if at is not None:
        return sheet_table(*_header.split_at(sheet, at))
    at = _header.first_wide_row(sheet)
    if options.layout == "wide" or (options.layout is None and _heads_wide_table(sheet, at)):
        return sheet_table(*_header.split_at(sheet, at))
    body = sheet.part(slice(at, None))
    notice = f"{sheet.where} has no header, so its columns go by their numbers."
    return sheet_table([f"column {number}" for number in body.columns], body, [notice])


def _heads_wide_table(sheet: Sheet, at: int) -> bool:
    """Whether a row that is mostly numbers, such as masses, names the columns below it."""
    if not _header.starts_with_names(sheet, at):
        return False
    return as_wide(sheet_table(*_header.split_at(sheet, at)), Options()) is not None


def _stated_wide(table: Table, options: Options) -> Wide:
    options.allow("a wide table", "modes", "sheet", "decimal", "encoding", "layout", "missing")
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
