"""Whole fits to real data, beside peers that race to the best error or stop by their own rule."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from experiments.speed import _peers
from experiments.speed._cases import CONSTRAINED, EASY, HIGH_RANKS, SWAMPY, TV, Case
from experiments.speed._measure import (
    Row,
    Settings,
    alone,
    compilations,
    compile_log,
    compile_seconds,
    draw_starts,
    each_start,
    peak_megabytes,
    seconds,
)
from experiments.speed._race import beside_peers
from jaxfit import cp

WITHIN = 1e-7
# Each peer's own default for the most sweeps, and for the change that counts as settled.
_DEFAULTS = {"TensorLy": (100, 1e-8), "pyttb": (1000, 1e-4)}
_PATIENT = (500, 1e-8)
_LONG_ENOUGH = 3  # Seconds of warm fits, after which they are not repeated.
_RELEASE_CAP, _LONGEST_COMPILATION = 20, 10  # Times our own warm time, and seconds.


def swampy(settings: Settings) -> Iterator[Row]:
    cases = SWAMPY[-1:] if settings.quick else SWAMPY
    rows = []
    for case in cases:
        if case.path(settings.data):
            rows.append(race(case, settings, 16))
            yield rows[-1]
    means = {k: geometric_mean(row[k] for row in rows) for k in rows[0] if "speed-up" in k}
    yield {"case": "geometric mean", **means}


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


def ranks(settings: Settings) -> Iterator[Row]:
    """At ranks where several groups of terms cancel, each solver from its own 32 starts."""
    for case in HIGH_RANKS[:1] if settings.quick else HIGH_RANKS:
        if case.path(settings.data):
            yield race(case, settings, 32, same_starts=False)


def race(case: Case, settings: Settings, count: int, same_starts: bool = True) -> Row:
    x = case.load(settings.data)
    starts = draw_starts(x.shape, case.rank, count)
    job = (x, case.rank, starts if same_starts else count, case.nonnegative)
    row = {"case": case.name, **alone(jaxfit_run, *job, 5 if same_starts else 3)}
    row |= _beside_release(job, row, settings, once=not same_starts)
    if settings.cap:
        row |= beside_peers(x, starts, case.nonnegative, row["error"] + WITHIN, settings.cap)
        row |= {f"{kind} speed-up": row["peer s"] / row[f"{kind} s"] for kind in ("warm", "cold")}
    return row


def _rivals(
    case: Case, x: np.ndarray, starts: list[np.ndarray], settings: Settings
) -> list[_peers.Peer]:
    return alone(_peers.rivals, x, each_start(starts)[0], case.nonnegative) if settings.cap else []


def _beside_release(job: tuple[Any, ...], ours: Row, settings: Settings, once: bool) -> Row:
    """A fit that is run only `once` is stopped when it has taken long enough to show the gap."""
    if settings.release is None:
        return {}
    run, last = (_run_once, _RELEASE_CAP * ours["warm s"]) if once else (jaxfit_run, 5)
    theirs = alone(run, *job, last, checkout=settings.release)
    ratio = {"speed-up on release": theirs["warm s"] / ours["warm s"]}
    return {f"release's {key}": theirs[key] for key in theirs if key != "MB"} | ratio


def beside_bare_fits(
    case: Case, x: np.ndarray, starts: list[np.ndarray], settings: Settings
) -> Iterator[Row]:
    """A fit with its verdict, and the peers' fits from the same starts by their stopping rules."""
    job, large = (x, case.rank, starts, case.nonnegative), x.size > 1e6
    yield (ours := {"case": case.name, **alone(jaxfit_run, *job, 1 if large else 5)})
    if settings.release and not large:
        yield {"case": case.name} | _beside_release(job, ours, settings, once=False)
    for peer in _rivals(case, x, starts, settings):
        for rule in (_DEFAULTS[peer.library], *([] if settings.quick or large else [_PATIENT])):
            theirs = alone(_bare_fits, peer, x, starts, *rule)
            yield {"case": case.name, **theirs, "warm speed-up": theirs["peer s"] / ours["warm s"]}


def jaxfit_run(
    x: np.ndarray,
    rank: int,
    starts: list[np.ndarray] | int,
    nonnegative: bool = False,
    repeats: int = 5,
) -> Row:
    log, results = compile_log(), []
    given: Any = {"starts": starts} if isinstance(starts, int) else {"init": cp.Model(starts)}

    def fit() -> None:
        results.append(cp.fit(x, rank, nonnegative=nonnegative, **given))

    cold, warm = seconds(fit), [seconds(fit)]
    while len(warm) < repeats and sum(warm) < _LONG_ENOUGH:
        warm.append(seconds(fit))
    times = {"cold s": cold, "warm s": median(warm)}
    return _answer(results[0]) | times | {"compilations": compilations(log), "MB": peak_megabytes()}


def _answer(result: cp.Result) -> Row:
    error = result.limit.distance if result.limit else result.error
    return {"verdict": str(result.verdict), "error": error}


def _run_once(x: np.ndarray, rank: int, starts: int, nonnegative: bool, cap: float) -> Row:
    """The warm time is the cold time less JAX's own count of compilation, up to about `cap`."""
    log, began = compile_log(), time.perf_counter()

    def warm() -> float:
        return time.perf_counter() - began - compile_seconds(log)

    def look_at_clock(*_: object) -> None:
        if warm() > cap:
            raise TimeoutError

    signal.signal(signal.SIGALRM, look_at_clock)
    signal.setitimer(signal.ITIMER_REAL, cap + _LONGEST_COMPILATION, 0.5)
    try:
        answer = _answer(cp.fit(x, rank, starts=starts, nonnegative=nonnegative))
    except TimeoutError:
        answer = {"verdict": "capped"}
    signal.setitimer(signal.ITIMER_REAL, 0)
    return answer | {"cold s": time.perf_counter() - began, "warm s": warm()}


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
