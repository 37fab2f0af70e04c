"""The update of one mode under the Poisson loss, which keeps it positive and needs no search.

The gradient is the `push` down that a tensor of zeros would give, less the `pull` up of the counts.
Scaling each loading by their ratio minimises a bound on the loss (Lee and Seung, 2001).

That is quick from afar, but a small loading then takes hundreds of sweeps to settle. So where the
curvatures are to be had, each level takes a Newton step instead if that promises more.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Scalar, nonzero
from jaxfit.cp._problem._contract import Grams, Rows
from jaxfit.cp._problem._observations import CountCurvatures
from jaxfit.cp._solvers._updates import Radius, by_columns, identity_like, times

# A loading that accounts for less of its slice's total than this is zero, until it is pulled up.
_NEGLIGIBLE = 1e-12
_BOUND_STEPS = 6
_TRACE = 1e-30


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


def multiplied_or_stepped(
    rows: Rows, curvatures: CountCurvatures, ridge: Scalar, radius: Radius
) -> Rows:
    """For each level, whichever of the two updates is sure of the greater fall."""
    push, hessian, lightest = curvatures
    pull = times(hessian, rows)  # As c / m² × m = c / m.
    scaled = multiplied(rows, push, pull, ridge, radius)
    growth = jnp.log(jnp.where(scaled * rows > 0, scaled / rows, 1))
    falls = (push + ridge * (rows + scaled)) * (rows - scaled) + rows * pull * growth

    gradient = push - pull + 2 * ridge * rows
    stepped, fall = _stepped(rows, gradient, hessian + 2 * ridge * identity_like(hessian), lightest)
    better = fall > jnp.sum(falls, axis=0)
    if radius is not None:  # A bound ties the levels together.
        better &= jnp.all(jnp.isinf(radius))
    return jnp.where(better[None], stepped, scaled)


def _stepped(
    rows: Rows, gradient: Rows, hessian: Grams, lightest: Scalar
) -> tuple[Rows, Float[Array, " levels"]]:
    """Each level's non-negative Newton step, and about how far its loss is sure to fall.

    If a step takes at most a share ρ off any count's mean, a length t of it raises the curvature by
    at most 1 / (1 − tρ)². The length that is best under that bound needs no search.
    """
    # A loading that no count curves goes straight to zero.
    lifted = hessian + _TRACE * identity_like(hessian)
    floor = jnp.zeros((), rows.dtype)
    step = by_columns(rows, lifted, times(hessian, rows) - gradient, None, floor) - rows
    descent = jnp.maximum(-jnp.sum(gradient * step, axis=0), 0)
    curvature = jnp.sum(step * times(hessian, step), axis=0)

    # No mean loses a greater share than a loading does, or than its part of the curvature allows.
    share = jnp.max(jnp.maximum(-step, 0) / nonzero(rows), axis=0)
    share = jnp.minimum(share, jnp.sqrt(jnp.abs(curvature) / lightest))
    length = jnp.minimum(descent / nonzero(curvature + share * descent), 1)
    return rows + length[None] * step, length * descent / 2
