"""Coupled least squares by hand, in plain NumPy: a mode's equations are its views' added up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from checks.reference import cp


class View(NamedTuple):
    """Entries `x` with NaN for the gaps, the mode of each of their `axes`, and their `weight`."""

    x: np.ndarray
    axes: tuple[int, ...]
    weight: float = 1.0


def normal_equations(
    views: Sequence[View], factors: Sequence[np.ndarray], mode: int, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """(G, M): row i of the best factor solves (Σ w Zᵀ Wᵢ Z + μI) a = Σ w Zᵀ Wᵢ xᵢ."""
    levels, rank = factors[mode].shape
    grams, rhs = np.tile(ridge * np.eye(rank), (levels, 1, 1)), np.zeros((levels, rank))
    for x, axes, weight in views:
        if mode in axes:
            own = cp.normal_equations(x, [factors[n] for n in axes], axes.index(mode), 0.0)
            grams, rhs = grams + weight * own[0], rhs + weight * own[1]
    return grams, rhs


def gradient(
    views: Sequence[View], factors: Sequence[np.ndarray], ridge: float
) -> list[np.ndarray]:
    """Twice the amount by which each mode's normal equations fail."""
    equations = (normal_equations(views, factors, n, ridge) for n in range(len(factors)))
    return [
        2 * (np.einsum("irs,is->ir", grams, factor) - rhs)
        for (grams, rhs), factor in zip(equations, factors, strict=True)
    ]


def value(views: Sequence[View], factors: Sequence[np.ndarray], ridge: float) -> float:
    misfits = (weight * cp.value(x, [factors[n] for n in axes], 0.0) for x, axes, weight in views)
    return sum(misfits) + ridge * float(sum(np.sum(factor**2) for factor in factors))


def sweep(views: Sequence[View], factors: Sequence[np.ndarray], ridge: float) -> list[np.ndarray]:
    """One textbook sweep of coupled ALS."""
    factors = list(factors)
    for mode in range(len(factors)):
        grams, rhs = normal_equations(views, factors, mode, ridge)
        factors[mode] = np.linalg.solve(grams, rhs[:, :, None])[:, :, 0]
    return factors


def on_diagonal(tensor: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """One tensor, I × (J + 1) × (K + M), whose CP model is the coupled model of the two."""
    samples, rows, columns = tensor.shape
    whole = np.full((samples, rows + 1, columns + matrix.shape[1]), np.nan)
    whole[:, :rows, :columns] = tensor
    whole[:, rows, columns:] = matrix
    return whole
