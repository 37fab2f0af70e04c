"""Excel workbooks as sheets of cells."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from jaxfit._errors import InputError
from jaxfit.data._damage import reading
from jaxfit.data._memory import require_bytes
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular._cells import as_cell, says_total
from jaxfit.data._tabular._sheets import SMALLER_FORM, Sheet, sheet_of

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def workbook_sheets(path: Path, options: Options) -> tuple[list[Sheet], list[str]]:
    """The sheet that was named or else the visible ones, and a notice of any that are hidden.

    A formula counts as the value that was last calculated for it.
    """
    import openpyxl

    with reading(path, "an Excel workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        require_bytes(3 * unpacked, f"Reading {path}", SMALLER_FORM)
        # openpyxl gives a cell's formula or its value, never both.
        typed, calculated = (
            openpyxl.load_workbook(file, read_only=True, data_only=only) for only in (False, True)
        )
        names = [page.title for page in typed.worksheets]
        if options.sheet not in (None, *names):
            raise InputError(f"{path} has no sheet {options.sheet!r}. It has {listed(names)}.")
        hidden = [name for name in names if typed[name].sheet_state != "visible"]
        wanted = [options.sheet] if options.sheet else [n for n in names if n not in hidden]
        sheets = [_sheet(typed[name], calculated[name], path, options) for name in wanted]
    notice = f"{path}: hidden sheets were left out: {listed(hidden)}. Unhide any that hold data."
    return sheets, [notice] if hidden and not options.sheet else []


def _sheet(typed: Any, calculated: Any, path: Path, options: Options) -> Sheet:
    where, rows = f"{path}, sheet {typed.title!r}", _rows(typed)
    formulas = [cell for row in rows for cell in row if cell.data_type == "f"]
    rows = _rows(calculated) if formulas else rows
    for formula in formulas:
        row = rows[formula.row - 1]
        stored = row[formula.column - 1]
        is_total = any(says_total(as_cell(cell.value)) for cell in row)  # left out in any case
        if stored.value is None and stored.data_type != "str" and not is_total:
            raise InputError(
                f"{where}, cell {formula.coordinate}: the formula has no stored value, as when a "
                "program wrote it. Open the workbook in a spreadsheet and save it, or name "
                f"another sheet with {option('sheet')}."
            )
    filled = {
        line: [as_cell(cell.value) for cell in row]
        for line, row in enumerate(rows, 1)
        if any(cell.value is not None for cell in row)
    }
    return sheet_of(typed.title, where, filled, None, options)


def _rows(page: Any) -> list[tuple[Any, ...]]:
    page.reset_dimensions()  # some programs record the wrong extent
    return list(page.iter_rows())
