"""Text files and workbooks as grids of cells that remember where they came from."""

import csv
import datetime
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._cells import Cell, Dialect
from jaxfit.data._damage import reading
from jaxfit.data._memory import require_bytes
from jaxfit.data._options import Options, listed, option

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_SEPARATORS = "\t;|,"  # the comma is last, since it also stands inside numbers
_SAMPLE_LINES = 1000
_GROWTH = 15  # bytes of Python objects for a byte of text
_SMALLER_FORM = "Save the data as Parquet or .npy."


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table's `cells`, without its blank rows and columns, and their numbers in the file."""

    name: str
    where: str
    cells: np.ndarray
    lines: np.ndarray
    columns: np.ndarray
    dialect: Dialect

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or a cell is, as its author would count."""
        line = f"{self.where}, row {self.lines[row]}"
        return line if column is None else f"{line}, column {self.columns[column]}"

    def left_out(self, rows: np.ndarray) -> list[str]:
        """A notice about the marked rows, if there are any."""
        lines = listed(self.lines[rows].tolist())
        return [f"{self.where}: rows left out as notes, units or totals: {lines}."] if lines else []

    def part(self, rows: Any = slice(None), columns: Any = slice(None)) -> "Sheet":
        """Some of the rows and columns."""
        cells = self.cells[rows][:, columns]
        return replace(self, cells=cells, lines=self.lines[rows], columns=self.columns[columns])

    def trimmed(self) -> "Sheet":
        """Without the rows and columns that are blank."""
        filled = self.cells != ""
        return self.part(filled.any(axis=1), filled.any(axis=0))


def text_sheet(path: Path, options: Options, columns: int = 3) -> Sheet:
    """The cells of a delimited text file, which should have at least this many `columns`."""
    require_bytes(_GROWTH * path.stat().st_size, f"Reading {path}", _SMALLER_FORM)
    lines = _lines(path, options.encoding)
    with reading(path, "a table of text"):
        separator = _separator(lines, columns)
        rows = dict(_numbered(_split(lines, separator)))
    return _sheet(path.stem, str(path), rows, Dialect(separator, options.decimal))


def workbook_sheets(path: Path, options: Options) -> list[Sheet]:
    """The cells of each visible sheet, with formulas as the values last calculated."""
    import openpyxl

    with reading(path, "an Excel workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        require_bytes(3 * unpacked, f"Reading {path}", _SMALLER_FORM)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        pages = [p for p in book.worksheets if p.sheet_state == "visible" or options.sheet]
        return [_workbook_sheet(page, path, options) for page in pages]


def as_cell(value: Any) -> Cell:
    """A value from a workbook or a data frame as text or a number."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) != np.inf:
        return str(value) if isinstance(value, int) and abs(value) > 2**53 else float(value)
    return "" if value is None else str(value).strip()


def _lines(path: Path, encoding: str | None) -> list[str]:
    try:
        with path.open(encoding=encoding or "utf-8-sig") as file:
            return file.readlines()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding or 'UTF-8'} text ({error}). Name its encoding "
            f"with {option('encoding')}, such as cp1252 or utf-16, or save it as UTF-8."
        ) from error


def _split(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _numbered(reader: Any) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line on which it starts. A quoted cell may span several."""
    line = 1
    for row in reader:
        yield line, [cell.strip() for cell in row]
        line = reader.line_num + 1


def _separator(lines: Sequence[str], columns: int) -> str:
    """The separator that a line names for Excel, or else the first that splits most lines."""
    if lines and (named := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        return named[1]
    split = {
        separator: sum(
            len(row) >= columns for row in _split(islice(lines, _SAMPLE_LINES), separator)
        )
        for separator in _SEPARATORS + " "
    }
    spaces, most = split.pop(" "), max(split.values())
    if 2 * most < spaces:
        return " "
    return next(s for s in split if split[s] >= 0.8 * most) if most else _commonest(lines)


def _commonest(lines: Sequence[str]) -> str:
    return max(_SEPARATORS, key=lambda s: sum(s in line for line in lines[:_SAMPLE_LINES]))


def _workbook_sheet(page: Any, path: Path, options: Options) -> Sheet:
    page.reset_dimensions()  # some programs record the wrong extent
    rows = {
        line: [as_cell(value) for value in row]
        for line, row in enumerate(page.iter_rows(values_only=True), 1)
        if any(value is not None for value in row)
    }
    where = f"{path}, sheet {page.title!r}"
    return _sheet(page.title, where, rows, Dialect(None, options.decimal))


def _sheet(name: str, where: str, rows: dict[int, Any], dialect: Dialect) -> Sheet:
    width = max(map(len, rows.values()), default=0)
    require_bytes(8 * width * len(rows), f"Reading {where}", _SMALLER_FORM)
    padded = [row + [""] * (width - len(row)) for row in rows.values()]
    cells = np.array(padded, dtype=object).reshape(len(rows), width)
    return Sheet(name, where, cells, np.array(list(rows)), np.arange(width) + 1, dialect).trimmed()
