"""The penalised CP objective. Every solver minimises this one function."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxfit.cp._problem._model import Model


def objective(
    model: Model, x: ArrayLike, mask: ArrayLike | None = None, ridge: ArrayLike = 0.0
) -> Array:
    """‖x − model‖² over the observed entries, plus `ridge` × Σ‖factor‖².

    An entry is observed unless it is NaN or `mask` is false there. Nothing is rescaled here.

    >>> model = Model([jnp.ones((2, 1))] * 3)
    >>> float(objective(model, jnp.zeros((2, 2, 2)), ridge=0.5))
    11.0
    """
    penalty = sum(jnp.sum(factor**2) for factor in model.factors)
    return jnp.sum(residual(model, x, mask) ** 2) + jnp.asarray(ridge) * penalty


def residual(model: Model, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """model − x, with zero at the entries that are not observed."""
    x = jnp.asarray(x)
    observed = ~jnp.isnan(x) if mask is None else ~jnp.isnan(x) & (jnp.asarray(mask) != 0)
    return jnp.where(observed, model.reconstruct() - x, 0)
