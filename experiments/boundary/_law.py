"""The law error = d + C / s², and readings taken from a ladder of fits."""

from typing import Any

import numpy as np

from experiments.boundary.protocol import SIZE, STRENGTHS

BALANCED = STRENGTHS.index(1.0)


def balance(distance: np.ndarray, constant: np.ndarray) -> np.ndarray:
    """μ₃, the penalty that by the law gives terms of size three."""
    return distance * constant / SIZE ** (8 / 3)


def ladder(distance: np.ndarray, constant: np.ndarray) -> np.ndarray:
    return np.outer(balance(distance, constant), STRENGTHS)


def priced(distance: Any, constant: Any) -> np.ndarray:
    """The law's error at size three."""
    return distance + constant / SIZE**2


def over_law(
    distance: np.ndarray, constant: np.ndarray, error: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """The excess of each fit, in a row for each tensor, divided by the law's C / s²."""
    return (error - distance[:, None]) * size**2 / constant[:, None]


def interpolate(at: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's y where x is `at`, linear in the logarithms. NaN if x does not span it."""

    def row(at: float, x: np.ndarray, y: np.ndarray) -> float:
        order = [i for i in np.argsort(x) if x[i] > 0 and y[i] > 0]
        logs = np.log([x[order], y[order]])
        return np.exp(np.interp(np.log(at), *logs, left=np.nan, right=np.nan))

    return np.vectorize(row, signature="(),(n),(n)->()")(at, x, y)


def slope(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's least-squares exponent of y in x."""
    u, v = np.log(x), np.log(y)
    u = u - u.mean(axis=1, keepdims=True)
    return np.sum(u * v, axis=1) / np.sum(u * u, axis=1)


def readings(
    distance: np.ndarray, constant: np.ndarray, error: np.ndarray, size: np.ndarray
) -> dict[str, np.ndarray]:
    """What the essay measures on each tensor's five penalised fits."""
    at_three = interpolate(SIZE, size, error - distance[:, None])
    ratio = over_law(distance, constant, error, size)
    return {
        "error_over_law": (distance + at_three) / priced(distance, constant),
        "excess_over_law": at_three * SIZE**2 / constant,
        "excess_over_law_past_2.5": ratio[size > 2.5],
        "excess_over_law_below_2": ratio[size < 2],
        "size_at_balance": size[:, BALANCED],
        "size_over_predicted": size / (SIZE * np.array([STRENGTHS]) ** (-3 / 8)),
        "size_exponent": slope(ladder(distance, constant), size),
    }
