"""A converged fit as a function of the data and the ridge, differentiated implicitly."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfit._errors import InputError, finite_number
from jaxfit._precision import require_float64
from jaxfit.cp._analysis._fitted import Fitted, fitted
from jaxfit.cp._analysis._sensitivity import (
    MOST_LOADINGS,
    moves,
    require_isolated,
    unit_terms,
    weight_units,
)
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import Terms
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Status, iterate
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._host import minimise
from jaxfit.cp._solvers._newton._newton import Newton

_STEPS = 200


def differentiable(x: Any, result: Result) -> Callable[..., Terms]:
    """The function `refit(data, ridge)` that gives the weights and factors of this optimum.

    It refits from `result`, under its options, and works under `jax.grad`, `jit` and `vmap`.
    `ridge` defaults to the result's. Entries that are missing in `x` are ignored in `data`. The
    terms keep their order and signs. If the refit proves no minimum, the values and derivatives
    are NaN. Derivatives come from the optimality conditions, not from the solver's steps.
    """
    require_float64("cp.differentiable")
    fit = fitted(x, result)
    weights, observations = fit.study.moves()
    require_isolated(fit, "cp.differentiable")
    units = weight_units(fit)
    # The constraints choose what is compiled, so they are held apart from the traced arrays.
    kinds = tuple(fit.problem.constraints.codes.tolist())

    def posed(x: Array, ridge: Array) -> Problem:
        return replace(
            fit.problem, observations=fit.data.smoothed(observations(x), False), ridge=ridge
        )

    @cache
    def held() -> Any:
        """Observations that can hold other entries. `moves` refuses the data that have none."""
        plain = fit.study.prepared(result.options) if fit.data.bases else fit.data
        return plain.observations

    fixed = {n: result.factors[n] for n in result.options.fixed}

    @jax.custom_jvp
    def optimum(x: Array, ridge: Array) -> Model:
        if isinstance(x, jax.core.Tracer) or isinstance(ridge, jax.core.Tracer):
            return _minimise(posed(x, ridge), kinds, fit.model)
        return _minimise_on_host(fit, held(), np.asarray(x), np.float64(ridge))

    @optimum.defjvp
    def _(at: tuple[Array, Array], change: tuple[Array, Array]) -> tuple[Model, Model]:
        model = optimum(*at)
        return model, _movement(posed(*at), kinds, model, change)

    def refit(data: Any, ridge: Any = result.options.ridge) -> Terms:
        data, ridge = _checked(data, ridge, result.shape)
        unit_data, growth = _normalised(data, weights, np.float64(fit.data.norm))
        return _presented(fit.data.at_levels(optimum(unit_data, ridge)), growth, units, fixed)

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
def _normalised(data: Array, weights: Array | None, norm: Array) -> tuple[Array, Array]:
    """The data over their norm, and that norm over the original `norm`."""
    scaled = (data if weights is None else jnp.where(weights != 0, data, 0)).astype(
        norm.dtype
    ) / norm
    growth = jnp.sqrt(jnp.sum(scaled**2 * (1 if weights is None else weights)))
    return scaled / growth, growth


def _minimise_on_host(fit: Fitted, held: Any, x: np.ndarray, ridge: np.float64) -> Model:
    """Outside `jit` and `vmap`, the kernels of `fit` serve, and Newton need not be compiled."""
    observations = fit.data.smoothed(held.holding(x))
    if np.isfinite(x).all() and ridge >= 0:
        problem = replace(fit.problem, observations=observations, ridge=ridge)
        solution = minimise(Factors(problem), fit.model, _STEPS)
        if solution.status == Status.CONVERGED:
            return solution.model
    return Model(np.full_like(factor, np.nan) for factor in fit.model.factors)


@partial(jax.jit, static_argnums=1)
def _minimise(problem: Problem, kinds: tuple[int, ...], start: Model) -> Model:
    solver = Newton(dense_limit=MOST_LOADINGS)
    solution = iterate(problem.specialised(kinds), start, solver, None, _STEPS)
    proved = (solution.status == Status.CONVERGED.value) & (problem.ridge >= 0)
    return jax.tree.map(lambda factor: jnp.where(proved, factor, jnp.nan), solution.model)


@partial(jax.jit, static_argnums=1)
def _movement(
    problem: Any, kinds: tuple[int, ...], model: Model, change: tuple[Array, Array]
) -> Model:
    def gradient(x: Array, ridge: Array) -> Array:
        observations = eqx.tree_at(lambda own: own.unsmoothed.x, problem.observations, x)
        moved = replace(problem, observations=observations, ridge=ridge)
        return stack(jax.grad(moved.value)(model))

    push = jax.jvp(gradient, (problem.observations.unsmoothed.x, problem.ridge), change)[1]
    local = Factors(problem.specialised(kinds)).local(model, problem.value(model))
    return unstack(moves(local, push[None])[0], model.shape)


@jax.jit
def _presented(model: Model, growth: Array, units: Array, fixed: dict[int, Array]) -> Terms:
    sizes, factors = unit_terms(model)
    return Terms(sizes * growth * units, tuple(fixed.get(n, f) for n, f in enumerate(factors)))
