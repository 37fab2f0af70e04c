"""CSV for spreadsheets: numbers at full precision, and labels that cannot become formulas."""

import csv
import io
import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfit._tensor import Mode
from jaxfit.data._writing import PathLike, write_file

if TYPE_CHECKING:
    from jaxfit.cp import Diagnosis, Result, Scores, StandardErrors

_FORMULA_STARTS = ("=", "+", "-", "@")


def export(path: PathLike, result: "Result", *, overwrite: bool = False) -> Path:
    """Write the weights and loadings as CSV: a column a term, and a row a level of each mode."""
    from jaxfit.cp._analysis._fitted import check_result

    check_result(result)
    return write_file(path, loadings_csv(result.modes, result), overwrite)


def loadings_csv(modes: Sequence[Mode], model: "Result | StandardErrors") -> bytes:
    """The content of the file that `export` writes, or standard errors in the same layout."""
    header, weights = _term_names(len(model.weights)), ["weights", "", *model.weights.tolist()]
    return _csv([["mode", "label", *header], weights, *_level_rows(modes, model.factors)])


def slices_csv(modes: Sequence[Mode], diagnosis: "Diagnosis") -> bytes:
    pairs = zip(diagnosis.residuals, diagnosis.leverage, strict=True)
    rows = _level_rows(modes, [np.column_stack(pair) for pair in pairs])
    return _csv([["mode", "label", "residual", "leverage"], *rows])


def scores_csv(scores: "Scores") -> bytes:
    header = [scores.mode, *_term_names(len(scores.rows[0])), "error"]
    samples = zip(scores.labels, scores.rows, scores.errors, strict=True)
    return _csv([header, *([label, *row, error] for label, row, error in samples)])


def long_csv(modes: Sequence[Mode], values: np.ndarray) -> bytes:
    """A long table, with a row for each entry."""
    places = itertools.product(*map(_labels, modes, values.shape))
    rows = ((*place, value) for place, value in zip(places, values.flat, strict=True))
    return _csv(itertools.chain([[*(mode.name for mode in modes), "value"]], rows))


def _term_names(rank: int) -> list[str]:
    return [f"term {r}" for r in range(rank)]


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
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
