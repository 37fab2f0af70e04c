"""The linear least-squares objective."""

import jax
import jax.numpy as jnp

from jaxfit._errors import InputError


def least_squares(
    weights: jax.typing.ArrayLike, batch: tuple[jax.typing.ArrayLike, jax.typing.ArrayLike]
) -> jax.Array:
    """Half the mean of `(x @ weights - y)**2`, where `batch` is `(x, y)`: one row or many.

    `jax.grad` of it is the sample gradient on one row, and the full gradient on them all.

    >>> jax.grad(least_squares)(jnp.zeros(2), (jnp.array([1.0, 2.0]), 3.0)).tolist()
    [-3.0, -6.0]
    """
    x, y = map(jnp.asarray, batch)
    if x.shape != y.shape + jnp.shape(weights) or jnp.ndim(weights) != 1:
        raise InputError(
            f"x has shape {x.shape}, y {y.shape} and the weights {jnp.shape(weights)}. "
            "Give x one row for each entry of y, and one column for each weight."
        )
    return jnp.mean((jnp.dot(x, weights) - y) ** 2) / 2
