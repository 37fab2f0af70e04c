"""Core consistency: how little a Tucker core on the same factors adds to a CP model."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._terms import unit_columns

_SINGULAR = 1e-10

# From an orthonormal basis for each mode, the core on them that best fits the residuals of x / ‖x‖.
ResidualCore = Callable[[Sequence[np.ndarray]], np.ndarray]


def core_consistency(result: Result, residual_core: ResidualCore) -> float | None:
    """100 (1 − ‖G − I‖² / rank), for the least-squares core G of the live terms, if there are any.

    Each term's size is shared equally among the modes. Entries have their weights in the fit. Where
    the rank exceeds a mode's length, several cores fit equally well, and G is the one nearest to I.
    """
    live = result.sizes > 0
    if not live.any():
        return None
    share = result.sizes[live] ** (1 / len(result.factors))
    spans = [_span(factor[:, live] * share) for factor in unit_columns(result.factors)]
    change = residual_core([basis for basis, _ in spans])
    change = _along_modes([np.diag(1 / values) for _, values in spans], change)
    return float(100 * (1 - np.sum(change**2) / live.sum()))


def _span(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of the columns, and the singular values that go with it."""
    basis, values, _ = np.linalg.svd(factor, full_matrices=False)
    kept = values > _SINGULAR * values[0]
    return basis[:, kept], values[kept]


def best_core(
    x: np.ndarray, weights: np.ndarray | float, bases: Sequence[np.ndarray]
) -> np.ndarray:
    """The core on `bases` that best fits `x`. With complete data, one step finds it."""
    from scipy.sparse.linalg import LinearOperator, cg

    transposed = [basis.T for basis in bases]
    rhs = _along_modes(transposed, weights * x)

    def normal(core: np.ndarray) -> np.ndarray:
        return _along_modes(transposed, weights * _along_modes(bases, core.reshape(rhs.shape)))

    operator = LinearOperator((rhs.size, rhs.size), matvec=normal, dtype=float)  # type: ignore
    return cg(operator, rhs.ravel(), rtol=1e-9, atol=1e-14, maxiter=1000)[0].reshape(rhs.shape)


def _along_modes(matrices: Sequence[np.ndarray], x: np.ndarray) -> np.ndarray:
    """`x` multiplied along each mode by that mode's matrix."""
    for matrix in matrices:
        x = np.tensordot(x, matrix, (0, 1))
    return x
