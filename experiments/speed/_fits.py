"""Whole fits to real data, beside peers that race to the best error or stop by their own rule."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from statistics import geometric_mean

import jax
import numpy as np

from experiments.speed import _peers
from experiments.speed._cases import CONSTRAINED, EASY, SWAMPY, TV, Case
from experiments.speed._measure import (
    Row,
    Settings,
    alone,
    draw_starts,
    each_start,
    peak_megabytes,
    seconds,
    typical_seconds,
)
from jaxfit import cp

WITHIN = 1e-7
STALLED = 1e-13  # A start whose error changes by less in a sweep has ended in another minimum.
# Each peer's own default for the most sweeps, and for the change that counts as settled.
_DEFAULTS = {"TensorLy": (100, 1e-8), "pyttb": (1000, 1e-4)}
_PATIENT = (500, 1e-8)


def swampy(settings: Settings) -> Iterator[Row]:
    cases = SWAMPY[-1:] if settings.quick else SWAMPY
    rows = [race(case, settings, 16) for case in cases if case.path(settings.data)]
    means = {k: geometric_mean(row[k] for row in rows) for k in ("warm speed-up", "cold speed-up")}
    yield from (*rows, {"case": "geometric mean", **means})


def easy(settings: Settings) -> Iterator[Row]:
    yield from (race(case, settings, 16) for case in EASY if case.path(settings.data))


def constrained(settings: Settings) -> Iterator[Row]:
    """Non-negative and masked fits, beside TensorLy's best of ten starts."""
    for case in CONSTRAINED[-1:] if settings.quick else CONSTRAINED:
        if case.path(settings.data):
            x = case.load(settings.data)
            starts = draw_starts(x.shape, case.rank, 2 if settings.quick else 10)
            yield from beside_bare_fits(case, x, starts, settings)


def command(settings: Settings) -> Iterator[Row]:
    """At the default 32 starts, and through `jaxfit fit` with an empty cache, then a full one."""
    if not (path := TV.path(settings.data)):
        return
    line = [sys.executable, "-m", "jaxfit", "fit", path, "--center", "0,1", "--rank", str(TV.rank)]
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        first, second = (
            seconds(lambda: subprocess.run(line, env=env, check=True, capture_output=True))
            for _ in range(2)
        )
    yield race(TV, settings, 32) | {"command, cold s": first, "command, cached s": second}


def race(case: Case, settings: Settings, count: int) -> Row:
    x = case.load(settings.data)
    starts = draw_starts(x.shape, case.rank, count)
    ours = alone(jaxfit_run, x, case.rank, starts, case.nonnegative)
    theirs: list[Row] = []
    for peer in alone(_peers.rivals, x, each_start(starts)[0], case.nonnegative):
        cap = min([settings.cap, *(row["peer s"] for row in theirs)])
        theirs.append(alone(_peer_run, peer, x, starts, ours["error"] + WITHIN, cap))
    best = min(theirs, key=lambda row: (row["capped"], row["peer s"], row["peer error"]))
    ratios = {f"{kind} speed-up": best["peer s"] / ours[f"{kind} s"] for kind in ("warm", "cold")}
    return {"case": case.name, **ours, **best, **ratios}


def beside_bare_fits(
    case: Case, x: np.ndarray, starts: list[np.ndarray], settings: Settings
) -> Iterator[Row]:
    """A fit with its verdict, and the peers' fits from the same starts by their stopping rules."""
    ours = {"case": case.name, **alone(jaxfit_run, x, case.rank, starts, case.nonnegative, 1)}
    for peer in alone(_peers.rivals, x, each_start(starts)[0], case.nonnegative):
        for rule in (_DEFAULTS[peer.library], *([] if settings.quick else [_PATIENT])):
            theirs = alone(_bare_fits, peer, x, starts, *rule)
            yield ours | theirs | {"warm speed-up": theirs["peer s"] / ours["warm s"]}


def jaxfit_run(
    x: np.ndarray, rank: int, starts: list[np.ndarray], nonnegative: bool = False, repeats: int = 5
) -> Row:
    events, results = [], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration_secs, **_: events.append(event)
    )

    def fit() -> None:
        results.append(cp.fit(x, rank, init=cp.Model(starts), nonnegative=nonnegative))

    cold, warm, result = seconds(fit), typical_seconds(fit, repeats), results[0]
    return {
        "verdict": str(result.verdict),
        "error": result.limit.distance if result.limit else result.error,
        "cold s": cold,
        "warm s": warm,
        "compilations": sum(name.endswith("backend_compile_duration") for name in events),
        "MB": peak_megabytes(),
    }


def _peer_run(
    peer: _peers.Peer, x: np.ndarray, starts: list[np.ndarray], target: float, cap: float
) -> Row:
    """Each start runs until it reaches the target, which the peer is told, or stalls.

    Only TensorLy's ALS can be watched. The others run in bursts, with the error checked between.
    """
    watched = peer.method == "line search"

    def watch(_: object, error: float) -> bool:
        return bool(time.perf_counter() > deadline or (error <= target and not np.isnan(x.sum())))

    solver = peer.solver(x, watch=watch if watched else None)
    began = time.perf_counter()
    deadline, lowest, first = began + cap, np.inf, None
    for factors in each_start(starts):
        error, burst = np.inf, 10**6 if watched else 25
        while error > target and time.perf_counter() < deadline:
            factors = solver(factors, burst, STALLED)
            before, error = error, _peers.error(x, factors)
            if before - error < 25 * STALLED:
                break
        lowest = min(lowest, error)
        first = first or (time.perf_counter() - began if error <= target + 1e-12 else None)
    spent = time.perf_counter() - began
    return {
        "peer": str(peer),
        "peer s": cap if spent > cap or first is None else spent,
        "capped": spent > cap or first is None,
        "peer's first arrival s": first,
        "peer error": lowest,
        "peer MB": peak_megabytes(),
    }


def _bare_fits(
    peer: _peers.Peer, x: np.ndarray, starts: list[np.ndarray], most: int, tolerance: float
) -> Row:
    solver, each, fits = peer.solver(x), each_start(starts), []
    spent = seconds(lambda: fits.extend(solver(start, most, tolerance) for start in each))
    lowest = min(_peers.error(x, factors) for factors in fits)
    return {
        "peer": f"{peer}, {most} sweeps or {tolerance:g}",
        "peer s": spent,
        "peer error": lowest,
    }
