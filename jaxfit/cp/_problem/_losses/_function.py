"""A user's own loss."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp

from jaxfit._errors import InputError
from jaxfit.cp._arrays import Array
from jaxfit.cp._problem._losses._loss import Loss


class Function(Loss):
    """Nothing is assumed of it but that JAX can differentiate it twice."""

    function: Callable[[Array, Array], Array] = eqx.field(static=True)

    def __call__(self, x: Array, m: Array) -> Array:
        try:
            losses = self.function(x, m)
        except (TypeError, ValueError) as error:  # JAX's complaints about tracers are TypeErrors.
            raise InputError(
                "loss must be a function of two arrays (x, m) of any one shape, written with "
                f"jax.numpy. Calling it raised {type(error).__name__}: {error}"
            ) from error
        if jnp.shape(losses) != m.shape or not jnp.issubdtype(losses.dtype, jnp.floating):
            raise InputError(
                "loss must give one real number for each entry, as in "
                "lambda x, m: (x - m) ** 2. Do not sum them."
            )
        return losses
