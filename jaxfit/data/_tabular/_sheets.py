"""Grids of cells that remember where they came from, and text files as such grids."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._damage import reading
from jaxfit.data._memory import require_bytes
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular._cells import Dialect

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")

_SEPARATORS = "\t;|,"  # the comma is last, since it also stands inside numbers
_PLAIN_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_SAMPLE_LINES = 1000
_GROWTH = 15  # bytes of Python objects for a byte of text
SMALLER_FORM = "Save the data as Parquet or .npy."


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

    def numbers(self) -> np.ndarray:
        """The cells as numbers, NaN where missing."""
        width = self.cells.shape[1]
        found = self.dialect.values(list(self.cells.flat), lambda n: self.place(*divmod(n, width)))
        return found.reshape(self.cells.shape)

    def part(self, rows: Any = slice(None), columns: Any = slice(None)) -> "Sheet":
        """Some of the rows and columns."""
        cells = self.cells[rows][:, columns]
        return replace(self, cells=cells, lines=self.lines[rows], columns=self.columns[columns])

    def holding(self, values: np.ndarray) -> "Sheet":
        """With these numbers in place of its cells."""
        lines, columns = (np.arange(size) + 1 for size in values.shape)
        return replace(self, cells=values.astype(object), lines=lines, columns=columns)

    def trimmed(self) -> "Sheet":
        """Without the rows and columns that are blank."""
        filled = self.cells != ""
        return self.part(filled.any(axis=1), filled.any(axis=0))


def text_sheet(path: Path, options: Options, columns: int = 3) -> Sheet:
    """The cells of a delimited text file, which should have at least this many `columns`."""
    require_bytes(_GROWTH * path.stat().st_size, f"Reading {path}", SMALLER_FORM)
    lines = _lines(path, options.encoding)
    with reading(path, "a table of text"):
        named = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None  # a line for Excel
        if named:
            lines[0] = "\n"
        separator = options.separator or (named[1] if named else _separator(lines, columns))
        rows = dict(_numbered(_split(lines, separator)))
    return sheet_of(path.stem, str(path), rows, separator, options)


def _lines(path: Path, encoding: str | None) -> list[str]:
    try:
        with path.open(encoding=encoding or "utf-8-sig") as file:
            return file.readlines()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding or 'UTF-8'} text ({error}). Save it as UTF-8, or "
            f"name its encoding with {option('encoding')}. That depends on the computer that wrote "
            "it: cp1252 (Western European), cp1250 (Central European), cp1251 (Cyrillic), cp932 "
            "(Japanese), gbk (Chinese), cp949 (Korean) and utf-16 are common."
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
    """The separator that parts numbers, or else that splits most lines."""
    # Lines of numbers outweigh a log of words, and show which commas are decimal marks.
    sample = lines[:_SAMPLE_LINES]
    numeric = {
        s: sum(len(line) for line in sample if _is_numbers(line, s)) for s in _SEPARATORS + " "
    }
    if 4 * max(numeric.values()) > sum(map(len, sample)):
        return max(numeric, key=numeric.__getitem__)
    split = {
        separator: sum(
            len(row) >= columns for row in _split(islice(lines, _SAMPLE_LINES), separator)
        )
        for separator in _SEPARATORS + " "
    }
    spaces, most = split.pop(" "), max(split.values())
    if 2 * most < spaces and numeric[" "] == max(numeric.values()):
        return " "
    return next(s for s in split if split[s] >= 0.8 * most) if most else _commonest(lines)


def _is_numbers(line: str, separator: str) -> bool:
    cells = [cell for part in line.split(separator, 20)[:20] if (cell := part.strip())]
    return len(cells) >= 2 and all(map(_PLAIN_NUMBER.fullmatch, cells))


def _commonest(lines: Sequence[str]) -> str:
    return max(_SEPARATORS, key=lambda s: sum(s in line for line in lines[:_SAMPLE_LINES]))


def sheet_of(
    name: str, where: str, rows: dict[int, Any], separator: str | None, options: Options
) -> Sheet:
    """The sheet that has these rows, by their numbers in the file."""
    width = max(map(len, rows.values()), default=0)
    require_bytes(8 * width * len(rows), f"Reading {where}", SMALLER_FORM)
    padded = [row + [""] * (width - len(row)) for row in rows.values()]
    cells = np.array(padded, dtype=object).reshape(len(rows), width)
    for code in options.missing:
        cells[cells == code] = "NA"
    dialect = Dialect(separator, options.decimal)
    return Sheet(name, where, cells, np.array(list(rows)), np.arange(width) + 1, dialect).trimmed()
