"""TensorLy, pyttb and pyTensorlab behind one call, with the options that make them faster."""

import importlib
import importlib.util
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

Factors = list[np.ndarray]
# Takes a start, the most sweeps, and the change in error that counts as settled.
Solver = Callable[[Factors, int, float], Factors]
Watch = Callable[[Any, float], bool]

# Below so many entries, a whole sweep in NumPy takes less time than TensorLy's calls to JAX.
_SMALL = 100_000
_MOST_DIRECT = 700  # Parameters. Past them, pyTensorlab's direct steps take many times as long.


class Peer(NamedTuple):
    """A library, with its backend, its linear or tensor algebra, and its algorithm."""

    library: str
    backend: str = ""
    algebra: str = ""
    method: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))

    def solver(
        self, x: np.ndarray, ridge: float = 0.0, watch: Watch | None = None, target: float = 0.0
    ) -> Solver:
        """`watch` sees the model and error after each sweep of TensorLy's ALS, and may stop it.

        pyTensorlab's steps show it neither, but stop by themselves at the `target` error.
        """
        if self.library == "TensorLy":
            return _tensorly(self, x, ridge, watch)
        return _pyttb(x) if self.library == "pyttb" else _tensorlab(self, x, watch, target)


def libraries(x: np.ndarray, nonnegative: bool = False) -> list[str]:
    """Those that can fit `x`. pyTensorlab is optional."""
    able = {
        "TensorLy": True,
        "pyttb": not nonnegative and not np.isnan(x).any(),
        "pyTensorlab": not nonnegative and importlib.util.find_spec("pytensorlab"),
    }
    return [library for library in able if able[library]]


def rivals(x: np.ndarray, start: Factors, nonnegative: bool = False) -> list[Peer]:
    """The peers that fit `x` by sweeps, each on its fastest backend for it."""
    sweeping = (library for library in libraries(x, nonnegative) if library != "pyTensorlab")
    return [contenders(library, x, start, nonnegative)[0] for library in sweeping]


def contenders(library: str, x: np.ndarray, start: Factors, nonnegative: bool) -> list[Peer]:
    """A library's algorithms for `x`, on the backend that takes its steps fastest."""
    complete, is_small = not np.isnan(x).any(), x.size < _SMALL
    sweeps = 10 if is_small else 2

    def fastest(choices: Iterable[Peer]) -> Peer:
        return min(choices, key=lambda peer: sweep_seconds(peer.solver(x), start, sweeps))

    if library == "pyttb":
        return [Peer(library)]
    if library == "TensorLy":
        method = "line search" if not nonnegative else "HALS" if complete else "multiplicative"
        backends = ["numpy", *(["pytorch"] if importlib.util.find_spec("torch") else [])]
        backends += [] if is_small else ["jax"]
        return [fastest(Peer(library, b, a, method) for b in backends for a in ("core", "einsum"))]
    iterative = fastest(Peer(library, backend, "CG", "cpd_nls") for backend in ("NumPy", "Numba"))
    peers = [iterative]
    if sum(factor.size for factor in start) <= _MOST_DIRECT:
        peers.append(iterative._replace(algebra="direct"))
    if complete:
        peers.append(iterative._replace(algebra="", method="cpd"))
    return peers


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


def _tensorlab(peer: Peer, x: np.ndarray, watch: Watch | None, target: float) -> Solver:
    """Gauss-Newton. `cpd` first solves on the compressed tensor, as it does by default.

    It keeps its own tolerances: with tighter ones it gets no further, and its steps can fail.
    """
    ttl: Any = importlib.import_module("pytensorlab")
    ttl.util.utils.set_numba(peer.backend == "Numba")
    tensor = ttl.IncompleteTensor.from_dense(x) if np.isnan(x).any() else x
    norm = np.sqrt(np.nansum(x**2))
    # `cpd_nls` takes no callback, but the optimiser that it calls takes further reasons to stop.
    stop = ttl.optimization.StoppingCriterionCustom(
        "watched", "stopped", lambda _: bool(watch and watch(None, math.inf))
    )
    watched = partial(ttl.minimize_trust_region, extra_stopping_criteria=[stop])

    def first_model(start: Factors) -> Any:
        model = ttl.PolyadicTensor(start)
        if peer.method == "cpd":
            quietly = {"refinement": False, "print_steps": False}
            return ttl.cpd(tensor, model.nterm, initialization=model, **quietly)[0]
        # Its tolerances are shares of the first value, so a start must have the data's scale.
        scale = (norm / ttl.frob(model)) ** (1 / x.ndim)
        return ttl.PolyadicTensor([scale * factor for factor in start])

    @mock.patch("pytensorlab.algorithms.cpd_opt.minimize_trust_region", watched)
    def solve(start: Factors, steps: int, _: float) -> Factors:
        options = ttl.CPDNlsOptions(
            max_iterations=steps,
            tol_absfval=(target * norm) ** 2 / 2,
            large_scale={"CG": True, "direct": False}.get(peer.algebra),
            display=0,
        )
        try:
            return list(ttl.cpd_nls(tensor, first_model(start), options)[0].factors)
        except np.linalg.LinAlgError:  # Deep in a swamp. That start is lost, and the race goes on.
            return start

    return solve
