"""Tests of a rank on parts of the data. Parts are masks, so all of them share one compilation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._tensor import Tensor
from jaxfit.cp._analysis._compare import compare
from jaxfit.cp._data import Data
from jaxfit.cp._fit import fit

HELD_OUT = 0.2


@dataclass(frozen=True)
class Parts:
    """The data `x`, of unit norm, with masks for the `held_out` entries and the `halves`."""

    x: np.ndarray
    held_out: np.ndarray
    halves: tuple[np.ndarray, np.ndarray]
    split: int

    def squared_misses(self, keywords: dict[str, Any]) -> np.ndarray:
        """Squared errors on held-out entries of a fit to the rest, over their sum of squares."""
        model = fit(np.where(self.held_out, np.nan, self.x), **keywords).reconstruct()
        hidden = self.x[self.held_out]
        return (model[self.held_out] - hidden) ** 2 / (np.sum(hidden**2) or 1)

    def split_half(self, keywords: dict[str, Any]) -> float:
        """The least congruence between partner terms of the halves, each fitted from scratch."""
        fits = [fit(np.where(half, self.x, np.nan), **keywords) for half in self.halves]
        matches = compare(*fits, ignore=self.split).matches
        return min(m.congruence for m in matches) if len(matches) == fits[0].rank else 0.0


def draw_parts(tensor: Tensor, data: Data, split: int, rng: np.random.Generator) -> Parts:
    """Random parts, to be used for every rank so that the ranks can be compared entry by entry."""
    observed = ~np.isnan(tensor.values)
    held_out = np.zeros(tensor.shape, bool)
    count = max(1, round(HELD_OUT * observed.sum()))
    held_out.flat[rng.choice(np.flatnonzero(observed), count, replace=False)] = True
    levels = rng.permutation(np.flatnonzero(data.counts[split]))
    first = np.isin(np.indices(tensor.shape, sparse=True)[split], levels[::2])
    return Parts(tensor.values / data.norm, held_out, (first, ~first), split)
