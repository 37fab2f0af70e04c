"""Standard errors of weights and loadings, by the delta method."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfit._errors import InputError
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import Fitted
from jaxfit.cp._analysis._sensitivity import (
    by_rows,
    dense,
    isolated_optimum,
    stiffness,
    unit_terms,
    weight_units,
)
from jaxfit.cp._analysis._tabular import Numbers, Tabular, as_array, cell, plain
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._squares._expansion import expand


@dataclass(frozen=True)
class StandardErrors(Tabular):
    """Standard errors, and the estimated standard deviation of the `noise` in one entry."""

    noise: float
    modes: tuple[str, ...]
    weight_errors: Numbers
    loading_errors: tuple[tuple[Numbers, ...], ...]
    notes: tuple[str, ...]

    @property
    def weights(self) -> np.ndarray:
        """The standard error of each weight, in the units of the data."""
        return as_array(self.weight_errors)

    @property
    def factors(self) -> tuple[np.ndarray, ...]:
        """The standard error of each loading. Zero if held fixed or at zero, NaN if unobserved."""
        return tuple(map(as_array, self.loading_errors))

    @property
    def table(self) -> Table:
        columns = [self.weights, *(np.nanmax(factor, axis=0) for factor in self.factors)]
        rows = [
            (str(r), *(cell(value, ".3g") for value in row))
            for r, row in enumerate(np.transpose(columns))
        ]
        return Table(("term", "weight", *self.modes), rows, self.notes)


def standard_errors(x: Any, result: Result) -> StandardErrors:
    """How far the weights and loadings would vary if the data were measured again.

    They assume independent noise of one variance, estimated from the residuals, and small enough
    for the fit to respond to it linearly. They leave out the bias of a ridge or a constraint.
    """
    fit = isolated_optimum(x, result, "cp.standard_errors")
    variances, used = jax.device_get(_unit_variances(fit.problem, fit.model))
    spare = fit.data.counts[0].sum() - used
    if not spare > 0.5:
        raise InputError(
            "The model has as many free loadings as the data have entries, so no residuals are "
            "left to measure the noise by. Lower the rank."
        )
    noise = result.error / math.sqrt(spare)
    spread = noise * np.sqrt(np.maximum(variances, 0))
    factors = np.split(spread[1:], np.cumsum(result.shape[:-1]))
    for n, (factor, counts) in enumerate(zip(factors, fit.data.counts, strict=True)):
        factor[counts == 0] = 0 if n in result.options.fixed else np.nan
    return StandardErrors(
        noise=noise * fit.data.norm,
        modes=tuple(mode.name for mode in result.modes),
        weight_errors=plain(spread[0] * weight_units(fit)),
        loading_errors=tuple(tuple(map(plain, factor)) for factor in factors),
        notes=tuple(_notes(fit, noise * fit.data.norm)),
    )


@jax.jit
def _unit_variances(problem: Problem, model: Model) -> tuple[Array, Array]:
    """For noise of variance 1: the variances of the sizes (row 0) and the stacked unit columns.

    Also the degrees of freedom that the fit uses. Noise along the data only rescales the weights,
    because the fit is to x / ‖x‖. The rest of it pushes the gradient, by −2 Jᵀ noise.
    """
    point = stack(model)

    def outputs(point: Array) -> Array:
        sizes, factors = unit_terms(unstack(point, model.shape))
        return jnp.concatenate([sizes[None], *factors])

    def overlap(point: Array) -> Array:
        return jnp.vdot(problem.x, unstack(point, model.shape).reconstruct())

    moves = dense(stiffness(problem, model).move, point.shape)
    response = by_rows(jax.linearize(outputs, point)[1], moves, point.shape)
    along_data = jax.grad(overlap)(point).ravel()
    pushes = 4 * (_gauss_newton(problem, model) - jnp.outer(along_data, along_data))
    variances = jnp.sum(response * (pushes @ response), axis=0).reshape(-1, model.rank)
    return variances.at[0].add(model.sizes**2), 1 - jnp.vdot(moves, pushes) / 2


def _gauss_newton(problem: Problem, model: Model) -> Array:
    """JᵀJ over the observed entries: half the Hessian for data that the model fits exactly."""
    exact = model.reconstruct() if problem.mask is None else model.reconstruct() * problem.mask
    hessian = expand(replace(problem, x=exact, ridge=jnp.zeros(())), model).hessian
    return dense(lambda step: stack(hessian(unstack(step, model.shape))), stack(model).shape) / 2


def _notes(fit: Fitted, noise: float) -> Iterator[str]:
    options, factors = fit.result.options, fit.result.factors
    yield "Standard errors of each weight, and the largest among each mode's loadings."
    yield (
        f"They assume independent noise of equal size in every entry, estimated at {noise:.3g}. "
        "They are unreliable if the residuals have structure."
    )
    if any((factors[n] == 0).any() for n in options.nonnegative):
        yield "Loadings that non-negativity holds at zero are taken to stay there."
    if options.ridge or options.bound is not None:
        yield "A ridge or a bound biases the model, and the standard errors leave that bias out."
