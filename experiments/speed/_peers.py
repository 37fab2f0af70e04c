"""TensorLy, pyttb and pyTensorlab behind one call, with the options that make them faster."""

import importlib
import importlib.util
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Factors = list[np.ndarray]
# Takes a start, the most sweeps, and the change in error that counts as settled.
Solver = Callable[[Factors, int, float], Factors]
Watch = Callable[[Any, float], bool]


class Peer(NamedTuple):
    """A library, and for TensorLy its backend, its tensor algebra and its algorithm."""

    library: str
    backend: str = ""
    algebra: str = ""
    method: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))

    def solver(self, x: np.ndarray, ridge: float = 0.0, watch: Watch | None = None) -> Solver:
        """`watch` sees the model and error after each sweep of TensorLy's ALS, and may stop it."""
        if self.library == "TensorLy":
            return _tensorly(self, x, ridge, watch)
        return _pyttb(x) if self.library == "pyttb" else _tensorlab(x)


def rivals(x: np.ndarray, start: Factors, nonnegative: bool = False) -> list[Peer]:
    """The peers that can fit `x`: TensorLy on its fastest backend for it, and pyttb."""
    complete = not np.isnan(x).any()
    methods = ["line search"] if not nonnegative else ["HALS"] if complete else ["multiplicative"]
    backends = ["numpy", *(["pytorch"] if importlib.util.find_spec("torch") else []), "jax"]
    choices = [Peer("TensorLy", b, a, methods[0]) for b in backends for a in ("core", "einsum")]
    fastest = min(choices, key=lambda peer: sweep_seconds(peer.solver(x), start, sweeps=2))
    return [fastest, *([Peer("pyttb")] if complete and not nonnegative else [])]


def second_order(x: np.ndarray, nonnegative: bool = False) -> list[Peer]:
    """pyTensorlab's Gauss-Newton method, if it is installed and can fit `x`."""
    able = not nonnegative and not np.isnan(x).any() and importlib.util.find_spec("pytensorlab")
    return [Peer("pyTensorlab", method="cpd")] if able else []


def sweep_seconds(solver: Solver, start: Factors, sweeps: int) -> float:
    """The time of one more sweep, without the set-up."""

    def timed(count: int) -> float:
        began = time.perf_counter()
        solver(start, count, 0.0)
        return time.perf_counter() - began

    short = min(timed(1), timed(1))
    return max(timed(1 + sweeps) - short, 1e-6) / sweeps


def error(x: np.ndarray, factors: Sequence[np.ndarray]) -> float:
    """Measured here, the same way for every solver."""
    operands = [part for n, factor in enumerate(factors) for part in (factor, [n, x.ndim])]
    model = np.einsum(*operands, list(range(x.ndim)), optimize=True)
    return float(np.sqrt(np.nansum((x - model) ** 2) / np.nansum(x**2)))


def _tensorly(peer: Peer, x: np.ndarray, ridge: float, watch: Watch | None) -> Solver:
    tl: Any = importlib.import_module("tensorly")
    fits: Any = importlib.import_module("tensorly.decomposition")
    tl.set_backend(peer.backend)
    tl.tenalg.set_backend(peer.algebra)
    float64 = tl.backend.float64  # `tl.float64` stays that of the first backend.
    tensor = tl.tensor(np.nan_to_num(x), dtype=float64)
    options = {"mask": tl.tensor(~np.isnan(x), dtype=float64)} if np.isnan(x).any() else {}
    nonnegative = {
        "HALS": fits.non_negative_parafac_hals,
        "multiplicative": fits.non_negative_parafac,
    }
    if peer.method not in nonnegative:
        options |= {"linesearch": peer.method == "line search", "l2_reg": ridge, "callback": watch}

    def solve(start: Factors, sweeps: int, tolerance: float) -> Factors:
        rank = start[0].shape[1]
        init = (tl.ones(rank, dtype=float64), [tl.tensor(f, dtype=float64) for f in start])
        fit = nonnegative.get(peer.method, fits.parafac)
        weights, factors = fit(tensor, rank, sweeps, init, tol=tolerance or 1e-300, **options)
        return [tl.to_numpy(f * weights if n == 0 else f) for n, f in enumerate(factors)]

    return solve


def _pyttb(x: np.ndarray) -> Solver:
    ttb: Any = importlib.import_module("pyttb")
    tensor = ttb.tensor(np.asfortranarray(x), copy=False)

    def solve(start: Factors, sweeps: int, tolerance: float) -> Factors:
        model, *_ = ttb.cp_als(
            tensor, start[0].shape[1], tolerance, sweeps, init=ttb.ktensor(start), printitn=0
        )
        first, *others = model.factor_matrices
        return [first * model.weights, *others]

    return solve


def _tensorlab(x: np.ndarray) -> Solver:
    """Its default `cpd`, which compresses, solves and refines, and stops by its own rules."""
    ttl: Any = importlib.import_module("pytensorlab")

    def solve(start: Factors, sweeps: int, tolerance: float) -> Factors:
        first = ttl.PolyadicTensor(start)
        model, _ = ttl.cpd(x, start[0].shape[1], initialization=first, print_steps=False)
        return list(model.factors)

    solve([np.random.default_rng(0).random((n, 2)) for n in x.shape], 0, 0)  # Numba compiles here.
    return solve
