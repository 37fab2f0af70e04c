"""What the results that are tables have in common."""

import abc
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxfit._labelled._tensor import Mode
from jaxfit._table import Cell, Table
from jaxfit._table import cell as cell

# Plain numbers, with None where there is no value, since JSON has no NaN.
Numbers = tuple[float | None, ...]
Metadata = Mapping[str, tuple[str | float | None, ...]]


class Tabular(abc.ABC):
    """Shows itself as its `table`, in a terminal and in a notebook."""

    @property
    @abc.abstractmethod
    def table(self) -> Table: ...

    def to_frame(self) -> Any:
        """The table as a pandas data frame, with its numbers in full."""
        return self.table.to_frame()

    def __str__(self) -> str:
        return str(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def plain(values: Iterable[float]) -> Numbers:
    return tuple(None if math.isnan(value) else float(value) for value in values)


def as_array(numbers: Numbers | tuple[Numbers, ...]) -> np.ndarray:
    """The inverse of `plain`."""
    return np.array(numbers, dtype=float)


def plain_metadata(mode: Mode) -> Metadata:
    return {
        name: tuple(value if isinstance(value, str) else plain([value])[0] for value in values)
        for name, values in mode.metadata.items()
    }


def metadata_cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return value
    return Cell("" if value is None else f"{value:.15g}", value)


def term_names(rank: int) -> tuple[str, ...]:
    return tuple(f"term {r}" for r in range(rank))


def sample_table(samples: Any, columns: Sequence[str], rows: Iterable[Numbers]) -> Table:
    """A row of numbers for each of `samples.labels`, and then its `samples.metadata`."""
    cells = [
        (label, *(cell(value, "z.4g") for value in row), *map(metadata_cell, about))
        for label, row, *about in zip(samples.labels, rows, *samples.metadata.values(), strict=True)
    ]
    return Table((samples.mode, *columns, *samples.metadata), cells, samples.notes)


def in_words(verdict: str) -> str:
    return verdict.replace("_", " ")
