"""Damped Newton with the exact Hessian, which ends by trying to prove a minimum."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxfit._errors import finite_number, whole_number
from jaxfit._precision import require_float64
from jaxfit.cp._problem._model import Model, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Solver, State, Status, choose
from jaxfit.cp._solvers._newton._landscape import Factors, Landscape
from jaxfit.cp._solvers._newton._step import Step, newton_step, relative_length

_SHORT = 1e-6  # Relative to the terms. On the way to infinity, steps are about 1 / size.
_RESTING_DAMPING = 1e-11  # Keeps rounding error from wandering along a flat direction.
_PATIENCE = 6


class _Memory(NamedTuple):
    damping: Array
    proving: Array  # Whether the next step is a proof.
    rests: Array  # How many steps have gained nothing, with the damping as low as it will go.


class Newton(Solver):
    """Levenberg-Marquardt damping on the exact Hessian, then an ALS sweep and a rebalancing.

    `Status.CONVERGED` needs a proof, which takes one step: apart from the model's symmetries and
    the binding constraints, the Hessian is positive by a margin of 100 times the gradient, and the
    undamped step is negligible. A run towards infinity has a small gradient too, but long steps.

    Attributes:
        damping: The first step's damping, relative to the Hessian's diagonal.
        dense_limit: The most parameters for which the Hessian is formed and factorised. With
            more, preconditioned conjugate gradients solve for the step.
    """

    damping: float = eqx.field(static=True, default=1e-3, kw_only=True)
    dense_limit: int = eqx.field(static=True, default=100, kw_only=True)

    def __check_init__(self) -> None:
        finite_number("damping", self.damping)
        whole_number("dense_limit", self.dense_limit, 0)

    def init(self, problem: Problem | Landscape, model: Model) -> State:
        require_float64("Newton")
        landscape = _landscape(problem)
        model = landscape.retract(model)
        memory = _Memory(jnp.float64(self.damping), jnp.asarray(False), jnp.int32(0))
        return State(model, landscape.value(model), memory)

    def step(self, problem: Problem | Landscape, state: State) -> State:
        landscape, (damping, proving, rests) = _landscape(problem), state.memory
        local = landscape.local(state.model, state.value)
        step = newton_step(local, damping, proving, local.gradient.size <= self.dense_limit)
        trial = landscape.correct(unstack(local.region.point + step.change, state.model.shape))
        value, length = landscape.value(trial), relative_length(local, step.change)
        moved = ~proving & step.definite & (value <= state.value + local.rounding)
        short = step.definite & (length <= _SHORT)
        spent = step.definite & (jnp.abs(step.predicts) <= local.rounding + 1e-27)
        rests += ~proving & spent & ((step.damping > damping) | (damping <= _RESTING_DAMPING))
        gain = (state.value - value) / step.predicts
        damping = jnp.where(proving, damping, _next_damping(step, gain, moved, spent))
        ending = jnp.where(rests > _PATIENCE, _unproved(step, length), 0)
        status = jnp.where(proving & short & spent & step.solved, Status.CONVERGED.value, ending)
        model, value = choose(moved, (trial, value), (state.model, state.value))
        memory = _Memory(damping, moved & short, rests)
        return State(model, value, memory, status.astype(jnp.int32), moved)


def _landscape(problem: Problem | Landscape) -> Landscape:
    return Factors(problem) if isinstance(problem, Problem) else problem


def _next_damping(step: Step, gain: Array, moved: Array, spent: Array) -> Array:
    factor = jnp.where(gain > 0.75, 0.15, jnp.where(gain > 0.25, 0.7, 2.0))
    damping = step.damping * jnp.where(moved, jnp.where(spent, 0.01, factor), 5.0)
    return jnp.clip(damping, jnp.where(spent, _RESTING_DAMPING, 1e-15), 1e12)


def _unproved(step: Step, length: Array) -> Array:
    stationary = (step.damping < 1e-8) & (length * step.damping < 1e-13)
    return jnp.where(stationary, Status.FLAT.value, Status.STALLED.value)
