"""The wide layout: a row a sample, named by its first columns, and then a column a variable."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular import _roles
from jaxfit.data._tabular._cells import is_missing, is_number, says_total
from jaxfit.data._tabular._columns import Column, cells_by_level, coverage, distinct_rows, is_within
from jaxfit.data._tabular._ragged import check_three_modes, packed, with_text_labels
from jaxfit.data._tabular._repeats import without_repeats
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
    columns = table.fields
    keys = [
        _roles.named_column(n, table.columns, "modes", table.where) for n in options.modes or ()
    ]
    keys = keys or leading_keys(columns)
    if len(set(keys)) < 2 or not (options.modes or span_a_grid(keys)):
        return None
    rest = _after_keys(columns, keys)
    variables = _without_covariates(rest, keys) if rest else []
    return Wide(keys, variables) if len(variables) >= 2 else None


def wide_tensor(table: Table, roles: Wide, options: Options) -> Tensor:
    """The tensor whose last mode has the variables. A sample with no row is missing."""
    keys, variables = roles
    variables, numbers = without_totals(variables, table.numbers(variables))
    levels = table.levels(keys)
    used = {*keys, *variables}
    others = [c for c in table.fields if c not in used]
    modes = table.modes(levels, others)
    modes += (variable_mode(table, variables, [mode.name for mode in modes]),)
    table.record("wide", levels, variables, options)
    tensor = on_grid(levels, numbers, modes, options, table.where, table.row_name)
    notices = [
        *table.notices,
        *_layout_notices(Wide(levels, variables)),
        *tensor.notices,
        *other_column_notices([c.name for c in others], modes),
        *label_notices(list(map(with_text_labels, tensor.modes[:-1])), options.sort),
    ]
    return replace(tensor, notices=tuple(notices))


def without_totals(variables: list[Column], numbers: np.ndarray) -> tuple[list[Column], np.ndarray]:
    """Without a last column that is called a total, and is one."""
    sums = np.nansum(numbers[:, :-1], axis=1)
    if says_total(variables[-1].name) and np.allclose(sums, numbers[:, -1], rtol=1e-3, atol=0):
        return variables[:-1], numbers[:, :-1]
    return variables, numbers


def on_grid(
    levels: Sequence[Column],
    numbers: np.ndarray,
    modes: tuple[Mode, ...],
    options: Options,
    where: str,
    name: Callable[[int], str],
) -> Tensor:
    """The tensor with each sample's `numbers` where its `levels` say. `name` gives its name."""
    levels, numbers, notices = without_repeats(levels, numbers, options, where, name)
    if options.ragged:
        check_three_modes([mode.name for mode in modes], where)
        levels, modes = packed(levels, modes, numbers.shape[-1], where)
    grid = tuple(key.size for key in levels)
    require_room(grid + numbers.shape[1:], f"The tensor in {where}", f"Check {option('modes')}.")
    array = np.full(grid + numbers.shape[1:], np.nan)
    array[tuple(key.codes for key in levels)] = numbers
    if (absent := math.prod(grid) - len(numbers)) and not options.ragged:
        pairs = " and ".join(key.name for key in levels)
        notices.append(
            f"{absent:,} of the {math.prod(grid):,} combinations of {pairs} have no sample, and "
            "count as missing."
        )
    return Tensor(array, modes, tuple(notices))


def leading_keys(columns: Sequence[Column]) -> list[Column]:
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


def span_a_grid(keys: Sequence[Column]) -> bool:
    """Measurements with a chance repeat, beside any two labels, fill half of a grid too."""
    recur = all(key.size < 0.7 * len(key.codes) for key in keys)
    return recur and coverage(keys) >= _roles.WELL_FILLED


def _after_keys(columns: Sequence[Column], keys: Sequence[Column]) -> list[Column]:
    """The columns of numbers after the last key or, if the keys come last, before the first."""
    places = [n for n, c in enumerate(columns) if c in keys] or [-1]
    after = [c for c in columns[max(places) + 1 :] if holds_numbers(c)]
    return after or [c for c in columns[: min(places)] if holds_numbers(c)]


def _without_covariates(columns: Sequence[Column], keys: Sequence[Column]) -> list[Column]:
    """Without the numbers at either end that describe a key's levels, such as a subject's age."""
    middle = columns[len(columns) // 2]

    def is_covariate(column: Column) -> bool:
        reference = columns[-1] if column is middle else middle
        return any(_describes(column, key, reference) for key in keys)

    variables = list(itertools.dropwhile(is_covariate, columns))
    # At the end, two values are more likely a taxon that some subjects always carry.
    while len(variables) > 2 and variables[-1].size > 2 and is_covariate(variables[-1]):
        variables.pop()
    return variables


def _describes(column: Column, key: Column, variable: Column) -> bool:
    """Whether a column is constant within each level of `key`, gaps aside, and hardly by chance."""
    if column is variable or (cells := cells_by_level(column, key)) is None:
        return False
    known = np.ones(len(column.codes), bool) if is_within(column, key) else ~column.gaps
    repeats = known.sum() - len(np.unique(key.codes[known]))
    two_agree = np.sum((np.bincount(column.codes[known]) / known.sum()) ** 2)
    if two_agree**repeats < _BY_CHANCE:
        return True
    # Counts that agree by chance seldom differ from level to level as well. Where even that
    # could be chance, it tells if another `variable` never repeats.
    values = [cell for cell in cells if not is_missing(cell)]
    if len(set(values)) < len(values) or not repeats >= len(values) > 1:
        return False
    all_differ = math.prod(1 - n / len(values) for n in range(len(values)))
    chance = all_differ * float(len(values)) ** -int(repeats)
    return chance < 10 * _BY_CHANCE or variable.size == len(variable.codes)


def holds_numbers(column: Column) -> bool:
    """Any number counts, so that text among numbers is refused and its column is not dropped."""
    is_unmeasured = all(map(is_missing, column.cells)) and not column.blank.all()
    return is_unmeasured or any(map(is_number, column.cells))


def variable_mode(table: Table, variables: Sequence[Column], taken: Sequence[str]) -> Mode:
    dialect = table.dialect.settled(cell for c in variables for cell in c.cells)
    labels: Any = dialect.labels([c.name for c in variables])
    label, count = Counter(labels).most_common(1)[0]
    if "" in labels or count > 1:
        fault = "a column with no name" if "" in labels else f"{count} columns called {label!r}"
        raise InputError(f"{table.where} has {fault}. Give each variable a name of its own.")
    return Mode("column" if "variable" in taken else "variable", tuple(labels))


def _layout_notices(roles: Wide) -> Iterator[str]:
    keys, variables = roles
    yield (
        f"Read as a wide table: {listed(key.name for key in keys)} name each row, and the columns "
        f"from {variables[0].name!r} to {variables[-1].name!r} are the levels of the last mode."
    )
    # A rare taxon is zero nearly everywhere, and says nothing by being so throughout a level.
    # The first variable is where a covariate would stand, so it is looked at in any case.
    varied = [
        c for c in variables if c is variables[0] or 2 * np.bincount(c.codes).max() <= len(c.codes)
    ]
    for key in keys:
        if fixed := [c.name for c in varied if cells_by_level(c, key)]:
            yield (
                f"These variables never change within a level of {key.name!r}: {listed(fixed)}. "
                f"If they are not measurements, drop them with {option('exclude')}."
            )
