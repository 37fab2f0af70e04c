"""Huber's δ from the noise, which only the residuals of a robust fit can show."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._problem._losses import Huber
from jaxfit.cp._problem._losses._deviance import as_deviance
from jaxfit.cp._problem._losses._huber import DELTA_PER_SIGMA, SIGMA_PER_MEDIAN
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import full_tensor
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._starts import pick
from jaxfit.cp._solvers._batch import sweep_batch

_PILOTS, _SWEEPS, _MOST_ROUNDS = 8, 25, 12
_SETTLED = 0.02
# Without noise δ would fall for ever. It stops at this share of the first guess.
_LEAST = 1e-4


def with_delta(tensor: Tensor, data: Data, options: Options, starts: Model) -> tuple[Data, Options]:
    """Sweep the first few `starts`, in place, and take δ from the best until it settles."""
    assert options.delta is not None
    seen, delta = ~np.isnan(tensor.values), options.delta
    entries, pilots = tensor.values[seen], np.arange(min(_PILOTS, options.starts))
    parameters = data.parameters(options)
    for _ in range(_MOST_ROUNDS):
        problem = data.problem(options)
        swept, values = sweep_batch(problem, pick(starts, pilots), _SWEEPS)
        if not np.isfinite(values).any():
            break
        for factor, moved in zip(starts.factors, swept.factors, strict=True):
            factor[pilots] = moved
        fitted = full_tensor(pick(swept, int(np.nanargmin(values))).factors)
        noise = robust_noise(entries - data.norm * fitted[seen], parameters)
        last, delta = delta, max(DELTA_PER_SIGMA * noise, _LEAST * options.delta)
        scaled = as_deviance(Huber(np.float64(delta)), entries, np.ones_like(entries))
        data = replace(data, loss=scaled.loss)
        if abs(delta - last) < _SETTLED * last:
            break
    return data, replace(options, delta=float(delta))


def robust_noise(residuals: Float[np.ndarray, " entries"], parameters: int) -> float:
    """σ from the median residual, less the smallest, which that many parameters can make zero."""
    share = min(parameters / len(residuals), 0.5)
    return SIGMA_PER_MEDIAN * float(np.quantile(np.abs(residuals), (1 + share) / 2))
