"""What an audit found, and how it reads."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxfit._table import Table
from jaxfit.optim._units import Units

RULED = 0.1  # A larger share calls for advice.
UNCHANGED = 0.01  # Training counts as unchanged while its steps move by less than this.


class Leaf(NamedTuple):
    """One array of parameters.

    `share` is epsilon's share of its step, as the median over the run, or NaN if it never
    moved. `gradient` is a root mean square. `underflow` is the part of the nonzero gradient
    whose square is too small for `dtype`. `unchanged` is the range of c over which its steps
    stay within 1%.
    """

    dtype: str
    share: float
    gradient: float
    underflow: float
    unchanged: tuple[float, float]


@dataclass(frozen=True)
class Audit:
    """How the scale of the loss bears on one training run. Print it for a table.

    `ruled` names the `leaves` whose share is above 0.1. The remedy is `settings`, keywords to
    give the factory, or else `loss_scale`, a factor for the loss; they are empty and 1 if there
    is none. `drift` is the relative change in the summed steps at each of `scales`, and
    `unchanged` is the range of them in which it stays within 1%. If no step was taken, `drift`
    is NaN and the range is 1 alone.
    """

    units: Units
    leaves: dict[str, Leaf]
    ruled: tuple[str, ...]
    settings: dict[str, Any]
    loss_scale: float
    unchanged: tuple[float, float]
    scales: np.ndarray
    drift: np.ndarray
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return str(self._table())

    def to_frame(self) -> Any:
        """The `leaves` as a pandas data frame."""
        import pandas

        return pandas.DataFrame(list(self.leaves.values()), pandas.Index(self.leaves, name="leaf"))

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self) -> Table:
        rows = [self._row(name, leaf) for name, leaf in self.leaves.items()]
        header = ["leaf", "dtype", "gradient", "epsilon's share", "underflow", "unchanged for c"]
        overall = (
            f"Training on c times the loss is unchanged to 1% for c: {self._span(self.unchanged)}."
        )
        measured = np.isfinite(self.drift).any()
        return Table(header, rows, [overall, *self.notes] if measured else list(self.notes))

    def _row(self, name: str, leaf: Leaf) -> list[str]:
        share = "no step" if np.isnan(leaf.share) else f"{leaf.share:z.2f}"
        share += " *" if name in self.ruled else ""
        gradient, underflow = f"{leaf.gradient:.1e}", f"{leaf.underflow:.0%}"
        return [name, leaf.dtype, gradient, share, underflow, self._span(leaf.unchanged)]

    def _span(self, span: tuple[float, float]) -> str:
        low, high = span
        if low == high:
            return "1 only"
        start = f"{low:.2g} or less" if low == self.scales[0] else f"{low:.2g}"
        return f"{start} to {high:.2g}" + (" or more" if high == self.scales[-1] else "")


def some(names: list[str]) -> str:
    """The first few names, for a sentence."""
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
