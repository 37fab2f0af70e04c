"""Any loss on the scale of least squares, where tolerances, sizes and errors have a meaning.

The deviance of an entry is its loss less the least that any m could give it. The objective is the
model's deviance over that of a null model, so it is 0 for a perfect fit and 1 for none, and its
square root is the error. For (x − m)² these are the usual figures.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._problem._losses._loss import Loss

_STEPS = 100
_SETTLED = 1e-9  # As a share of the null deviance.


class Deviance(Loss):
    """`loss` less its mean `least`, for a model that is measured in `unit`s."""

    loss: Loss
    unit: Scalar
    least: Scalar

    def __call__(self, x: Array, m: Array) -> Array:
        return self.loss(x, self.unit * m) - self.least

    @property
    def coercive(self) -> bool:
        return self.loss.coercive


class Saturated(NamedTuple):
    """For each entry: the best `m` (±1 if that is infinite), its loss, and the null model's."""

    m: Float[np.ndarray, " entries"]
    least: Float[np.ndarray, " entries"]
    null: Float[np.ndarray, " entries"]


def saturate(loss: Loss, x: Float[np.ndarray, " entries"], mean: float) -> Saturated:
    """Minimise the loss of each entry alone. The null model is zero or, failing that, `mean`."""
    values, where = np.unique(x, return_inverse=True)  # Counts have few distinct values.
    padded = np.resize(values, max(1024, 1 << (len(values) - 1).bit_length()))
    found = jax.device_get(_minima(loss, padded, np.float64(mean)))
    m, least, falling, at_zero, at_mean = (part[: len(values)] for part in found)
    null = at_zero if np.isfinite(at_zero).all() else at_mean
    if not (finite := np.isfinite(least) & np.isfinite(null)).all():
        raise InputError(
            f"loss is not finite for an entry of {values[~finite][0]:g}. It must be finite at its "
            "best m, and at m = 0 or at the data's mean. Correct the loss, or rescale the data."
        )
    if (endless := falling > _SETTLED * np.max(null - least)).any():
        raise InputError(
            f"loss has no finite least value for an entry of {values[endless][0]:g}: it falls for "
            "ever as m changes. Give a loss that is bounded below."
        )
    return Saturated(m[where], least[where], null[where])


@jax.jit
def _minima(loss: Loss, x: Array, mean: Scalar) -> tuple[Array, ...]:
    """Newton's method within a trust radius, on every entry at once."""

    def value(m: Array) -> Array:
        losses = loss(x, m)
        return jnp.where(jnp.isnan(losses), jnp.inf, losses)

    def advance(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        m, least, radius, earlier, _, count = carry
        slopes = jax.grad(lambda m: jnp.sum(loss(x, m)))
        slope, curvature = jax.jvp(slopes, (m,), (jnp.ones_like(m),))
        step = jnp.where(curvature > 0, -slope / curvature, -jnp.sign(slope) * radius)
        step = jnp.clip(jnp.nan_to_num(step), -radius, radius)
        trial = value(m + step)
        better = trial < least
        m, least = jnp.where(better, m + step, m), jnp.minimum(trial, least)
        radius = jnp.abs(step) * jnp.where(better, 2, 0.25)
        earlier = jnp.where(count <= _STEPS, least, earlier)
        return m, least, radius, earlier, jnp.any(step != 0), count + 1

    guesses = jnp.stack([x, *(jnp.full_like(x, m) for m in (0, mean, 0.5))])
    values = jax.vmap(value)(guesses)
    m = jnp.take_along_axis(guesses, jnp.argmin(values, axis=0)[None], axis=0)[0]
    least = jnp.min(values, axis=0)
    first = (m, least, 1 + jnp.abs(m), least, jnp.asarray(True), jnp.asarray(0))
    m, least, _, earlier, *_ = lax.while_loop(lambda c: c[4] & (c[5] < 2 * _STEPS), advance, first)
    # A loss that is no higher still further from zero levels off there, and has no best m.
    further = value(2 * m + jnp.sign(m))
    levels_off = further - least <= _SETTLED * (jnp.minimum(values[1], values[2]) - least)
    return jnp.where(levels_off, jnp.sign(m), m), least, earlier - least, values[1], values[2]
