"""Polar factors for sweeps of many slices, which need thousands of small ones and no derivative.

LAPACK's SVD is called once a matrix, and would take most of a sweep. Jacobi's rotations vectorise
over the matrices.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array
from jaxfit.cp._families.parafac2._polar import Tall, polar, reciprocal, resolved

# With fewer slices, the longer compilation is not repaid. With more entries to turn in each, LAPACK
# is as quick.
_LEAST_SLICES, _MOST_TURNED = 32, 192

# The slices come last, so that the arithmetic vectorises over them.
Columns = Float[Array, "inner rows slices"]


def quick_polar(matrices: Tall) -> Tall:
    """As `polar`, by whichever method is quicker at this shape."""
    slices, rows, inner = matrices.shape
    suits = slices >= _LEAST_SLICES and (rows + inner) * inner <= _MOST_TURNED and inner % 2 == 0
    return jacobi_polar(matrices) if suits else polar(matrices)


def jacobi_polar(matrices: Tall) -> Tall:
    """As `polar`, for an even number of columns.

    Each step makes column i orthogonal to column i + half, and then changes partners. The same
    rotations turn an identity, stacked below the matrix, into V.
    """
    slices, rows, inner = matrices.shape
    order = _next_partners(inner)

    def step(_: Array, stacked: Columns) -> Columns:
        one, other = jnp.split(stacked, 2)
        gap = _sum_of_rows((other - one) * (other + one), rows)
        coupling = 2 * _sum_of_rows(one * other, rows)
        # The smaller of the two angles that make the coupling zero.
        root = jnp.where(gap < 0, -1, 1) * jnp.sqrt(gap**2 + coupling**2)
        tangent = coupling * reciprocal(gap + root)
        cosine = lax.rsqrt(1 + tangent**2)
        sine = cosine * tangent
        return jnp.concatenate([cosine * one - sine * other, sine * one + cosine * other])[order]

    identity = jnp.broadcast_to(np.eye(inner)[..., None], (inner, inner, slices))
    cycles = inner // 2 + 3  # Convergence is quadratic, and these leave only rounding.
    stacked = lax.fori_loop(0, cycles * (inner - 1), step, jnp.hstack([matrices.T, identity]))
    scaled, v = jnp.split(stacked.T, [rows], axis=1)
    values = jnp.linalg.norm(scaled, axis=1)
    return scaled @ (reciprocal(values * resolved(values))[..., None] * v.mT)


def _sum_of_rows(columns: Columns, rows: int) -> Float[Array, "inner 1 slices"]:
    return jnp.sum(columns[:, :rows], axis=1, keepdims=True)


def _next_partners(inner: int) -> np.ndarray:
    """A round-robin tournament: the first column stays, and the others move round a ring."""
    half = inner // 2
    ring = np.array([*range(1, half), *range(inner - 1, half - 1, -1)])
    order = np.arange(inner)
    order[ring] = np.roll(ring, 1)
    return order
