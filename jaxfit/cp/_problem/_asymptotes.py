"""The entries whose loss has an asymptote, and the problem that is left once some are separated."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._problem._contract import slice_sums
from jaxfit.cp._problem._losses._deviance import Deviance
from jaxfit.cp._problem._losses._saturate import saturate
from jaxfit.cp._problem._problem import Problem

Cells = Float[np.ndarray, "*levels"]


@dataclass(frozen=True)
class Asymptotes:
    """What the data of a `problem` say of where each entry's loss is least.

    Attributes:
        weights: Each entry's, without the padding. Zero where it is missing.
        escapes: ±1 where the loss falls for ever as m goes to ±∞, and otherwise 0.
        infima: Each entry's part of the objective, where its loss is least.
        unit: The m that a value of 1 in the model stands for.
    """

    problem: Problem
    weights: Cells
    escapes: Cells
    infima: Cells
    unit: float

    @classmethod
    def of(cls, problem: Problem, shape: tuple[int, ...]) -> "Asymptotes | None":
        """None if no entry can run off."""
        loss = problem.loss
        if loss.coercive or not isinstance(loss, Deviance):
            return None
        cells = problem.entries.cells(shape)
        if cells is None:
            return None
        x, weights = cells.x, cells.weights
        seen, escapes, infima = weights > 0, np.zeros(shape), np.zeros(shape)
        best = saturate(loss.loss, x[seen])
        escapes[seen] = best.escapes
        infima[seen] = weights[seen] * (best.least - loss.least) / loss.null
        return cls(problem, weights, escapes, infima, float(loss.unit)) if escapes.any() else None

    def without(self, separated: Bool[np.ndarray, "*levels"]) -> tuple[Problem, float]:
        """The problem on the other entries, and what these add to it once they have run off."""
        cells, kept = self.problem.entries.cells(separated.shape), self.weights * ~separated
        assert cells is not None
        problem = replace(
            self.problem,
            observations=cells.reweighted(kept),
            present=np.concatenate(slice_sums(kept))[:, None] > 0,
            fully_observed=False,
        )
        return problem, float(self.infima[separated].sum())
