"""The update of one mode under the Poisson loss, which keeps it positive and needs no search.

The gradient is the `push` down that a tensor of zeros would give, less the `pull` up of the counts.
Scaling each loading by their ratio minimises a bound on the loss (Lee and Seung, 2001).
"""

import jax.numpy as jnp
from jax import lax

from jaxfit.cp._arrays import Array, Scalar, nonzero
from jaxfit.cp._problem._contract import Rows
from jaxfit.cp._solvers._updates import Radius

# A loading that accounts for less of its slice's total than this is zero, until it is pulled up.
_NEGLIGIBLE = 1e-12
_BOUND_STEPS = 6


def multiplied(rows: Rows, push: Rows, pull: Rows, ridge: Scalar, radius: Radius) -> Rows:
    """A transposed factor after one update."""
    counts = rows * pull  # What each loading accounts for.
    least = _NEGLIGIBLE * jnp.sum(counts, axis=0, keepdims=True)
    counts = jnp.where(counts > least, counts, jnp.where(pull > push, least, 0))

    def minimum(penalty: Array) -> tuple[Rows, Rows]:
        """Of push × a − counts × log a + penalty × a², and the fall of log a with the penalty."""
        root = nonzero(jnp.sqrt(push**2 + 8 * penalty * counts))
        new = 2 * counts / (push + root)
        return new, 2 * new / root

    penalty = jnp.full_like(rows[:, :1], ridge)
    if radius is None:
        return minimum(penalty)[0]

    def tighten(_: Array, penalty: Array) -> Array:
        """The bound acts as a larger ridge. Newton's method finds it, on 1 / length²."""
        new, fall = minimum(penalty)
        squared, rate = (jnp.sum(a, axis=1, keepdims=True) for a in (new**2, 2 * fall * new**2))
        return jnp.maximum(
            penalty + squared * (squared / radius[:, None] ** 2 - 1) / nonzero(rate), ridge
        )

    steps = jnp.where(jnp.any(jnp.isfinite(radius)), _BOUND_STEPS, 0)
    return minimum(lax.fori_loop(0, steps, tighten, penalty))[0]
