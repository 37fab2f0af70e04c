"""Folders and workbooks: telling the data from whatever else is kept beside it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jaxfit._errors import InputError
from jaxfit._tensor import Tensor
from jaxfit.data._cells import is_number, is_text
from jaxfit.data._long import read_long_sheet
from jaxfit.data._matrix import Matrix, find_matrix
from jaxfit.data._options import Options, listed, option
from jaxfit.data._sheets import (
    TEXT_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Sheet,
    text_sheet,
    workbook_sheets,
)
from jaxfit.data._stack import stack

_OFTEN_PROSE = (".txt", ".dat")
_SAMPLE_ROWS = 2000


def read_folder(folder: Path, options: Options) -> Tensor:
    """A folder with one matrix in each file."""
    options.allow("a folder of matrices", "decimal", "encoding")
    entries = sorted(p for p in folder.iterdir() if not p.name.startswith((".", "~$")))
    found = {path: _file_matrix(path, options) for path in _table_files(entries)}
    samples = _samples([matrix for matrix in found.values() if matrix], str(folder))
    used = {path for path, matrix in found.items() if any(matrix is s for s in samples)}
    return _noting(stack(samples, str(folder)), [p.name for p in entries if p not in used])


def read_workbook(path: Path, options: Options) -> Tensor:
    """A workbook with a long table on one sheet, or with one matrix on each."""
    options.allow("a workbook", "variable", "modes", "sheet", "decimal")
    sheets = workbook_sheets(path, options)
    if options.sheet is not None:
        return read_long_sheet(_named_sheet(sheets, options.sheet, path), options)
    sheets = [sheet for sheet in sheets if sheet.cells.size]
    tables = [sheet for sheet in sheets if any(map(is_number, sheet.cells[:, 1:].flat))]
    long = tables if len(tables) == 1 else list(filter(_looks_long, tables))
    if len(long) > 1:
        raise InputError(
            f"{path} has long tables on several sheets: {listed(s.name for s in long)}. "
            f"Choose one with {option('sheet')}."
        )
    if long or len(sheets) == 1:
        (sheet,) = long or sheets
        return _noting(read_long_sheet(sheet, options), [s.name for s in tables if s is not sheet])
    options.allow("a workbook of matrices", "decimal")
    samples = _samples([m for m in map(find_matrix, sheets) if m], str(path))
    used = {sample.body.name for sample in samples}
    return _noting(stack(samples, str(path)), [s.name for s in sheets if s.name not in used])


def _table_files(entries: Sequence[Path]) -> list[Path]:
    """The files that may be matrices. Those named like prose count only if most files are."""
    files = [p for p in entries if p.suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES]
    tables = [p for p in files if p.suffix.lower() not in _OFTEN_PROSE]
    return [p for p in (tables if 2 * len(tables) >= len(files) else files) if p.is_file()]


def _file_matrix(path: Path, options: Options) -> Matrix | None:
    if path.suffix.lower() in TEXT_SUFFIXES:
        return find_matrix(text_sheet(path, options))
    sheets = [replace(sheet, name=path.stem) for sheet in workbook_sheets(path, options)]
    matrices = [matrix for matrix in map(find_matrix, sheets) if matrix]
    if len(matrices) > 1:
        raise InputError(
            f"{path} has matrices on several sheets. Keep one in each file of a folder, or give "
            "this workbook as the source."
        )
    return next(iter(matrices), None)


def _samples(matrices: list[Matrix], where: str) -> list[Matrix]:
    """Without tables, such as a list of samples, whose named columns no other has."""
    if not matrices:
        raise InputError(
            f"{where} holds no matrices. Each sample needs a CSV, TSV or xlsx table of numbers, "
            "with labels in its first row and column."
        )
    uses = Counter(label for matrix in matrices for label in set(matrix.columns or ()))
    shared = [
        matrix
        for matrix in matrices
        if not matrix.columns
        or any(uses[label] > 1 for label in matrix.columns)
        or 2 * sum(map(is_number, matrix.columns)) > len(matrix.columns)
    ]
    return shared or matrices


def _named_sheet(sheets: Sequence[Sheet], name: str, path: Path) -> Sheet:
    for sheet in sheets:
        if sheet.name == name:
            return sheet
    raise InputError(f"{path} has no sheet {name!r}. It has {listed(s.name for s in sheets)}.")


def _looks_long(sheet: Sheet) -> bool:
    """Whether labels recur down its leading columns, as they never do in a matrix."""
    columns = sheet.cells[-_SAMPLE_ROWS:].T
    repeating = [len(set(column)) <= 1 + len(column) / 2 for column in columns]
    worded = [sum(map(is_text, column)) > len(column) / 2 for column in columns]
    labels = [r and w for r, w in zip(repeating, worded, strict=True)]
    if len(columns) < 4 or sum(repeating) < 3:
        return False
    return repeating[0] or labels[1] or sum(labels) >= 2


def _noting(tensor: Tensor, unused: Sequence[str]) -> Tensor:
    notice = f"Left out, as not part of the data: {listed(unused)}."
    return replace(tensor, notices=(notice, *tensor.notices)) if unused else tensor
