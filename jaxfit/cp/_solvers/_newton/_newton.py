"""Damped Newton with the exact Hessian, which ends by trying to prove a minimum."""

from typing import NamedTuple

import equinox as eqx
import numpy as np

from jaxfit._errors import finite_number, whole_number
from jaxfit._precision import require_float64
from jaxfit.cp._arrays import Array, Flag, Scalar, choose, namespace, on_host
from jaxfit.cp._problem._model import Model, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Solver, State, Status
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._landscape import Landscape, Local
from jaxfit.cp._solvers._newton._step import Step, newton_step
from jaxfit.cp._tolerances import (
    FLAT_DAMPING,
    FLAT_GRADIENT,
    NO_FALL,
    PATIENCE,
    RESTING_DAMPING,
    SHORT_STEP,
)

_STRAIGHT = 1e-5  # A step this short cannot leave the floor of a valley by more than rounding.


class _Memory(NamedTuple):
    damping: Scalar
    proving: Flag  # Whether the next step is a proof.
    rests: Array  # How many steps have gained nothing, with the damping as low as it will go.


class Newton(Solver):
    """Levenberg-Marquardt damping on the exact Hessian, then an ALS sweep and a rebalancing.

    `Status.CONVERGED` needs a proof, which takes one step: apart from the model's symmetries and
    the binding constraints, the Hessian is positive by a margin of 100 times the gradient, and the
    undamped step is negligible. A run towards infinity has a small gradient too, but long steps.

    Attributes:
        damping: The first step's damping, relative to the Hessian's diagonal.
        dense_limit: The most parameters, outside the longest mode, for which the Hessian is
            formed and factorised. With more, preconditioned conjugate gradients solve for the step.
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
        memory = _Memory(np.float64(self.damping), np.False_, np.int32(0))
        return State(model, landscape.value(model), memory)

    def step(self, problem: Problem | Landscape, state: State) -> State:
        landscape, (damping, proving, rests) = _landscape(problem), state.memory
        xp, local = namespace(state.value), landscape.local(state.model, state.value)
        step = newton_step(local, damping, proving, self._factorises(local, proving))
        trial, value, tried = state.model, state.value, ~proving & step.definite
        length = local.relative_length(step.change)
        if not on_host(tried) or tried:
            straight = on_host(length) and length < _STRAIGHT
            onto = landscape.retract if straight else landscape.correct
            trial = onto(unstack(local.region.point + step.change, trial.shape))
            value = landscape.value(trial)
        moved = tried & (value <= state.value + local.rounding)
        short = step.definite & (length <= SHORT_STEP)
        spent = step.definite & (abs(step.predicts) <= local.rounding + NO_FALL)
        rests += ~proving & spent & ((step.damping > damping) | (damping <= RESTING_DAMPING))
        gain = (state.value - value) / step.predicts
        damping = xp.where(proving, damping, _next_damping(step, gain, moved, spent))
        ending = xp.where(rests > PATIENCE, _unproved(step, length), 0)
        status = xp.where(proving & short & spent & step.solved, Status.CONVERGED.value, ending)
        if not local.hessian.smooth:
            status = xp.where(status == 0, 0, Status.STALLED.value)
        model, value = choose(moved, (trial, value), (state.model, state.value))
        memory = _Memory(damping, moved & short, rests)
        return State(model, value, memory, status.astype(np.int32), moved)

    def _factorises(self, local: Local, proving: Flag) -> bool:
        return local.hessian.explicit and local.kept_parameters <= self.dense_limit


def is_ready_for_proof(_: Landscape, _before: State, after: State) -> Flag:
    """A stopping rule: the last step was negligible."""
    return after.memory.proving


def _landscape(problem: Problem | Landscape) -> Landscape:
    return Factors(problem) if isinstance(problem, Problem) else problem


def _next_damping(step: Step, gain: Scalar, moved: Flag, spent: Flag) -> Scalar:
    xp = namespace(gain)
    factor = xp.where(gain > 0.75, 0.15, xp.where(gain > 0.25, 0.7, 2.0))
    damping = step.damping * xp.where(moved, xp.where(spent, 0.01, factor), 5.0)
    return xp.clip(damping, xp.where(spent, RESTING_DAMPING, 1e-15), 1e12)


def _unproved(step: Step, length: Scalar) -> Array:
    stationary = (step.damping < FLAT_DAMPING) & (length * step.damping < FLAT_GRADIENT)
    return namespace(length).where(stationary, Status.FLAT.value, Status.STALLED.value)
