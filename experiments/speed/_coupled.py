"""Coupled views beside a plain masked ALS and TensorLy's, and the time of a high rank."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from experiments.speed._measure import Row, Settings, alone, seconds, starts_to, typical_seconds
from jaxfit import cp

Pair = tuple[np.ndarray, np.ndarray]
# From the data, the rank, the target error, a seed and the most sweeps, to each sweep's error.
Peer = Callable[[Pair, int, float, int, int], list[float]]

STARTS = 16
WITHIN = 1e-7
STALLED = 1e-12
_MOST_SECONDS = 15.0  # For a peer on one case.


def serology(folder: Path) -> Pair:
    study = np.load(folder / "alter2018.npz")
    return study["tensor"], study["matrix"]


def planted(shape: tuple[int, int, int, int], rank: int, congruence: float) -> Pair:
    """A complete tensor and matrix with 10% noise, whose columns have about this `congruence`."""
    rng = np.random.default_rng(0)
    mixing = np.linalg.cholesky(congruence + (1 - congruence) * np.eye(rank)).T
    a, b, c, v = (rng.standard_normal((n, rank)) @ mixing for n in shape)
    x, y = np.einsum("ir,jr,kr->ijk", a, b, c), a @ v.T
    return x + 0.1 * x.std() * rng.standard_normal(
        x.shape
    ), y + 0.1 * y.std() * rng.standard_normal(y.shape)


def races(settings: Settings) -> Iterator[Row]:
    """Each of a peer's starts runs until it reaches the error of jaxfit's model, or stalls.

    Where there is no optimum, that is the error at size 3. No peer can reach the limit's.
    """
    cap, shape = (
        min(settings.cap, _MOST_SECONDS),
        (8, 5, 4, 6) if settings.quick else (180, 20, 40, 25),
    )
    for congruence in (0.0, 0.9):
        name = f"complete, congruence {congruence:g}"
        yield alone(race, name, planted(shape, 3, congruence), 3, "TensorLy", cap)
    if settings.data and (settings.data / "alter2018.npz").exists() and not settings.quick:
        for rank in (1, 2, 3):
            yield alone(race, "alter2018", serology(settings.data), rank, "masked ALS", cap)
        yield alone(_first_fit, serology(settings.data), 6)


def race(name: str, pair: Pair, rank: int, peer: str, cap: float) -> Row:
    results = []

    def fit() -> None:
        results.append(cp.coupled(dict(zip("xy", pair, strict=True)), rank, 1, starts=STARTS))

    cold, warm, result = seconds(fit), typical_seconds(fit, 3), results[0]
    row = {"case": f"{name}, rank {rank}", "verdict": str(result.verdict), "error": result.error}
    row |= {"cold s": cold, "warm s": warm}
    if cap:
        target = result.error + WITHIN
        theirs = starts_to(partial(PEERS[peer], pair, rank, target), STARTS, target, cap)
        row |= {"peer": peer, **theirs}
        row |= {"warm speed-up": theirs["peer s"] / warm, "cold speed-up": theirs["peer s"] / cold}
    return row


def _first_fit(pair: Pair, rank: int) -> Row:
    """With the default starts, and its compilation."""
    results = []
    cold = seconds(lambda: results.append(cp.coupled(dict(zip("xy", pair, strict=True)), rank, 1)))
    (result,) = results
    row = {"case": f"alter2018, rank {rank}", "verdict": str(result.verdict), "error": result.error}
    return row | {"limit's error": result.limit and result.limit.distance, "cold s": cold}


def _masked_als(pair: Pair, rank: int, target: float, seed: int, most: int) -> list[float]:
    """Each row's own normal equations, all formed by matrix products."""
    rng, (x, y) = np.random.default_rng(seed), pair
    a, b, c, v = (rng.random((n, rank)) for n in (*x.shape, y.shape[1]))
    unfolded = [np.moveaxis(x, n, 0).reshape(x.shape[n], -1) for n in range(3)]
    unfolded = [np.hstack([unfolded[0], y]), *unfolded[1:], y.T]
    data = [(np.nan_to_num(rows), 1.0 * ~np.isnan(rows)) for rows in unfolded]
    energy, errors = np.sum(data[0][0] ** 2), []

    def solved(n: int, design: np.ndarray) -> tuple[np.ndarray, float]:
        """The best rows, and the sum of squares that they explain."""
        values, observed = data[n]
        grams = observed @ (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        grams, rhs = grams.reshape(-1, rank, rank) + 1e-14 * np.eye(rank), values @ design
        rows = np.linalg.solve(grams, rhs[:, :, None])[:, :, 0]
        return rows, float(np.sum(rows * rhs))

    def khatri_rao(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (one[:, None] * other).reshape(-1, rank)

    for _ in range(most):
        b, _ = solved(1, khatri_rao(a, c))
        c, _ = solved(2, khatri_rao(a, b))
        v, _ = solved(3, a)
        a, explained = solved(0, np.vstack([khatri_rao(b, c), v]))
        errors.append(math.sqrt(max(1 - explained / energy, 0)))
        if errors[-1] <= target or (len(errors) > 1 and errors[-2] - errors[-1] < STALLED):
            break
    return errors


def _tensorly(pair: Pair, rank: int, target: float, seed: int, most: int) -> list[float]:
    """It cannot stop at the target. Its first start is from the SVD."""
    fit = import_module("tensorly.decomposition._cmtf_als").coupled_matrix_tensor_3d_factorization
    np.random.seed(seed)  # It has no other way to take a seed.
    with warnings.catch_warnings(action="ignore"):  # It warns when its sweeps run out.
        squares = fit(*pair, rank, "random" if seed else "svd", most, STALLED)[2]
    return np.sqrt(np.array(squares) / sum(np.sum(view**2) for view in pair)).tolist()


PEERS: dict[str, Peer] = {"masked ALS": _masked_als, "TensorLy": _tensorly}
