"""Comparisons of jaxfit with the references. Each module has a `comparisons()` generator."""

from typing import NamedTuple


class Comparison(NamedTuple):
    """A measured difference and the most that it may be. NaN fails."""

    name: str
    difference: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance
