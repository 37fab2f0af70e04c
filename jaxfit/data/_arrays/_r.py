"""R's .rds and .rda files: an array and what lies beside it, a list of matrices, or a table."""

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
    emission, excitation = (list(mode.labels or ()) for mode in eem.modes[1:])
    names = ("emission", "excitation")
    return Matrix(sheet.holding(eem.values[0]), emission, excitation, names, layout="eemlist")


def _described(tensor: Tensor, found: dict[str, Any], path: Path, options: Options) -> Tensor:
    """With what lies beside it as labels and metadata: by label wherever there are labels."""
    vectors = {n: v for n, v in found.items() if isinstance(v, Array) and len(v.shape) == 1}
    frames = {n: v for n, v in found.items() if hasattr(v, "columns") and not v.empty}
    frames |= dict(_vectors_as_frames(vectors, tensor.modes))
    loose = {name: v.cells() for name, v in vectors.items()}
    labelled = beside(tensor, _variables(loose)).modes
    by_label = []
    for name, frame in frames.items():
        table = frame_table(frame, f"{name!r} in {path}", Options(), keeps_index=True)
        modes = tensor.modes if name in vectors else labelled
        if _is_joinable(table, modes, tensor.shape, options):
            by_label.append(table)
            loose = {n: v for n, v in loose.items() if name not in vectors or n not in frame}
        elif not _has_other_labels(table, tensor, options):
            loose |= {str(n): _vector(column) for n, column in frame.items()}
        else:
            loose.pop(name, None)
            notice = f"{table.where} has other labels than the array, and was left out."
            tensor = replace(tensor, notices=(*tensor.notices, notice))
    tensor = beside(tensor, _variables(loose))
    for table in by_label:
        tensor = joined(tensor, table)
    return tensor


def _vectors_as_frames(
    vectors: dict[str, Array], modes: Sequence[Mode]
) -> Iterator[tuple[str, Any]]:
    """Those with names, and those beside a vector of a mode's labels in another order."""
    import pandas as pd

    plain = {name: v.cells() for name, v in vectors.items() if not v.modes[0].labels}
    for name, vector in vectors.items():
        if name not in plain:
            yield name, pd.DataFrame({name: vector.cells()}, list(vector.modes[0].labels or ()))
            continue
        cells = list(map(as_text, plain[name].tolist()))
        for own in ([*map(as_text, mode.labels)] for mode in modes if mode.labels):
            if own != cells and sorted(own) == sorted(cells) and plain[name].dtype.kind == "U":
                yield name, pd.DataFrame({n: v for n, v in plain.items() if len(v) == len(cells)})


def _is_joinable(
    table: Table, modes: Sequence[Mode], shape: tuple[int, ...], options: Options
) -> bool:
    """Whether its labels are a mode's. With a row for each level, it must have each level's."""
    rows = len(table.columns[0].codes)
    for match in matches(table, modes)[:1]:
        if match.is_exact or match.count == len(match.codes):
            return match.is_exact or not match.may_be_chance
        return not match.may_be_chance and (rows != shape[match.n] or options.variable is not None)
    return False


def _has_other_labels(table: Table, tensor: Tensor, options: Options) -> bool:
    """Whether it has a row for each level of a labelled mode, and calls them something else.

    Raises:
        InputError: It does, and the user has not asked for the array by name.
    """
    first = table.columns[0]
    rows = len(first.codes)
    fitting = [m for m, size in zip(tensor.modes, tensor.shape, strict=True) if size == rows]
    if len(fitting) != 1 or not (mode := fitting[0]).labels:
        return False
    keys = [c for c in table.columns if c.size == rows]
    named = [c for c in keys if same_name(c.name, mode.name) or c.name.casefold() in ("", "id")]
    keys = named or [c for c in keys if c is first and not c.is_numeric]
    if keys and options.variable is None:
        own = [mode.label(level) for level in range(rows)]
        given = [label for label in map(as_text, keys[0].cells) if label not in own]
        lacking = [label for label in own if label not in map(as_text, keys[0].cells)]
        raise InputError(
            f"{table.where} has a row for each level of {mode.name}, but not their labels: it has "
            f"{listed(given, 3)}, and lacks {listed(lacking, 3)}. Spell them alike, or name the "
            f"array with {option('variable')} to read it with whatever does match."
        )
    return bool(keys)


def _variables(vectors: dict[str, np.ndarray]) -> dict[str, Variable]:
    return {name: Variable(vector.shape, vector.copy) for name, vector in vectors.items()}


def _vector(column: Any) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    return column.to_numpy(object, na_value="").astype(str)
