"""Two square slices as a matrix pencil: its eigenvalues, and its nearest triangular form."""

import numpy as np

_MOST_STEPS = 300
_SETTLED = 1e-13  # A step this short ends a search.
_SAME_EIGENVALUE = 1e-6  # The sine of an angle. Those that coincide agree to about 1e-12.


def has_real_eigenvalues(slices: np.ndarray, rounding: float) -> bool:
    """Whether some orthogonal Q and Z make both slices triangular, as for any singular pencil."""
    angles = np.linspace(0, np.pi, 2 * slices.shape[1] + 1, endpoint=False)
    mixes = np.tensordot(np.stack([np.cos(angles), np.sin(angles)], axis=1), slices, 1)
    least = np.linalg.svd(mixes, compute_uv=False)[:, -1]
    best = np.argmax(least)
    if least[best] <= rounding:
        return True
    other = slices[1] * np.cos(angles[best]) - slices[0] * np.sin(angles[best])
    return not np.linalg.eigvals(np.linalg.solve(mixes[best], other)).imag.any()


def nearest_triangular(slices: np.ndarray, rng: np.random.Generator, starts: int) -> np.ndarray:
    """The QᵀxZ with the least below its diagonals, by damped Newton from every start at once."""
    n = slices.shape[1]
    q, z = np.linalg.qr(rng.standard_normal((2, starts, 1, n, n))).Q
    rotated, damping, live = q.mT @ slices[None] @ z, np.full(starts, 0.1), np.arange(starts)
    turns = _generators(n)
    for _ in range(_MOST_STEPS):
        step = _newton_step(rotated[live], turns, damping[live])
        q, z = (_rotation(np.tensordot(half, turns, 1)) for half in np.split(step, 2, axis=1))
        trial = q.mT @ rotated[live] @ z
        kept = _below(trial) <= _below(rotated[live]) + 1e-15
        rotated[live[kept]] = trial[kept]
        damping[live] *= np.where(kept, 0.2, 10)
        live = live[np.linalg.norm(step, axis=1) > _SETTLED]
        if not len(live):
            break
    return rotated[np.argmin(_below(rotated))]


def coinciding(triangular: np.ndarray) -> tuple[int, ...]:
    """The multiplicities above one among the eigenvalues on the diagonals, largest first."""
    angles = np.arctan2(*np.diagonal(triangular, axis1=1, axis2=2))
    same = np.abs(np.sin(np.subtract.outer(angles, angles))) < _SAME_EIGENVALUE
    counts = np.bincount(np.argmax(same, axis=1))
    return tuple(sorted(counts[counts > 1].tolist(), reverse=True))


def _below(rotated: np.ndarray) -> np.ndarray:
    return np.sqrt(np.sum(np.tril(rotated, -1) ** 2, axis=(1, 2, 3)))


def _generators(n: int) -> np.ndarray:
    """A basis of the skew-symmetric matrices."""
    rows, columns = np.tril_indices(n, -1)
    units = np.eye(n)[rows, :, None] * np.eye(n)[columns, None, :]
    return units - units.mT


def _rotation(skew: np.ndarray) -> np.ndarray:
    """Cayley's transform, which is exp to second order, with an axis added for the slices."""
    identity = np.eye(skew.shape[-1])[None]
    return np.linalg.solve(identity - skew / 2, identity + skew / 2)[:, None]


def _newton_step(rotated: np.ndarray, turns: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """A step (S, T) for ½‖tril(exp(−S) R exp(T))‖², downhill even at a saddle."""

    def moved(r: np.ndarray) -> np.ndarray:
        left, right = -turns[None, :, None] @ r[:, None], r[:, None] @ turns[None, :, None]
        return np.concatenate([left, right], axis=1).reshape(len(r), 2 * len(turns), -1)

    residual, change = np.tril(rotated, -1), moved(rotated)
    gradient = change @ residual.reshape(len(rotated), -1, 1)
    jacobian = change[..., np.flatnonzero(np.tril(np.ones_like(rotated[0]), -1))]
    second_order = -moved(residual) @ change.mT  # Each generator's adjoint is its negative.
    curvature, axes = np.linalg.eigh(jacobian @ jacobian.mT + (second_order + second_order.mT) / 2)
    return -(axes @ (axes.mT @ gradient / (np.abs(curvature) + damping[:, None])[..., None]))[
        ..., 0
    ]
