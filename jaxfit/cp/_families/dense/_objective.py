"""The objective for a full array in its own units, as `cp.objective` and `cp.solve` take it."""

from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._families.dense._weights import check_weights, unmasked
from jaxfit.cp._problem._constraints import Constraints, FeasibleSet
from jaxfit.cp._problem._contract import slice_sums
from jaxfit.cp._problem._losses import Loss, as_loss
from jaxfit.cp._problem._losses._refusals import check_entries, check_noise
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._objective import value_of
from jaxfit.cp._problem._problem import Problem


def objective(
    model: Model,
    x: Any,
    mask: Array | None = None,
    ridge: Scalar | float = 0.0,
    *,
    noise: Array | None = None,
    loss: Any = "squares",
    delta: Scalar | float | None = None,
) -> Scalar:
    """Σ weight × loss(x, the model's value) over the observed entries, plus `ridge` × Σ‖factor‖².

    An entry is observed unless it is NaN. Its weight is `mask` / `noise`², so a false or zero
    `mask` hides it. `loss` is a name or a function of (x, m). Nothing is rescaled here.
    Without a `delta`, "huber" takes one from the spread of `x`, which is far more than its noise.

    >>> model = Model([jnp.ones((2, 1))] * 3)
    >>> float(objective(model, jnp.zeros((2, 2, 2)), ridge=0.5))
    11.0
    """
    x = unmasked(x)
    check_weights(x, mask, noise)
    loss = checked_loss(loss, delta, x, mask, noise)
    observations = observe(jnp.asarray(x), True if mask is None else mask, noise)
    return value_of(observations, tuned(loss, observations), ridge, model)


def checked_loss(given: Any, delta: Any, x: Array, mask: Array | None, noise: Any) -> Loss:
    """The loss, if it takes these data. Traced values cannot be checked."""
    loss = as_loss(given, delta)
    check_noise(loss, noise)
    if loss.support.rule and not any(isinstance(part, jax.core.Tracer) for part in (x, mask)):
        check_entries(loss, np.where(True if mask is None else np.asarray(mask) != 0, x, np.nan))
    return loss


def tuned(loss: Loss, observations: Dense) -> Loss:
    weights = observations.weights
    return loss.tuned(jax.lax.stop_gradient(observations.x), weights is None or weights != 0)


def observe(x: Array, mask: Array | None, noise: Array | None) -> Dense:
    """Data as they come, with anything under a mask's zeros. With neither, they are complete."""
    if mask is None and noise is None:
        return Dense(x)
    dtype = jnp.result_type(x, float)

    def spread(part: Array) -> Array:
        return jnp.broadcast_to(jnp.asarray(1 if part is None else part, dtype), np.shape(x))

    seen = (spread(mask) != 0) & ~jnp.isnan(x)
    weights = spread(mask) / jnp.where(seen, spread(noise), 1) ** 2
    return Dense(jnp.where(seen, x, 0), jnp.where(seen, weights, 0))


def pose(observations: Dense, loss: Loss, ridge: Scalar, constraints: Constraints) -> Problem:
    """The problem for data in their own units."""
    x, weights = observations.x, observations.weights
    squares = jnp.vdot(x, x)
    if weights is None:
        present = jnp.ones((sum(x.shape), 1), bool)
        energy = squares
    else:
        present = jnp.concatenate(slice_sums(weights))[:, None] > 0
        energy = jnp.vdot(x, weights * x)
    feasible = FeasibleSet.of(constraints, observations.views)
    norm = jnp.sqrt(jnp.where(squares, squares, 1))
    return Problem(observations, loss, ridge, feasible, energy, norm, present)
