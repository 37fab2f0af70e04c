"""Giving a mode the columns of a table as its metadata, level by level through their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Labels, Mode
from jaxfit.data._metadata._match import Match, matches, same_name
from jaxfit.data._options import listed, option
from jaxfit.data._tabular._cells import as_text
from jaxfit.data._tabular._columns import Column
from jaxfit.data._tabular._table import Table

_EXAMPLES = 3


def joined(tensor: Any, table: Table) -> Any:
    """`tensor` with the table's columns as metadata, and notices of what did not match."""
    modes, notices = joined_modes(tensor.modes, table)
    return replace(tensor, modes=modes, notices=(*tensor.notices, *notices))


def joined_modes(modes: Sequence[Mode], table: Table) -> tuple[tuple[Mode, ...], list[str]]:
    """The modes with the table's columns as metadata, and the notices."""
    found = matches(table, modes)
    if not found:
        raise _no_match(table, modes)
    keys = [match.column for match in found]
    others = [c for c in table.columns if c.name and c not in keys]
    new, notices, used = list(modes), list(table.notices), set()
    for match in found:
        mode = modes[match.n]
        metadata = {c.name: cells for c in others if (cells := _by_level(c, match, table))}
        new[match.n] = replace(mode, metadata={**mode.metadata, **metadata})
        notices.append(" ".join(_account(match, mode, list(metadata), table)))
        used |= set(metadata)
    if unused := [c.name for c in others if c.name not in used]:
        notices.append(
            f"{table.where}: these columns vary within a level of {listed(c.name for c in keys)}, "
            f"and were left out: {listed(unused)}."
        )
    return tuple(new), notices


def has_column(table: Table, name: str) -> bool:
    return any(same_name(column.name, name) for column in table.columns)


def _by_level(column: Column, match: Match, table: Table) -> Labels | None:
    """The column's value for each level, or `None` if a label's rows disagree, as visits do."""
    key = match.key
    is_used = np.isin(key.codes, match.codes)
    known = is_used & ~column.gaps
    by_label = np.zeros(key.size, int)
    for rows in (is_used, known):  # a gap gives way to a value in another of the label's rows
        by_label[key.codes[rows]] = column.codes[rows]
    for row in np.flatnonzero(known & (by_label[key.codes] != column.codes))[:1].tolist():
        if key.repeats or (match.is_named and _is_of_samples(table, match)):
            return None
        label = as_text(key.cells[int(key.codes[row])])
        raise InputError(
            f"{table.place(row, column)}: {label!r} has another row, with a different value here. "
            "Keep one row for each label."
        )
    cells = ["" if code < 0 else column.cells[int(by_label[code])] for code in match.codes]
    return table.dialect.annotations(cells)


def _is_of_samples(table: Table, match: Match) -> bool:
    """Whether another column comes first and names each row, so that the key may repeat."""
    first = table.columns[0]
    return first is not match.column and first.size == len(first.codes)


def _account(match: Match, mode: Mode, names: Sequence[str], table: Table) -> Iterator[str]:
    key, added = match.key, f", and gives {listed(names)}" if names else ""
    yield f"{table.where} was joined to {mode.name!r} by its column {key.name!r}{added}."
    if lacking := [mode.label(level) for level in np.flatnonzero(match.codes < 0).tolist()]:
        share = f"{len(lacking):,} of the {len(match.codes):,}"
        yield f"It has no row for {share} levels: {listed(lacking, _EXAMPLES)}."
    if spare := np.setdiff1d(np.arange(key.size), match.codes).tolist():
        labels = listed((as_text(key.cells[code]) for code in spare), _EXAMPLES)
        yield f"The data lack {len(spare):,} of its {key.size:,} labels: {labels}."
    if replaced := [name for name in names if name in mode.metadata]:
        yield f"It replaces what the source had as {listed(replaced)}."


def _no_match(table: Table, modes: Sequence[Mode]) -> InputError:
    def start(mode: Mode) -> str:
        labels = [mode.label(level) for level in range(len(mode.labels or ()))]
        return f"{mode.name} has {listed(labels, _EXAMPLES) or 'no labels'}"

    column = next((c for c in table.fields if not c.repeats), table.columns[0])
    return InputError(
        f"{table.where} cannot be joined, since none of its columns holds the labels of a mode. "
        f"Its column {column.name!r} has {listed(map(as_text, column.cells), _EXAMPLES)}, while "
        f"{'; '.join(map(start, modes))}. Spell them alike, or give labels with "
        f"{option('labels')}. If the labels are numbers, call their column as the mode is called."
    )
