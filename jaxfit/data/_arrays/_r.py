"""R's .rds and .rda files: an array and what lies beside it, a list of matrices, or a table."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor, as_tensor
from jaxfit.data._arrays._lists import list_shape, read_list
from jaxfit.data._arrays._rfile import Array, Study, r_objects
from jaxfit.data._arrays._variables import Variable, beside, choose
from jaxfit.data._metadata._join import joined
from jaxfit.data._metadata._match import matches, same_name
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular._cells import Dialect, as_text
from jaxfit.data._tabular._frames import frame_table, read_frame
from jaxfit.data._tabular._matrix import Matrix
from jaxfit.data._tabular._sheets import Sheet
from jaxfit.data._tabular._stack import stack
from jaxfit.data._tabular._table import Table

R_SUFFIXES = (".rds", ".rda", ".rdata")

_CORRECTIONS = {
    "is_blank_corrected": "blank subtraction",
    "is_ife_corrected": "inner-filter correction",
    "is_raman_normalized": "Raman normalisation",
    "is_scatter_corrected": "scatter removal",
}


def read_r(path: Path, options: Options) -> Tensor | SparseTensor:
    """The file's array, or else its one data frame, or else its list of matrices."""
    found = r_objects(path)
    if f"{path.stem}.{options.variable}" in found:
        options = replace(options, variable=f"{path.stem}.{options.variable}")
    frames = {name: value for name, value in found.items() if hasattr(value, "columns")}
    arrays = {name: value for name, value in found.items() if isinstance(value, Array)}
    studies = {name: value for name, value in found.items() if isinstance(value, Study)}
    if options.variable in frames:
        return read_frame(frames[options.variable], str(path), replace(options, variable=None))
    if len(frames) == 1 and not _has_other_data(found, path, options):
        return read_frame(next(iter(frames.values())), str(path), options)
    options.allow("an R array", "variable")
    shapes = {name: value.shape for name, value in (arrays | frames).items()}
    if options.modes and options.variable is None:  # the frames then describe a matrix
        shapes = {name: shape for name, shape in shapes.items() if name in arrays} or shapes
    name = choose(shapes, options, path, {n: _shape(study) for n, study in studies.items()})
    if name in frames:
        return read_frame(frames[name], str(path), options)
    if name in studies:
        tensor = _from_study(studies[name], str(path), options)
    else:
        tensor = Tensor(arrays[name].numbers(), arrays[name].modes)
    others = {n: value for n, value in found.items() if not n.startswith(f"{name}.")}
    return _described(as_tensor(tensor, options.fewest_modes), others, path, options)


def r_frames(path: Path) -> dict[str, Any]:
    """The file's data frames by name."""
    found = r_objects(path).items()
    return {n.removeprefix(f"{path.stem}."): v for n, v in found if hasattr(v, "columns")}


def _has_other_data(found: dict[str, Any], path: Path, options: Options) -> bool:
    """Whether a file's one data frame only describes something else in it."""
    (frame,) = (value for value in found.values() if hasattr(value, "columns"))
    arrays = [value for value in found.values() if isinstance(value, Array)]
    studies = [value for value in found.values() if isinstance(value, Study)]
    if options.variable in found or any(len(array.shape) >= 3 for array in arrays):
        return True
    if any(len(study.matrices) == len(frame) or study.kind == "eemlist" for study in studies):
        return True
    if not options.modes or frame.empty:
        return False
    table = frame_table(frame, str(path), Options(), keeps_index=True)
    return any(matches(table, array.modes) for array in arrays if len(array.shape) == 2)


def _shape(study: Study) -> tuple[int, ...]:
    members = study.matrices.values() if isinstance(study.matrices, dict) else study.matrices
    return list_shape([member.shape[-2:] for member in members])


def _from_study(study: Study, where: str, options: Options) -> Tensor:
    if study.kind != "eemlist":
        return read_list(study.matrices, options)
    eems: Any = study.matrices
    tensor = stack([_eem_matrix(eem, where) for eem in eems], where, options)
    counts = Counter(flag for flag in study.corrections if flag in _CORRECTIONS)
    done = ", ".join(f"{_CORRECTIONS[flag]} in {n} of {len(eems)}" for flag, n in counts.items())
    notice = f"The eemlist records these as already done, so do not repeat them: {done}."
    return replace(tensor, notices=(*tensor.notices, notice)) if done else tensor


def _eem_matrix(eem: Tensor, where: str) -> Matrix:
    """As a file of a folder would be, so that different grids give their union."""
    name, none = eem.modes[0].label(0), np.empty(0)
    sheet = Sheet(name, f"{where}, sample {name!r}", none, none, none, Dialect())
    emission, excitation = (list(map(float, mode.labels or ())) for mode in eem.modes[1:])
    names = ("emission", "excitation")
    return Matrix(sheet.holding(eem.values[0]), emission, excitation, names, layout="eemlist")


def _described(tensor: Tensor, found: dict[str, Any], path: Path, options: Options) -> Tensor:
    """With what lies beside it as labels and metadata: by label wherever there are labels."""
    vectors = {n: v for n, v in found.items() if isinstance(v, Array) and len(v.shape) == 1}
    frames = {n: v for n, v in found.items() if hasattr(v, "columns")}
    frames |= dict(_vectors_as_frames(vectors, tensor))
    by_position = {name: v.cells() for name, v in vectors.items()}
    labelled = beside(tensor, _variables(by_position)).modes
    by_label, notices = [], []
    for name, frame in frames.items():
        if not frame.notna().any(axis=None):
            continue
        table = frame_table(frame, f"{name!r} in {path}", Options(), keeps_index=True)
        # A vector with names is as often a list of settings, and no reason to refuse the array.
        is_strict = options.variable is None and name not in vectors
        modes = tensor.modes if name in vectors else labelled
        if _is_joinable(table, modes, tensor.shape, is_strict):
            by_label.append(table)
        elif fault := _mismatch(table, tensor):
            if is_strict:
                raise InputError(
                    f"{fault} Spell them alike, or name the array with {option('variable')} to "
                    "read it with whatever does match."
                )
            notices.append(f"{fault} It was left out.")
        else:
            by_position |= {str(n): _vector(column) for n, column in frame.items()}
            continue
        if name in vectors:
            by_position = {n: v for n, v in by_position.items() if n not in frame}
    tensor = beside(replace(tensor, notices=(*tensor.notices, *notices)), _variables(by_position))
    return functools.reduce(joined, by_label, tensor)


def _vectors_as_frames(vectors: dict[str, Array], tensor: Tensor) -> Iterator[tuple[str, Any]]:
    """Those with names, and those beside a vector of a mode's labels in another order."""
    import pandas as pd

    plain = {}
    for name, vector in vectors.items():
        if labels := vector.modes[0].labels:
            yield name, pd.DataFrame({name: vector.cells()}, pd.Index(labels))
        elif tensor.shape.count(vector.shape[0]) == 1:
            plain[name] = vector.cells()
    for name, cells in plain.items():
        own = list(map(as_text, tensor.modes[tensor.shape.index(len(cells))].labels or ()))
        given = list(map(as_text, cells.tolist()))
        is_key = cells.dtype.kind == "U" or name.rpartition(".")[2].casefold() == "id"
        if is_key and own != given and sorted(own) == sorted(given):
            yield name, pd.DataFrame({n: v for n, v in plain.items() if len(v) == len(cells)})


def _is_joinable(
    table: Table, modes: Sequence[Mode], shape: tuple[int, ...], is_strict: bool
) -> bool:
    """Whether its labels are a mode's. If `is_strict`, as many rows as levels must all match."""
    rows = len(table.columns[0].codes)
    try:
        found = matches(table, modes)
    except InputError:  # it could be joined in two ways, and nobody asked for either
        return False
    for match in found[:1]:
        is_faulty = is_strict and rows == shape[match.n] and match.count < rows
        return match.is_exact or not (match.may_be_chance or is_faulty)
    return False


def _mismatch(table: Table, tensor: Tensor) -> str | None:
    """The fault, if it has a row for each level of a labelled mode and calls them otherwise."""
    first = table.columns[0]
    rows = len(first.codes)
    fitting = [m for m, size in zip(tensor.modes, tensor.shape, strict=True) if size == rows]
    if len(fitting) != 1 or not (mode := fitting[0]).labels:
        return None
    keys = [c for c in table.columns if c.size == rows]
    named = [c for c in keys if same_name(c.name, mode.name) or c.name.casefold() in ("", "id")]
    for key in (named or [c for c in keys if c is first and not c.is_numeric])[:1]:
        own, given = [mode.label(n) for n in range(rows)], list(map(as_text, key.cells))
        strange, lacking = np.setdiff1d(given, own).tolist(), np.setdiff1d(own, given).tolist()
        if not lacking:
            return f"{table.where} has the labels of {mode.name} in more than one way."
        return (
            f"{table.where} has a row for each level of {mode.name}, but not their labels: it has "
            f"{listed(strange, 3)}, and lacks {listed(lacking, 3)}."
        )
    return None


def _variables(vectors: dict[str, np.ndarray]) -> dict[str, Variable]:
    return {name: Variable(vector.shape, vector.copy) for name, vector in vectors.items()}


def _vector(column: Any) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    return column.to_numpy(object, na_value="").astype(str)
