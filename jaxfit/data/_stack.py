"""Stacking one matrix a sample into a tensor, on the union of their grids."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxfit._errors import InputError
from jaxfit._tensor import Mode, Tensor
from jaxfit.data._cells import as_text, mixed_labels
from jaxfit.data._matrix import Matrix
from jaxfit.data._memory import require_room
from jaxfit.data._options import listed


def stack(matrices: Sequence[Matrix], where: str) -> Tensor:
    """A tensor of samples, rows and columns, with the samples in natural order."""
    from natsort import natsorted, ns

    matrices = natsorted(matrices, key=lambda m: m.body.name, alg=ns.IGNORECASE)
    samples = Mode("sample", _sample_names(matrices))
    blocks = [matrix.values() for matrix in matrices]
    rows, row_places = _union(_row_name(matrices), 0, [m.rows for m in matrices], matrices)
    columns, column_places = _union("column", 1, [m.columns for m in matrices], matrices)
    shape = (len(blocks), *(1 + max(map(max, places)) for places in (row_places, column_places)))
    require_room(shape, f"The tensor in {where}", "Check that the matrices share their labels.")
    values = np.full(shape, np.nan)
    for n, block in enumerate(blocks):
        values[n][np.ix_(row_places[n], column_places[n])] = block
    notices = [notice for matrix in matrices for notice in matrix.notices]
    notices += _grid_notices(matrices, (rows, columns), shape[1:])
    return Tensor(values, (samples, rows, columns), tuple(notices))


def _sample_names(matrices: Sequence[Matrix]) -> tuple[str, ...]:
    names = [as_text(matrix.body.name) for matrix in matrices]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        twins = listed(m.body.where for m, n in zip(matrices, names, strict=True) if n == name)
        raise InputError(f"{twins} are the same sample, {name!r}. Remove or rename one.")
    return tuple(names)


def _row_name(matrices: Sequence[Matrix]) -> str:
    """The corner cell, if all share it. One like "Ex/Em" does not say which the rows are."""
    corner, *others = {matrix.corner for matrix in matrices}
    is_name = corner and not others and corner != "sample" and not set(corner) & set("/\\")
    return corner if is_name else "row"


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
                "matrix, and leave the corner empty."
            )
    return bare.cells.shape[axis]


def _grid_notices(
    matrices: Sequence[Matrix], modes: Sequence[Mode], shape: tuple[int, ...]
) -> list[str]:
    notices = []
    if partial := [m.body.name for m in matrices if m.body.cells.shape != shape]:
        notices.append(
            f"The matrices are on different grids. Their union, {shape[0]} x {shape[1]}, is used, "
            f"and what was not measured in {listed(partial)} counts as missing."
        )
    for kind, mode in zip(("row", "column"), modes, strict=True):
        if mode.labels is None:
            notices.append(f"The matrices have no {kind} labels, so every {kind} was read as data.")
        notices += mixed_labels(mode.name, mode.labels or ())
    return notices
