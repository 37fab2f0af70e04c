"""PARAFAC2 beside TensorLy and MatCoupLy, and its time against the number of slices."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from experiments.speed._measure import Row, Settings, alone, seconds, starts_to, typical_seconds
from jaxfit import cp

Slices = list[np.ndarray]

STARTS = 8
WITHIN = 1e-7
STALLED = 1e-12
_FEASIBLE = 1e-4  # MatCoupLy's own tolerance. Until its constraints hold, its error does not count.


def etch_wafers(folder: Path) -> Slices:
    """The normal wafers of the first experiment, without time and step, and standardised."""
    etch = np.load(folder / "etch.npz")
    wafers = np.split(etch["rows"], np.cumsum(etch["lengths"])[:-1])
    normal = np.char.startswith(etch["wafer"], "l29") & (etch["fault"] == "")
    slices = [wafers[k][:-1, 2:] for k in np.flatnonzero(normal)]
    rows = np.vstack(slices)
    return [(x - rows.mean(axis=0)) / rows.std(axis=0) for x in slices]


def bike_cities(folder: Path) -> Slices:
    bike = np.load(folder / "bike.npz")
    return [bike[city].astype(float) for city in ("oslo", "bergen", "trondheim")]


def shifting_peaks(count: int, rows: int = 60, columns: int = 50, rank: int = 3) -> Slices:
    """Overlapping Gaussian peaks that shift together between slices, with spectra and noise."""
    rng = np.random.default_rng(0)
    spectra, slices = rng.random((columns, rank)) ** 4, []
    for _ in range(count):
        times = np.arange(round(rows * rng.uniform(0.9, 1.1)))[:, None] / rows
        centres = np.linspace(0.38, 0.62, rank) + rng.uniform(-0.1, 0.1)
        x = np.exp(-0.5 * (12 * (times - centres)) ** 2) * rng.uniform(0.3, 2, rank) @ spectra.T
        slices.append(x + 0.02 * rng.standard_normal(x.shape))
    return slices


def races(settings: Settings) -> Iterator[Row]:
    """Each of a peer's starts runs until it reaches jaxfit's error, or stalls.

    The peers start from positive scores and keep them. On the real data jaxfit would find lower
    minima with scores of mixed signs, so there its scores are non-negative.
    """
    yield race("shifting peaks", shifting_peaks(10 if settings.quick else 100), 3, False, settings)
    for name, load in () if settings.quick else (("etch", etch_wafers), ("bike", bike_cities)):
        if settings.data and (settings.data / f"{name}.npz").exists():
            yield race(name, load(settings.data), 2, [0], settings)


def growth(settings: Settings) -> Iterator[Row]:
    """More slices, and then taller ones."""
    sizes = (
        [(10, 60), (20, 60)] if settings.quick else [(100, 60), (300, 60), (1000, 60), (100, 600)]
    )
    for count, rows in sizes:
        row = alone(_ours, shifting_peaks(count, rows, columns=20), 3, False, 1)
        yield {"slices": count, "rows": rows, **row, "ms a slice": 1e3 * row["warm s"] / count}


def race(name: str, slices: Slices, rank: int, nonnegative: object, settings: Settings) -> Row:
    ours, theirs = alone(_ours, slices, rank, nonnegative, 3), []
    for peer in PEERS:
        cap = min([settings.cap, *(row["peer s"] for row in theirs)])
        theirs.append(alone(_peer_run, peer, slices, rank, ours["error"] + WITHIN, cap))
    best = min(theirs, key=lambda row: (row["capped"], row["peer s"], row["peer error"]))
    ratios = {f"{kind} speed-up": best["peer s"] / ours[f"{kind} s"] for kind in ("warm", "cold")}
    return {"case": f"{name}, rank {rank}", **ours, **best, **ratios}


def _ours(slices: Slices, rank: int, nonnegative: list[int], repeats: int) -> Row:
    results = []

    def fit() -> None:
        results.append(cp.parafac2(slices, rank, starts=STARTS, nonnegative=nonnegative))

    cold, warm, result = seconds(fit), typical_seconds(fit, repeats), results[0]
    error = result.limit.distance if result.limit else result.error
    return {"verdict": str(result.verdict), "error": error, "cold s": cold, "warm s": warm}


def _peer_run(peer: str, slices: Slices, rank: int, target: float, cap: float) -> Row:
    """Each peer gets tall slices already compressed, which is not timed."""
    slices = [np.linalg.qr(x).R if len(x) > x.shape[1] else x for x in slices]
    return {"peer": peer, **starts_to(partial(PEERS[peer], slices, rank), STARTS, target, cap)}


def _tensorly(slices: Slices, rank: int, seed: int, most: int) -> list[float]:
    """Direct fitting with a line search. The first start is from the SVD, as jaxfit's is."""
    parafac2, init = import_module("tensorly.decomposition").parafac2, "random" if seed else "svd"
    return parafac2(slices, rank, most, init, tol=STALLED, random_state=seed, return_errors=True)[1]


def _matcouply(slices: Slices, rank: int, seed: int, most: int) -> list[float]:
    """AO-ADMM, with non-negative scores."""
    _, found = import_module("matcouply.decomposition").parafac2_aoadmm(
        slices,
        rank,
        "random",
        most,
        non_negative={0: True},
        tol=STALLED,
        random_state=seed,
        return_errors=True,
    )
    gaps = (max(gap for mode in each for gap in mode) for each in found.feasibility_gaps)
    pairs = zip(found.rec_errors, gaps, strict=True)
    return [error if gap < _FEASIBLE else math.inf for error, gap in pairs]


PEERS: dict[str, Callable[[Slices, int, int, int], list[float]]] = {
    "TensorLy": _tensorly,
    "MatCoupLy": _matcouply,
}
