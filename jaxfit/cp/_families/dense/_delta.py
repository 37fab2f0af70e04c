"""Huber's δ from the noise, which only the residuals of a robust fit can show."""

import time
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._divergence._judge import polish
from jaxfit.cp._problem._kernel import TINY
from jaxfit.cp._problem._losses import Huber
from jaxfit.cp._problem._losses._deviance import as_deviance
from jaxfit.cp._problem._losses._huber import DELTA_PER_SIGMA, SIGMA_PER_MEDIAN
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import full_tensor
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._starts import pick
from jaxfit.cp._solvers._batch import batch_width, batches_at_once, sweep_batch

_PILOTS, _SWEEPS, _MOST_ROUNDS = 8, 25, 12
# δ has settled when a round changes it by less than this share: after sweeps, and after Newton.
_ROUGHLY, _CLOSELY = 0.02, 2e-4
# Without noise δ would fall for ever. It stops at this share of the first guess.
_LEAST = 1e-4
_FAR = 10.0
_SHARE_OF_TIME = 1 / 3  # Of any time that is left. The search needs the rest.
_UNSETTLED = "The time limit cut short the estimate of delta, which is likely to be too large."


def with_delta(tensor: Tensor, data: Data, options: Options, starts: Model) -> tuple[Data, Options]:
    """Fit the first few `starts`, in place, and take δ from the best until it settles."""
    assert options.delta is not None
    seen, delta = ~np.isnan(tensor.values), options.delta
    entries, parameters = tensor.values[seen], data.parameters(options)
    pilots = pick(starts, slice(_PILOTS))
    now = time.monotonic()
    deadline = now + _SHARE_OF_TIME * (data.deadline - now)
    stages = [(_swept, _ROUGHLY)]
    # With few entries δ moves with every residual, so it would depend on where the sweeps ended.
    if len(entries) <= TINY:
        stages.append((_finished, _CLOSELY))
    for improved, settled in stages:
        for _ in range(_MOST_ROUNDS):
            best = improved(replace(data.problem(options), deadline=deadline), pilots)
            if best is None:
                break
            residuals = entries - data.norm * full_tensor(data.to_user(best).factors)[seen]
            estimate = DELTA_PER_SIGMA * robust_noise(residuals, parameters)
            last, delta = delta, max(estimate, _LEAST * options.delta)
            scaled = as_deviance(Huber(np.float64(delta)), entries, np.ones_like(entries))
            data = replace(data, loss=scaled.loss)
            if abs(delta - last) < settled * last:
                break
            if time.monotonic() > deadline:
                data = replace(data, notices=(*data.notices, _UNSETTLED))
                return data, replace(options, delta=float(delta))
    return data, replace(options, delta=float(delta))


def _swept(problem: Problem, pilots: Model) -> Model | None:
    """Sweep the pilots in place, a batch at a time while there is time, and give the best."""
    count = len(pilots.factors[0])
    values = np.full(count, np.nan)
    at_once = batch_width(problem, pilots.rank) * batches_at_once(problem)
    for batch in np.split(np.arange(count), range(at_once, count, at_once)):
        swept, values[batch] = sweep_batch(problem, pick(pilots, batch), _SWEEPS)
        finite = np.isfinite(values[batch])
        for factor, moved in zip(pilots.factors, swept.factors, strict=True):
            factor[batch[finite]] = moved[finite]
        if problem.is_late:
            break
    return pick(pilots, int(np.nanargmin(values))) if np.isfinite(values).any() else None


def _finished(problem: Problem, pilots: Model) -> Model | None:
    """Take the best pilot to its minimum, in place, or near to its limit."""
    values = [problem.value(pick(pilots, n)) for n in range(len(pilots.factors[0]))]
    if not np.isfinite(values).any():
        return None
    best = int(np.nanargmin(values))
    # The bound keeps terms finite where there is no optimum, at next to no change in the fit.
    bounded = problem.bounded(min(problem.constraints.bound or _FAR, _FAR))
    model = polish(bounded, pick(pilots, best)).model
    for factor, moved in zip(pilots.factors, model.factors, strict=True):
        factor[best] = moved
    return model


def robust_noise(residuals: Float[np.ndarray, " entries"], parameters: int) -> float:
    """σ from the median residual, less the smallest, which that many parameters can make zero."""
    share = min(parameters / len(residuals), 0.5)
    return SIGMA_PER_MEDIAN * float(np.quantile(np.abs(residuals), (1 + share) / 2))
