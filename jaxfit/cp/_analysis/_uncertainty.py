"""Standard errors of weights and loadings, by the delta method."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit._precision import require_float64
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import Fitted, fitted
from jaxfit.cp._analysis._sensitivity import moves, require_isolated, weight_units
from jaxfit.cp._analysis._tabular import Numbers, Tabular, as_array, cell, plain
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._solvers._newton._factors import Factors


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
        return Table(("term", "weight's error", *self.modes), rows, self.notes)


@own_devices()
def standard_errors(x: Any, result: Result) -> StandardErrors:
    """How far the weights and loadings would vary if the data were measured again.

    They assume independent noise, of one variance or in the proportions of the fit's `noise`. Its
    size is estimated from the residuals, and must be small enough for the fit to respond to it
    linearly. They leave out the bias of a ridge or a constraint.
    """
    require_float64("cp.standard_errors")
    fit = fitted(x, result)
    if fit.study.no_standard_errors:
        raise InputError(fit.study.no_standard_errors)
    require_isolated(fit, "cp.standard_errors")
    variances, used = _unit_variances(fit)
    spare = fit.data.counts[0].sum() - used
    if not spare > 0.5:
        raise InputError(
            "The model has as many free loadings as the data have entries, so no residuals are "
            "left to measure the noise by. Lower the rank."
        )
    noise = result.error / math.sqrt(spare)
    spread = noise * np.sqrt(np.maximum(variances, 0))
    factors = np.split(spread[1:], np.cumsum(result.shape[:-1]))
    for n, (factor, covered) in enumerate(zip(factors, fit.data.covered, strict=True)):
        factor[~covered] = 0 if n in result.options.fixed else np.nan
    return StandardErrors(
        noise=noise * fit.data.norm,
        modes=tuple(mode.name for mode in result.modes),
        weight_errors=plain(spread[0] * weight_units(fit)),
        loading_errors=tuple(tuple(map(plain, factor)) for factor in factors),
        notes=tuple(_notes(fit, noise * fit.data.norm)),
    )


def _unit_variances(fit: Fitted) -> tuple[np.ndarray, float]:
    """For noise of variance 1: the variances of the sizes (row 0) and the stacked unit columns.

    Also the degrees of freedom that the fit uses. Noise along the data only rescales the weights,
    because the fit is to x / ‖x‖. The rest of it pushes the gradient, by −2 Jᵀ W noise.
    """
    problem, model, at_levels = fit.problem, fit.model, fit.data.at_levels
    point, local = stack(model), Factors(problem).local(model, problem.value(model))
    assert local.hessian.explicit  # As it is for any model within MOST_LOADINGS.
    each_entry = np.eye(point.size).reshape(-1, *point.shape)
    moved = moves(local, each_entry)
    response = _output_changes(at_levels(model), at_levels(unstack(moved, model.shape)))
    response = response.reshape(point.size, -1)
    gauss_newton = local.hessian.gauss_newton()
    twice_normal = np.stack([gauss_newton.product(step).ravel() for step in each_entry])
    # The model is linear in each factor, so J point is the model times the number of modes.
    pulls = stack(problem.observations.metric.pulls(model))
    data_gradient = local.gradient - 2 * problem.ridge * pulls
    along_data = twice_normal @ point.ravel() / len(model.shape) - data_gradient.ravel()
    pushes = 2 * twice_normal - np.outer(along_data, along_data)
    variances = np.sum(response * (pushes @ response), axis=0).reshape(-1, model.rank)
    variances[0] += at_levels(model).sizes ** 2
    return variances, 1 - float(np.vdot(moved, pushes)) / 2


def _output_changes(model: Model, steps: Model) -> Float[np.ndarray, "batch 1+rows rank"]:
    """What each step does to the sizes (row 0) and to the stacked unit columns."""
    sizes, columns = 0, []
    for factor, step in zip(model.factors, steps.factors, strict=True):
        squared = np.sum(factor**2, axis=0)
        growth = np.sum(factor * step, axis=1, keepdims=True) / squared
        sizes += model.sizes * growth
        columns.append((step - factor * growth) / np.sqrt(squared))
    return np.concatenate([sizes, *columns], axis=1)


def _notes(fit: Fitted, noise: float) -> Iterator[str]:
    options, factors = fit.result.options, fit.result.factors
    yield "Standard errors of each weight, and the largest among each mode's loadings."
    spread = (
        "of equal size in every entry,"
        if options.noise is None
        else "in the proportions given, typically"
    )
    yield (
        f"They assume independent noise {spread} estimated at {noise:.3g}. "
        "They are unreliable if the residuals have structure."
    )
    if any((factors[n] == 0).any() for n in options.nonnegative):
        yield "Loadings that non-negativity holds at zero are taken to stay there."
    if options.ridge or options.bound is not None:
        yield "A ridge or a bound biases the model, and the standard errors leave that bias out."
