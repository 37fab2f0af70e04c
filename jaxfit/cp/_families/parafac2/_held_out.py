"""A test of prediction for PARAFAC2.

A slice's own profiles follow its noise, so its error alone would fall with every term. So each
hidden entry is predicted from the rest of its row, by a fit to the other half of the slices.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._slices import Slices
from jaxfit.cp._families._deviances import HELD_OUT, held_out_shares
from jaxfit.cp._families._study import HeldOut, PartFit, Study
from jaxfit.cp._search._options import Options

_LEAST_NOISE = 1e-14  # As a share of the signal's variance, so that an exact fit can be solved.


def held_out_entries(
    slices: Slices, rng: np.random.Generator, study: Callable[[Slices], Study]
) -> HeldOut:
    hidden = [(rng.random(x.shape) < HELD_OUT) & ~np.isnan(x) for x in slices.matrices]
    halves = [np.sort(half).tolist() for half in np.array_split(rng.permutation(len(hidden)), 2)]
    parts = [slices.take(half) for half in halves]

    def misses(fits: Sequence[PartFit], options: Options) -> np.ndarray:
        entries, predictions = [], []
        for part, fit, tested in zip(parts, fits, reversed(halves), strict=True):
            signal, noise = _covariance(part, fit)
            for k in tested:
                x = slices.matrices[k]
                expected = _expected(np.where(hidden[k], np.nan, x), signal, noise)
                entries.append(x[hidden[k]])
                predictions.append(expected[hidden[k]])
        x, m = np.concatenate(entries), np.concatenate(predictions)
        return held_out_shares(options.loss_function, x, m, np.ones(len(x)))

    return HeldOut([study(part) for part in parts], misses)


def _covariance(slices: Slices, fit: PartFit) -> tuple[Float[np.ndarray, "columns rank"], float]:
    """That of a row under the fit: `signal` times its transpose, plus `noise` on the diagonal."""
    scores, f, loadings = fit.model.factors
    seen = np.concatenate([~np.isnan(matrix) for matrix in slices.matrices])
    rows = np.count_nonzero(seen.any(axis=1))
    values, axes = np.linalg.eigh((scores.T @ scores) * (f.T @ f) / rows)
    signal = loadings @ axes * np.sqrt(np.maximum(values, 0))
    noise = max(fit.error**2 / seen.sum(), _LEAST_NOISE * np.sum(signal**2))
    return signal, noise or 1.0


def _expected(x: np.ndarray, signal: np.ndarray, noise: float) -> np.ndarray:
    """The mean of each row's signal, given its observed entries."""
    known = ~np.isnan(x)
    grams = (signal.T * known[:, None]) @ signal + noise * np.eye(signal.shape[1])
    evidence = np.where(known, x, 0) @ signal
    return np.linalg.solve(grams, evidence[..., None])[..., 0] @ signal.T
