"""How close together the roots of k terms can be, if the terms have magnitude 1 and size 1.

With q = Π(t − root), a term's size is 1 / |q′(root)|. The logarithm of that slope is concave in
the ordered roots, so each of these problems has one minimum.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from jaxtyping import Float

# The chart's weights invert a Vandermonde matrix, which past this loses too many digits.
MOST_TERMS = 8

_TIGHTEST = {
    2: np.array([-0.5, 0.5]),
    3: np.array([-1.0, 0.0, 1.0]),
    4: np.array([-math.sqrt(5), -1.0, 1.0, math.sqrt(5)]) / 2,
}
_HALF_RANGES = {2: 0.5, 3: 1.0, 4: math.sqrt(3) / 4 ** (1 / 3)}


@cache
def tightest_roots(k: int) -> Float[np.ndarray, " k"]:
    """Those with the least sum of squares."""
    return _TIGHTEST[k] if k in _TIGHTEST else _least(k, lambda roots: np.sum(roots**2))


@cache
def half_range(k: int) -> float:
    """Half the least distance from the first root to the last."""
    return _HALF_RANGES[k] if k in _HALF_RANGES else float(_least(k, np.ptp)[-1])


def slopes(roots: Float[np.ndarray, " k"]) -> Float[np.ndarray, " k"]:
    """q′ at each root."""
    return np.prod(roots[:, None] - roots[None] + np.eye(len(roots)), axis=1)


def _least(k: int, cost: Callable[[np.ndarray], np.floating]) -> Float[np.ndarray, " k"]:
    from scipy.optimize import minimize  # Slow to import, and seldom needed.

    def roots(log_gaps: np.ndarray) -> np.ndarray:
        steps = np.cumsum([0, *np.exp(log_gaps)])
        return steps - steps.mean()

    small_enough = {"type": "ineq", "fun": lambda gaps: np.log(np.abs(slopes(roots(gaps))))}
    start = np.zeros(k - 1)
    return roots(
        minimize(lambda gaps: cost(roots(gaps)), start, constraints=small_enough, tol=1e-12).x
    )
