"""One new sample's scores under a loss other than squares: a small generalised linear model."""

import math

import jax
import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit.cp._analysis._fitted import data_norm
from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._divergence._separation._directions import separating_direction
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._dense import Dense
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._losses._deviance import Deviance, as_deviance
from jaxfit.cp._problem._losses._saturate import saturate
from jaxfit.cp._problem._model import Model

Row = Float[np.ndarray, " rank"]

_OFF_ZERO = 1e-14  # A mean of zero has an infinite loss, from which L-BFGS-B cannot recover.


def best_row(
    basis: Float[np.ndarray, "entries rank"],
    sample: Float[np.ndarray, " entries"],
    weights: Float[np.ndarray, " entries"],
    result: Result,
    n: int,
) -> tuple[Row, float]:
    """The coefficients of `basis` for a slice of mode n, and their error. NaN if none are best."""
    from scipy.optimize import minimize

    options, rank = result.options, basis.shape[1]
    loss, nonnegative = options.loss_function, n in options.nonnegative
    ridge = 0.0 if n in options.fixed else options.ridge
    seen = ~np.isnan(sample * weights)
    x, design, unknown = sample[seen], basis[seen], (np.full(rank, np.nan), math.nan)
    if not seen.any() or (not ridge and np.linalg.matrix_rank(design) < rank):
        return unknown
    saturated = saturate(loss, x)
    best, escapes = saturated.m, saturated.escapes
    if not ridge and separating_direction(design, escapes, nonnegative) is not None:
        return unknown
    scaled, unit, _ = as_deviance(loss, x, weights[seen])
    if not isinstance(scaled, Deviance):
        return np.zeros(rank), 0.0
    if ridge:
        if result.null_deviance is None:
            raise InputError("This result lacks its null deviance, which scales the ridge. Refit.")
        share = result.null_deviance / loss.deviance_factor / float(scaled.null)
        ridge *= share * (unit / data_norm(result)) ** 2
    # The model gives some entries a mean of zero whatever the scores, so they can have no say.
    counted = seen & (basis.any(axis=1) | (not loss.nonnegative))
    entries = Dense(np.where(counted, sample, 0)[None], np.where(counted, weights, 0)[None])
    lengths = np.linalg.norm(design, axis=0)
    lengths = np.where(lengths > 0, lengths, 1)
    columns, penalties = basis / lengths, ridge / lengths**2

    def objective(row: Row) -> tuple[float, Row]:
        return jax.device_get(_objective(row, columns, entries, scaled, penalties))

    start = np.linalg.lstsq(columns[seen], np.where(np.isinf(best), escapes, best) / unit)[0]
    start = np.abs(start) + 1e-3 if nonnegative else start
    bounds = [(_OFF_ZERO * loss.nonnegative, None)] * rank if nonnegative else None
    tight = {"ftol": 1e-15, "gtol": 1e-12}
    row = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=tight).x
    left = objective(row)[0] - penalties @ row**2
    if sample[seen & ~counted].any():
        left = math.inf
    return np.where(row == _OFF_ZERO, 0, row) * unit / lengths, math.sqrt(max(left, 0))


@jax.jit
@jax.value_and_grad
def _objective(row: Array, columns: Array, entries: Dense, loss: Loss, penalties: Array) -> Scalar:
    return entries.total(loss, Model([row[None], columns])) + penalties @ row**2
