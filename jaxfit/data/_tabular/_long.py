"""The long layout: a column for each mode, and one of values."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Tensor
from jaxfit.data._entries import with_zeros
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular import _roles
from jaxfit.data._tabular._columns import Column, ascending, coverage, distinct_rows
from jaxfit.data._tabular._ragged import check_three_modes, long_slices, packed, with_text_labels
from jaxfit.data._tabular._repeats import without_repeats
from jaxfit.data._tabular._table import Table, label_notices, other_column_notices

_MOST_TO_COMBINE = 12  # columns, whose every subset is tried as a grid


class Long(NamedTuple):
    """The `keys`, which are the modes, the `values`, and whether the latter were `inferred`."""

    keys: list[Column]
    values: Column
    inferred: bool


def as_long(table: Table, options: Options) -> Long:
    """The role of each column.

    Raises:
        InputError: The table is not long, or does not show which column holds its values.
    """
    where, columns = table.where, table.columns
    chosen = [_roles.named_column(name, columns, "modes", where) for name in options.modes or ()]
    values = None
    if options.variable is not None:
        values = _roles.named_column(options.variable, columns, "variable", where)
    free = [c for c in table.fields if c not in chosen and c is not values]
    fewest = 2 if options.view else 3
    _require_enough(table, chosen, free, values, fewest)
    labels = columns[0] if table.row_labels else None
    values = values or _roles.evident_values(free, labels)
    inferred = values is None
    values = values or _roles.inferred_values(free, labels, chosen, where, options.omits_zeros)
    rest = [c for c in free if c is not values]
    keys = chosen or _roles.mode_columns(rest, fewest)
    if options.ragged:
        check_three_modes([key.name for key in keys], where)
    if not (options.omits_zeros or (options.ragged and chosen)):
        _require_a_grid(keys, [] if chosen else rest, table, inferred)
    return Long(keys, values, inferred)


def long_tensor(table: Table, roles: Long, options: Options) -> Tensor | SparseTensor:
    """The tensor with each row's value in its cell. A cell with no row is missing, or zero."""
    numbers = table.numbers([roles.values])[:, 0]
    levels = table.levels(roles.keys)
    levels = list(map(ascending, levels)) if options.omits_zeros else levels
    others = [c for c in table.columns if c is not roles.values and c not in roles.keys]
    modes, shape = table.modes(levels, others), tuple(key.size for key in levels)
    levels, numbers, repeated = without_repeats(
        levels, numbers, options, table.where, table.row_name
    )
    notices = [*table.notices, *repeated]
    table.record("long", levels, [roles.values], options)
    options.settle("variable", repr(roles.values.name))
    if math.prod(shape) > len(numbers):
        options.settle("absent", options.absent or "missing")
    if roles.inferred and (roles.values is not table.columns[-1] or options.omits_zeros):
        notices.append(f"The values were taken from column {roles.values.name!r}.")
    if not options.modes:
        named = [c.name for c in table.fields if c in others]
        notices += other_column_notices(named, modes)
    if options.ragged:
        levels, modes = packed(levels, modes, shape[-1], table.where)
        array = long_slices(levels, numbers, options, table.where)
        if absent := distinct_rows(levels[:2]) * shape[-1] - len(numbers):
            meaning = "zero" if options.omits_zeros else "missing"
            notices.append(f"{absent:,} cells of the slices have no row, and count as {meaning}.")
        notices += label_notices(list(map(with_text_labels, modes)), options.sort)
        return Tensor(array, modes, tuple(notices))
    if absent := math.prod(shape) - len(numbers):
        meaning = "zero." if options.omits_zeros else "missing."
        hint = "" if options.absent else f" If they are zeros, set {option('absent')} to zero."
        notices.append(
            f"{absent:,} of {math.prod(shape):,} cells have no row, and count as {meaning}{hint}"
        )
    notices += label_notices(modes, options.sort)
    indices = np.column_stack([key.codes for key in levels])
    if options.omits_zeros:
        entries = SparseTensor(indices, numbers, shape, modes, tuple(notices))
        return with_zeros(entries, table.where, options)
    array = np.full(shape, np.nan)
    array[tuple(indices.T)] = numbers
    return Tensor(array, modes, tuple(notices))


def _require_enough(
    table: Table, chosen: list[Column], free: list[Column], values: Column | None, fewest: int
) -> None:
    if chosen and (len(set(chosen)) < max(fewest, len(chosen)) or values in chosen):
        raise InputError("modes must name three or more different columns, besides the values.")
    if len(chosen) + len(free) + (values is not None) <= fewest or not (free or values):
        names = listed(c.name for c in table.columns)
        raise InputError(f"{table.where} has too few columns: {names}. {_roles.LAYOUTS}")


def _require_a_grid(keys: list[Column], rest: list[Column], table: Table, inferred: bool) -> None:
    names = listed(key.name for key in keys)
    if coverage(keys) < _roles.WELL_FILLED and (full := _full_grid(rest)):
        raise InputError(
            f"{table.where} would be mostly missing with the modes {names}, and is a full grid "
            f"with {listed(c.name for c in full)}. Choose with {option('modes')}."
        )
    remedy = (
        f"Check that all of {names} are modes, and choose them with {option('modes')}. If the "
        f"table omits zeros, set {option('absent')} to zero, and it stays sparse."
    )
    require_room([key.size for key in keys], f"The tensor in {table.where}", remedy)
    for key in keys:
        if inferred and key.size > 0.8 * len(key.codes):
            raise InputError(
                f"{table.where} does not look like a long table: column {key.name!r} has a new "
                f"label in nearly every row. {_roles.LAYOUTS} If it is long, name its column of "
                f"values with {option('variable')}."
            )


def _full_grid(columns: Sequence[Column]) -> tuple[Column, ...]:
    """Three or more columns that have each combination of their levels exactly once."""
    varied = [c for c in columns if c.size > 1][:_MOST_TO_COMBINE]
    for count in range(3, len(varied) + 1):
        for some in itertools.combinations(varied, count):
            rows = len(some[0].codes)
            if math.prod(c.size for c in some) == rows and distinct_rows(some) == rows:
                return some
    return ()
