"""A preconditioner that is exact on the steps which only mix the terms with each other.

When terms are nearly parallel, those steps hold nearly all the small curvatures, and conjugate
gradients would take hundreds of iterations to find them. There are only modes × rank² such steps,
and on them the Hessian is that of the tensor compressed onto the factors' own columns.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxfit.cp._problem._contract import core
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._linear import Operator, cholesky, solve_factored
from jaxfit.cp._squares._expansion import pair_entries

_MOST_STEPS = 1500
_CHEAP = 16  # If this many iterations cost less than a pass over the tensor, few are worth saving.


class Compressed(NamedTuple):
    """The small `problem`, each mode's orthonormal basis, and the `factors` in those bases."""

    problem: Problem
    bases: list[Array]
    factors: list[Array]


def compress(problem: Problem, factors: Sequence[Array]) -> Compressed | None:
    """None where it would not repay its compilation, or a rotation would change the problem."""
    rank = factors[0].shape[1]
    shape = [min(levels, rank) for levels in problem.x.shape]
    dear = problem.is_large and _CHEAP * pair_entries(problem, rank) > problem.x.size
    few = rank * sum(shape) <= _MOST_STEPS and 4 * math.prod(shape) <= problem.x.size
    if problem.constraints.nonnegative or not (dear and few):
        return None
    bases, small = zip(*map(jnp.linalg.qr, factors), strict=True)
    present = jnp.ones((sum(shape), 1), bool)
    problem = replace(problem, x=core(problem.x, bases), present=present, mesh=None)
    return Compressed(problem, list(bases), list(small))


def two_level(basis: Array, within: Operator, rest: Operator, rank: int) -> tuple[Operator, Array]:
    """Inverts `within` on the coordinates in `basis`, and applies `rest` outside it.

    Also returns whether `within` is positive definite.
    """
    lower = cholesky(within, jnp.zeros((basis.shape[1], rank), basis.dtype))

    def precondition(residual: Array) -> Array:
        coordinates = basis.T @ residual
        outside = rest(residual - basis @ coordinates)
        return outside + basis @ (solve_factored(lower, coordinates) - basis.T @ outside)

    return precondition, jnp.all(jnp.isfinite(lower))
