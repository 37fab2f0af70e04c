"""CSV for spreadsheets: numbers at full precision, and labels that cannot become formulas."""

import csv
import io
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfit._tensor import Mode
from jaxfit.data._writing import PathLike, write_file

if TYPE_CHECKING:
    from jaxfit.cp import Result

_FORMULA_STARTS = ("=", "+", "-", "@")


def export(path: PathLike, result: "Result", *, overwrite: bool = False) -> Path:
    """Write the weights and loadings as CSV: a column a term, and a row a level of each mode."""
    return write_file(path, loadings_csv(result), overwrite)


def loadings_csv(result: "Result") -> bytes:
    """The content of the file that `export` writes."""
    weights = ["weights", "", *result.weights.tolist()]
    rows = _level_rows(result.modes, result.factors)
    return csv_bytes([["mode", "label", *term_names(result.rank)], weights, *rows])


def levels_csv(modes: Sequence[Mode], names: Sequence[str], blocks: Sequence[Any]) -> bytes:
    """A row for each level of each mode, from one (levels, names) block a mode."""
    return csv_bytes([["mode", "label", *names], *_level_rows(modes, blocks)])


def long_csv(modes: Sequence[Mode], columns: Mapping[str, np.ndarray]) -> bytes:
    """A row for each entry of the arrays in `columns`, which have these modes."""
    shape = next(iter(columns.values())).shape
    labels = (_labels(mode, n) for mode, n in zip(modes, shape, strict=True))
    entries = zip(*(array.flat for array in columns.values()), strict=True)
    rows = ((*at, *entry) for at, entry in zip(itertools.product(*labels), entries, strict=True))
    return csv_bytes(itertools.chain([[*(mode.name for mode in modes), *columns]], rows))


def term_names(rank: int) -> list[str]:
    return [f"term {r}" for r in range(rank)]


def csv_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """UTF-8, with the byte-order mark that Excel needs if any character is outside ASCII."""
    file = io.StringIO()
    csv.writer(file).writerows(map(_cell, row) for row in rows)
    text = file.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def _level_rows(modes: Sequence[Mode], blocks: Sequence[Any]) -> list[list[Any]]:
    return [
        [mode.name, label, *row]
        for mode, block in zip(modes, blocks, strict=True)
        for label, row in zip(_labels(mode, len(block)), np.asarray(block).tolist(), strict=True)
    ]


def _labels(mode: Mode, levels: int) -> Sequence[Any]:
    return range(levels) if mode.labels is None else mode.labels


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    return value
