"""Polar factors for screening many slices, which needs thousands of small ones and no derivative.

LAPACK's SVD is called once a matrix, and would take most of a sweep. Jacobi's rotations vectorise
over the matrices.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array
from jaxfit.cp._families.parafac2._polar import Tall, reciprocal, resolved

# The small axes lead, so that the arithmetic vectorises over the slices.
Squares = Float[Array, "inner inner slices"]


def quick_polar(matrices: Tall) -> Tall:
    """As `polar`, for an even number of columns."""

    def orthogonalised(_: Array, state: tuple[Tall, Array]) -> tuple[Tall, Array]:
        scaled, v = state
        gram = jnp.moveaxis(scaled.mT @ scaled, 0, -1)
        turn = jnp.moveaxis(_eigenvectors(gram), -1, 0)
        return scaled @ turn, v @ turn

    # A Gram matrix loses the small singular values. Once the columns are nearly orthogonal it keeps
    # them, each on its own scale, so a second pass is as accurate as the SVD.
    slices, _, inner = matrices.shape
    identity = jnp.broadcast_to(np.eye(inner), (slices, inner, inner))
    scaled, v = lax.fori_loop(0, 2, orthogonalised, (matrices, identity))
    values = jnp.linalg.norm(scaled, axis=1)
    return scaled @ (reciprocal(values * resolved(values))[..., None] * v.mT)


def _eigenvectors(gram: Squares) -> Squares:
    """Each step rotates column i against column i + half, and then changes partners."""
    inner = len(gram)
    half, order = inner // 2, _next_partners(inner)

    def rotated(matrix: Squares, cosine: Array, sine: Array) -> Squares:
        one, other = matrix[:, :half], matrix[:, half:]
        return jnp.hstack([cosine * one - sine * other, sine * one + cosine * other])[:, order]

    def step(_: Array, state: tuple[Squares, Squares]) -> tuple[Squares, Squares]:
        gram, vectors = state
        one, other = np.arange(half), np.arange(half, inner)
        gap, coupling = gram[other, other] - gram[one, one], 2 * gram[one, other]
        # The smaller of the two angles that make the coupling zero.
        root = jnp.where(gap < 0, -1, 1) * jnp.sqrt(gap**2 + coupling**2)
        tangent = (coupling * reciprocal(gap + root))[None]
        cosine = lax.rsqrt(1 + tangent**2)
        angle = cosine, cosine * tangent
        return rotated(rotated(gram, *angle).swapaxes(0, 1), *angle), rotated(vectors, *angle)

    cycles = inner.bit_length()  # Convergence is quadratic, and two passes leave only rounding.
    identity = jnp.broadcast_to(np.eye(inner)[..., None], gram.shape)
    return lax.fori_loop(0, cycles * (inner - 1), step, (gram, identity))[1]


def _next_partners(inner: int) -> np.ndarray:
    """A round-robin tournament: the first column stays, and the others move round a ring."""
    half = inner // 2
    ring = np.array([*range(1, half), *range(inner - 1, half - 1, -1)])
    order = np.arange(inner)
    order[ring] = np.roll(ring, 1)
    return order
