"""Slices whose rows do not correspond, as a tensor with missing rows below the shorter ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._slices import rows_by_position
from jaxfit._labelled._tensor import Mode
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular._cells import as_text
from jaxfit.data._tabular._columns import Column
from jaxfit.data._tabular._matrix import Matrix


def stacked_rows(
    name: str, samples: Mode, matrices: Sequence[Matrix]
) -> tuple[Mode, list[list[int]]] | None:
    """The rows' mode and each matrix's places in it, or `None` if one has all the labels."""
    _check_columns(matrices)
    grids, lengths = [m.rows for m in matrices], [len(m.body.cells) for m in matrices]
    places = [list(range(length)) for length in lengths]
    if any(grid is None for grid in grids):
        return Mode(name), places
    if len({label for grid in grids for label in grid or ()}) == max(lengths):
        return None
    return rows_by_position(name, samples, [grid or () for grid in grids]), places


def packed(
    levels: Sequence[Column], modes: tuple[Mode, ...], width: int, where: str
) -> tuple[list[Column], tuple[Mode, ...]]:
    """A table's keys and modes, with its rows by position unless one slice has all their labels.

    `width` is the number of columns of a slice.
    """
    slices, rows, *rest = levels
    pairs, first, pair_of = np.unique(
        slices.codes * rows.size + rows.codes, return_index=True, return_inverse=True
    )
    owner, label = np.divmod(pairs, rows.size)
    counts = np.bincount(owner)
    require_room((slices.size, counts.max(), width), f"The slices in {where}")
    if counts.max() == rows.size:
        return list(levels), modes
    order, starts = np.lexsort((first, owner)), np.cumsum(counts) - counts
    position = (np.arange(len(pairs)) - starts[owner])[np.argsort(order)]
    own = [[rows.cells[n] for n in part] for part in np.split(label[order], starts[1:])]
    by_position = replace(rows, cells=range(counts.max()), codes=position[pair_of])
    mode = rows_by_position(modes[1].name, modes[0], own)
    return [slices, by_position, *rest], (modes[0], mode, *modes[2:])


def with_text_labels(mode: Mode) -> Mode:
    """If it goes by position, the mode of all the slices' labels that are text, to check them."""
    if mode.labels is not None:
        return mode
    words = (w for own in mode.metadata.values() for w in own if isinstance(w, str) and w)
    return Mode(mode.name, tuple(dict.fromkeys(words)))


def check_three_modes(names: Sequence[str], where: str) -> None:
    if len(names) != 3:
        raise InputError(
            f"Ragged data have three modes (slices, rows and columns), and {where} has "
            f"{listed(names)}. Choose them with {option('modes')}."
        )


def long_slices(
    levels: Sequence[Column], numbers: np.ndarray, options: Options, where: str
) -> np.ndarray:
    """From a long table's `packed` keys. A row that a slice does not have is never made zero."""
    slices, rows, columns = levels
    array = np.full([key.size for key in levels], np.nan)
    if options.omits_zeros:
        array[slices.codes, rows.codes] = 0
    array[slices.codes, rows.codes, columns.codes] = numbers
    has = np.zeros((slices.size, columns.size), bool)
    has[slices.codes, columns.codes] = True
    for k, j in np.argwhere(~has)[: options.absent is None]:
        raise InputError(
            f"{where}: {slices.name} {as_text(slices.cells[k])!r} has no row for {columns.name} "
            f"{as_text(columns.cells[j])!r}, and the slices must share their columns. Check that "
            f"{option('modes')} has slices, rows and columns in that order, or say what the "
            f"omission means with {option('absent')}."
        )
    return array


def _check_columns(matrices: Sequence[Matrix]) -> None:
    """Against the commonest set of columns, so that the odd slice is the one named."""
    kinds = [(m.body.cells.shape[1], frozenset(map(as_text, m.columns or ()))) for m in matrices]
    usual = max(dict.fromkeys(kinds), key=kinds.count)
    for matrix, (width, labels) in zip(matrices, kinds, strict=True):
        if (width, labels) != usual:
            faults = {"lacks": usual[1] - labels, "adds": labels - usual[1]}
            words = [f"{verb} {listed(sorted(odd))}" for verb, odd in faults.items() if odd]
            raise InputError(
                f"The columns of {matrix.body.where} do not match those of "
                f"{matrices[kinds.index(usual)].body.where}: it "
                f"{' and '.join(words) or f'has {width}, not {usual[0]}'}. Give every slice the "
                "same columns, with empty cells where one was not measured."
            )
