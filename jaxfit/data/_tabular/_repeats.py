"""Rows that fall in the same cell: refused, or combined as the user asks."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._amend import holds_code
from jaxfit.data._options import Options, option
from jaxfit.data._tabular._cells import as_text
from jaxfit.data._tabular._columns import Column, row_keys


def without_repeats(
    levels: Sequence[Column],
    numbers: np.ndarray,
    options: Options,
    where: str,
    name: Callable[[int], str],
) -> tuple[list[Column], np.ndarray, list[str]]:
    """The keys and the `numbers` with one row for each place, and a notice if any were combined.

    `name` says what a refusal calls a row. Missing values count towards neither sum nor mean.
    """
    _, first, place, counts = np.unique(
        row_keys(levels), return_index=True, return_inverse=True, return_counts=True
    )
    later = np.flatnonzero(first[place] != np.arange(len(place)))
    if not later.size:
        return list(levels), numbers, []
    if options.repeats is None:
        row = int(later[0])
        cell = ", ".join(f"{key.name} = {as_text(key.cells[key.codes[row]])}" for key in levels)
        raise InputError(
            f"{where}: {name(row)} repeats {name(int(first[place[row]]))} ({cell}). Combine such "
            f"repeats by giving 'mean' or 'sum' as {option('repeats')}, delete them, or add a "
            "mode that numbers replicates."
        )
    rows = np.flatnonzero(counts[place] > 1)
    places, group = np.unique(place[rows], return_inverse=True)
    combined = numbers.copy()
    combined[first[places]] = _combined(numbers[rows], group, options)
    kept = np.sort(first)
    notice = (
        f"Repeats of the same {' and '.join(key.name for key in levels)} were replaced by their "
        f"{options.repeats}: {len(rows):,} became {len(places):,}."
    )
    return [replace(key, codes=key.codes[kept]) for key in levels], combined[kept], [notice]


def _combined(numbers: np.ndarray, group: np.ndarray, options: Options) -> np.ndarray:
    # A code for missing values would no longer be known once it was added to something.
    known = ~np.isnan(numbers)
    for code in options.missing_numbers:
        known &= ~holds_code(numbers, code)
    sums, counts = np.zeros((2, group.max() + 1, *numbers.shape[1:]))
    np.add.at(sums, group, np.where(known, numbers, 0))
    np.add.at(counts, group, known)
    divisor = np.maximum(counts, 1) if options.repeats == "mean" else 1
    return np.where(counts > 0, sums / divisor, np.nan)
