"""The given model on these data, before it is continued: its signs, its scores and its error."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._given import GivenModel
from jaxfit.cp._analysis._check._thresholds import is_far_worse
from jaxfit.cp._divergence._finding import error_of
from jaxfit.cp._divergence._judge import polish
from jaxfit.cp._present._terms import as_terms
from jaxfit.cp._problem._constraints import FeasibleSet
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers._batch import sweep_one

_SWEEPS, _SCALING_ROUNDS = 10, 20
# Scores are on another scale if they fit this much worse than refitted ones, and a factor for each
# sample and each term makes up this share of the gap. Unfinished scores are wrong in other ways.
_WORSE, _MADE_UP = 1.05, 0.95
# A mode is solved if refitting it gains less than this share of the squared error.
_SOLVED = 1e-6


@dataclass(frozen=True)
class Trial:
    """Tries models, in the user's levels and units, on these `data` under these `options`."""

    data: Data
    options: Options

    def error(self, model: Model) -> float:
        """Infinite where the loss is not defined, as for a negative mean of counts."""
        value = float(self.data.problem(self.options).unpenalised().value(self.inward(model)))
        return max(error_of(value), 0.0) if math.isfinite(value) else math.inf

    def refitted(self, model: Model, n: int) -> Model:
        """With the best factor for mode n, and the others held."""
        others = tuple(m for m in range(len(model.shape)) if m != n)
        held = replace(
            self.options,
            fixed=others,
            nonnegative=tuple({n} & set(self.options.nonnegative)),
            orthogonal=n if n == self.options.orthogonal else None,
        )
        constraints = FeasibleSet.of(held.constraints, self.data.views)
        problem = replace(self.data.problem(self.options).unpenalised(), constraints=constraints)
        start = problem.project(self.inward(model, n))
        found = polish(problem, sweep_one(problem, start, _SWEEPS)).model
        factors = list(self.data.to_user(found).factors)
        factors[n] = factors[n] * self.data.norm
        return Model(factors)

    def is_on_another_scale(self, model: Model, refitted: Model, n: int) -> bool:
        """Whether the scores of `model`, in mode n, are those of `refitted` but for their scale."""
        stored, least = self.error(model), self.error(refitted)
        if not stored > _WORSE * least + 1e-6:
            return False
        # A ridge or a bound shrinks the scores, which is no more than was asked for.
        if (self.options.ridge or self.options.bound) and not is_far_worse(stored, least):
            return False
        scaled = self.error(_scaled_like(model, refitted, n))
        # Past the null model's error, how much further off the scale is shows nothing more.
        return scaled**2 - least**2 < (1 - _MADE_UP) * (min(stored, 1) ** 2 - least**2)

    def is_from_these_data(self, model: Model, modes: Iterable[int]) -> bool:
        """Whether one of these modes is the best for the others, as on other data none would be.

        Alternating least squares leaves its last mode so, however soon it stops.
        """
        own = self.error(model) ** 2
        gains = (own - self.error(self.refitted(model, n)) ** 2 for n in modes)
        return math.isfinite(own) and any(abs(gain) < _SOLVED * own for gain in gains)

    def inward(self, model: Model, n: int = 0) -> Model:
        """As the solvers take it, with all of each term's size in mode n."""
        return self.data.to_solver(_sized_in(model, n, self.data.norm))


def as_model(given: GivenModel) -> Model:
    first, *others = given.factors
    return Model([first * given.weights, *others])


def with_signs_for(given: GivenModel, nonnegative: tuple[int, ...]) -> GivenModel:
    """The same terms, with their signs moved out of the non-negative modes where they can be."""
    signs = np.array([np.where(factor.sum(axis=0) < 0, -1, 1) for factor in given.factors])
    free = [n for n in range(len(signs)) if n not in nonnegative]
    signs[free] = 1
    signs[free[0] if free else 0] *= signs.prod(axis=0)
    return replace(given, factors=tuple(map(np.multiply, given.factors, signs)))


def _sized_in(model: Model, n: int, unit: float = 1.0) -> Model:
    """With unit columns in all modes but n, whose factor is in this `unit`."""
    weights, factors = as_terms(list(model.factors))
    return Model(f * (weights / unit) if m == n else f for m, f in enumerate(factors))


def _scaled_like(model: Model, refitted: Model, n: int) -> Model:
    """With each sample and each term multiplied so as to bring the two tensors nearest."""
    weights, factors = as_terms(list(model.factors))
    size = as_terms(list(refitted.factors)).weights.max() or 1
    # Both have a largest term of size 1, so that no square overflows.
    scores, target = factors[n] * weights / weights.max(), _sized_in(refitted, n, size).factors[n]
    gram = np.prod([f.T @ f for m, f in enumerate(factors) if m != n], axis=0)
    for _ in range(_SCALING_ROUNDS):
        scores = scores * _sample_scales(scores, target, gram)[:, None]
        crossed = np.sum(scores * (target @ gram), axis=0)
        scores = scores * np.linalg.lstsq(scores.T @ scores * gram, crossed)[0]
    return Model(scores * size if m == n else f for m, f in enumerate(factors))


def _sample_scales(
    scores: Float[np.ndarray, "samples rank"],
    target: Float[np.ndarray, "samples rank"],
    gram: Float[np.ndarray, "rank rank"],
) -> Float[np.ndarray, " samples"]:
    along, lengths = (np.sum(scores @ gram * other, axis=1) for other in (target, scores))
    return np.divide(along, lengths, out=np.ones(len(scores)), where=lengths > 0)
