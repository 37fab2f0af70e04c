"""How well a full array's observed entries cover each term."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._present._cautions import Support, peak_ratios


def support_of(
    factors: Sequence[Float[np.ndarray, "levels rank"]],
    n: int,
    observed: Bool[np.ndarray, "*levels"],
    weights: Float[np.ndarray, "*levels"],
) -> Support:
    """For samples in mode n. The `factors` have unit columns, and zeros in missing slices."""
    observed, weights = np.moveaxis(observed, n, 0), np.moveaxis(weights, n, 0)
    others = [factor for m, factor in enumerate(factors) if m != n]
    samples, rank = factors[n].shape
    patterns = np.abs(
        [reduce(np.multiply.outer, [f[:, r] for f in others]).ravel() for r in range(rank)]
    )
    squares = patterns**2
    peaks = np.zeros((2, rank))
    seen, weighed = np.zeros((2, samples, rank))
    # A sample at a time, so that nothing of the data's size is made for each term.
    for i, scores in enumerate(np.abs(factors[n])):
        is_seen = observed[i].ravel()
        for side, where in enumerate((~is_seen, is_seen)):
            own = scores * patterns.max(axis=1, where=where, initial=0)
            peaks[side] = np.maximum(peaks[side], own)
        seen[i] = squares @ is_seen
        weighed[i] = squares @ weights[i].ravel()
    return Support(peak_ratios(*peaks), seen, weighed)


def without_whole_modes(
    factors: Sequence[Float[np.ndarray, "levels rank"]],
    n: int,
    observed: Bool[np.ndarray, "*levels"],
) -> tuple[list[np.ndarray], Bool[np.ndarray, "*levels"]]:
    """With one level for each mode whose fibres are seen whole or not at all, as visits are.

    Such a mode's unit columns change no share, and no ratio of peaks.
    """
    factors = list(factors)
    for m in reversed(range(observed.ndim)):
        if m != n:
            some = np.any(observed, axis=m, keepdims=True)
            if np.count_nonzero(some) * observed.shape[m] == np.count_nonzero(observed):
                factors[m], observed = np.ones_like(factors[m][:1]), some
    return factors, observed
