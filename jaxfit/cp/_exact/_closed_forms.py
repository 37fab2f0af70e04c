"""How near rank n comes to an n × n × 2 tensor, found without fitting a CP model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError, whole_number
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._exact._pencil import coinciding, has_real_eigenvalues, nearest_triangular

_ROUNDING = 1e-14
_HALVINGS = 54


@dataclass(frozen=True)
class ClosedForm:
    """Where rank-n fits to an n × n × 2 tensor lead.

    Attributes:
        distance: d, the infimum of ‖x − model‖ / ‖x‖. If positive, no best fit exists. If zero,
            an exact fit exists, unless x lies on the boundary of the rank-n tensors.
        groups: How many terms diverge together in each group, such as (2,) or (3,). Empty when
            d is zero.
        constant: C in error = d + C / s², for a 2 × 2 × 2 tensor with d > 0. Otherwise None.
    """

    distance: float
    groups: tuple[int, ...] = ()
    constant: float | None = None


def hyperdeterminant(x: Any) -> float:
    """Cayley's hyperdeterminant of x / ‖x‖, for a 2 × 2 × 2 tensor.

    Positive means rank two. Negative means rank three, with no best fit of rank two.

    >>> round(hyperdeterminant(np.dstack([np.eye(2), [[0, -1], [1, 0]]])), 12)
    -0.25
    """
    slices = _unit_slices(x)
    if slices.shape != (2, 2, 2):
        raise InputError(
            f"The hyperdeterminant needs shape (2, 2, 2), not {np.shape(x)}. Use cp.closed_form."
        )
    return float(np.vdot(slices, _hyperdeterminant_gradient(slices)) / 4)  # Euler's theorem.


def closed_form(x: Any, *, starts: int = 64, seed: int = 0) -> ClosedForm:
    """The distance from an n × n × 2 tensor to those of rank n, and which terms diverge.

    For n = 2 the answer is good to rounding error. For larger n it is the best of `starts` local
    searches for orthogonal Q and Z that make both slices of QᵀxZ nearly triangular.

    >>> found = closed_form(np.dstack([np.eye(2), [[0, -1], [1, 0]]]))
    >>> round(found.distance, 12), found.groups, round(found.constant, 12)
    (0.5, (2,), 0.03125)
    """
    slices = _unit_slices(x)
    starts, seed = whole_number("starts", starts, 1), whole_number("seed", seed, 0)
    if has_real_eigenvalues(slices, _ROUNDING):
        return ClosedForm(0.0)
    found = _two_by_two(slices) if slices.shape[1] == 2 else _n_by_n(slices, starts, seed)
    return found if found.distance > _ROUNDING else ClosedForm(0.0)


def _unit_slices(x: Any) -> np.ndarray:
    """x / ‖x‖ with its last mode first."""
    values = as_tensor(x).values
    if values.shape != (len(values), len(values), 2):
        raise InputError(
            f"Closed forms need shape (n, n, 2), not {values.shape}. If another mode has the two "
            "levels, move it last. For any other shape, use cp.fit."
        )
    if np.isnan(values).any():
        raise InputError("Closed forms need every entry, and some are missing. Use cp.fit.")
    if values.any():
        values = values / np.abs(values).max()  # Squares would overflow in extreme units.
        values = values / np.linalg.norm(values)
    return np.moveaxis(values, -1, 0)


def _hyperdeterminant_gradient(slices: np.ndarray) -> np.ndarray:
    """With det(A t + B) = a t² + b t + c, the gradient of b² − 4ac."""
    cofactors = slices[:, ::-1, ::-1] * np.array([[[1, -1], [-1, 1]]])
    (twice_a, b), (_, twice_c) = np.einsum("kij,lij->kl", slices, cofactors)
    return 2 * np.einsum("kl,lij->kij", [[-twice_c, b], [b, -twice_a]], cofactors)


def _n_by_n(slices: np.ndarray, starts: int, seed: int) -> ClosedForm:
    rotated = nearest_triangular(slices, np.random.default_rng(seed), starts)
    return ClosedForm(float(np.linalg.norm(np.tril(rotated, -1))), coinciding(rotated))


def _two_by_two(slices: np.ndarray) -> ClosedForm:
    """d is the least singular value of A cos θ + B sin θ, over all θ."""
    angles = _candidate_angles(slices)
    mixes = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    left, singular, right = np.linalg.svd(np.tensordot(mixes, slices, 1))
    best = np.argmin(singular[:, 1])
    distance = singular[best, 1]
    normal = np.einsum("k,i,j->kij", mixes[best], left[best, :, 1], right[best, 1])
    gradient = _hyperdeterminant_gradient(slices - distance * normal)
    return ClosedForm(float(distance), (2,), float(np.linalg.norm(gradient) / 16))


def _candidate_angles(slices: np.ndarray) -> np.ndarray:
    """Angles among which are all the local minima of the smaller singular value.

    A 2 × 2 matrix is a scaled rotation plus a scaled reflection. As complex numbers p and q,
    these give its singular values |p| ± |q|. With no real eigenvalue, one is always the larger.
    """
    (a, b), (c, d) = np.moveaxis(slices, 0, -1)
    p, q = sorted([a + d + 1j * (c - b), a - d + 1j * (b + c)], key=np.linalg.norm, reverse=True)
    roots = _stationary_angles(p, q)
    edges = (roots + np.append(roots[1:], roots[0] + np.pi)) / 2
    low, high = np.append(edges[-1] - np.pi, edges[:-1]), edges
    for _ in range(_HALVINGS):  # Roots of a polynomial lose digits, and bisection restores them.
        middle = (low + high) / 2
        rising = _slope(p, middle) > _slope(q, middle)
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    return np.append(low, roots)


def _stationary_angles(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """With P = |p|² and Q = |q|², the roots of P′²Q − Q′²P, a sextic in exp(2iθ), in order."""
    big, small = _squared_modulus(p), _squared_modulus(q)
    first, second = (
        np.convolve(np.convolve(f * [1, 0, -1], f * [1, 0, -1]), g)
        for f, g in ((big, small), (small, big))
    )
    roots = np.roots(first - second)
    return np.sort(np.angle(roots) / 2) if len(roots) else np.zeros(1)


def _squared_modulus(z: np.ndarray) -> np.ndarray:
    """The coefficients of exp(2iθ), 1 and exp(−2iθ) in |z₀ cos θ + z₁ sin θ|²."""
    forward, backward = (z[0] - 1j * z[1]) / 2, (z[0] + 1j * z[1]) / 2
    cross = forward * backward.conjugate()
    return np.array([cross, abs(forward) ** 2 + abs(backward) ** 2, cross.conjugate()])


def _slope(z: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The derivative of |z₀ cos θ + z₁ sin θ|."""
    cos, sin = np.cos(angles), np.sin(angles)
    phase = np.sign(z[0] * cos + z[1] * sin)
    return (phase.conjugate() * (z[1] * cos - z[0] * sin)).real
