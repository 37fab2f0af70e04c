"""Alternating least squares, from the hand-derived normal equations."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxfit.cp._problem._constraints import nearest_orthonormal, nonzero, project, retract
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Solver, State, choose
from jaxfit.cp._solvers._linear import small_inverse
from jaxfit.cp._squares._normal import add_diagonal, apply, diagonal, normal_equations

# A term that would die is kept this small, so that later updates can find a use for it.
DORMANT = 1e-12
# Up to this many entries, the objective itself costs no more than its expansion in Gram matrices,
# and it keeps the digits that the expansion loses.
_TINY = 512
_COLUMN_PASSES = 3


class ALS(Solver):
    """Each step is a sweep that minimises the objective over each mode in turn.

    Constrained modes are updated a column at a time, or by Procrustes if orthogonal.

    Attributes:
        accelerate: Start each sweep from a point extrapolated along the last one, take it back
            if it does not help, and balance the columns. Off, this is the textbook method.
    """

    accelerate: bool = eqx.field(static=True, default=False)

    def init(self, problem: Problem, model: Model) -> State:
        model = project(problem.constraints, model)
        # The first sweep gives the value. Until then it is infinite, and that sweep is always kept.
        unknown = jnp.asarray(jnp.inf, problem.x.dtype)
        momentum = jnp.asarray(0.0, problem.x.dtype)
        return State(model, unknown, (model, momentum) if self.accelerate else None)

    def step(self, problem: Problem, state: State) -> State:
        if not self.accelerate:
            return State(*sweep(problem, state.model))
        previous, momentum = state.memory
        ahead = jax.tree.map(lambda a, b: a + momentum * (a - b), state.model, previous)
        least = DORMANT * jnp.sqrt(problem.energy)
        model, value = sweep(problem, ahead)
        balanced = retract(problem.constraints, model, least)
        value += problem.penalty(balanced) - problem.penalty(model)
        kept = (value <= state.value) | (momentum == 0)
        model, value = choose(kept, (balanced, value), (state.model, state.value))
        # Nesterov's schedule, restarted after a failure.
        momentum = jnp.where(kept & jnp.isfinite(state.value), 1 / (2 - momentum), 0)
        return State(model, value, (state.model, momentum), moved=kept)


def sweep(problem: Problem, model: Model) -> tuple[Model, Array]:
    """Update every free mode once. Returns the new model and its objective."""
    rows = [factor.T for factor in model.factors]
    value = problem.energy
    for n, (gram, rhs) in enumerate(normal_equations(problem, rows)):
        factor = _update(problem, Model(row.T for row in rows), n, gram, rhs)
        rows[n] = factor.T
        own = jnp.sum(factor * (apply(gram, factor) - 2 * rhs - problem.ridge * factor))
        value = jnp.maximum(problem.energy + own, 0)
    model = Model(row.T for row in rows)
    if problem.x.size <= _TINY:
        return model, problem.value(model)
    return model, value + problem.penalty(model)


def _update(problem: Problem, model: Model, n: int, gram: Array, rhs: Array) -> Array:
    constraints, factor = problem.constraints, model.factors[n]
    if n in constraints.fixed:
        return factor
    radius = None
    if constraints.bound is not None:
        others = Model(f for m, f in enumerate(model.factors) if m != n)
        radius = constraints.bound / nonzero(others.sizes)
    if n == constraints.orthogonal:
        return _procrustes(factor, gram, rhs, radius)
    if n in constraints.nonnegative or radius is not None:
        return _by_columns(factor, gram, rhs, radius, n in constraints.nonnegative)
    # Solving for the change lets a trace of damping cope with singular equations, without bias.
    damping = 64 * jnp.finfo(gram.dtype).eps * nonzero(diagonal(gram))
    return factor + apply(small_inverse(add_diagonal(gram, damping)), rhs - apply(gram, factor))


def _by_columns(
    factor: Array, gram: Array, rhs: Array, radius: Array | None, nonnegative: bool
) -> Array:
    """Hierarchical ALS: each column's constrained minimum has a closed form."""
    rank = factor.shape[1]
    curvature = diagonal(gram)
    if radius is not None:  # Scaling into a ball is a minimum only if all rows curve alike.
        curvature = jnp.max(curvature, axis=0, keepdims=True)
    rate = 1 / nonzero(curvature)

    def update(count: Array, factor: Array) -> Array:
        r = count % rank
        old = factor[:, r]
        new = old + rate[:, r] * (rhs[:, r] - jnp.sum(gram[:, r] * factor, axis=1))
        if nonnegative:
            new = jnp.maximum(new, 0)
            new = jnp.where(jnp.any(new > 0), new, math.sqrt(DORMANT) * jnp.abs(old))
        if radius is not None:
            new = new / jnp.maximum(jnp.linalg.norm(new) / radius[r], 1)
        return factor.at[:, r].set(new)

    return lax.fori_loop(0, _COLUMN_PASSES * rank, update, factor)


def _procrustes(factor: Array, gram: Array, rhs: Array, radius: Array | None) -> Array:
    """The best directions for the present lengths, then the best lengths for them."""
    curvature = jnp.max(diagonal(gram), axis=0, keepdims=True)
    if len(gram) > 1:  # With missing entries, minimise a bound whose rows all curve alike.
        curvature = jnp.max(jnp.sum(jnp.abs(gram), axis=-1), axis=0, keepdims=True)
        rhs = rhs - apply(gram, factor) + curvature * factor
    directions = nearest_orthonormal(rhs * jnp.linalg.norm(factor, axis=0, keepdims=True))
    lengths = jnp.sum(directions * rhs, axis=0, keepdims=True) / nonzero(curvature)
    return directions * (
        lengths if radius is None else jnp.clip(lengths, -radius[None], radius[None])
    )
