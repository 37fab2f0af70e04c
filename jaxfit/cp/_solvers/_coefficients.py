"""A sweep's update of a smooth mode, whose rows are coefficients of overlapping functions.

The quadratic in those rows is bounded by one in which they do not interact. Minimising that is the
update of any other mode, so each constraint serves as it is.
"""

from functools import partial

import jax.numpy as jnp
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array, nonzero
from jaxfit.cp._problem._contract import Grams, Rows
from jaxfit.cp._problem._metric import Metric
from jaxfit.cp._problem._observations import RowQuadratics
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._updates import Radius, identity_like, times, update

# A pass does not read the data. Each closes about half of the gap to the mode's own minimum.
_PASSES = 6
_AT_RADIUS = 0.999
_MOST_STRETCH = 1e3

Column = Float[Array, "rank 1"]


def update_coefficients(
    problem: Problem, mode: int, rows: Rows, at_levels: RowQuadratics, radius: Radius
) -> Rows:
    """The transposed coefficients, moved towards the least of the quadratics and the ridge."""
    constraints, basis = problem.constraints, problem.observations.bases[mode]
    majorant, (gram, rhs) = _majorant(at_levels.gram, basis), at_levels

    def pull(rows: Rows) -> Rows:
        return constraints.metric.pull(mode, rows.T).T

    def lengths(rows: Rows) -> Column:
        return jnp.sqrt(jnp.sum(rows * pull(rows), axis=1, keepdims=True))

    def downhill(rows: Rows, ridge: Column) -> Rows:
        return (rhs - times(gram, rows @ basis.T)) @ basis - ridge * pull(rows)

    def improved(rows: Rows, ridge: Column, radius: Radius) -> Rows:
        curvature = majorant + ridge[:, :, None] * identity_like(majorant)
        target = times(curvature, rows) + downhill(rows, ridge)
        return update(constraints, mode, rows, curvature, target, radius)

    def improved_obliquely(rows: Rows, ridge: Column, most: Column) -> Rows:
        """Under a metric the bound is no ball, so it acts through its multiplier, as a ridge."""
        rows = rows / jnp.maximum(lengths(rows) / most, 1)
        before = lengths(rows)
        outward = jnp.sum(rows * downhill(rows, ridge), axis=1, keepdims=True) / nonzero(before**2)
        is_held = (before >= _AT_RADIUS * most) & (outward > 0)
        new = improved(rows, ridge + jnp.where(is_held, outward, 0), None)
        after = lengths(new)
        # A column that is held slides along the bound. Any other stops where it meets it.
        share = jnp.where(after > most, (most - before) / nonzero(after - before), 1)
        return jnp.where(is_held, new * most / nonzero(after), rows + share * (new - rows))

    ridges = jnp.full_like(rows[:, :1], problem.ridge)
    if radius is not None and mode in constraints.metric.roots:
        step = partial(improved_obliquely, ridge=ridges, most=radius[:, None])
    else:
        step = partial(improved, ridge=ridges, radius=radius)
    return lax.fori_loop(0, _PASSES, lambda _, rows: step(rows), rows)


def stretches(metric: Metric, mode: int, rows: Rows) -> Rows:
    """Multiples of positive coefficients whose sum of squares bounds their column's.

    The bound touches at these `rows` (Lee and Seung, 2001), but for those that are all but zero.
    """
    pull = metric.pull(mode, rows.T).T
    floor = jnp.maximum(rows, pull / _MOST_STRETCH**2)
    return jnp.where(pull > 0, jnp.sqrt(jnp.abs(pull) / nonzero(floor)), 1)


def _majorant(gram: Grams, basis: Float[Array, "levels splines"]) -> Grams:
    if gram.shape[-1] == 1:
        return gram  # No basis makes a column longer than its coefficients.
    # By Jensen's inequality, at each level.
    return gram @ (jnp.abs(basis) * jnp.sum(jnp.abs(basis), axis=1, keepdims=True))
