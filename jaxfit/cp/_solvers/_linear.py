"""Positive definite linear algebra that also reports when a matrix is not positive definite."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

Operator = Callable[[Array], Array]

_MOST_ITERATIONS = 1000


def small_inverse(matrices: Array) -> Array:
    """Invert small positive definite matrices, along any leading axes.

    Gauss-Jordan elimination vectorises over the batch, where LAPACK is called once a matrix.
    """
    index = jnp.arange(matrices.shape[-1]).reshape((1,) * (matrices.ndim - 1) + (-1,))

    def eliminate(k: Array, matrix: Array) -> Array:
        row = lax.dynamic_slice_in_dim(matrix, k, 1, axis=-2)
        pivot = lax.dynamic_slice_in_dim(row, k, 1, axis=-1)
        row = jnp.where(index == k, -1, row)
        return jnp.where((index == k) | (index == k).mT, 0, matrix) - row.mT * row / pivot

    return -lax.fori_loop(0, matrices.shape[-1], eliminate, matrices)


def solve_dense(operator: Operator, rhs: Array) -> tuple[Array, Array]:
    """Solve by Cholesky. Also returns whether the operator is positive definite."""
    solution = solve_factored(cholesky(operator, rhs), rhs)
    return solution, jnp.all(jnp.isfinite(solution))


def cholesky(operator: Operator, like: Array) -> Array:
    """The lower factor of an operator on arrays `like` this one. NaN if not positive definite."""
    basis = jnp.eye(like.size, dtype=like.dtype).reshape(-1, *like.shape)
    return lax.linalg.cholesky(jax.vmap(operator)(basis).reshape(like.size, like.size))


def solve_factored(lower: Array, rhs: Array) -> Array:
    solution = rhs.reshape(-1, 1)
    for transposed in (False, True):
        solution = lax.linalg.triangular_solve(
            lower, solution, left_side=True, lower=True, transpose_a=transposed
        )
    return solution.reshape(rhs.shape)


def solve_by_cg(
    operator: Operator, rhs: Array, precondition: Operator, tolerance: Array | float
) -> tuple[Array, Array, Array]:
    """Solve by conjugate gradients, to a relative `tolerance` in the preconditioner's norm.

    Also returns whether all the curvature met was positive, and whether the tolerance was reached.
    While the curvature is positive, the residual cannot shrink along an eigenvector whose
    eigenvalue is not. So both together, for a random `rhs`, show positive definiteness.
    """

    def iterate(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        solution, residual, direction, size, _, count = carry
        image = operator(direction)
        curvature = jnp.sum(direction * image)
        length = jnp.where(curvature > 0, size / curvature, 0)
        residual = residual - length * image
        smoothed = precondition(residual)
        new_size = jnp.sum(residual * smoothed)
        onward = smoothed + new_size / size * direction
        return solution + length * direction, residual, onward, new_size, curvature > 0, count + 1

    def unfinished(carry: tuple[Array, ...]) -> Array:
        *_, size, positive, count = carry
        return positive & (size > goal) & (count < _MOST_ITERATIONS)

    direction = precondition(rhs)
    size = jnp.sum(rhs * direction)
    goal = tolerance**2 * size
    first = (jnp.zeros_like(rhs), rhs, direction, size, jnp.asarray(True), jnp.asarray(0))
    solution, _, _, size, positive, _ = lax.while_loop(unfinished, iterate, first)
    return solution, positive, size <= goal
