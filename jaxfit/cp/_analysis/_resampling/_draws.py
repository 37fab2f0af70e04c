"""Which slices each refit gets, and the spread that their estimates imply."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

METHODS = ("bootstrap", "jackknife")
COVERAGE = 0.95


@dataclass(frozen=True, eq=False)
class Spread:
    """The standard `errors` of an array's entries, and their 95% intervals, `low` to `high`."""

    errors: np.ndarray
    low: np.ndarray
    high: np.ndarray


def draws(
    method: str, observed: np.ndarray, count: int, rng: np.random.Generator
) -> Int[np.ndarray, "refits levels"]:
    """A `Draw` of the `observed` levels for each refit. The jackknife has one for each of them.

    Every draw has the data's own length, so that all can share what was compiled for the fit.
    """
    levels = np.flatnonzero(observed)
    if method == "bootstrap":
        picks = rng.choice(levels, (count, len(levels)))
    else:
        picks = np.where(np.eye(len(levels), dtype=bool), -1, levels)
    drawn = np.full((len(picks), len(observed)), -1)
    drawn[:, levels] = picks
    return drawn


def spread(
    method: str, samples: int, estimate: np.ndarray, refits: Float[np.ndarray, "refits ..."]
) -> Spread:
    """NaN in `refits` is an entry that a refit does not give. It takes two that do."""
    from scipy.special import ndtr, stdtrit

    reach = float(stdtrit(samples - 1, (1 + COVERAGE) / 2))
    enough = (np.sum(~np.isnan(refits), axis=0) > 1) & ~np.isnan(estimate)
    refits = np.where(enough, refits, 0)
    unit = np.nanmax(np.abs(refits), initial=0) or 1  # Squares overflow in extreme units.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # With no refits.
        deviations = unit * np.nanstd(refits / unit, axis=0, ddof=int(method == "bootstrap"))
    if method == "jackknife" or not enough.any():
        errors = deviations * math.sqrt(samples - 1)
        low, high = estimate - reach * errors, estimate + reach * errors
    else:
        # Plain percentiles are too narrow for few samples. These are Student's, for a mean.
        tail = float(ndtr(-reach * math.sqrt(samples / (samples - 1))))
        # The formula (Hesterberg, 2015) takes the kth of n refits for the quantile k / (n + 1).
        low, high = np.nanquantile(refits, [tail, 1 - tail], axis=0, method="weibull")
        errors = deviations
    return Spread(*(np.where(enough, part, np.nan) for part in (errors, low, high)))
