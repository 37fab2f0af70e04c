"""What `fit` returns."""

from dataclasses import dataclass, field
from html import escape

import numpy as np

from jaxfit._tensor import Mode
from jaxfit.cp._divergence._finding import Limit, Verdict
from jaxfit.cp._present._summary import summary
from jaxfit.cp._problem._contract import khatri_rao
from jaxfit.cp._problem._losses import LOSSES
from jaxfit.cp._search._options import Options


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
            Empty if that is not known, as in a result saved by jaxfit 0.1.0.
        scope: "global" where it is proved that a best fit exists, or that none does. That does not
            prove this solution to be the best. With "local", the verdict concerns only this one.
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

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    def reconstruct(self) -> np.ndarray:
        """The model as a full tensor, in the units of the data."""
        *leading, last = self.factors
        return (khatri_rao([f.T for f in leading]).T @ (last * self.weights).T).reshape(self.shape)

    def predict(self) -> np.ndarray:
        """The mean of each entry under the model, which is `reconstruct()` under most losses."""
        named = LOSSES.get(self.options.loss) if isinstance(self.options.loss, str) else None
        return self.reconstruct() if named is None else named().mean(self.reconstruct())

    def __str__(self) -> str:
        return "\n".join(summary(self))

    def _repr_html_(self) -> str:
        headline, *rest = map(escape, summary(self))
        return f"<p><strong>{headline}</strong></p>" + "".join(f"<p>{line}</p>" for line in rest)
