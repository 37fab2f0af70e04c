"""Stacking one matrix a sample into a tensor, on the union of their grids."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._memory import require_room
from jaxfit.data._options import LAYOUTS, Options, listed, option
from jaxfit.data._tabular._cells import (
    as_text,
    is_number,
    mixed_labels,
    similar_labels,
)
from jaxfit.data._tabular._edges import with_checked_edges
from jaxfit.data._tabular._matrix import Matrix
from jaxfit.data._tabular._processing import PROCESSING, processing_notices
from jaxfit.data._tabular._ragged import stacked_rows, with_text_labels

_Any = TypeVar("_Any", bound=Tensor | SparseTensor)


def samples_among(matrices: list[Matrix], where: str) -> list[Matrix]:
    """Without tables, such as a list of samples, whose named columns no other has."""
    if not matrices:
        raise InputError(
            f"{where} holds no matrices. Each sample needs a CSV, TSV or xlsx table of numbers, "
            "with labels in its first row and column, or in the layout that was named."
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


def left_out(tensor: _Any, unused: Sequence[str]) -> _Any:
    """With a notice that names the files or sheets that gave no data."""
    notice = f"Left out, as not part of the data: {listed(unused)}."
    return replace(tensor, notices=(notice, *tensor.notices)) if unused else tensor


def in_natural_order(matrices: Sequence[Matrix]) -> list[Matrix]:
    """By name, with s2 before s10."""
    from natsort import natsorted, ns

    return natsorted(matrices, key=lambda m: (m.body.name, m.folder), alg=ns.IGNORECASE)


def stack(matrices: Sequence[Matrix], where: str, options: Options) -> Tensor:
    """A tensor of samples, rows and columns."""
    matrices, ragged = with_checked_edges(matrices, options), options.ragged
    for matrix in matrices:
        _record(matrix, options)
    folders = tuple(matrix.folder for matrix in matrices)
    steps = tuple(matrix.processing for matrix in matrices)
    metadata = {"folder": folders} if len(set(folders)) > 1 else {}
    metadata |= {PROCESSING: steps} if any(steps) else {}
    sample_names = _sample_names(matrices)
    samples = Mode("sample", sample_names, metadata)
    blocks = [matrix.values() for matrix in matrices]
    name = _axis_name(0, matrices)
    own = stacked_rows(name, samples, matrices) if ragged else None
    rows, row_places = own or _union(name, 0, [m.rows for m in matrices], matrices)
    columns, column_places = _union(
        _axis_name(1, matrices), 1, [m.columns for m in matrices], matrices
    )
    shape = (len(blocks), *(1 + max(map(max, places)) for places in (row_places, column_places)))
    require_room(shape, f"The tensor in {where}", "Check that the matrices share their labels.")
    values = np.full(shape, np.nan)
    for n, block in enumerate(blocks):
        values[n][np.ix_(row_places[n], column_places[n])] = block
    notices = list(dict.fromkeys(notice for matrix in matrices for notice in matrix.notices))
    notices += processing_notices(sample_names, steps)
    notices += _grid_notices(matrices, (rows, columns), None if ragged else shape[1:])
    return Tensor(values, (samples, rows, columns), tuple(notices))


def _record(matrix: Matrix, options: Options) -> None:
    if matrix.layout in LAYOUTS:
        options.settle("layout", matrix.layout)
    matrix.body.dialect.record(matrix.body.cells.flat, options)
    if matrix.layout == "matrix":
        options.settle("header", "none" if matrix.header is None else f"row {matrix.header}")
        options.settle("row_labels", "data" if matrix.rows is None else "labels")


def _sample_names(matrices: Sequence[Matrix]) -> tuple[str, ...]:
    """Their files' names, with the folder before a name that another folder has too."""
    names = [as_text(matrix.body.name) for matrix in matrices]
    homes = Counter(
        name for name, _ in {(n, m.folder) for n, m in zip(names, matrices, strict=True)}
    )
    names = [f"{m.folder}/{n}" if homes[n] > 1 else n for n, m in zip(names, matrices, strict=True)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        twins = listed(m.body.where for m, n in zip(matrices, names, strict=True) if n == name)
        raise InputError(f"{twins} are the same sample, {name!r}. Remove or rename one.")
    return tuple(names)


def _axis_name(axis: int, matrices: Sequence[Matrix]) -> str:
    """The name that all give it. A corner cell like "Ex/Em" does not say which the rows are."""
    name, *others = {matrix.names[axis] for matrix in matrices}
    is_name = name and not others and name != "sample" and not set(name) & set("/\\")
    return name if is_name else ("row", "column")[axis]


def _union(
    name: str, axis: int, grids: list, matrices: Sequence[Matrix]
) -> tuple[Mode, list[list[int]]]:
    """The mode that has every matrix's labels, and where each matrix's own lie in it."""
    if any(grid is None for grid in grids):
        size = _common_size(axis, grids, matrices)
        return Mode(name), [list(range(size))] * len(grids)
    if len({type(grid[0]) for grid in grids}) > 1:
        grids = [[as_text(label) for label in grid] for grid in grids]
    labels = list(dict.fromkeys(label for grid in grids for label in grid))
    if isinstance(labels[0], float) and any(grid != labels for grid in grids):
        labels.sort()
    place = {label: n for n, label in enumerate(labels)}
    return Mode(name, tuple(labels)), [[place[label] for label in grid] for grid in grids]


def _common_size(axis: int, grids: list, matrices: Sequence[Matrix]) -> int:
    bare = matrices[grids.index(None)].body
    for grid, matrix in zip(grids, matrices, strict=True):
        if grid is not None or matrix.body.cells.shape[axis] != bare.cells.shape[axis]:
            raise InputError(
                f"{bare.where} has no {('row', 'column')[axis]} labels, so it cannot be lined up "
                f"with {matrix.body.where}. Put labels in the first row and column of each "
                f"matrix and leave the corner empty, or give {option('header')} and "
                f"{option('row_labels')}."
            )
    return bare.cells.shape[axis]


def _grid_notices(
    matrices: Sequence[Matrix], modes: Sequence[Mode], shape: tuple[int, ...] | None
) -> list[str]:
    notices = []
    if shape and (partial := [m.body.name for m in matrices if m.body.cells.shape != shape]):
        notices.append(
            f"The matrices are on different grids. Their union, {shape[0]} x {shape[1]}, is used, "
            f"and what was not measured in {listed(partial)} counts as missing."
        )
    for kind, mode in zip(("row", "column"), modes, strict=True):
        if mode.labels is None and not mode.metadata and mode.name == kind:
            notices.append(f"The matrices have no {kind} labels, so every {kind} was read as data.")
        labels = with_text_labels(mode).labels or ()
        notices += [*similar_labels(mode.name, labels), *mixed_labels(mode.name, labels)]
    return notices
