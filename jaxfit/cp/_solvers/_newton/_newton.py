"""Damped Newton with the exact Hessian, which ends by trying to prove a minimum."""

from typing import NamedTuple

import equinox as eqx
import numpy as np

from jaxfit._errors import finite_number, whole_number
from jaxfit._precision import require_float64
from jaxfit.cp._arrays import Array, Flag, Scalar, Stacked, choose, namespace, on_host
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
_STILL = 1e-11


class _Memory(NamedTuple):
    damping: Scalar
    proving: Flag  # Whether the next step is a proof, since the last was negligible.
    attempted: Flag  # Whether there has been one.
    rests: Array  # How many steps have gained nothing, with the damping as low as it will go.
    length: Scalar  # Of the last step, as a share of the term that it changed most.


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
        damping, length = np.float64(self.damping), np.float64(np.inf)
        memory = _Memory(damping, np.False_, np.False_, np.int32(0), length)
        return State(model, landscape.value(model), memory)

    def step(self, problem: Problem | Landscape, state: State) -> State:
        """A damped step, or where there seems nothing left to gain, an attempt at the proof.

        After a proof that fails, damped steps resume. The run ends without a proof when several
        steps have gained nothing and the damping will go no lower.
        """
        landscape, xp = _landscape(problem), namespace(state.value)
        damping, is_due, attempted, rests, _ = state.memory
        local = landscape.local(state.model, state.value)
        # A factorised proof gives a Newton step too, so the first need not wait for a negligible
        # one. Conjugate gradients solve for a probe as well, and their step is only measured, so
        # they wait unless the point needs no more digits.
        gives_step = self._factorises(local, np.True_)
        proving = is_due | (~attempted & (_is_level(local) if gives_step else _is_still(local)))
        step = newton_step(local, damping, proving, self._factorises(local, proving))
        length = local.relative_length(step.change)
        is_short = step.definite & (length <= SHORT_STEP)
        gains_nothing = step.definite & (abs(step.predicts) <= local.rounding + NO_FALL)
        proved = proving & is_short & gains_nothing & step.solved

        # A step is taken unless the objective rises. A proof's must be short, having no damping.
        tried = step.definite & (~proving | (gives_step & (length < _STRAIGHT)))
        trial, trial_value = state.model, state.value
        if not on_host(tried) or tried:
            trial = _stepped(landscape, local, step.change, length, trial.shape)
            trial_value = state.value if on_host(proved) and proved else landscape.value(trial)
        moved = tried & (trial_value <= state.value + local.rounding)
        model, value = choose(moved, (trial, trial_value), (state.model, state.value))

        # The damping is at its floor if the step had to raise it, or if it is as low as it may be.
        at_floor = (step.damping > damping) | (damping <= RESTING_DAMPING)
        rests += ~proving & gains_nothing & at_floor
        gain_ratio = (state.value - trial_value) / step.predicts
        damping = xp.where(proving, damping, _next_damping(step, gain_ratio, moved, gains_nothing))

        status = xp.where(rests > PATIENCE, _unproved(step, length), 0)
        status = xp.where(proved, Status.CONVERGED.value, status)
        if not local.hessian.smooth:  # At a kink, no ending is evidence of anything.
            status = xp.where(status == 0, 0, Status.STALLED.value)
        memory = _Memory(damping, moved & is_short & ~is_due, attempted | proving, rests, length)
        return State(model, value, memory, status.astype(np.int32), moved)

    def _factorises(self, local: Local, proving: Flag) -> bool:
        return local.hessian.explicit and local.kept_parameters <= self.dense_limit


def is_ready_for_proof(_: Landscape, _before: State, after: State) -> Flag:
    """A stopping rule: the last step was negligible."""
    return after.memory.proving


def _landscape(problem: Problem | Landscape) -> Landscape:
    return Factors(problem) if isinstance(problem, Problem) else problem


def _is_level(local: Local) -> Flag:
    """Whether no entry that may move could gain more than rounding by a step of its own."""
    return (_free_slopes(local) ** 2 / local.scale).sum() <= local.rounding


def _is_still(local: Local) -> Flag:
    """Whether such steps would change only the last few digits."""
    return local.relative_length(_free_slopes(local) / local.scale) <= _STILL


def _free_slopes(local: Local) -> Stacked:
    return local.region.project(local.region.first_face(local.gradient), local.gradient)


def _stepped(
    landscape: Landscape, local: Local, change: Stacked, length: Scalar, shape: tuple[int, ...]
) -> Model:
    """The point after a step, brought back inside the constraints and to the valley's floor."""
    point = unstack(local.region.point + change, shape)
    is_straight = on_host(length) and length < _STRAIGHT
    return landscape.retract(point) if is_straight else landscape.correct(point)


def _next_damping(step: Step, gain_ratio: Scalar, moved: Flag, gains_nothing: Flag) -> Scalar:
    """Less if the fall was about as predicted, and more if it was poor or the step was refused."""
    xp = namespace(gain_ratio)
    factor = xp.where(gain_ratio > 0.75, 0.15, xp.where(gain_ratio > 0.25, 0.7, 2.0))
    factor = xp.where(gains_nothing, 0.01, factor)  # The ratio is then all rounding.
    factor = xp.where(moved, factor, 5.0)
    return xp.clip(step.damping * factor, xp.where(gains_nothing, RESTING_DAMPING, 1e-15), 1e12)


def _unproved(step: Step, length: Scalar) -> Array:
    stationary = (step.damping < FLAT_DAMPING) & (length * step.damping < FLAT_GRADIENT)
    return namespace(length).where(stationary, Status.FLAT.value, Status.STALLED.value)
