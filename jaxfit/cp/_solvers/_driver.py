"""The one loop that runs every solver."""

import abc
import enum
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Int

from jaxfit.cp._arrays import Array, Flag, Scalar, namespace, pytree, while_loop
from jaxfit.cp._problem._model import Model


class Status(enum.IntEnum):
    """Why a solver stopped. `Status(int(solution.status)).message` gives cause and remedy."""

    OUT_OF_STEPS = 0
    STOPPED = 1
    CONVERGED = 2
    FLAT = 3
    STALLED = 4
    NOT_FINITE = 5
    ABANDONED = 6

    @property
    def message(self) -> str:
        return _MESSAGES[self]


_MESSAGES = {
    Status.OUT_OF_STEPS: "The steps ran out. Raise max_steps, or ask cp.fit if an optimum exists.",
    Status.STOPPED: "The stopping rule was met, which does not show that this is a minimum.",
    Status.CONVERGED: "The gradient vanishes and the Hessian is positive: a strict local minimum.",
    Status.FLAT: "The gradient vanishes, but a direction is flat. Lower the rank, or raise ridge.",
    Status.STALLED: "Rounding error stopped progress short of a proof. Add a ridge or a bound.",
    Status.NOT_FINITE: "The objective is not finite. Pass a mask, rescale, or take smaller steps.",
    Status.ABANDONED: "cp.fit gave up this run, which was out of time or behind another.",
}


@pytree
class State:
    """What a stopping rule sees, and in `memory`, what the solver's next step needs.

    `moved` is false after a step that was tried and taken back. `status` is 0 while running.
    """

    model: Model
    value: Scalar
    memory: Any = None
    status: Int[Array, ""] = np.int32(0)
    moved: Flag = np.True_


class Solution(eqx.Module):
    """Where a solver ended: the `model`, its objective `value`, the `steps` and a `Status` code."""

    model: Model
    value: Scalar
    steps: Int[Array, ""]
    status: Int[Array, ""]


class Solver(eqx.Module):
    """A solver supplies `init` and `step`. `solve` owns the loop, the stopping rule and the status.

    Both are pure functions, so the solver works under `jit` and `vmap` with no more code. Keep
    options as fields, and whatever the next step needs in `State.memory`.
    """

    @abc.abstractmethod
    def init(self, problem: Any, model: Model) -> State:
        """The state at `model`, which satisfies the constraints of this `Problem`."""

    @abc.abstractmethod
    def step(self, problem: Any, state: State) -> State:
        """The state after one step."""


Stop = Callable[[Any, State, State], Flag]


def iterate(
    problem: Any, model: Model, solver: Solver, stop: Stop | None, max_steps: Any
) -> Solution:
    """Step until the solver ends, the rule says stop, or the steps run out."""
    xp, step = namespace(model.factors[0]), solver.step

    def advance(carry: tuple[State, Array]) -> tuple[State, Array]:
        before, steps = carry
        after = step(problem, before)
        status = after.status
        if stop is not None:
            met = (status == 0) & after.moved & stop(problem, before, after)
            status = xp.where(met, Status.STOPPED.value, status)
        status = xp.where(xp.isfinite(after.value), status, Status.NOT_FINITE.value)
        return replace(after, status=status.astype(np.int32)), steps + 1

    first = (solver.init(problem, model), np.int32(0))
    last, steps = while_loop(lambda c: (c[0].status == 0) & (c[1] < max_steps), advance, first)
    return Solution(last.model, last.value, steps, last.status)
