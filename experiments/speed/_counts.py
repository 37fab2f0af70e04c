"""Counts and binary data beside pyttb, dense and sparse, and what a large sparse tensor costs."""

import logging
import math
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from experiments.speed._measure import (
    Row,
    Settings,
    alone,
    draw_starts,
    each_start,
    peak_megabytes,
    seconds,
    typical_seconds,
    with_release,
)
from jaxfit import cp

_METHODS = {
    "poisson": ("cp_apr mu", "cp_apr pdnr", "gcp_opt"),
    "bernoulli": ("gcp_opt",),
    "squares": ("cp_als",),
}
_SAME_LOSS = 1e-6  # A peer has reached jaxfit's loss within this share of it.
_LARGE = (20_000, 9_000, 700)


class Case(NamedTuple):
    name: str
    x: Any
    rank: int
    loss: str
    starts: int


def counts(settings: Settings) -> Iterator[Row]:
    starts, folder = 2 if settings.quick else 8, settings.data
    if settings.quick or folder is None or not folder.is_dir():
        x = events((20, 15, 10), 5000, 3).toarray()
        cases = [
            Case("counts", x, 3, "poisson", starts),
            Case("x > 0", 1.0 * (x > 0), 1, "bernoulli", starts),
        ]
    else:
        bike, trips = np.load(folder / "bike.npz"), np.zeros((69, 24, 7))
        hours = bike["hour_of_2021_utc"]
        np.add.at(trips.transpose(1, 2, 0), (hours % 24, hours // 24 % 7), bike["trondheim"].T)
        nations = np.load(folder / "nations.npz")["X"].astype(float)
        cases = [
            Case("trips", trips, 3, "poisson", starts),
            Case("nations", nations, 2, "bernoulli", starts),
        ]
    yield from (_beside_pyttb(case, settings) for case in cases)


def sparse(settings: Settings) -> Iterator[Row]:
    shape, count = ((60, 40, 30), 3000) if settings.quick else ((2000, 900, 70), 100_000)
    for loss, make in _MADE_FOR.items():
        yield _beside_pyttb(Case(make.__name__, make(shape, count, 5), 5, loss, 2), settings)


def sparse_scale(settings: Settings) -> Iterator[Row]:
    """The peak memory of a whole fit, and a sweep's time with ten times the non-zeros."""
    shape, count = ((200, 90, 70), 5000) if settings.quick else (_LARGE, 1_000_000)
    for loss in ("squares", "poisson"):
        few, many = (alone(_sweep_seconds, shape, n, loss) for n in (count, 10 * count))
        sweeps = {"sweep ms": 1e3 * few, "with 10× ms": 1e3 * many, "ratio": many / few}
        fit = with_release(partial(_whole_fit, shape, count, loss), settings)
        yield {"loss": loss, **fit, **sweeps}


def events(shape: tuple[int, ...], count: int, rank: int) -> coo_array:
    """So many events, each from one of `rank` terms, which has its own odds for each level."""
    rng = np.random.default_rng(0)
    each = rng.multinomial(count, rng.dirichlet(np.full(rank, 20)))
    levels = [
        np.concatenate([rng.choice(n, k, p=rng.dirichlet(np.full(n, 0.3))) for k in each])
        for n in shape
    ]
    x = coo_array((np.ones(count), tuple(levels)), shape=shape)
    x.sum_duplicates()
    return x


def blocks(shape: tuple[int, ...], count: int, rank: int) -> coo_array:
    """About so many noisy entries, from terms that each load on a few levels of every mode.

    Least squares finds these terms. On `events`, which are mostly single, it would fit the noise.
    """
    rng, side = np.random.default_rng(0), round((count / rank) ** (1 / len(shape)))
    places, values = [], []
    for _ in range(rank):
        levels = [rng.choice(n, side, replace=False) for n in shape]
        term = math.prod(np.ix_(*rng.gamma(2, 1, (len(shape), side))))
        places.append(np.reshape(np.meshgrid(*levels, indexing="ij"), (len(shape), -1)))
        values.append(np.ravel(term) + rng.standard_normal(side ** len(shape)))
    x = coo_array((np.concatenate(values), tuple(np.hstack(places))), shape=shape)
    x.sum_duplicates()
    return x


_MADE_FOR = {"squares": blocks, "poisson": events}


def _beside_pyttb(case: Case, settings: Settings) -> Row:
    """The peer is the fastest method to reach the loss. If none does, ratios are lower bounds."""
    ours, cap = alone(_jaxfit_run, case), settings.cap
    methods = [m for m in _METHODS[case.loss] if m != "gcp_opt" or isinstance(case.x, np.ndarray)]
    runs = [alone(_pyttb_run, case, method, cap) for method in methods]
    goal = ours["loss sum"] + _SAME_LOSS * abs(ours["loss sum"])
    reached = [run for run in runs if run["peer loss sum"] <= goal]
    peer = min(reached or runs, key=lambda run: run["peer s" if reached else "peer loss sum"])
    about = {"case": case.name, "loss": case.loss, "rank": case.rank, "starts": case.starts}
    ratios = {f"{when} ratio": peer["peer s"] / ours[f"{when} s"] for when in ("cold", "warm")}
    return about | ours | peer | {"peer reached it": bool(reached)} | ratios


def _jaxfit_run(case: Case) -> Row:
    starts, results = cp.Model(_starts(case)), []

    def run() -> None:
        results.append(cp.fit(case.x, case.rank, loss=case.loss, init=starts))

    times = {"cold s": seconds(run), "warm s": seconds(run)}
    first, *others = results[0].factors
    total = _loss_sum(case, [first * results[0].weights, *others])
    return times | {"verdict": str(results[0].verdict), "loss sum": total}


def _pyttb_run(case: Case, method: str, cap: float) -> Row:
    """Every start to the method's own tolerance. Starts stop being made at the `cap`."""
    import pyttb
    from pyttb.gcp.handles import Objectives
    from pyttb.gcp.optimizers import LBFGSB

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    sys.stdout = sys.stderr  # This is a process of its own, and cp_apr prints whatever it is told.
    x: Any = case.x
    if isinstance(x, np.ndarray):
        x = pyttb.tensor(x)
    else:
        x = pyttb.sptensor(np.column_stack(x.coords).astype(int), x.data[:, None], x.shape)
    if isinstance(x, pyttb.sptensor):  # Where Numba is installed, pyttb compiles its sums.
        pyttb.cp_als(x, case.rank, maxiters=1, printitn=0)
    found, began = [], time.perf_counter()
    for start in each_start(_starts(case)):
        if (left := cap - (time.perf_counter() - began)) <= 0:
            break
        asked: Any = {"init": pyttb.ktensor(start), "printitn": 0}
        if method == "cp_als":
            found.append(pyttb.cp_als(x, case.rank, stoptol=1e-8, maxiters=500, **asked)[0])
        elif method == "gcp_opt":
            kind = Objectives.POISSON if case.loss == "poisson" else Objectives.BERNOULLI_LOGIT
            found.append(pyttb.gcp_opt(x, case.rank, kind, LBFGSB(), **asked)[0])
        else:
            asked |= {"algorithm": method.split()[1], "stoptime": left}
            found.append(pyttb.cp_apr(x, case.rank, **asked)[0])
    spent = time.perf_counter() - began
    models = ([k.factor_matrices[0] * k.weights, *k.factor_matrices[1:]] for k in found)
    least = min(_loss_sum(case, factors) for factors in models)
    return {"peer": method, "peer s": spent, "capped": spent >= cap, "peer loss sum": least}


def _starts(case: Case) -> list[np.ndarray]:
    return draw_starts(case.x.shape, case.rank, case.starts)


def _loss_sum(case: Case, factors: Sequence[np.ndarray]) -> float:
    if isinstance(case.x, np.ndarray):
        return float(cp.objective(cp.Model(factors), case.x, loss=case.loss))
    x, rows = case.x.data, zip(factors, case.x.coords, strict=True)
    m = np.prod([factor[levels] for factor, levels in rows], axis=0).sum(axis=1)
    if case.loss == "poisson":
        return float(np.prod([f.sum(axis=0) for f in factors], axis=0).sum() - x @ np.log(m))
    return float(x @ (x - 2 * m) + np.prod([f.T @ f for f in factors], axis=0).sum())


def _whole_fit(shape: tuple[int, ...], count: int, loss: str) -> Row:
    x, results = _MADE_FOR[loss](shape, count, 5), []
    spent = seconds(lambda: results.append(cp.fit(x, 5, loss=loss, starts=2)))
    verdict = str(results[0].verdict)
    return {
        "non-zeros": x.nnz,
        "starts": 2,
        "verdict": verdict,
        "error": results[0].error,
        "cold s": spent,
        "peak MB": peak_megabytes(),
    }


def _sweep_seconds(shape: tuple[int, ...], count: int, loss: str) -> float:
    # Not at the top, since the other jobs also run in a release that lacks these.
    from jaxfit.cp._families.sparse._study import SparseStudy
    from jaxfit.cp._search._options import Options
    from jaxfit.cp._solvers._batch import sweep_batch

    options = Options(5, 1, nonnegative=(0, 1, 2) if loss == "poisson" else ())
    problem = SparseStudy.of(events(shape, count, 5)).load(options).problem(options)
    start = cp.Model(draw_starts(shape, 5, 1))
    return typical_seconds(lambda: sweep_batch(problem, start, 1), repeats=3)
