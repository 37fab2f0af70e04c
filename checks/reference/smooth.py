"""CP with smooth modes by hand, in plain NumPy: the splines, and the normal equations in Θ."""

from collections.abc import Mapping, Sequence

import numpy as np

from checks.reference import cp


def splines(positions: np.ndarray, count: int) -> np.ndarray:
    """Cubic B-splines on evenly spaced knots, by the recursion of Cox and de Boor."""
    low, high = positions.min(), positions.max()
    knots = np.r_[[low] * 3, np.linspace(low, high, count - 2), [high] * 3]
    t = positions[:, None]
    values = 1.0 * ((knots[:-1] <= t) & (t < knots[1:]))
    values[positions == high, count - 1] = 1  # The last interval is closed.
    for degree in (1, 2, 3):
        widths = knots[degree:] - knots[:-degree]
        rising = (t - knots[:-degree]) / np.where(widths > 0, widths, np.inf)
        values = (rising * values)[:, :-1] + ((1 - rising) * values)[:, 1:]
    return values


def at_levels(factors: Sequence[np.ndarray], bases: Mapping[int, np.ndarray]) -> list[np.ndarray]:
    return [bases[n] @ factor if n in bases else factor for n, factor in enumerate(factors)]


def normal_equations(
    x: np.ndarray,
    factors: Sequence[np.ndarray],
    bases: Mapping[int, np.ndarray],
    n: int,
    ridge: float,
) -> tuple[np.ndarray, np.ndarray]:
    """(G, m): the best Θ of mode n, read row by row, solves Σₜ (bₜ bₜᵀ ⊗ Gₜ) θ = Σₜ bₜ ⊗ mₜ.

    Here bₜ is row t of the basis, and Gₜ and mₜ are the equations of a free loading at level t.
    """
    grams, sides = cp.normal_equations(x, at_levels(factors, bases), n, ridge)
    basis = bases.get(n, np.eye(x.shape[n]))
    matrix = sum(np.kron(np.outer(b, b), gram) for b, gram in zip(basis, grams, strict=True))
    return np.asarray(matrix), np.sum(list(map(np.kron, basis, sides)), axis=0)


def gradient(
    x: np.ndarray, factors: Sequence[np.ndarray], bases: Mapping[int, np.ndarray], ridge: float
) -> list[np.ndarray]:
    """Twice the amount by which each mode's normal equations fail."""
    equations = (normal_equations(x, factors, bases, n, ridge) for n in range(x.ndim))
    return [
        2 * (matrix @ factor.ravel() - side).reshape(factor.shape)
        for (matrix, side), factor in zip(equations, factors, strict=True)
    ]
