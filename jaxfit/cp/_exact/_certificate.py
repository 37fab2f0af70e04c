"""A proof that a best fit exists, from a pencil whose eigenvalues must stay real and distinct.

Project two modes onto R orthonormal vectors each, and the other modes together onto two. That
leaves R × R matrices A and B. Suppose that det(A cos θ + B sin θ) alternates in sign over R angles
in half a turn, and that the least singular value at each of them exceeds e, the error of some
model. Then the determinant of every better model has those signs too, and so R distinct real roots.
The terms of such a model are read off its pencil's eigenvectors, and cannot diverge. The idea is
that of Evert and De Lathauwer (2022).

Any projection and any angles will do, so the search for them only steers.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np
from jaxtyping import Float

from jaxfit.cp._problem._hessian import Contracted, Hessian
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.cp._tolerances import EXACT

_PLANES, _ROUNDS = 24, 4
_BETWEEN_ROOTS = np.linspace(0.1, 0.9, 5)
# The data's margin is close to the model's, so below this share of e they are not consulted.
_NEAR_ENOUGH = 0.7


def has_separated_pencil(problem: Problem, model: Model, value: float) -> bool:
    """Whether the proof holds with the error of `model`, whose objective is `value`.

    It needs complete data under plain least squares.
    """
    if not (problem.is_squares and problem.observations.is_complete):
        return False
    error = math.sqrt(abs(value) + problem.rounding(model, np.float64(value))) + EXACT
    if model.rank < 2 or np.min(model.sizes) <= _NEAR_ENOUGH * error:
        return False
    long = [n for n, levels in enumerate(model.shape) if levels >= model.rank]
    hessian = cache(lambda: expand(problem, model).hessian)  # A pass over the data, if needed.
    return any(_passes(hessian, model, n, m, error) for n, m in combinations(long, 2))


def margin(matrices: Float[np.ndarray, "rank rank rank"]) -> float:
    """The least singular value of matrices at rising angles, if their determinants alternate."""
    signs = np.linalg.slogdet(matrices).sign
    if not np.all(signs[1:] * signs[:-1] < 0):
        return 0.0
    # Half a turn on from the first angle, the sign is (−1)ᴿ times the first: one more change.
    return float(np.linalg.svd(matrices, compute_uv=False).min())


def _passes(expanded: Callable[[], Hessian], model: Model, n: int, m: int, error: float) -> bool:
    (left, own_left), (right, own_right) = (np.linalg.qr(model.factors[k]) for k in (n, m))
    others = [factor for k, factor in enumerate(model.factors) if k not in (n, m)]
    lengths = np.prod([np.linalg.norm(factor, axis=0) for factor in others], axis=0)
    cosines, axes = np.linalg.eigh(math.prod(u.T @ u for u in unit_columns(others)))
    # Well clear of zero, since the basis is only as orthonormal as rounding over these allows.
    cosines, axes = cosines[cosines > 1e-4], axes[:, cosines > 1e-4]
    if len(cosines) < 2:
        return False
    # The other modes' columns, multiplied out, in an orthonormal basis of their span.
    rest = np.sqrt(cosines)[:, None] * axes.T * lengths
    directions = _best_directions(own_left, own_right, rest)
    matrices = _slices(own_left, own_right, directions @ rest)
    own = margin(matrices)
    if not _NEAR_ENOUGH * error < own <= 2 * error:  # A better model is within 2e of this one.
        return own > 2 * error
    hessian = expanded()
    if not isinstance(hessian, Contracted):
        return False
    mixes = directions @ (axes / np.sqrt(cosines)).T / lengths[None]
    residuals = np.tensordot(mixes, left.T @ hessian.slopes[n, m] @ right, 1) / 2
    return margin(matrices - residuals) > error * (1 + 1e-9)


def _best_directions(
    left: Float[np.ndarray, "rank rank"],
    right: Float[np.ndarray, "rank rank"],
    rest: Float[np.ndarray, "span rank"],
) -> Float[np.ndarray, "rank span"]:
    """Unit vectors in one plane, one between each two roots, found by a shrinking random search."""
    rng, span = np.random.default_rng(0), len(rest)
    plane, directions = np.eye(span)[:, -2:], np.empty(0)
    for turn in range(_ROUNDS):
        shifts = 3.0 ** (1 - turn) * rng.standard_normal((_PLANES if span > 2 else 1, span, 2))
        shifts[0] = 0
        planes = np.linalg.qr(plane + shifts).Q
        along, across = np.moveaxis(planes.mT @ rest, 1, 0)
        roots = np.sort(np.arctan2(along, -across) % np.pi)
        gaps = np.diff(roots, append=roots[:, :1] + np.pi)
        angles = roots[..., None] + gaps[..., None] * _BETWEEN_ROOTS
        units = np.stack([np.cos(angles), np.sin(angles)], axis=-1) @ planes.mT[:, None]
        slices = _slices(left, right, units @ rest)
        least = np.linalg.eigvalsh(slices.mT @ slices)[..., 0]  # In half the time of an SVD.
        best = np.argmax(least.max(axis=2).min(axis=1))
        plane = planes[best]
        directions = units[best, np.arange(len(left)), least[best].argmax(axis=1)]
    return directions


def _slices(
    left: np.ndarray, right: np.ndarray, weights: Float[np.ndarray, "*batch rank"]
) -> Float[np.ndarray, "*batch rank rank"]:
    return (left * weights[..., None, :]) @ right.T
