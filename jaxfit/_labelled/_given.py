"""A model that another tool fitted, with what its file records of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from jaxfit._labelled._tensor import Mode


@dataclass(frozen=True, eq=False)
class GivenModel:
    """A CP model with no verdict. `cp.as_terms` and `init` take it.

    Attributes:
        weights, factors: As `cp.as_terms` gives them, with the terms in the file's order.
        modes: Their names and labels, as far as the file has them.
        source: Where it was found.
        constraints: Those that the file records, as keywords of `cp.fit` with the model's own
            modes by index: `nonnegative`, `orthogonal` and `fixed`. Empty if it does not say.
        unsupported: In words, the recorded constraints that `constraints` cannot express.
        converged: What the tool said of its own fit, if the file records that.
        iterations: How many it took, likewise.
        normalised: Whether the file says that each sample was normalised for the fit.
        notices: What the reader skipped or decided.
    """

    weights: np.ndarray
    factors: tuple[np.ndarray, ...] = field(repr=False)
    modes: tuple[Mode, ...] = field(repr=False)
    source: str = "the model"
    constraints: Mapping[str, Any] = field(default_factory=dict)
    unsupported: tuple[str, ...] = ()
    converged: bool | None = None
    iterations: int | None = None
    normalised: bool = False
    notices: tuple[str, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.weights)

    def _take(self, n: int, levels: Sequence[int]) -> Self:
        """With only these levels of mode `n`, in this order. Columns may lose their unit length."""
        factors = (*self.factors[:n], self.factors[n][list(levels)], *self.factors[n + 1 :])
        modes = (*self.modes[:n], self.modes[n].take(levels), *self.modes[n + 1 :])
        return replace(self, factors=factors, modes=modes)

    def _transposed(self, order: Sequence[int]) -> Self:
        constraints = dict(self.constraints)
        if "nonnegative" in constraints:
            constraints["nonnegative"] = tuple(sorted(map(order.index, constraints["nonnegative"])))
        for name in ("orthogonal", "samples"):
            if constraints.get(name) is not None:
                constraints[name] = order.index(constraints[name])
        for name in ("fixed", "smooth"):
            if constraints.get(name):
                constraints[name] = {order.index(n): own for n, own in constraints[name].items()}
        factors, modes = (tuple(each[n] for n in order) for each in (self.factors, self.modes))
        return replace(self, factors=factors, modes=modes, constraints=constraints)


@dataclass(frozen=True, eq=False)
class GivenParafac2(GivenModel):
    """A PARAFAC2 model. Its `factors` and `projections` are as in `cp.Parafac2Result`."""

    projections: tuple[np.ndarray, ...] = field(default=(), repr=False)

    def _take(self, n: int, levels: Sequence[int]) -> Self:
        projections = tuple(self.projections[k] for k in levels) if n == 0 else self.projections
        return replace(super()._take(n, levels), projections=projections)
