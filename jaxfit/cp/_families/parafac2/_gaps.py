"""The best orthonormal P for a slice that has missing entries, where it is no polar factor.

With a symmetric multiplier Λ for PᵀP = I, row i of P is (Gᵢ + Λ)⁻¹ hᵢ, from the normal equations
Gᵢ p = hᵢ of that row's observed entries. The dual function of Λ is concave while every Gᵢ + Λ is
positive definite, and Newton's method climbs it. A summit inside that region proves that P is the
one global minimum, and that it moves smoothly with the model.
"""

from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float

from jaxfit.cp._arrays import Array
from jaxfit.cp._families.parafac2._polar import Tall
from jaxfit.cp._problem._inverse import small_inverse
from jaxfit.cp._tolerances import ORTHONORMAL

Entries: TypeAlias = Float[Array, "slices rows columns"]
Inner: TypeAlias = Float[Array, "slices inner columns"]
Square: TypeAlias = Float[Array, "slices inner inner"]
Each: TypeAlias = Float[Array, " slices"]

_MOST_STEPS = 30
_FIRST_MULTIPLIER = 0.1  # Times M Mᵀ, which is inside the region however few entries a row has.


class _Dual(NamedTuple):
    """At one `multiplier`: the dual's `value`, ‖PᵀP − I‖ as the `gap`, and Newton's `step`."""

    multiplier: Square
    value: Each
    gap: Each
    step: Square


def filled(x: Entries, observed: Entries, m: Inner) -> tuple[Entries, Bool[Array, " slices"]]:
    """`x` with the best P M in its gaps, and whether that was proved to be the best.

    The best P is the polar factor for these complete slices. Its first derivative is exact.
    """
    whole = m @ m.mT
    # Rows of zeros in M, as in padding, get a column of zeros in P.
    idle = (jnp.diagonal(whole, axis1=1, axis2=2) == 0)[:, None] * np.eye(m.shape[1])[None]
    grams = jnp.einsum("knj,kabj->abkn", observed, m[:, :, None] * m[:, None])
    rhs = jnp.einsum("knj,kaj->akn", x, m)
    summit = _climb(*lax.stop_gradient((grams, rhs, idle, _FIRST_MULTIPLIER * whole)))
    solved = summit.gap < ORTHONORMAL
    # One more step, which autodiff sees. At a root, Newton's step has the root's own derivative.
    step = _dual(grams, rhs, idle, summit.multiplier).step
    multiplier = summit.multiplier + jnp.where(solved[:, None, None], step, 0)
    p = _rows(grams, rhs, multiplier + idle)[0]
    usable = jnp.isfinite(summit.gap)[:, None, None] & (observed == 0)
    return jnp.where(usable, p @ m, x), solved


def _climb(grams: Array, rhs: Array, idle: Square, multiplier: Square) -> _Dual:
    def unfinished(carry: tuple[_Dual, Each, Array]) -> Array:
        return jnp.any(carry[0].gap >= ORTHONORMAL) & (carry[2] < _MOST_STEPS)

    def advance(carry: tuple[_Dual, Each, Array]) -> tuple[_Dual, Each, Array]:
        last, length, count = carry
        new = _dual(grams, rhs, idle, last.multiplier + length[:, None, None] * last.step)
        # Near the summit the value's gain is lost in rounding, and the gap's is not.
        better = (new.value > last.value) | (new.gap < last.gap / 2) | (count == 0)
        kept = (
            jnp.where(better.reshape(-1, *[1] * (a.ndim - 1)), a, b)
            for a, b in zip(new, last, strict=True)
        )
        return _Dual(*kept), jnp.where(better, 1, length / 3), count + 1

    ones = jnp.ones(len(idle))
    first = _Dual(multiplier, ones, ones, jnp.zeros_like(multiplier))
    return lax.while_loop(unfinished, advance, (first, ones, jnp.asarray(0)))[0]


def _dual(grams: Array, rhs: Array, idle: Square, multiplier: Square) -> _Dual:
    """All is NaN outside the region."""
    slices, inner, _ = idle.shape
    p, inverses = _rows(grams, rhs, multiplier + idle)
    slope = p.mT @ p + idle - np.eye(inner)[None]
    value = -jnp.einsum("kna,akn->k", p, rhs) - jnp.trace(multiplier, axis1=1, axis2=2)
    half = jnp.einsum("ackn,knbd->kabcd", inverses, p[..., None] * p[:, :, None])
    curvature = half + half.transpose(0, 2, 1, 4, 3) + jnp.einsum("kac,kbd->kabcd", idle, idle)
    step = jnp.linalg.solve(curvature.reshape(slices, inner**2, -1), slope.reshape(slices, -1, 1))
    step = step.reshape(slope.shape)
    return _Dual(multiplier, value, jnp.linalg.norm(slope, axis=(1, 2)), (step + step.mT) / 2)


def _rows(
    grams: Array, rhs: Array, multiplier: Square
) -> tuple[Tall, Float[Array, "inner inner slices rows"]]:
    shifted = grams + jnp.moveaxis(multiplier, 0, -1)[..., None]
    flat = shifted.reshape(*grams.shape[:2], -1)
    inverses = small_inverse(flat, checked=True).reshape(grams.shape)
    return jnp.moveaxis(jnp.sum(inverses * rhs[None], axis=1), 0, -1), inverses
