"""One file of text, or one workbook: telling the data from whatever else is kept beside it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Tensor
from jaxfit.data._options import SHEET_OPTIONS, TABLE_OPTIONS, TEXT_OPTIONS, Options, listed, option
from jaxfit.data._tabular._cells import is_number, is_text
from jaxfit.data._tabular._layouts import sample_matrices, sheet_tensor
from jaxfit.data._tabular._sheets import TEXT_SUFFIXES, Sheet, text_sheet
from jaxfit.data._tabular._stack import in_natural_order, left_out, samples_among, stack
from jaxfit.data._tabular._xlsx import workbook_sheets

_SAMPLE_ROWS = 2000


def read_text(path: Path, options: Options) -> Tensor | SparseTensor:
    """The table in a delimited text file."""
    options.allow("a text file", *TABLE_OPTIONS, *SHEET_OPTIONS, *TEXT_OPTIONS)
    return sheet_tensor(text_sheet(path, options), options)


def read_workbook(path: Path, options: Options) -> Tensor | SparseTensor:
    """A workbook with a table on one sheet, or with one sample on each."""
    options.allow("a workbook", *TABLE_OPTIONS, *SHEET_OPTIONS, "sheet")
    sheets, notices = workbook_sheets(path, options)
    if options.sheet is not None:
        return sheet_tensor(sheets[0], options)
    taken = [table.where for table in options.metadata]
    sheets = [sheet for sheet in sheets if sheet.cells.size and sheet.where not in taken]
    tensor = _workbook_tensor(sheets, path, options)
    return replace(tensor, notices=(*notices, *tensor.notices))


def read_matrices(path: Path, options: Options) -> Tensor:
    """The one sample in a text file, or the samples on the sheets of a workbook."""
    is_plain = path.suffix.lower() in TEXT_SUFFIXES
    sheets = [text_sheet(path, options)] if is_plain else workbook_sheets(path, options)[0]
    sheets = [replace(sheets[0], name=path.stem)] if len(sheets) == 1 else sheets
    return _stacked(sheets, path, options)


def _stacked(sheets: Sequence[Sheet], path: Path, options: Options) -> Tensor:
    matrices = [matrix for sheet in sheets for matrix in sample_matrices(sheet, options)]
    samples = samples_among(matrices, str(path))
    used = {sample.body.where for sample in samples}
    tensor = stack(in_natural_order(samples), str(path), options)
    return left_out(tensor, [s.name for s in sheets if s.where not in used])


def _workbook_tensor(
    sheets: Sequence[Sheet], path: Path, options: Options
) -> Tensor | SparseTensor:
    numeric = [sheet for sheet in sheets if any(map(is_number, sheet.cells[:, 1:].flat))]
    tables = numeric if len(numeric) == 1 else _tables(numeric, options)
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on several sheets: {listed(s.name for s in tables)}. "
            f"Choose one with {option('sheet')}."
        )
    if tables or len(sheets) == 1:
        (sheet,) = tables or sheets
        options.settle("sheet", repr(sheet.name))
        return left_out(sheet_tensor(sheet, options), [s.name for s in numeric if s is not sheet])
    options.allow("a workbook of matrices", *SHEET_OPTIONS)
    return _stacked(sheets, path, options)


def _tables(sheets: Sequence[Sheet], options: Options) -> list[Sheet]:
    """The sheets that are long or wide tables, and not single samples."""
    if options.layout not in (None, "long", "wide"):
        return []
    found = [sheet for sheet in sheets if _looks_long(sheet) or _looks_wide(sheet)]
    return found or (list(sheets) if options.layout else [])


def _looks_long(sheet: Sheet) -> bool:
    """Whether labels recur down its leading columns, as they never do in a matrix."""
    columns = sheet.cells[-_SAMPLE_ROWS:].T
    repeating = [len(set(column)) <= 1 + len(column) / 2 for column in columns]
    worded = [sum(map(is_text, column)) > len(column) / 2 for column in columns]
    labels = [r and w for r, w in zip(repeating, worded, strict=True)]
    if len(columns) < 4 or sum(repeating) < 3:
        return False
    return repeating[0] or labels[1] or sum(labels) >= 2


def _looks_wide(sheet: Sheet) -> bool:
    """Whether labels recur down both of its first two columns, which together name each row."""
    keys = sheet.cells[-_SAMPLE_ROWS:, :2]
    repeating = all(2 < len(set(column)) <= 1 + len(keys) / 2 for column in keys.T)
    return sheet.cells.shape[1] >= 4 and repeating and len(set(map(tuple, keys))) == len(keys)
