"""Which columns of a long table are its modes, and which holds its values."""

import re
from collections.abc import Callable, Sequence

from jaxfit._errors import InputError
from jaxfit.data._options import listed, option
from jaxfit.data._tabular._cells import counts_rows
from jaxfit.data._tabular._columns import Column, cells_by_level, coverage, distinct_rows, is_within

_Columns = Sequence[Column]

_INDEX_NAME = re.compile(r"|unnamed: \d+|\.\.\.1|index|__index_level_0__", re.IGNORECASE)
_MOST_TO_WEIGH = 12  # a table with more columns of numbers is not guessed at
WELL_FILLED = 0.5

LAYOUTS = (
    "A long table has a column for each of three or more modes, and one of values. For a wide "
    f"one, with a column a variable, give the columns that name its rows as {option('modes')} and "
    f"'wide' as {option('layout')}. For one matrix a sample, give the folder that holds the files, "
    "or the layout 'matrix' for a single one. For a feature table, add the table of its samples "
    f"as {option('metadata')}."
)


def is_index_name(name: str) -> bool:
    """Whether it is what R or pandas call a column of row names."""
    return bool(_INDEX_NAME.fullmatch(name))


def without_row_names(columns: _Columns) -> list[Column]:
    """Without the row names or numbers that R and pandas write before the data."""
    columns = list(columns)
    while len(columns) > 4 and is_index_name(columns[0].name):
        rest = [c for c in columns[1:] if c.repeats]
        # Joined data frames repeat their row numbers, but these are then no part of the grid.
        if columns[0].repeats and rest and distinct_rows(rest) < len(columns[0].codes):
            break
        del columns[0]
    return columns


def named_column(name: str, columns: _Columns, argument: str, where: str) -> Column:
    """The column that the user named, in any letter case."""
    found = [c for c in columns if c.name == name] or [
        c for c in columns if c.name.casefold() == str(name).strip().casefold()
    ]
    if len(found) != 1:
        raise InputError(
            f"{argument}: {where} has {'several columns' if found else 'no column'} called "
            f"{name!r}. Its columns are {listed((c.name for c in columns), 20)}."
        )
    return found[0]


def is_called_value(column: Column) -> bool:
    return column.name.casefold() in ("value", "values")


def evident_values(columns: _Columns, labels: Column | None) -> Column | None:
    """The column that is called "value", or the only one with numbers if the rest are a grid."""
    numeric = [c for c in columns if c.is_numeric and c is not labels]
    named = list(filter(is_called_value, columns))
    if len(named) == 1:
        return named[0]
    return numeric[0] if len(numeric) == 1 and not _spoilt_values(columns) else None


def inferred_values(
    columns: _Columns, labels: Column | None, modes: _Columns, where: str, omits_zeros: bool
) -> Column:
    """The column of numbers that leaves the others as a grid with one row to a cell."""
    numeric = [c for c in columns if c.is_numeric and c is not labels]
    if not numeric:
        raise InputError(
            f"{where} has no column of numbers among {listed(c.name for c in columns)}. Write the "
            "values as plain numbers, with no units."
        )
    if omits_zeros and not modes:  # there is no full grid to go by
        rows = len(columns[0].codes)
        numeric = _narrowed(numeric, lambda c: distinct_rows(_others(c, columns)) == rows)
        numeric = _narrowed(numeric, lambda c: c is columns[-1])
    can_weigh = not modes and len(numeric) <= _MOST_TO_WEIGH
    likely = _likely_values(numeric, columns) if can_weigh else numeric
    if len(likely) == 1:
        return likely[0]
    is_last = can_weigh and likely[-1] is columns[-1]
    if is_last and set(likely[:-1]) <= set(mode_columns(columns[:-1])):
        return likely[-1]
    raise InputError(
        f"{where} has several columns that could hold the values: "
        f"{listed(c.name for c in likely)}. Choose one with {option('variable')}. {LAYOUTS}"
    )


def mode_columns(columns: _Columns, fewest: int = 3) -> list[Column]:
    """The columns that span the grid, without remarks, groupings and other measurements."""
    kept = _pruned(columns, lambda c, rest: c.blank.mean() > 0.5 or _is_nested(c, rest), fewest)
    # A column that names combinations of others, such as each subject's day, outlives them. If
    # one of them had to be kept beside it, the grid is theirs.
    for name in (c for c in kept if any(is_within(o, c) and o.size < c.size for o in kept)):
        parts = [c for c in _others(name, columns) if is_within(c, name)]
        if len(columns) > fewest and distinct_rows(parts) == name.size:
            return mode_columns(_others(name, columns), fewest)
    lean = _pruned(kept, lambda c, _: not c.repeats, fewest)
    lean = _pruned(lean, lambda c, rest: distinct_rows(rest) == distinct_rows([c, *rest]), fewest)
    # In a sparse table a true mode can be redundant by chance.
    return lean if len(lean) < len(kept) and coverage(lean) >= WELL_FILLED else kept


def _pruned(
    columns: _Columns, is_spare: Callable[[Column, _Columns], bool], fewest: int
) -> list[Column]:
    """Drop spare columns, the most varied and the rightmost first, down to the `fewest`."""
    kept = list(columns)
    for each in sorted(columns, key=lambda c: c.size)[::-1]:
        rest = _others(each, kept)
        if len(rest) >= fewest and is_spare(each, rest):
            kept = rest
    return kept


def _others(one: Column, columns: _Columns) -> list[Column]:
    return [c for c in columns if c is not one]


def _is_nested(one: Column, others: _Columns) -> bool:
    """Whether a column is constant, or describes the levels of another."""
    parents = (c for c in others if c.repeats and c.size >= one.size)
    if one.size == 1 or any(distinct_rows([one, c]) == c.size for c in parents):
        return True
    # NA may be a gap in such a column, or else a level, which the grid then needs.
    if not one.gaps.any() or not any(c.repeats and cells_by_level(one, c) for c in others):
        return False
    return distinct_rows(others) == distinct_rows([one, *others])


def _grid_quality(values: Column, columns: _Columns) -> float:
    """1 if the other columns have each combination once, and less for gaps or repeats."""
    modes = mode_columns(_others(values, columns))
    if min(c.size for c in modes) == 1:
        return 0.0
    return coverage(modes) * distinct_rows(modes) / len(values.codes)


def _spoilt_values(columns: _Columns) -> list[Column]:
    """Text in the place of values, such as "12 mg", which must be refused and not made a mode."""
    texts = [c for c in columns if not c.is_numeric and not c.repeats]
    if len(columns) != 4 or not texts:
        return []
    return [c for c in texts if _grid_quality(c, columns) == 1]


def _likely_values(numeric: _Columns, columns: _Columns) -> list[Column]:
    quality = {c: _grid_quality(c, columns) for c in numeric}
    if (best := max(quality.values())) >= WELL_FILLED:
        likely = [c for c in numeric if quality[c] >= 0.99 * best]
    else:
        likely = _spoilt_values(columns) or _narrowed(
            numeric, lambda c: c.size > 2 and not c.repeats
        )
        likely = _narrowed(likely, lambda c: distinct_rows(_others(c, columns)) == len(c.codes))
    likely = _narrowed(likely, lambda c: c is not columns[0] or not counts_rows(c.cells))
    return _narrowed(likely, lambda c: len(columns) == 4 or not _is_nested(c, _others(c, columns)))


def _narrowed(columns: _Columns, keep: Callable[[Column], bool]) -> list[Column]:
    return [c for c in columns if keep(c)] or list(columns)
