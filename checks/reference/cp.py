"""The penalised CP problem by hand, in plain NumPy, with unfoldings and no shortcuts."""

from collections.abc import Sequence

import numpy as np


def design(factors: Sequence[np.ndarray], mode: int) -> np.ndarray:
    """The Khatri-Rao product of the other modes, with a row for each column of the unfolding."""
    product = np.ones((1, factors[0].shape[1]))
    for n, factor in enumerate(factors):
        if n != mode:
            product = np.einsum("ar,br->abr", product, factor).reshape(-1, factor.shape[1])
    return product


def unfold(x: np.ndarray, mode: int) -> np.ndarray:
    return np.moveaxis(x, mode, 0).reshape(x.shape[mode], -1)


def normal_equations(
    x: np.ndarray, factors: Sequence[np.ndarray], mode: int, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """(G, M): row i of the best factor solves (Zᵀ Wᵢ Z + μI) a = Zᵀ Wᵢ xᵢ. NaN is missing."""
    z, rows = design(factors, mode), unfold(x, mode)
    observed = ~np.isnan(rows)
    grams = np.einsum("ic,cr,cs->irs", observed, z, z) + ridge * np.eye(z.shape[1])
    return grams, np.where(observed, rows, 0) @ z


def gradient(x: np.ndarray, factors: Sequence[np.ndarray], ridge: float) -> list[np.ndarray]:
    """Twice the amount by which each mode's normal equations fail."""
    equations = (normal_equations(x, factors, n, ridge) for n in range(x.ndim))
    return [
        2 * (np.einsum("irs,is->ir", grams, factor) - rhs)
        for (grams, rhs), factor in zip(equations, factors, strict=True)
    ]


def value(x: np.ndarray, factors: Sequence[np.ndarray], ridge: float) -> float:
    misfit = unfold(x, 0) - factors[0] @ design(factors, 0).T
    return float(np.nansum(misfit**2) + ridge * sum(np.sum(factor**2) for factor in factors))


def sweep(x: np.ndarray, factors: Sequence[np.ndarray], ridge: float) -> list[np.ndarray]:
    """One textbook ALS sweep."""
    factors = list(factors)
    for mode in range(x.ndim):
        grams, rhs = normal_equations(x, factors, mode, ridge)
        factors[mode] = np.linalg.solve(grams, rhs[:, :, None])[:, :, 0]
    return factors
