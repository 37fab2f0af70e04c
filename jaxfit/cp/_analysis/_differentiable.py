"""A converged fit as a function of the data and the ridge, differentiated implicitly."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfit._errors import InputError, finite_number
from jaxfit.cp._analysis._sensitivity import (
    isolated_optimum,
    stiffness,
    unit_terms,
    weight_units,
)
from jaxfit.cp._analysis._terms import Terms
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Status, iterate
from jaxfit.cp._solvers._newton._newton import Newton

_STEPS = 200


def differentiable(x: Any, result: Result) -> Callable[..., Terms]:
    """The function `refit(data, ridge)` that gives the weights and factors of this optimum.

    It refits from `result`, under its options, and works under `jax.grad`, `jit` and `vmap`.
    `ridge` defaults to the result's. Entries that are missing in `x` are ignored in `data`. The
    terms keep their order and signs. If the refit proves no minimum, the values and derivatives
    are NaN. Derivatives come from the optimality conditions, not from the solver's steps.
    """
    fit = isolated_optimum(x, result, "cp.differentiable")
    problem, units = fit.problem, weight_units(fit)
    fixed = {n: result.factors[n] for n in result.options.fixed}

    @jax.custom_jvp
    def optimum(x: Array, ridge: Array) -> Model:
        return _minimise(replace(problem, x=x, ridge=ridge), fit.model)

    @optimum.defjvp
    def _(at: tuple[Array, Array], change: tuple[Array, Array]) -> tuple[Model, Model]:
        model = optimum(*at)
        return model, _movement(replace(problem, x=at[0], ridge=at[1]), model, change)

    def refit(data: Any, ridge: Any = result.options.ridge) -> Terms:
        data, ridge = _checked(data, ridge, result.shape)
        unit_data, growth = _normalised(data, problem.mask, np.float64(fit.data.norm))
        return _presented(optimum(unit_data, ridge), growth, units, fixed)

    return refit


def _checked(data: Any, ridge: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    if np.shape(data) != shape or np.shape(ridge) != ():
        raise InputError(
            f"The refit takes data of shape {shape} and one number for the ridge, not shapes "
            f"{np.shape(data)} and {np.shape(ridge)}. For a batch, use jax.vmap."
        )
    if not isinstance(ridge, Array):
        ridge = np.float64(finite_number("ridge", np.asarray(ridge).item(), zero_allowed=True))
    return data if isinstance(data, Array) else np.asarray(data), ridge


@jax.jit
def _normalised(data: Array, mask: Array | None, norm: Array) -> tuple[Array, Array]:
    """The data over their norm, and that norm over the original `norm`."""
    scaled = (data if mask is None else jnp.where(mask != 0, data, 0)).astype(norm.dtype) / norm
    growth = jnp.sqrt(jnp.sum(scaled**2))
    return scaled / growth, growth


@jax.jit
def _minimise(problem: Problem, start: Model) -> Model:
    solution = iterate(problem, start, Newton(), None, _STEPS)
    proved = (solution.status == Status.CONVERGED.value) & (problem.ridge >= 0)
    return jax.tree.map(lambda factor: jnp.where(proved, factor, jnp.nan), solution.model)


@jax.jit
def _movement(problem: Problem, model: Model, change: tuple[Array, Array]) -> Model:
    def gradient(x: Array, ridge: Array) -> Array:
        return stack(jax.grad(replace(problem, x=x, ridge=ridge).value)(model))

    push = jax.jvp(gradient, (problem.x, problem.ridge), change)[1]
    return unstack(stiffness(problem, model).move(push), model.shape)


@jax.jit
def _presented(model: Model, growth: Array, units: Array, fixed: dict[int, Array]) -> Terms:
    sizes, factors = unit_terms(model)
    return Terms(sizes * growth * units, tuple(fixed.get(n, f) for n, f in enumerate(factors)))
