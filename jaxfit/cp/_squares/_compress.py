"""A large tensor, compressed onto the columns of a model's own factors.

When terms are nearly parallel, the steps that only mix them with each other hold nearly all the
small curvatures, and conjugate gradients would take hundreds of iterations to find them. There are
only modes × rank² such steps, and on them the Hessian is that of the compressed tensor.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Factor, Scalar, namespace
from jaxfit.cp._problem._contract import Cells
from jaxfit.cp._problem._dense import Dense
from jaxfit.cp._problem._kernel import Kernel
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._observations import Observations
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._ragged._slices import Ragged
from jaxfit.cp._squares._few_columns import few_columns, has_few_columns

_MOST_PARAMETERS = 1500


class Compressed(NamedTuple):
    """The small `problem`, each mode's orthonormal basis, and the `factors` in those bases."""

    problem: Problem
    bases: list[Float[Array, "levels kept"]]
    factors: list[Float[Array, "kept rank"]]


def can_compress(problem: Problem, rank: int, per_term: int = 1) -> bool:
    """Onto so many columns for each term. Not if that saves little, or changes the problem."""
    observations = problem.observations
    few = rank * sum(min(levels, rank) for levels in observations.shape) <= _MOST_PARAMETERS
    cells = math.prod(min(levels, per_term * rank) for levels in observations.shape)
    turns_freely = problem.is_squares and not problem.constraints.nonnegative
    return turns_freely and few and cells <= observations.largest_core


def can_precondition(problem: Problem, rank: int) -> bool:
    """Whether `compress` gives a Hessian to precondition with, if not a stand-in to solve."""
    ragged = isinstance(problem.observations, Ragged)
    return has_few_columns(problem, rank) if ragged else can_compress(problem, rank)


def compress(problem: Problem, factors: Sequence[Factor], model: Model | None = None) -> Compressed:
    """`model` is the one that the `factors` stand for, if they are the chart's coefficients."""
    if isinstance(problem.observations, Ragged):
        return Compressed(*few_columns(problem, factors, model or Model(factors)))
    xp, rank = namespace(factors[0]), max(factor.shape[1] for factor in factors)
    bases, small = zip(*map(xp.linalg.qr, factors), strict=True)
    shape = [basis.shape[1] for basis in bases]
    wide = equally_wide(bases, rank)
    x = _core(problem.observations, problem.loss, problem.ridge, wide)[tuple(map(slice, shape))]
    problem = replace(problem, observations=Dense(x), present=np.ones((sum(shape), 1), bool))
    return Compressed(problem, list(bases), list(small))


def without_missing(problem: Problem, bases: Sequence[Factor]) -> list[Factor]:
    """QR leaves rounding error in the rows of a missing slice, whose loadings must stay zero."""
    rows = spans(problem.observations.shape)
    return [basis * problem.present[own] for basis, own in zip(bases, rows, strict=True)]


def equally_wide(bases: Sequence[Factor], least: int = 0) -> Model:
    """With columns of zeros, so that a `Kernel` can take them."""
    xp, width = namespace(bases[0]), max(least, *(basis.shape[1] for basis in bases))
    return Model(xp.pad(basis, ((0, 0), (0, width - basis.shape[1]))) for basis in bases)


@Kernel
def _core(observations: Observations, _loss: Loss, _ridge: Scalar, bases: Model) -> Cells:
    return observations.core(bases.factors)
