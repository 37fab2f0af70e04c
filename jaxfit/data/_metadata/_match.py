"""Which column of a table holds the labels of which mode. Position never decides."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import label_keys
from jaxfit._labelled._tensor import Mode, without_unit
from jaxfit.data._options import option
from jaxfit.data._tabular._cells import Dialect, as_text
from jaxfit.data._tabular._columns import Column, relabelled
from jaxfit.data._tabular._table import Table


@dataclass(frozen=True, eq=False)
class Match:
    """Level i of mode `n` has the label `key.cells[codes[i]]`, or none of them if that is -1.

    It `is_named` if the column is called as the mode is. Numbers alone may match by chance.
    """

    n: int
    column: Column
    key: Column
    codes: np.ndarray
    is_named: bool

    @property
    def count(self) -> int:
        return int(np.sum(self.codes >= 0))

    @property
    def is_exact(self) -> bool:
        """Whether the mode and the column have the same labels, no more and no fewer."""
        return self.count == len(self.codes) and len(set(self.codes.tolist())) == self.key.size

    @property
    def may_be_chance(self) -> bool:
        return self.column.is_numeric and not self.is_named


def matches(table: Table, modes: Sequence[Mode]) -> list[Match]:
    """The match of the column that labels the rows, if any does.

    A table of samples that are no mode has a match for each column that is called as a mode is.

    Raises:
        InputError: Two columns, or two modes, would do as well.
    """
    found = [match for column in table.columns for match in _matches(column, table, modes)]
    unique = [match for match in found if not match.key.repeats]
    if named := [match for match in unique if match.is_named]:
        return _best(named, table, modes)
    if worded := [match for match in unique if not match.may_be_chance]:
        return _best(worded, table, modes)
    if named := [match for match in found if match.is_named]:
        return named
    # Numbers that count the levels of a mode without labels would match those of another.
    all_labelled = all(mode.labels for mode in modes)
    likely = [m for m in unique if m.is_exact or (all_labelled and 2 * m.count >= len(m.codes))]
    return _best(likely, table, modes) if likely else []


def is_gap(value: Any) -> bool:
    """Whether metadata say nothing of a level."""
    return value == "" or value != value


def same_name(one: str, other: str) -> bool:
    return as_text(str(one)).casefold() == as_text(str(other)).casefold()


def _matches(column: Column, table: Table, modes: Sequence[Mode]) -> list[Match]:
    names = [(mode.name, without_unit(mode.name)) for mode in modes]
    named = [any(same_name(column.name, name) for name in both) for both in names]
    if column.repeats and not any(named):
        return []
    key = relabelled(column, table.dialect.annotations(column.cells))
    found = []
    for n, mode in enumerate(modes):
        if mode.labels is not None:
            own, given = _comparable(mode.labels, key.cells)
            place = {label: code for code, label in enumerate(given) if not is_gap(label)}
            codes = np.array([place.get(label, -1) for label in own])
            found.append(Match(n, column, key, codes, named[n]))
    return [match for match in found if match.count]


def _comparable(*sides: Sequence) -> list[list[Hashable]]:
    """One side may have the number 7.1 where the other, among words, has "7.10"."""
    has_numbers = [not isinstance(side[0], str) for side in sides]
    if not any(has_numbers):
        return label_keys(*(Mode("", tuple(map(as_text, side))) for side in sides))
    return [
        list(side) if has else _numbers(side) for side, has in zip(sides, has_numbers, strict=True)
    ]


def _numbers(labels: Sequence[str]) -> list[Hashable]:
    """As numbers where they are, unless two labels would then be the same."""
    read = {label: Dialect().labels([label])[0] for label in set(labels)}
    uses = Counter(read.values())
    return [read[label] if uses[read[label]] == 1 else label for label in labels]


def _best(found: Sequence[Match], table: Table, modes: Sequence[Mode]) -> list[Match]:
    """One match, or one for each of the modes that have the same names, as in a network."""
    found = [match for match in found if match.is_exact] or found
    found = [match for match in found if match.column in table.fields] or found
    best, *others = sorted(found, key=lambda match: -match.count)
    twins = [
        match
        for match in others
        if match.column is best.column and not best.column.is_numeric
        if set(modes[match.n].labels or ()) == set(modes[best.n].labels or ())
    ]
    for rival in (match for match in others if match not in twins):
        is_same = rival.n == best.n and np.array_equal(_rows(rival), _rows(best))
        if 2 * rival.count >= best.count and not is_same:
            one, other = (f"{m.column.name!r} to {modes[m.n].name!r}" for m in (best, rival))
            raise InputError(
                f"{table.where} could be joined by its column {one}, or by {other}. Give the "
                f"right column and its mode the same name, in the table or with {option('names')}."
            )
    return [best, *twins]


def _rows(match: Match) -> np.ndarray:
    first_rows = np.unique(match.key.codes, return_index=True)[1]
    return np.where(match.codes < 0, -1, first_rows[match.codes])
