"""The ways to rescale a term's levels that leave its observed entries almost as they are."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import eigh, orth

from jaxfit.cp._problem._blocks import diagonal, stack_blocks
from jaxfit.cp._problem._hessian import Hessian
from jaxfit.cp._problem._model import Model, spans, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._solvers._newton._region import rows_of
from jaxfit.cp._tolerances import LIVE_LEVEL

MOST_SCALINGS = 6


@dataclass(frozen=True)
class Scalings:
    """One term's gentlest scalings, apart from those of whole columns.

    Attributes:
        live: The rows that may move, and carry a share of the term's observed entries.
        shares: Each row's loading, on a scale where its square is that share.
        costs: Rising. About the share of the squares of the observed entries that each disturbs.
        directions: Each as a unit step in the `shares`.
        of_columns: The same for the scalings of whole columns.
    """

    term: int
    live: Bool[np.ndarray, " rows"]
    shares: Float[np.ndarray, " rows"]
    costs: Float[np.ndarray, " scalings"]
    directions: Float[np.ndarray, "rows scalings"]
    of_columns: Float[np.ndarray, "rows free"]

    @property
    def powers(self) -> Float[np.ndarray, "rows scalings"]:
        """The power of t by which each scaling multiplies each row."""
        return self.directions / np.where(self.live, self.shares, np.inf)[:, None]

    def first(self, count: int) -> "Scalings":
        return replace(self, costs=self.costs[:count], directions=self.directions[:, :count])


def exposure(sensitivity: Hessian) -> Float[np.ndarray, "rows rank"]:
    """The norm of the observed entries that each loading multiplies."""
    return np.sqrt(diagonal(stack_blocks(sensitivity.blocks, sensitivity.shape)) / 2)


def scalings(problem: Problem, model: Model, sensitivity: Hessian, term: int) -> Scalings:
    """The lowest eigenvectors of the term's own part of the `sensitivity`, with a unit diagonal."""
    shape, fixed = model.shape, problem.constraints.fixed
    movable = [n for n in range(len(shape)) if n not in fixed]
    exposed, where = exposure(sensitivity)[:, term], spans(shape)
    shares = stack(model)[:, term] * exposed
    shares /= np.linalg.norm(shares[where[0]])
    live = rows_of(movable, shape)[:, 0] & (np.abs(shares) > LIVE_LEVEL)
    matrix = np.zeros((len(live), len(live)))
    for n, m in combinations(movable, 2):
        matrix[where[n], where[m]] = sensitivity.coupling(n, m)[:, term, term] / 2
    matrix = (matrix + matrix.T)[np.ix_(live, live)] / np.outer(exposed[live], exposed[live])
    columns = np.hstack([rows_of([n], shape) for n in movable]) * (shares * live)[:, None]
    of_columns = columns @ problem.views.scalings(movable).T
    if problem.views.are_several:  # Their modes hold unequal shares of the term.
        of_columns = orth(unit_columns([of_columns])[0])
    matrix += np.eye(len(matrix)) + of_columns[live] @ of_columns[live].T
    count = min(MOST_SCALINGS + 1, len(matrix))
    directions = np.zeros((len(live), count))
    costs, directions[live] = eigh(matrix, subset_by_index=(0, count - 1))
    return Scalings(term, live, shares, costs, directions, of_columns)


def rescaled(model: Model, term: int, by: Float[np.ndarray, " rows"]) -> Model:
    point = np.array(stack(model))
    point[:, term] *= by
    return unstack(point, model.shape)


def multipliers(problem: Problem, model: Model, found: Scalings, logs: np.ndarray) -> np.ndarray:
    """exp(`logs`) on the live rows. Other movable rows have no known power, and go to zero."""
    return np.where(found.live, np.exp(logs), rows_of(problem.constraints.fixed, model.shape)[:, 0])
