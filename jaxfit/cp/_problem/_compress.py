"""A large problem, compressed onto a few columns of each mode.

When terms are nearly parallel, the steps that only mix them with each other hold nearly all the
small curvatures, and conjugate gradients would take hundreds of iterations to find them. There are
only modes × rank² such steps, and on them the Hessian is that of the tensor compressed onto the
model's own columns.
"""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from jaxtyping import Float

from jaxfit.cp._arrays import Array, Factor
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._problem import Problem

_MOST_PARAMETERS = 1500


class Compressed(NamedTuple):
    """The small `problem`, each mode's orthonormal basis, and the `factors` in those bases."""

    problem: Problem
    bases: list[Float[Array, "levels kept"]]
    factors: list[Float[Array, "kept rank"]]


class Subspace(NamedTuple):
    """A small `problem` whose sweeps give about the whole one's values.

    Its models are in the basis of each mode that has one. With no `bases` at all, they are those of
    the whole problem. If it `is_close`, a model gains next to nothing by sweeps of the whole one,
    which an easy fit then never compiles.
    """

    problem: Problem
    bases: Sequence[Factor | None] | None
    is_close: bool = False

    def narrowed(self, models: Model) -> Model:
        pairs = zip(self.bases or repeat(None), models.factors, strict=False)
        return Model(factor if b is None else b.T @ factor for b, factor in pairs)

    def widened(self, models: Model) -> Model:
        pairs = zip(self.bases or repeat(None), models.factors, strict=False)
        return Model(factor if b is None else b @ factor for b, factor in pairs)


def can_compress(problem: Problem, rank: int, per_term: int = 1) -> bool:
    """Onto so many columns for each term. Not if that saves little, or changes the problem."""
    shape = problem.observations.shape
    few = rank * sum(min(levels, rank) for levels in shape) <= _MOST_PARAMETERS
    cells = math.prod(min(levels, per_term * rank) for levels in shape)
    turns_freely = problem.is_squares and not problem.constraints.nonnegative
    return turns_freely and few and cells <= problem.costs.largest_core


def without_missing(problem: Problem, bases: Sequence[Factor]) -> list[Factor]:
    """QR leaves rounding error in the rows of a missing slice, whose loadings must stay zero."""
    rows = spans(problem.observations.shape)
    return [basis * problem.present[own] for basis, own in zip(bases, rows, strict=True)]
