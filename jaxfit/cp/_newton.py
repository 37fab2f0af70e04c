"""Damped Newton with the exact Hessian, which ends by trying to prove a minimum."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxfit._errors import whole_number
from jaxfit._precision import require_float64
from jaxfit.cp._driver import Solver, State, Status, choose
from jaxfit.cp._landscape import Factors, Landscape
from jaxfit.cp._model import Model, unstack
from jaxfit.cp._problem import Problem
from jaxfit.cp._step import Step, newton_step, relative_length

_SHORT = 1e-7  # A step this short, relative to the terms, prompts a proof.
_LEAST_MARGIN = 1e-11  # Less curvature than this cannot be told from rounding error.
_RESTING_DAMPING = 1e-10  # Keeps rounding error from wandering along a flat direction.
_PATIENCE = 8


class _Memory(NamedTuple):
    damping: Array
    margin: Array  # Positive if the next step is a proof.
    rests: Array  # How many steps have gained nothing above rounding error.


class Newton(Solver):
    """Levenberg-Marquardt damping on the exact Hessian, then an ALS sweep and a rebalancing.

    `Status.CONVERGED` is given only when the Hessian, apart from the model's symmetries and the
    binding constraints, is positive by a margin ten times the length of the Newton step. That is
    Kantorovich's test for a true minimum nearby, which a run towards infinity does not pass.

    Attributes:
        dense_limit: The most parameters for which the Hessian is formed and factorised. With
            more, preconditioned conjugate gradients solve for the step.
    """

    dense_limit: int = eqx.field(static=True, default=100)

    def __check_init__(self) -> None:
        whole_number("dense_limit", self.dense_limit, 0)

    def init(self, problem: Problem | Landscape, model: Model) -> State:
        require_float64("Newton")
        landscape = _landscape(problem)
        model = landscape.retract(model)
        memory = _Memory(jnp.float64(1e-3), jnp.float64(0), jnp.int32(0))
        return State(model, landscape.value(model), memory)

    def step(self, problem: Problem | Landscape, state: State) -> State:
        landscape, memory = _landscape(problem), state.memory
        proving = memory.margin > 0
        local = landscape.local(state.model, state.value)
        dense = local.gradient.size <= self.dense_limit
        step = newton_step(local, jnp.where(proving, -memory.margin, memory.damping), dense)
        length = relative_length(local, step.change)
        trial = landscape.correct(unstack(local.region.point + step.change, state.model.shape))
        value = landscape.value(trial)
        moved = ~proving & step.definite & (value <= state.value + local.rounding)
        spent = step.definite & (jnp.abs(step.predicts) <= local.rounding + 1e-27)
        resting = spent | (step.definite & (length <= _SHORT))
        gain = (state.value - value) / step.predicts
        after_step = _Memory(
            _next_damping(step, gain, moved, resting),
            jnp.where(moved & (length <= _SHORT), jnp.maximum(100 * length, _LEAST_MARGIN), 0),
            memory.rests + resting,
        )
        proved = proving & spent & step.exact & (10 * length <= memory.margin)
        memory = choose(proving, memory._replace(margin=jnp.float64(0)), after_step)
        status = jnp.where(proved, Status.CONVERGED.value, _unproved(step, length, memory, proving))
        model, value = choose(moved, (trial, value), (state.model, state.value))
        return State(model, value, memory, status.astype(jnp.int32), moved)


def _landscape(problem: Problem | Landscape) -> Landscape:
    return Factors(problem) if isinstance(problem, Problem) else problem


def _next_damping(step: Step, gain: Array, moved: Array, resting: Array) -> Array:
    factor = jnp.where(gain > 0.75, 0.15, jnp.where(gain > 0.25, 0.7, 2.0))
    damping = step.damping * jnp.where(moved, jnp.where(resting, 0.01, factor), 5.0)
    return jnp.clip(damping, jnp.where(resting, _RESTING_DAMPING, 1e-15), 1e12)


def _unproved(step: Step, length: Array, memory: _Memory, proving: Array) -> Array:
    """FLAT or STALLED once patience has run out, and 0 until then."""
    stationary = step.definite & (step.damping < 1e-8) & (length * step.damping < 1e-13)
    ending = jnp.where(stationary, Status.FLAT.value, Status.STALLED.value)
    return jnp.where((memory.rests > _PATIENCE) & ~proving, ending, 0)
