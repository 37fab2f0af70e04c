"""What the results that are tables have in common."""

import abc
import math
from collections.abc import Iterable

import numpy as np

from jaxfit._table import Table

# Plain numbers, with None where there is no value, since JSON has no NaN.
Numbers = tuple[float | None, ...]


class Tabular(abc.ABC):
    """Shows itself as its `table`, in a terminal and in a notebook."""

    @property
    @abc.abstractmethod
    def table(self) -> Table: ...

    def __str__(self) -> str:
        return str(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def plain(values: Iterable[float]) -> Numbers:
    return tuple(None if math.isnan(value) else float(value) for value in values)


def as_array(numbers: Numbers | tuple[Numbers, ...]) -> np.ndarray:
    """The inverse of `plain`."""
    return np.array(numbers, dtype=float)


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def in_words(verdict: str) -> str:
    return verdict.replace("_", " ")
