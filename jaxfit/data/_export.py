"""CSV for spreadsheets: numbers at full precision, and labels that cannot become formulas."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode
from jaxfit.data._fluorescence._openfluor import openfluor_text
from jaxfit.data._writing import PathLike, write_file

if TYPE_CHECKING:
    from jaxfit.cp import Diagnosis, Result, Scores, StandardErrors, Terms

_FORMULA_STARTS = ("=", "+", "-", "@")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?", re.ASCII)  # a number, however it is read


def export(
    path: PathLike,
    result: Any,
    *,
    overwrite: bool = False,
    format: str = "csv",
    preprocessing: Any = None,
) -> Path:
    """Write the weights and loadings as CSV: a column a term, and a row a level of each mode.

    `result` may also be scores, amounts, a calibration, or the concentrations that it predicts.
    With `format="openfluor"`, a fluorescence model's spectra are written for openfluor.org. In
    both formats, a model has any scaling in its `preprocessing` undone.
    """
    from jaxfit.cp._exports import check_preprocessing, check_result, refuse_parafac2
    from jaxfit.data._tables import table_csv

    if format == "openfluor":
        refuse_parafac2(result)
        check_result(result)
        check_preprocessing(preprocessing, result)
        return write_file(path, openfluor_text(result, preprocessing), overwrite)
    if format != "csv":
        raise InputError(f"format must be 'csv' or 'openfluor', not {format!r}.")
    if preprocessing is None and (content := table_csv(result)):
        return write_file(path, content, overwrite)
    check_result(result)
    check_preprocessing(preprocessing, result)
    terms = result if preprocessing is None else preprocessing.unscaled(result)
    return write_file(path, loadings_csv(result._inner().modes, terms), overwrite)


def loadings_csv(modes: Sequence[Mode], model: "Result | StandardErrors | Terms") -> bytes:
    """The content of the file that `export` writes, or standard errors in the same layout."""
    header, weights = _term_names(len(model.weights)), ["weights", "", *model.weights.tolist()]
    about = _metadata_names(modes)
    top = [["mode", "label", *header, *about], weights + [""] * len(about)]
    return _csv([*top, *_level_rows(modes, model.factors)])


def slices_csv(modes: Sequence[Mode], diagnosis: "Diagnosis") -> bytes:
    pairs = zip(diagnosis.residuals, diagnosis.leverage, strict=True)
    rows = _level_rows(modes, [np.column_stack(pair) for pair in pairs])
    return _csv([["mode", "label", "residual", "leverage", *_metadata_names(modes)], *rows])


def entries_csv(modes: Sequence[Mode], indices: np.ndarray) -> bytes:
    """A row for each of these entries, with its label in each mode."""
    rows = ([mode.label(i) for mode, i in zip(modes, at, strict=True)] for at in indices.tolist())
    return _csv([[mode.name for mode in modes], *rows])


def scores_csv(scores: "Scores") -> bytes:
    # Without limits, the file is as in earlier releases. With them, those columns stay in place.
    added = {"residual": scores.residuals, "distance": scores.distances, **scores._words}
    added = added if scores.limits else {}
    header = [scores.mode, *_term_names(len(scores.rows[0])), "error", *scores.metadata, *added]
    columns = scores.errors, *scores.metadata.values(), *added.values()
    samples = zip(scores.labels, scores.rows, *columns, strict=True)
    return _csv([header, *([label, *row, *rest] for label, row, *rest in samples)])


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
    """A row for each level: its mode, its label, its numbers, and then its metadata."""
    about = _metadata_names(modes)
    return [
        [mode.name, label, *block[level].tolist(), *_metadata(mode, level, about)]
        for mode, block in zip(modes, map(np.asarray, blocks), strict=True)
        for level, label in enumerate(_labels(mode, len(block))[: len(block)])
    ]


def _metadata_names(modes: Sequence[Mode]) -> list[str]:
    return list(dict.fromkeys(name for mode in modes for name in mode.metadata))


def _metadata(mode: Mode, level: int, names: Sequence[str]) -> list[Any]:
    return [mode.metadata[name][level] if name in mode.metadata else "" for name in names]


def _labels(mode: Mode, levels: int) -> Sequence[Any]:
    return range(levels) if mode.labels is None else mode.labels


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        is_formula = value.lstrip().startswith(_FORMULA_STARTS) and not _NEGATIVE.fullmatch(value)
        return f"'{value}" if is_formula else value
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    return value
