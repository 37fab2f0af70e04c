"""Alternating least squares as a solver, plain or with momentum."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp

from jaxfit.cp._arrays import Flag, Scalar
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Solver, State
from jaxfit.cp._solvers._sweep import Packed, column_squares, pack, project, sweep, unpack
from jaxfit.cp._tolerances import DORMANT


class ALS(Solver):
    """Each step is a sweep that minimises the objective over each mode in turn.

    Constrained modes are updated a column at a time, or by Procrustes if orthogonal. Under
    "huber" and "bernoulli", a sweep fits weighted squares that bound the loss. Under "poisson" the
    updates are the multiplicative ones, or on sparse data a Newton step for each level where that
    gains more. Under any other loss, each level takes one Newton step, shortened until its slice's
    loss falls.

    Attributes:
        accelerate: Start each sweep from a point extrapolated along the last one, take it back
            if it does not help, and balance the columns. Off, this is the textbook method.
    """

    accelerate: bool = eqx.field(static=True, default=False)

    def init(self, problem: Problem, model: Model) -> State:
        motion = at_rest(pack(model))
        return State(model, motion.value, motion if self.accelerate else None)

    def step(self, problem: Problem, state: State) -> State:
        if not self.accelerate:
            packed, value = sweep(problem, pack(state.model))
            return State(unpack(packed, state.model.shape), value)
        motion = accelerated(problem, state.memory)
        return State(
            unpack(motion.point, state.model.shape), motion.value, motion, moved=motion.kept
        )


class Motion(NamedTuple):
    """The present `point` and its `value`, and whether the sweep from the `previous` was `kept`."""

    point: Packed
    value: Scalar
    previous: Packed
    momentum: Scalar
    kept: Flag


def at_rest(point: Packed) -> Motion:
    # The first sweep gives the value. Until then it is infinite, and that sweep is always kept.
    unknown, momentum = (jnp.asarray(number, point.dtype) for number in (jnp.inf, 0))
    return Motion(point, unknown, point, momentum, jnp.asarray(True))


def accelerated(problem: Problem, motion: Motion) -> Motion:
    point, value, previous, momentum, _ = motion
    ahead = point + momentum * (point - previous)
    if problem.is_multiplicative:  # A ratio cannot lift a loading that has been set to zero.
        trace = jnp.finfo(point.dtype).eps ** 2 * jnp.max(point, axis=2, keepdims=True)
        floor = jnp.maximum(point / 4, trace * problem.constraints.each("movable")[:, None, None])
        ahead = jnp.maximum(ahead, floor)
    elif not problem.takes_whole_steps:  # The loss may not be defined outside the constraints.
        ahead = project(problem, ahead)
    swept, reached = sweep(problem, ahead, boldness=momentum)  # Both are 0 after a failure.
    squares = column_squares(problem, swept)
    multiples = problem.constraints.balancing(jnp.sqrt(squares), least=DORMANT * problem.norm)
    reached += problem.ridge * jnp.sum(squares * (multiples**2 - 1))
    kept = (reached <= value) | (momentum == 0)
    # Nesterov's schedule, restarted after a failure.
    momentum = jnp.where(kept & jnp.isfinite(value), 1 / (2 - momentum), 0)
    balanced = jnp.where(kept, swept * multiples[:, :, None], point)
    return Motion(balanced, jnp.where(kept, reached, value), point, momentum, kept)
