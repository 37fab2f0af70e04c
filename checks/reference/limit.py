"""Limit models by hand, and tensors built to lie a known distance from one."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

# A group of k terms has a (k, levels) array for each mode: the coefficients of a polynomial.
Group = list[np.ndarray]


class Planted(NamedTuple):
    """Data with NaN where missing, and the law of the limit that they were built around."""

    x: np.ndarray
    distance: float
    constant: float


def taylor(group: Group, order: int) -> np.ndarray:
    """The coefficient of t ** order in the outer product of the modes' polynomials."""
    total = np.zeros([c.shape[1] for c in group])
    for powers in itertools.product(range(len(group[0])), repeat=len(group)):
        if sum(powers) == order:
            total += reduce(np.multiply.outer, [c[j] for c, j in zip(group, powers, strict=True)])
    return total


def limit_term(group: Group) -> np.ndarray:
    return taylor(group, len(group[0]) - 1)


def plant(
    shape: Sequence[int], counts: Sequence[int], offset: float, missing: float = 0.0, seed: int = 0
) -> Planted:
    """A sum of limit terms of these `counts` (1, 2 or 3), moved off that set along a normal.

    A positive `offset` moves away from the finite models, so that no best fit exists, and a
    negative one moves in among them. It must be small for this limit to stay the nearest.
    """
    rng = np.random.default_rng(seed)
    observed = rng.random(shape) >= missing
    axes = [np.linalg.qr(rng.standard_normal((n, n))).Q for n in shape]
    ends = np.cumsum(counts)
    groups = [[q[end - k : end] for q in axes] for k, end in zip(counts, ends, strict=True)]
    tangents = np.stack([t[observed] for group in groups for t in _tangents(group)], axis=1)
    diverging = [group for group in groups if len(group[0]) > 1]
    k_terms = np.stack([taylor(g, len(g[0]) + 1)[observed] for g in diverging], axis=1)
    normals = k_terms - tangents @ np.linalg.lstsq(tangents, k_terms, rcond=1e-10)[0]
    residual = -np.linalg.pinv(normals).sum(axis=0)  # Equally opposed to every group's K.
    residual *= offset / np.linalg.norm(residual)
    x = np.full(shape, np.nan)
    x[observed] = sum(limit_term(group) for group in groups)[observed] + residual  # type: ignore
    norm, most = math.sqrt(np.nansum(x**2)), max(counts)
    pulls = -residual @ k_terms / abs(offset) / norm
    pull = sum(p for p, g in zip(pulls, diverging, strict=True) if len(g[0]) == most)
    return Planted(x, abs(offset) / norm, pull / (4 * norm**2 if most == 2 else norm))


def _tangents(group: Group) -> list[np.ndarray]:
    """The limit term is linear in each mode, so its derivatives are found by substitution."""
    return [
        limit_term([*group[:n], unit.reshape(c.shape), *group[n + 1 :]])
        for n, c in enumerate(group)
        for unit in np.eye(c.size)
    ]
