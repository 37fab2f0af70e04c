"""The best orthonormal P for a slice that has missing entries, where it is no polar factor.

Row i of P has the normal equations Gᵢ p = hᵢ of its observed entries. With a symmetric multiplier Λ
for PᵀP = I, a minimum has (Gᵢ + Λ) pᵢ = hᵢ, and damped Newton steps find one. If every Gᵢ + Λ is
positive definite there, duality proves that P is the one global minimum, and that it moves smoothly
with the model. The dual itself is not climbed, since its steps jam at the edge of that region.
"""

from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float

from jaxfit.cp._arrays import Array
from jaxfit.cp._families.parafac2._polar import Tall, polar
from jaxfit.cp._problem._inverse import small_inverse
from jaxfit.cp._tolerances import KINK, PROJECTED

Entries: TypeAlias = Float[Array, "slices rows columns"]
Inner: TypeAlias = Float[Array, "slices inner columns"]
Square: TypeAlias = Float[Array, "slices inner inner"]
Each: TypeAlias = Float[Array, " slices"]
# A matrix for each row. The small axes lead, so that the arithmetic vectorises over the rows.
RowMatrices: TypeAlias = Float[Array, "inner inner slices rows"]

_MOST_STEPS = 30
# Multiples of M Mᵀ: a ridge for the first guess, and the damping after a step that went uphill.
_FIRST_RIDGE, _LEAST_DAMPING = 1e-3, 1e-2
_ROUNDING = 1e-13  # Of a slice's sum of squares.


class _Rows(NamedTuple):
    """The `grams` Gᵢ and the `rhs` hᵢ of every row, and M Mᵀ, which is Gᵢ for a `whole` row."""

    grams: RowMatrices
    rhs: Tall
    whole: Square

    @property
    def squares(self) -> Each:
        return jnp.trace(self.whole, axis1=1, axis2=2)

    def misfit(self, p: Tall) -> Each:
        """Less a constant."""
        return jnp.sum(p * (_times(self.grams, p) - 2 * self.rhs), axis=(1, 2))

    def nearest(self, p: Tall) -> Tall:
        """The orthonormal matrix that changes P M least. It is zero where M has no rank."""
        return polar(p @ self.whole)

    def inverses(self, shift: Square, checked: bool = False) -> RowMatrices:
        shifted = self.grams + jnp.moveaxis(shift, 0, -1)[..., None]
        flat = shifted.reshape(*shifted.shape[:2], -1)
        return small_inverse(flat, checked).reshape(shifted.shape)


class _Step(NamedTuple):
    """Newton's `change` in P, the `fall` that it predicts, and what was added to each Gᵢ."""

    change: Tall
    fall: Each
    shift: Square


class _Descent(NamedTuple):
    p: Tall
    misfit: Each
    damping: Each
    finished: Bool[Array, " slices"]
    steps: Array


def filled(x: Entries, observed: Entries, m: Inner) -> tuple[Entries, Bool[Array, " slices"]]:
    """`x` with the best P M in its gaps, and whether that was proved to be the best.

    The best P is the polar factor for these complete slices. Its first derivative is exact.
    """
    grams = jnp.einsum("knj,kabj->abkn", observed, m[:, :, None] * m[:, None])
    rows = _Rows(grams, x @ m.mT, m @ m.mT)
    p = _descend(lax.stop_gradient(rows))

    # One more step, which autodiff sees. At a root, Newton's step has the root's own derivative.
    last = _newton_step(rows, p, jnp.zeros(len(p)))
    solved = last.fall <= PROJECTED**2 * rows.squares
    p = p + jnp.where(solved[:, None, None], last.change, 0)
    inverses = rows.inverses(last.shift - KINK * rows.whole, checked=True)
    is_global = jnp.isfinite(inverses).all(axis=(0, 1, 3))
    return jnp.where(observed == 0, p @ m, x), solved & is_global


def _descend(rows: _Rows) -> Tall:
    def advance(now: _Descent) -> _Descent:
        step = _newton_step(rows, now.p, now.damping)
        trial = rows.nearest(now.p + jnp.where(jnp.isfinite(step.change), step.change, 0))
        misfit = rows.misfit(trial)
        better = jnp.isfinite(step.fall) & (misfit <= now.misfit + _ROUNDING * rows.squares)
        return _Descent(
            p=jnp.where(better[:, None, None], trial, now.p),
            misfit=jnp.where(better, misfit, now.misfit),
            damping=jnp.where(
                better, now.damping / 10, jnp.maximum(5 * now.damping, _LEAST_DAMPING)
            ),
            # The step that was just taken squares what was left.
            finished=now.finished | (step.fall <= (10 * PROJECTED) ** 2 * rows.squares),
            steps=now.steps + 1,
        )

    def unfinished(now: _Descent) -> Array:
        return ~now.finished.all() & (now.steps < _MOST_STEPS)

    # M may lack rank, in its padding or where a term is absent.
    jitter = jnp.where(rows.squares > 0, _ROUNDING * rows.squares, 1)
    ridge = _FIRST_RIDGE * rows.whole + jitter[:, None, None] * _identity(rows.rhs)
    p = rows.nearest(_times(rows.inverses(ridge), rows.rhs))
    zeros = jnp.zeros(len(p))
    first = _Descent(p, rows.misfit(p), zeros, zeros != 0, jnp.asarray(0))
    return lax.while_loop(unfinished, advance, first).p


def _newton_step(rows: _Rows, p: Tall, damping: Each) -> _Step:
    slices, _, inner = p.shape
    idle = _identity(p) - p.mT @ p  # The directions in which M has no rank, and P stays zero.
    pull = rows.rhs - _times(rows.grams, p)
    multiplier = _symmetric(p.mT @ pull)
    slope = pull - p @ multiplier

    # Each row's own step, as if P need not stay orthonormal.
    shift = multiplier + idle + damping[:, None, None] * rows.whole
    inverses = rows.inverses(shift)
    free = _times(inverses, slope)

    # The change in the multiplier that takes out what would break PᵀP = I.
    half = jnp.einsum("ackn,knbd->kabcd", inverses, p[..., None] * p[:, :, None])
    response = half + jnp.einsum("kabcd->kbadc", half) + jnp.einsum("kac,kbd->kabcd", idle, idle)
    strain = 2 * _symmetric(p.mT @ free)
    moved = jnp.linalg.solve(response.reshape(slices, inner**2, -1), strain.reshape(slices, -1, 1))
    change = free - _times(inverses, p @ _symmetric(moved.reshape(strain.shape)))
    return _Step(change, jnp.abs(jnp.sum(slope * change, axis=(1, 2))), shift)


def _times(matrices: RowMatrices, p: Tall) -> Tall:
    """Each row of `p`, multiplied by its own matrix."""
    return jnp.moveaxis(jnp.sum(matrices * jnp.moveaxis(p, -1, 0)[None], axis=1), 0, -1)


def _symmetric(matrices: Square) -> Square:
    return (matrices + matrices.mT) / 2


def _identity(like: Tall) -> Square:
    return np.eye(like.shape[-1])[None]
