"""Terms that noise could explain."""

import math

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import nonzero
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import congruence, unit_columns
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers._batch import sweep_batch

_SWEEPS, _CANDIDATES = 25, 2


def within_noise(
    problem: Problem, model: Model, error: float, data: Data, options: Options
) -> list[int]:
    """Terms that add no more to the fit than the best rank-one fit to white noise would.

    They are dropped one at a time. Noise terms often lean on a real term or on each other, so the
    rest are refitted each time.
    """
    parameters = data.parameters(options)
    spare = int(data.counts[0].sum()) - parameters
    # Coupled views have a level of noise each, which their family weighs.
    if not problem.is_squares or spare < parameters or problem.views.are_several:
        return []
    noise = error**2 / spare * sum(math.sqrt(n - 1) for n in model.shape) ** 2
    if problem.constraints.fixed or problem.observations.is_large or problem.ridge:
        return np.flatnonzero(_own_squares(model) < noise).tolist()
    value, weak = error**2, []
    while len(live := np.flatnonzero(model.sizes)) and _least_loss(model, live) < noise:
        candidates = live[np.argsort(_own_squares(model)[live])][:_CANDIDATES]
        kept = ~np.eye(model.rank, dtype=bool)[candidates, None]
        fewer, values = sweep_batch(problem, Model(f[None] * kept for f in model.factors), _SWEEPS)
        # A sweep under constraints can bring a term back to life, which would prove nothing.
        cheap = (values < value + noise) & (np.count_nonzero(fewer.sizes, axis=1) < len(live))
        if not cheap.any():
            break
        first = int(np.argmax(cheap))
        model, value = Model(f[first] for f in fewer.factors), values[first]
        weak.append(int(candidates[first]))
    return sorted(weak)


def _own_squares(model: Model) -> Float[np.ndarray, " rank"]:
    """What dropping each term costs, if only the other terms' weights may change."""
    cosines = congruence(model.factors, model.factors) + np.diag(model.sizes == 0)
    return model.sizes**2 / nonzero(np.diag(np.linalg.pinv(cosines, hermitian=True)))


def _least_loss(model: Model, live: np.ndarray) -> float:
    """No model with a term fewer is nearer this one than its unfoldings' last singular values."""
    units = unit_columns(factor[:, live] for factor in model.factors)
    grams, least = [unit.T @ unit for unit in units], 0.0
    weights = np.outer(model.sizes[live], model.sizes[live])
    for n, own in enumerate(grams):
        others = math.prod(grams[:n] + grams[n + 1 :]) * weights
        least = max(least, np.linalg.eigvals(own @ others).real.min())
    return least
