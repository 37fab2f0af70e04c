"""Tests of a rank on parts of the data. Each is the data with the rest of it missing."""

import math
from dataclasses import dataclass, replace

import numpy as np

from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._analysis._compare import compare
from jaxfit.cp._analysis._deviances import held_out_shares
from jaxfit.cp._divergence._verdict import polish_until_cancelled
from jaxfit.cp._problem._contract import khatri_rao
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._data import Data, prepare, relative_weights
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._screen import screen
from jaxfit.cp._search._starts import draw_starts, pick

HELD_OUT = 0.2
_MOST_STARTS = 8


@dataclass(frozen=True)
class Parts:
    """The data `x`, with masks for the `held_out` entries and for the `halves`.

    Those are one half from each split of the mode `split`. Under squares, `x` has unit norm.
    """

    x: Tensor
    held_out: np.ndarray
    halves: tuple[np.ndarray, ...]
    split: int

    def squared_misses(self, options: Options, progress: Progress) -> np.ndarray:
        """Squared errors on held-out entries of a fit to the rest, over their sum of squares.

        Under another loss these are deviances, over those of the null model.
        """
        first, *others = self._fit(~self.held_out, options, progress).factors
        model = (first @ khatri_rao([factor.T for factor in others])).reshape(self.x.shape)
        hidden = self.x.values[self.held_out]
        weights = relative_weights(self.x.shape, self.held_out, options.noise)[self.held_out]
        if options.loss != "squares":
            return held_out_shares(options.loss_function, hidden, model[self.held_out], weights)
        return weights * (model[self.held_out] - hidden) ** 2 / (weights @ hidden**2 or 1)

    def fitted_halves(self, options: Options, progress: Progress) -> list[tuple[Model, Model]]:
        """For each split, a model of each half."""
        pairs, quiet = [], Progress()
        for n, half in enumerate(progress.track(self.halves, "splits")):
            # Each half has its own starts, or loadings that the data leave open would agree.
            one, other = (replace(options, seed=options.seed + 2 * n + k) for k in (0, 1))
            pairs.append((self._fit(half, one, quiet), self._fit(~half, other, quiet)))
        return pairs

    def similarity(self, one: Model, other: Model) -> float:
        """The least congruence between partner terms of two halves."""
        matches = compare(one, other, ignore=self.split).matches
        return min(m.congruence for m in matches) if len(matches) == one.rank else 0.0

    def _fit(self, kept: np.ndarray, options: Options, progress: Progress) -> Model:
        """From random starts, since the full fit has seen the other entries. With no verdict."""
        part = replace(self.x, values=np.where(kept, self.x.values, np.nan))
        data = prepare(part, options.noise, options.loss_function)
        if data.norm == 0:
            return Model(np.zeros((levels, options.rank)) for levels in data.shape)
        options = replace(options, starts=min(options.starts, _MOST_STARTS))
        problem = data.problem(options)
        starts = draw_starts(data, options)
        starts, values, _ = screen(problem, starts, progress)
        best = polish_until_cancelled(problem, pick(starts, int(np.argmin(values)))).model
        first, *others = best.factors
        return Model([first * data.norm, *others])


def draw_parts(
    tensor: Tensor, data: Data, split: int, rng: np.random.Generator, splits: int
) -> Parts:
    """Random parts, to be used for every rank so that the ranks can be compared entry by entry."""
    observed = ~np.isnan(tensor.values)
    held_out = np.zeros(tensor.shape, bool)
    count = max(1, round(HELD_OUT * observed.sum()))
    held_out.flat[rng.choice(np.flatnonzero(observed), count, replace=False)] = True
    levels = np.indices(tensor.shape, sparse=True)[split]
    chosen = distinct_halves(np.flatnonzero(data.counts[split]).tolist(), splits, rng)
    halves = tuple(np.isin(levels, half) for half in chosen)
    return Parts(Tensor(tensor.values / data.norm, tensor.modes), held_out, halves, split)


def distinct_halves(levels: list[int], splits: int, rng: np.random.Generator) -> list[list[int]]:
    """One half from each of so many different splits, or from all that there are."""
    size = (len(levels) + 1) // 2
    possible = math.comb(len(levels), size) // (2 if 2 * size == len(levels) else 1)
    found: dict[frozenset[frozenset[int]], list[int]] = {}
    while len(found) < min(splits, possible):
        order = rng.permutation(levels).tolist()
        found[frozenset(map(frozenset, (order[:size], order[size:])))] = order[:size]
    return list(found.values())
