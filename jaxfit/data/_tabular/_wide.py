"""The wide layout: a row a sample, named by its first columns, and then a column a variable."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular import _roles
from jaxfit.data._tabular._cells import is_missing, is_number, says_total
from jaxfit.data._tabular._columns import Column, coverage, distinct_rows, is_within
from jaxfit.data._tabular._ragged import check_three_modes, packed, with_text_labels
from jaxfit.data._tabular._table import Table, label_notices, other_column_notices

_BY_CHANCE = 1e-4  # how often a column of small counts may pass for metadata


class Wide(NamedTuple):
    """The `keys` are all the modes but the last, and the `variables` are that one's levels."""

    keys: list[Column]
    variables: list[Column]


def as_wide(table: Table, options: Options) -> Wide | None:
    """The role of each column, or `None` if the table is not wide.

    It is wide if two or more of its first columns tell the rows apart and fill at least half of
    their grid, and two or more columns of numbers follow them.
    """
    columns = _roles.without_row_names(table.columns)
    keys = [
        _roles.named_column(n, table.columns, "modes", table.where) for n in options.modes or ()
    ]
    keys = keys or _leading_keys(columns)
    if len(set(keys)) < 2 or not (options.modes or _span_a_grid(keys)):
        return None
    rest = _after_keys(columns, keys)
    # Numbers that describe a key's levels, such as each subject's age, come before the variables.
    variables = list(itertools.dropwhile(lambda c: any(_describes(c, key) for key in keys), rest))
    return Wide(keys, variables) if len(variables) >= 2 else None


def wide_tensor(table: Table, roles: Wide, options: Options) -> Tensor:
    """The tensor whose last mode has the variables. A sample with no row is missing."""
    keys, variables = roles
    numbers = table.numbers(variables)
    if says_total(variables[-1].name) and _sums_the_rest(numbers):
        variables, numbers = variables[:-1], numbers[:, :-1]
    levels = table.levels(keys)
    used = {*keys, *variables}
    others = [c for c in _roles.without_row_names(table.columns) if c not in used]
    modes = table.modes(levels, others)
    modes += (_variable_mode(table, variables, [mode.name for mode in modes]),)
    if options.ragged:
        check_three_modes([mode.name for mode in modes], table.where)
        levels, modes = packed(levels, modes, len(variables), table.where)
    shape = (*(key.size for key in levels), len(variables))
    require_room(shape, f"The tensor in {table.where}", f"Check {option('modes')}.")
    array = np.full(shape, np.nan)
    array[tuple(key.codes for key in levels)] = numbers
    notices = [
        *table.notices,
        *_layout_notices(Wide(levels, variables), options.ragged),
        *other_column_notices([c.name for c in others], modes),
        *label_notices(list(map(with_text_labels, modes[:-1])), options.sort),
    ]
    return Tensor(array, modes, tuple(notices))


def _leading_keys(columns: Sequence[Column]) -> list[Column]:
    """The fewest first columns that tell the rows apart, without identifiers and groupings."""
    keys: list[Column] = []
    for each in columns:
        rows = len(each.codes)
        if each.size == rows or each.blank.mean() > 0.5:
            if keys and each.is_numeric:
                return []  # the measurements have begun
        elif distinct_rows([*keys, each]) > (distinct_rows(keys) if keys else 1):
            keys = [*(key for key in keys if not is_within(key, each)), each]
            if distinct_rows(keys) == rows:
                return keys
    return []


def _span_a_grid(keys: Sequence[Column]) -> bool:
    """Measurements with a chance repeat, beside any two labels, fill half of a grid too."""
    recur = all(key.size < 0.7 * len(key.codes) for key in keys)
    return recur and coverage(keys) >= _roles.WELL_FILLED


def _after_keys(columns: Sequence[Column], keys: Sequence[Column]) -> list[Column]:
    """The columns of numbers after the last key or, if the keys come last, before the first."""
    places = [n for n, c in enumerate(columns) if c in keys] or [-1]
    after = [c for c in columns[max(places) + 1 :] if _holds_numbers(c)]
    return after or [c for c in columns[: min(places)] if _holds_numbers(c)]


def _describes(column: Column, key: Column) -> bool:
    """Whether a column is constant within each level of `key`, and hardly by chance."""
    rows = len(column.codes)
    two_agree = np.sum((np.bincount(column.codes) / rows) ** 2)
    return is_within(column, key) and bool(two_agree ** (rows - key.size) < _BY_CHANCE)


def _holds_numbers(column: Column) -> bool:
    """Any number counts, so that text among numbers is refused and its column is not dropped."""
    is_unmeasured = all(map(is_missing, column.cells)) and not column.blank.all()
    return is_unmeasured or any(map(is_number, column.cells))


def _sums_the_rest(numbers: np.ndarray) -> bool:
    return np.allclose(np.nansum(numbers[:, :-1], axis=1), numbers[:, -1], rtol=1e-3, atol=0)


def _variable_mode(table: Table, variables: Sequence[Column], taken: Sequence[str]) -> Mode:
    dialect = table.dialect.settled(cell for c in variables for cell in c.cells)
    labels: Any = dialect.labels([c.name for c in variables])
    label, count = Counter(labels).most_common(1)[0]
    if "" in labels or count > 1:
        fault = "a column with no name" if "" in labels else f"{count} columns called {label!r}"
        raise InputError(f"{table.where} has {fault}. Give each variable a name of its own.")
    return Mode("column" if "variable" in taken else "variable", tuple(labels))


def _layout_notices(roles: Wide, ragged: bool) -> Iterator[str]:
    keys, variables = roles
    yield (
        f"Read as a wide table: {listed(key.name for key in keys)} name each row, and the columns "
        f"from {variables[0].name!r} to {variables[-1].name!r} are the levels of the last mode."
    )
    if (share := coverage(keys)) < 1 and not ragged:
        rows = len(keys[0].codes)
        yield f"{round(rows / share) - rows:,} samples have no row, and count as missing."
    # A rare taxon is zero nearly everywhere, and says nothing by being so throughout a level.
    varied = [c for c in variables if 2 * np.bincount(c.codes).max() <= len(c.codes)]
    for key in keys:
        if fixed := [c.name for c in varied if is_within(c, key)]:
            yield (
                f"These variables never change within a level of {key.name!r}: {listed(fixed)}. "
                f"If they are not measurements, drop them with {option('exclude')}."
            )
