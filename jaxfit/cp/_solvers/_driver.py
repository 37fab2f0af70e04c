"""The one loop that runs every solver."""

import abc
import enum
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxfit.cp._problem._model import Model


class Status(enum.IntEnum):
    """Why a solver stopped. `Status(int(solution.status)).message` gives cause and remedy."""

    OUT_OF_STEPS = 0
    STOPPED = 1
    CONVERGED = 2
    FLAT = 3
    STALLED = 4
    NOT_FINITE = 5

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
}


class State(eqx.Module):
    """What a stopping rule sees, and in `memory`, what the solver's next step needs.

    `moved` is false after a step that was tried and taken back. `status` is 0 while running.
    """

    model: Model
    value: Array
    memory: Any = None
    status: Array = eqx.field(default_factory=lambda: jnp.zeros((), jnp.int32))
    moved: Array = eqx.field(default_factory=lambda: jnp.asarray(True))


class Solution(eqx.Module):
    """Where a solver ended: the `model`, its objective `value`, the `steps` and a `Status` code."""

    model: Model
    value: Array
    steps: Array
    status: Array


class Solver(eqx.Module):
    """A solver supplies `init` and `step`; `iterate` owns the loop."""

    @abc.abstractmethod
    def init(self, problem: Any, model: Model) -> State: ...

    @abc.abstractmethod
    def step(self, problem: Any, state: State) -> State: ...


Stop = Callable[[Any, State, State], Array]


def iterate(
    problem: Any, model: Model, solver: Solver, stop: Stop | None, max_steps: Any
) -> Solution:
    """Step until the solver ends, the rule says stop, or the steps run out."""

    def advance(carry: tuple[State, Array]) -> tuple[State, Array]:
        before, steps = carry
        after = solver.step(problem, before)
        status = after.status
        if stop is not None:
            met = (status == 0) & after.moved & stop(problem, before, after)
            status = jnp.where(met, Status.STOPPED.value, status)
        status = jnp.where(jnp.isfinite(after.value), status, Status.NOT_FINITE.value)
        return eqx.tree_at(lambda state: state.status, after, status), steps + 1

    first = (solver.init(problem, model), jnp.zeros((), jnp.int32))
    last, steps = lax.while_loop(lambda c: (c[0].status == 0) & (c[1] < max_steps), advance, first)
    return Solution(last.model, last.value, steps, last.status)


def choose(condition: Array, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
