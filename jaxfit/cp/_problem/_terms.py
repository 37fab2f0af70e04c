"""Bookkeeping on a model's terms, in NumPy: unit columns, congruence and matching."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxfit.cp._problem._contract import khatri_rao

_OVERSAMPLING = 10


def unit_columns(factors: Iterable[Any]) -> list[np.ndarray]:
    """Each factor with columns of length one. A zero column stays zero."""
    arrays = [np.asarray(factor) for factor in factors]
    lengths = [np.sqrt((factor**2).sum(axis=-2, keepdims=True)) for factor in arrays]
    return [a / np.where(n == 0, 1, n) for a, n in zip(arrays, lengths, strict=True)]


def facing_up(factor: np.ndarray) -> np.ndarray:
    """With each column's sign chosen to make its sum positive."""
    return factor * np.where(factor.sum(axis=0) < 0, -1, 1)


def leading_axes(matrix: np.ndarray, count: int) -> np.ndarray:
    """About the leading left singular vectors, by a random sketch and one power step."""
    sketch = np.random.default_rng(0).standard_normal((matrix.shape[1], count + _OVERSAMPLING))
    across = np.linalg.qr(matrix.T @ np.linalg.qr(matrix @ sketch).Q).Q
    return np.linalg.svd(matrix @ across, full_matrices=False).U[:, :count]


def full_tensor(factors: Iterable[Any]) -> np.ndarray:
    """The sum of the terms."""
    *leading, last = map(np.asarray, factors)
    shape = (*map(len, leading), len(last))
    return (khatri_rao([factor.T for factor in leading]).T @ last.T).reshape(shape)


def congruence(one: Iterable[Any], other: Iterable[Any]) -> np.ndarray:
    """The cosine between each term of one set of factors and each term of another."""
    pairs = zip(unit_columns(one), unit_columns(other), strict=True)
    return np.asarray(math.prod(a.mT @ b for a, b in pairs))


def cancelling_groups(
    cosines: Float[np.ndarray, "rank rank"], threshold: float, most: int
) -> list[list[int]]:
    """Sets of up to `most` terms, joined by congruences below −`threshold`, strongest first."""
    group = {r: [r] for r in range(len(cosines))}
    for r, s in sorted(
        np.argwhere(np.triu(cosines < -threshold)).tolist(), key=lambda p: cosines[*p]
    ):
        if group[r] is not group[s] and len(group[r]) + len(group[s]) <= most:
            merged = sorted(group[r] + group[s])
            group.update(dict.fromkeys(merged, merged))
    return [terms for r, terms in group.items() if len(terms) > 1 and terms[0] == r]


def peak_signs(
    columns: Float[np.ndarray, "*batch levels rank"],
) -> Float[np.ndarray, "*batch rank"]:
    """The sign of each unit column's largest entry. Entries are rounded, to break ties alike."""
    largest = np.argmax(np.abs(columns).round(9), axis=-2, keepdims=True)
    peaks = np.take_along_axis(columns, largest, axis=-2)[..., 0, :]
    return np.where(peaks < 0, -1.0, 1.0)
