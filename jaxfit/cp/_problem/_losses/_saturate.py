"""The least that a loss can be at each entry, whatever the model."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfit._errors import InputError
from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._problem._losses._compiled import make_room_for, takes_losses
from jaxfit.cp._problem._losses._function import Function
from jaxfit.cp._problem._losses._loss import Entries, Loss, Saturated

_STEPS = 100
_SETTLED, _NEARLY = 1e-9, 1e-5  # As shares of the null deviance.


def saturate(loss: Loss, x: Entries) -> Saturated:
    """Minimise the loss of each entry alone."""
    with np.errstate(divide="ignore"):
        if (known := loss.saturated(x)) is not None:
            return known
    values, where = np.unique(x, return_inverse=True)  # Counts have few distinct values.
    found = jax.device_get(_minima(loss, _padded(values), np.mean(x)))
    m, least, falling, span = (part[: len(values)] for part in found)
    if not (finite := np.isfinite(least) & np.isfinite(span)).all():
        raise InputError(
            f"loss is not finite for an entry of {values[~finite][0]:g}. It must be finite at its "
            "best m, and at m = 0 or at the data's mean. Correct the loss, or rescale the data."
        )
    if (endless := falling > _SETTLED * np.max(span)).any():
        raise InputError(
            f"loss has no finite least value for an entry of {values[endless][0]:g}: it falls for "
            "ever as m changes. Give a loss that is bounded below."
        )
    return Saturated(m[where], least[where])


def evaluate(loss: Loss, x: Entries, m: Entries) -> Entries:
    """The loss of each entry, on the host. Only a user's own function needs compiling."""
    if not isinstance(loss, Function):
        with np.errstate(all="ignore"):
            return loss(x, m)
    return np.asarray(_call(loss, _padded(x), _padded(m)))[: len(x)]


def check_entrywise(loss: Loss, x: Entries) -> None:
    """Refuse a function in which an entry's loss depends on the others, or on its position.

    The Hessian, and so every proof, takes the entries not to interact.
    """
    if not isinstance(loss, Function):
        return
    make_room_for(loss.function)
    rng, count = np.random.default_rng(0), len(_padded(x))  # That length is compiled already.
    x = rng.choice(x, count)
    m = rng.choice([0.5, 1.0, np.abs(x).max() or 1], count) * rng.uniform(0.1, 0.9, count)
    # A tenth of the entries again, in other places and other company.
    again = rng.choice(np.argsort(m)[: count // 10], count)
    first, second = evaluate(loss, x, m)[again], evaluate(loss, x[again], m[again])
    scale = np.max(np.abs(first), initial=0, where=np.isfinite(first))
    if not np.allclose(first, second, rtol=0, atol=_SETTLED * scale, equal_nan=True):
        raise InputError(
            "loss must work entry by entry, but its value at one entry changes with the others. "
            "Take means, sums and other such figures of the data beforehand, and none of m."
        )


def _padded(values: Entries) -> Entries:
    """Repeated up to one of a few lengths, which share their compilations."""
    return np.resize(values, max(1024, 1 << (len(values) - 1).bit_length()))


@takes_losses
@jax.jit
def _call(loss: Loss, x: Array, m: Array) -> Array:
    return loss(x, m)


@takes_losses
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
    span = jnp.where(jnp.isfinite(values[1]), values[1], values[2]) - least
    levels_off = further - least <= _SETTLED * (jnp.minimum(values[1], values[2]) - least)
    # One that is all but there at half that m only tends to its least value. A hinge reaches it.
    halfway = value(m / 2) - least
    tends = (halfway > 0) & (halfway < _NEARLY * span)
    best = jnp.where(levels_off, jnp.sign(m) * jnp.where(tends, jnp.inf, 1), m)
    return best, least, earlier - least, span
