"""What `fit` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import check_holdable, checked_entries
from jaxfit._labelled._tensor import Mode, mode_index
from jaxfit._table import Table
from jaxfit.cp._divergence._finding import Block, Limit, Verdict, blocks_of
from jaxfit.cp._present._blocks import finite_blocks
from jaxfit.cp._present._cautions import Grounds
from jaxfit.cp._present._ridge_path import RidgePath
from jaxfit.cp._present._summary import summary
from jaxfit.cp._problem._terms import full_tensor
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search._options import Options
from jaxfit.cp._smooth._positions import positions_asked
from jaxfit.cp._smooth._splines import Splines


@dataclass(frozen=True, eq=False)
class Result:
    """A fitted model and the verdict on it.

    Attributes:
        verdict: Whether the best solution that the starts found is an optimum.
        weights: Each term's scale in the units of the data, falling. Zero for a dead term.
        factors: A (levels, rank) matrix for each mode, with unit columns. Fixed factors are as
            given, and then the terms keep their order.
        error: ‖x − model‖ / ‖x‖ over the observed entries, each divided by its `noise`. Under
            another loss, the square root of the share of the null deviance that is left.
        sizes: Each term's norm divided by ‖x‖.
        limit: For `no_optimum`, the law that the error follows as the terms grow.
        reason: The evidence for the verdict, in words.
        agreeing: How many starts led to this solution.
        options: What was asked for.
        modes: The names and labels of the data's modes.
        notices: Anything else that the user should know.
        missing_levels: For each mode, the indices of the levels that have no observed entry.
            Empty if that is not known, as in a result saved in format 1.
        scope: "global" where it is proved that a best fit exists, or that none does. That does not
            prove this solution to be the best. With "local", the verdict concerns only this one.
        outliers: Under "huber", the entries that miss the model by more than its noise can explain,
            worst first, as a row of indices each. Otherwise None.
        null_deviance: Under a loss other than squares, the deviance of the null model. The fit's
            own is this times the square of `error`.
        cautions: For each term, the reasons not to read it: "diverges", "dead", "cancels",
            "extrapolated" or "one_sample". None in a result that was saved without them.
        grounds: For each term, the figures behind its cautions, and its unsupported scores.
        limit_factors: Where the model returned is another solution than the one that has the limit,
            that one's factors within the same size, for x / ‖x‖. Otherwise None.
        ridge_path: With `ridge="auto"`, the evidence on each ridge that was tried.
    """

    verdict: Verdict
    weights: np.ndarray
    factors: tuple[np.ndarray, ...] = field(repr=False)
    error: float
    sizes: np.ndarray
    limit: Limit | None
    reason: str = field(repr=False)
    agreeing: int
    options: Options = field(repr=False)
    modes: tuple[Mode, ...] = field(repr=False)
    notices: tuple[str, ...] = field(repr=False)
    missing_levels: tuple[tuple[int, ...], ...] = field(default=(), repr=False)
    scope: str = "local"
    outliers: np.ndarray | None = field(default=None, repr=False)
    null_deviance: float | None = field(default=None, repr=False)
    cautions: tuple[tuple[str, ...], ...] | None = field(default=None, kw_only=True)
    grounds: tuple[Grounds, ...] | None = field(default=None, repr=False, kw_only=True)
    limit_factors: tuple[np.ndarray, ...] | None = field(default=None, repr=False, kw_only=True)
    ridge_path: RidgePath | None = field(default=None, repr=False, kw_only=True)

    _model: ClassVar[str] = "cp"  # The `model` of the families that give this kind of result.

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    @property
    def readable(self) -> tuple[bool, ...] | None:
        """For each term, whether it has no caution."""
        return None if self.cautions is None else tuple(not own for own in self.cautions)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The sum of each group of terms that cancel: those of the limit, then the finite ones."""
        return (*(blocks_of(self.limit) if self.limit else ()), *finite_blocks(self))

    def reconstruct(self, at: Any = None) -> np.ndarray:
        """The model as a full tensor, or only `at` some entries, given as a row of indices each."""
        *leading, last = self.factors
        if at is None:
            check_holdable(self.shape)
            return full_tensor([*leading, last * self.weights])
        columns = zip(self.factors, checked_entries(at, self.shape).T, strict=True)
        return math.prod(factor[levels] for factor, levels in columns) @ self.weights

    def predict(self, at: Any = None) -> np.ndarray:
        """The mean of each entry under the model, which is `reconstruct()` under most losses."""
        kind, values = self.options.loss_kind, self.reconstruct(at)
        return kind().mean(values) if kind.linked else values

    def curves(self, mode: int | str, at: Any) -> np.ndarray:
        """A smooth mode's loadings `at` any positions in its range, as positions × terms.

        At the mode's own labels they are its factor. A mode of dates takes dates.
        """
        n = mode_index("mode", mode, self.modes)
        return self._curves(n, self.factors[n], at)

    def _read_at(self, factors: Sequence[np.ndarray], modes: Sequence[Mode]) -> list[np.ndarray]:
        """Multiples of this model's `factors`, with the smooth ones at the labels of `modes`."""
        read = list(factors)
        for n in self.options.smooth or ():
            if modes[n] != self.modes[n]:
                read[n] = self._curves(n, factors[n], modes[n].labels)
        return read

    def _curves(self, n: int, columns: np.ndarray, at: Any) -> np.ndarray:
        curves = self._splines(n).through(columns, positions_asked(self.modes[n], at))
        # Rounding can take a curve that rests on zero below it.
        return np.maximum(curves, 0) if n in self.options.nonnegative else curves

    def _splines(self, n: int) -> Splines:
        name, smooth = self.modes[n].name, self.options.smooth or {}
        if n not in smooth:
            raise InputError(
                f"{name} was not fitted as smooth, so it has loadings only at its own levels: "
                f"result.factors[{n}]. For curves, refit with smooth={{{n}: 'auto'}}."
            )
        return Splines.along(self.modes[n], len(self.factors[n]), smooth[n])

    @property
    def _views(self) -> Views:
        return Views.whole(len(self.factors))

    def _view_name(self, block: Block) -> str | None:
        """That of the view in which the block lies, if there are several."""
        return None

    def _shares(self, names: Sequence[str] = ()) -> Table | None:
        """Each term's share of each view, if there are several."""
        return None

    def _remarks(self, r: int) -> list[str]:
        """What its kind of model adds to the reading of term r."""
        return []

    def _inner(self) -> "Result":
        """The CP model that the solvers fitted, for tables and figures that all models share."""
        return self

    def __str__(self) -> str:
        return str(summary(self))

    def _repr_html_(self) -> str:
        return summary(self)._repr_html_()
