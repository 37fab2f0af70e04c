"""PARAFAC2 by hand, in NumPy: the direct fitting of Kiers, ten Berge and Bro (1999).

Slice k is modelled as Pₖ F Dₖ Aᵀ, where Dₖ holds row k of C. `factors` are C, F and A.
"""

from collections.abc import Sequence

import numpy as np

Matrices = Sequence[np.ndarray]


def inner(factors: Matrices) -> np.ndarray:
    return np.einsum("kr,ir,jr->kij", *factors)


def closed_form(slices: Matrices, factors: Matrices) -> float:
    """The least sum of squares over the Pₖ, for complete slices, by the nuclear norm."""
    return sum(
        float(np.sum(x**2) - 2 * np.linalg.norm(x @ m.T, "nuc") + np.sum(m**2))
        for x, m in zip(slices, inner(factors), strict=True)
    )


def procrustes(x: np.ndarray, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best P, and x with P M in its gaps. Each is found from the other until they settle."""
    gaps, filled = np.isnan(x), np.nan_to_num(x)
    for _ in range(100_000):
        u, _, vt = np.linalg.svd(filled @ m.T, full_matrices=False)
        before, filled = filled, np.where(gaps, u @ vt @ m, x)
        if np.abs(filled - before).max() <= 1e-15 * np.abs(filled).max():
            return u @ vt, filled
    raise ArithmeticError("The gaps did not settle.")


def objective(slices: Matrices, factors: Matrices) -> float:
    pairs = zip(slices, inner(factors), strict=True)
    return sum(float(np.nansum((x - procrustes(x, m)[0] @ m) ** 2)) for x, m in pairs)


def projected(slices: Matrices, factors: Matrices) -> np.ndarray:
    """The tensor of the Pₖᵀ Xₖ."""
    solved = (procrustes(x, m) for x, m in zip(slices, inner(factors), strict=True))
    return np.stack([p.T @ filled for p, filled in solved])


def gradient(slices: Matrices, factors: Matrices) -> list[np.ndarray]:
    """That of a CP model of the projected slices, since the Pₖ are at a minimum."""
    slope = 2 * (inner(factors) - projected(slices, factors))
    return [_contracted(slope, factors, n) for n in range(3)]


def sweep(slices: Matrices, factors: Matrices) -> list[np.ndarray]:
    """Project the slices, and take one sweep of CP's alternating least squares on them."""
    y, swept = projected(slices, factors), list(factors)
    for n in range(3):
        one, other = (f.T @ f for m, f in enumerate(swept) if m != n)
        swept[n] = np.linalg.solve(one * other, _contracted(y, swept, n).T).T
    return swept


def _contracted(y: np.ndarray, factors: Matrices, n: int) -> np.ndarray:
    others = [f for m, f in enumerate(factors) if m != n]
    return np.einsum("abc,br,cr->ar", np.moveaxis(y, n, 0), *others)
