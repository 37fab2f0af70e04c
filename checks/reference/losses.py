"""The losses and their slopes by hand, the multiplicative updates, and SciPy's L-BFGS-B on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, huber, rel_entr, xlogy

from checks.reference.cp import design, unfold


def entries(loss: str, x: np.ndarray, m: np.ndarray, delta: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's loss, and its slope in m."""
    if loss == "huber":
        return 2 * huber(delta, x - m), 2 * np.clip(m - x, -delta, delta)
    if loss == "poisson":
        return m - xlogy(x, m), 1 - x / np.where(x == 0, 1, m)
    if loss == "poisson_log":
        return np.exp(m) - x * m, np.exp(m) - x
    return np.logaddexp(0, m) - x * m, expit(m) - x


def deviance(loss: str, x: np.ndarray, mean: np.ndarray, delta: Any = None) -> np.ndarray:
    """Each entry's, as a generalised linear model defines it. Under Huber's loss, that loss."""
    if loss == "huber":
        return 2 * huber(delta, x - mean)
    if loss == "bernoulli":
        return 2 * (rel_entr(x, mean) + rel_entr(1 - x, 1 - mean))
    return 2 * (rel_entr(x, mean) - x + mean)


def deviance_at(loss: str, x: np.ndarray, m: np.ndarray, delta: Any = None) -> np.ndarray:
    """The same from the model's values, where a probability could round to one."""
    if loss == "bernoulli":
        entropy = -xlogy(x, x) - xlogy(1 - x, 1 - x)
        return 2 * (x * np.logaddexp(0, -m) + (1 - x) * np.logaddexp(0, m) - entropy)
    if loss == "poisson_log":
        return 2 * (xlogy(x, x) - x * m - x + np.exp(m))
    return deviance(loss, x, m, delta)


def multiplicative_sweep(x: np.ndarray, factors: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A ← A × ((X / M) Z) / (1 Z) for each mode in turn, over the entries that are not NaN."""
    factors = list(factors)
    for mode in range(x.ndim):
        z, rows = design(factors, mode), unfold(x, mode)
        ratios = np.nan_to_num(rows) / np.where(rows > 0, factors[mode] @ z.T, 1)
        factors[mode] = factors[mode] * (ratios @ z) / (~np.isnan(rows) @ z)
    return factors


def least(loss: str, x: np.ndarray, factors: Sequence[np.ndarray], delta: Any = None) -> float:
    """The sum of the loss where L-BFGS-B ends, from these factors."""
    rank, seen = factors[0].shape[1], ~np.isnan(x)

    def total(flat: np.ndarray) -> tuple[float, np.ndarray]:
        parts = np.split(flat.reshape(-1, rank), np.cumsum(x.shape)[:-1])
        m, slopes = (parts[0] @ design(parts, 0).T).reshape(x.shape), np.zeros(x.shape)
        losses, slopes[seen] = entries(loss, x[seen], m[seen], delta)
        gradient = [unfold(slopes, n) @ design(parts, n) for n in range(x.ndim)]
        return losses.sum(), np.vstack(gradient).ravel()

    start = np.vstack(factors).ravel()
    bounds = [(1e-12, None)] * len(start) if loss == "poisson" else None
    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 5000}
    return minimize(total, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).fun
