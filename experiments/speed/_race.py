"""Each peer at its best settings, racing from jaxfit's starts to jaxfit's error."""

import math
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import import_module

import numpy as np

from experiments.speed import _peers
from experiments.speed._measure import Row, each_start, new_process, seconds

STALLED = 1e-13  # A start whose error changes by less in a sweep has ended in another minimum.
_BURST = 25  # Sweeps between two looks at the error, of a peer that cannot be watched.
_MOST_STEPS = 500  # Of Gauss-Newton, from one start.
_TRIAL = 0.1  # The share of the cap for which each of a peer's settings is tried.


def beside_peers(
    x: np.ndarray, starts: list[np.ndarray], nonnegative: bool, target: float, cap: float
) -> Row:
    """The fastest library as the `peer`, and then each library's own figures."""
    job = (x, starts, nonnegative, target, cap)
    libraries = _peers.libraries(x, nonnegative)
    runs = {name: _process_of(name).submit(_at_best, name, *job).result() for name in libraries}
    winner = min(runs.values(), key=_standing)
    own = {f"{name}'s {key}": run[key] for name, run in runs.items() for key in run}
    return {"peer": winner["settings"], "peer s": winner["s"], "capped": winner["capped"], **own}


@cache
def _process_of(library: str) -> ProcessPoolExecutor:
    """One for all of a library's rows, since importing it takes seconds."""
    return new_process()


def _at_best(
    library: str,
    x: np.ndarray,
    starts: list[np.ndarray],
    nonnegative: bool,
    target: float,
    cap: float,
) -> Row:
    """Importing, compiling and choosing the settings are no part of the peer's time."""
    first = each_start(starts)[0]
    import_module(library.lower())
    compiling = 0.0
    if library == "pyTensorlab":
        solver = _peers.Peer(library, "Numba", method="cpd_nls").solver(x)
        cold, warm = (seconds(lambda: solver(first, 1, 0.0)) for _ in range(2))
        compiling = max(cold - warm, 0.0)
    peers = _peers.contenders(library, x, first, nonnegative)
    # `cpd` always races in full, since a short trial would see only its compressed stage.
    default = [peer for peer in peers if peer.method == "cpd"]
    others = [peer for peer in peers if peer not in default]
    if len(others) > 1:
        others = [min(others, key=lambda p: _standing(run(p, x, starts, target, _TRIAL * cap)))]
    runs = [run(peer, x, starts, target, cap) for peer in default + others]
    return min(runs, key=_standing) | {"compile s": compiling}


def _standing(row: Row) -> tuple[float, float]:
    """Those that arrive come first, by their time for a start. The rest go by their error."""
    if row["first arrival s"] is None:
        return math.inf, row["error"]
    return row["s"] / row["starts ended"], row["error"]


def run(
    peer: _peers.Peer, x: np.ndarray, starts: list[np.ndarray], target: float, cap: float
) -> Row:
    """Each start runs until it reaches the target, which the peer is told, or stalls.

    TensorLy's ALS and pyTensorlab can be watched. The others run in bursts, with the error checked
    between.
    """
    is_newton, complete = peer.library == "pyTensorlab", not np.isnan(x).any()
    watched = is_newton or peer.method == "line search"
    burst = _MOST_STEPS if is_newton else 10**6 if watched else _BURST

    def watch(_: object, error: float) -> bool:
        return bool(time.perf_counter() > deadline or (error <= target and complete))

    solver = peer.solver(x, watch=watch if watched else None, target=target)
    began = time.perf_counter()
    deadline, lowest, first, ended = began + cap, math.inf, None, 0
    for factors in each_start(starts):
        error, stalled = math.inf, False
        while error > target and not stalled and time.perf_counter() < deadline:
            factors = solver(factors, burst, STALLED)
            before, error = error, _peers.error(x, factors)
            stalled = is_newton or before - error < _BURST * STALLED
        lowest, arrived = min(lowest, error), error <= target + 1e-12
        ended += arrived or time.perf_counter() < deadline
        first = first or (time.perf_counter() - began if arrived else None)
    spent = time.perf_counter() - began
    capped = spent > cap or first is None
    return {
        "settings": str(peer),
        "s": cap if capped else spent,
        "capped": capped,
        "starts ended": ended,
        "first arrival s": first,
        "error": lowest,
    }
