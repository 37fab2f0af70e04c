"""Any optax optimiser as a CP solver."""

from typing import Any

import equinox as eqx
import jax

from jaxfit._errors import InputError
from jaxfit._optax import is_optimiser, with_extra_args
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Solver, State


class Optax(Solver):
    """Steps of an optax `optimizer` on `jax.grad` of the objective, projected onto any constraints.

    The value, gradient and objective are passed on, so L-BFGS and line searches work too.
    """

    optimizer: Any = eqx.field(static=True)

    def __init__(self, optimizer: Any) -> None:
        if not is_optimiser(optimizer):
            raise InputError(
                f"optimizer must be an optax transformation such as optax.adam(0.01), "
                f"not {optimizer!r}."
            )
        self.optimizer = with_extra_args(optimizer)

    def init(self, problem: Problem, model: Model) -> State:
        return State(model, problem.value(model), self.optimizer.init(model))

    def step(self, problem: Problem, state: State) -> State:
        def pinned(model: Model) -> Model:
            return Model(
                (state.model if n in problem.constraints.fixed else model).factors[n]
                for n in range(len(model.factors))
            )

        def value_fn(model: Model) -> jax.Array:
            return problem.value(pinned(model))

        grad = jax.grad(value_fn)(state.model)
        updates, memory = self.optimizer.update(
            grad, state.memory, state.model, value=state.value, grad=grad, value_fn=value_fn
        )
        model = problem.project(pinned(eqx.apply_updates(state.model, updates)))
        return State(model, problem.value(model), memory)
