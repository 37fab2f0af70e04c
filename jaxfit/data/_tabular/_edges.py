"""Whether the first row and column of some matrices were rightly taken, as labels or as data.

One matrix of numbers seldom shows which they are. Several do, since labels recur and data do not.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._options import Options, option
from jaxfit.data._tabular._cells import is_text, runs_one_way
from jaxfit.data._tabular._matrix import Matrix

_STEPS_FROM_ZERO = 5  # wavelengths start further out than this, and a rise from zero does not
_WELL_SHARED = 0.75  # of all the labels, which a matrix has on average
_HEADER = "--header {} (header={} in Python)"
_NO_HEADER = "--no-header (header=False in Python)"
_NO_ROW_LABELS = "--no-row-labels (row_labels=False in Python)"


def with_checked_edges(matrices: Sequence[Matrix], options: Options) -> list[Matrix]:
    """The matrices, with a first column that they all share as their rows' labels.

    Raises:
        InputError: A first row or column may be labels or data, and the user has not said which.
    """
    first = matrices[0]
    if options.header is None and (_header_may_be_data(matrices) or _data_may_be_header(matrices)):
        line = first.body.lines[0] - 1 if first.header is None else first.header
        raise InputError(
            f"{first.body.where}: the first row of numbers may be labels or data. If it labels the "
            f"columns, give {_HEADER.format(line, line)}; if it is data, give {_NO_HEADER}. Say "
            f"the same of the first column, with {option('row_labels')} or {_NO_ROW_LABELS}."
        )
    if options.row_labels is not None:
        return list(matrices)
    if not _are_labels([m.rows for m in matrices], matrices, may_differ=options.ragged):
        raise InputError(
            f"{first.body.where}: the first column may be labels or data, since the matrices "
            f"have different numbers there. If it labels the rows, give {option('row_labels')}; if "
            f"it is data, give {_NO_ROW_LABELS}."
        )
    return _with_shared_axis(list(matrices))


def _header_may_be_data(matrices: Sequence[Matrix]) -> bool:
    return not _are_labels([m.columns for m in matrices], matrices, may_differ=False)


def _data_may_be_header(matrices: Sequence[Matrix]) -> bool:
    """Whether bare matrices all start with the same run of numbers."""
    if any(m.columns is not None or m.layout != "matrix" for m in matrices):
        return False
    body = matrices[0].body
    top = list(body.cells[0])
    is_shared = all(list(m.body.cells[0]) == top for m in matrices) and not _are_copies(matrices)
    return is_shared and len(top) > 1 and runs_one_way(body.dialect.labels(top[len(top) > 2 :]))


def _are_labels(grids: list, matrices: Sequence[Matrix], may_differ: bool) -> bool:
    """Numbers that differ among the matrices need two of three signs that they are labels."""
    corners = [m.corner for m in matrices]
    if None in corners or any(any(map(is_text, grid)) for grid in grids):
        return True
    if len(grids) > 1 and len(set(map(frozenset, grids))) == 1:
        return True
    # A faulty axis among sound ones is refused later, with its place.
    axes = [grid for grid in grids if runs_one_way(grid)]
    is_marked = all(corner == "" or is_text(corner) for corner in corners if corner is not None)
    if len(grids) == 1 or may_differ:
        return is_marked or all(
            runs_one_way(g) and (may_differ or _starts_far_from_zero(g)) for g in grids
        )
    if 2 * len(axes) < len(grids):
        return False
    union = {label for axis in axes for label in axis}
    recur = len(axes) > 1 and np.mean(list(map(len, axes))) >= _WELL_SHARED * len(union)
    is_round = all(label % 0.5 == 0 for label in union)
    are_wavelengths = is_round and all(map(_starts_far_from_zero, axes))
    return bool(recur) + is_marked + are_wavelengths >= 2


def _starts_far_from_zero(grid: Sequence[float]) -> bool:
    step = np.median(np.abs(np.diff(grid))) if len(grid) > 1 else 0
    return min(grid) > _STEPS_FROM_ZERO * step


def _are_copies(matrices: Sequence[Matrix]) -> bool:
    return all(np.array_equal(m.body.cells, matrices[0].body.cells) for m in matrices)


def _with_shared_axis(matrices: list[Matrix]) -> list[Matrix]:
    """Bare matrices whose first columns are all the same run of numbers have it as labels."""
    first = matrices[0].body.cells[:, 0]
    if len(first) < 3 or any(m.rows is not None or m.layout != "matrix" for m in matrices):
        return matrices
    axis = matrices[0].body.dialect.labels(list(first))
    is_shared = all(list(m.body.cells[:, 0]) == list(first) for m in matrices)
    if _are_copies(matrices) or not is_shared or not runs_one_way(axis):
        return matrices
    notice = "The first column is the same in every matrix, and was taken as the rows' labels."
    return [
        replace(
            m,
            body=m.body.part(columns=slice(1, None)),
            rows=axis,
            columns=m.columns and m.columns[1:],
            notices=(*m.notices, notice),
        )
        for m in matrices
    ]
