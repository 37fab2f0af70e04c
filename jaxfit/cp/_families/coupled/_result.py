"""What `coupled` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._tensor import Mode
from jaxfit._table import Table, cell
from jaxfit.cp._divergence._finding import Block
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import column_lengths
from jaxfit.cp._problem._terms import full_tensor, unit_columns
from jaxfit.cp._problem._views import Views


@dataclass(frozen=True)
class ViewRecord:
    """What a result keeps of one view, beside the model.

    Attributes:
        axes: For each axis of the view, its mode among the result's.
        reads: Those modes in rising order, and any that holds only the view's weights.
        scale: The square root of its weight in the objective.
        error, shares, found: As in `View`.
    """

    name: str
    axes: tuple[int, ...]
    reads: tuple[int, ...]
    scale: float
    error: float
    shares: tuple[float, ...]
    found: tuple[bool, ...]


@dataclass(frozen=True, eq=False)
class View:
    """One view's own CP model.

    Attributes:
        weights: Each term's scale in the units of this view. The terms are in the result's order.
        factors: A (levels, rank) matrix for each of its axes, with unit columns.
        modes: The names and labels of those axes, on the levels of all the views.
        error: ‖view − model‖ / ‖view‖ over the observed entries.
        shares: Each term's sum of squares on those entries, over the view's.
        found: Whether each term stands above this view's noise.
    """

    weights: Float[np.ndarray, " rank"]
    factors: tuple[Float[np.ndarray, "levels rank"], ...] = field(repr=False)
    modes: tuple[Mode, ...] = field(repr=False)
    error: float
    shares: Float[np.ndarray, " rank"]
    found: tuple[bool, ...]

    def reconstruct(self) -> np.ndarray:
        """The model of this view, in its units and the order of its axes."""
        *leading, last = self.factors
        return full_tensor([*leading, last * self.weights])


@dataclass(frozen=True, eq=False)
class CoupledResult(Result):
    """One model of several views, and the verdict on it. `views` has each one's own part.

    The `modes` are the samples, any others that are shared, and then each view's own. The `error`,
    `sizes` and `weights` are those of the weighted views taken together. The `factors` have unit
    columns, but for the last mode of each view: its squared length is the share of the term that
    lies in that view.
    """

    records: tuple[ViewRecord, ...] = field(default=(), repr=False)

    _model: ClassVar[str] = "coupled"

    @property
    def views(self) -> dict[str, View]:
        return {record.name: self._view(record) for record in self.records}

    @property
    def shares(self) -> Table:
        """Each term's share of each view, and which views it is found in."""
        return self._shares()

    def _shares(self, names: Sequence[str] = ()) -> Table:
        header = ("term", *(record.name for record in self.records), "found in")
        rows = [
            (name, *(_percent(record.shares[r]) for record in self.records), self._place(r))
            for r, name in enumerate(names or map(str, range(self.rank)))
        ]
        explained = ("explained", *(_percent(1 - own.error**2) for own in self.records), "")
        note = (
            "A share is a term's sum of squares over the view's, on the observed entries. Shares "
            "add up to what is explained only if the terms are orthogonal. A term is found in a "
            "view if it adds more there than a term fitted to the view's noise would."
        )
        return Table(header, [*rows, explained], [note])

    def reconstruct(self) -> dict[str, np.ndarray]:  # type: ignore
        """The model of each view, on the levels of all the views."""
        return {name: view.reconstruct() for name, view in self.views.items()}

    def predict(self) -> dict[str, np.ndarray]:  # type: ignore
        return self.reconstruct()

    @property
    def _views(self) -> Views:
        return Views(tuple(record.reads for record in self.records))

    def _view_name(self, block: Block) -> str | None:
        return next((own.name for own in self.records if set(block.modes) <= set(own.reads)), None)

    def _remarks(self, r: int) -> list[str]:
        return ["only in a matrix, so not shown to be unique"] if r in self._loose_terms() else []

    def _loose_terms(self) -> list[int]:
        """The terms that are found in a matrix and in no tensor, if there are others to mix in."""
        diverging = self.limit.terms if self.limit else ()
        orders = [
            [len(own.reads) for own in self.records if own.found[r]] for r in range(self.rank)
        ]
        loose = [r for r, own in enumerate(orders) if set(own) == {2} and r not in diverging]
        return loose if np.count_nonzero(self.sizes) > 1 else []

    def _view(self, record: ViewRecord) -> View:
        weights = self.weights / record.scale * column_lengths(self.factors[record.reads[-1]])
        factors = unit_columns(self.factors[n] for n in record.axes)
        for n in set(record.reads) - set(record.axes):
            weights = np.where(self.factors[n][0] < 0, -weights, weights)
        # A term that has no part in this view has no loadings there either, as if it were dead.
        factors = [np.where(f.any(axis=0), f, len(f) ** -0.5) for f in factors]
        modes = tuple(self.modes[n] for n in record.axes)
        shares = np.array(record.shares)
        return View(weights, tuple(factors), modes, record.error, shares, record.found)

    def _place(self, r: int) -> str:
        if {"diverges", "cancels"} & set(self.cautions[r] if self.cautions else ()):
            return "cannot be told"
        names = [record.name for record in self.records if record.found[r]]
        if len(names) == len(self.records):
            return "all: common"
        if len(names) == 1:
            return f"{names[0]}: private"
        return ", ".join(names) or "none"


def _percent(share: float) -> str:
    return cell(share, "z.1%")
