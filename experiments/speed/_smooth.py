"""Smooth modes on ECAM, beside TEMPTED and a plain ALS, and their time against the visits."""

import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from checks.reference.smooth import splines
from experiments.speed._measure import Row, Settings, alone
from jaxfit import cp
from jaxfit.data import Mode, Tensor

SPLINES, HIDDEN = 6, 0.2
_PREVALENCE, _PSEUDOCOUNT = 0.05, 0.5
_MOST_SWEEPS, _SETTLED = 500, 1e-8  # The latter is TensorLy's default.

Factors = Sequence[np.ndarray]


class Timed(NamedTuple):
    """What a call gave, and its seconds by the clock and on all the cores."""

    value: Any
    wall: float
    cpu: float


def read_ecam(folder: Path) -> Tensor:
    """Centred log-ratios of the common taxa, with a subject's samples from one day averaged."""
    ecam = np.load(folder / "ecam.npz")
    counts = ecam["counts"]
    logs = np.log(counts[:, np.mean(counts > 0, axis=0) >= _PREVALENCE] + _PSEUDOCOUNT)
    (subjects, rows), (days, columns) = (
        np.unique(ecam[name], return_inverse=True) for name in ("subject", "day")
    )
    sums, repeats = (
        np.zeros((len(subjects), len(days), logs.shape[1])),
        np.zeros((len(subjects), len(days), 1)),
    )
    np.add.at(sums, (rows, columns), logs - logs.mean(axis=1, keepdims=True))
    np.add.at(repeats, (rows, columns), 1)
    modes = (
        Mode("subject", tuple(subjects.tolist())),
        Mode("day", tuple(days.tolist())),
        Mode("taxon"),
    )
    return Tensor(sums / np.where(repeats, repeats, np.nan), modes)


def planted(subjects: int, visits: int, days: int, features: int = 100) -> Tensor:
    """Three smooth terms and as much noise, with each subject seen on days of its own."""
    rng, at = np.random.default_rng(0), np.linspace(0, 1, days)
    curves = np.cos(np.outer(at, [0, 3, 6]))
    scores, loadings = rng.standard_normal((subjects, 3)), rng.standard_normal((features, 3))
    x = np.full((subjects, days, features), np.nan)
    for own, amounts in zip(x, scores, strict=True):
        seen = rng.choice(days, visits, replace=False)
        own[seen] = curves[seen] * amounts @ loadings.T + rng.normal(0, 1.4, (visits, features))
    return Tensor(x, (Mode("subject"), Mode("day", tuple(at.tolist())), Mode("feature")))


def races(settings: Settings) -> Iterator[Row]:
    """Every method is fitted to the same four fifths of the visits, and predicts the others."""
    has_ecam = not settings.quick and settings.data and (settings.data / "ecam.npz").exists()
    x = read_ecam(settings.data) if has_ecam and settings.data else planted(12, 10, 30, 20)
    visited = ~np.isnan(x.values[:, :, 0])
    hidden = visited & (np.random.default_rng(0).random(visited.shape) < HIDDEN)
    hidden[:, [0, -1]] = False  # Then every method has the same range of days.
    rest = replace(x, values=np.where(hidden[:, :, None], np.nan, x.values))

    def held_out(factors: Factors) -> float:
        missed = x.values[hidden] - _terms_at(factors, hidden).sum(axis=-1)
        return float(np.linalg.norm(missed) / np.linalg.norm(x.values[hidden]))

    for rank in (1,) if settings.quick else (1, 2, 3):
        cold, warm = alone(_ours, rest, rank)
        result = warm.value
        row: Row = {"case": f"{'ECAM' if has_ecam else 'planted'}, rank {rank}"}
        row |= {"verdict": str(result.verdict), "cold s": cold.wall, "warm s": warm.wall}
        row["held-out error"] = held_out([result.factors[0] * result.weights, *result.factors[1:]])
        peers = {"ALS": alone(_timed, _plain_als, rest, rank, settings.cap or math.inf)}
        if settings.gemelli:
            peers["TEMPTED"] = _tempted(settings.gemelli, rest, rank)
        for name, peer in peers.items():
            row[f"{name} s"], row[f"{name} held-out error"] = peer.wall, held_out(peer.value)
            row[f"{name} warm speed-up"] = peer.wall / warm.wall
            row[f"{name} CPU ratio"] = peer.cpu / warm.cpu
        yield row


def growth(settings: Settings) -> Iterator[Row]:
    """Ten times the visits, from more subjects and from more visits each, on ten times the grid."""
    sizes = (
        [(8, 6, 20), (16, 6, 20)]
        if settings.quick
        else [(40, 15, 250), (400, 15, 250), (40, 150, 2500)]
    )
    first = None
    for subjects, visits, days in sizes:
        _, warm = alone(_of_planted, subjects, visits, days)
        first = first or warm
        ratios = {"times the first": warm.wall / first.wall, "CPU ratio": warm.cpu / first.cpu}
        yield {
            "visits": subjects * visits,
            "grid": f"{subjects} x {days}",
            "warm s": warm.wall,
            **ratios,
        }


def _of_planted(subjects: int, visits: int, days: int) -> tuple[Timed, Timed]:
    return _ours(planted(subjects, visits, days), 3)


def _ours(x: Tensor, rank: int) -> tuple[Timed, Timed]:
    """The first fit, and the median of three more. Each has its 32 starts and its verdict."""
    cold, *warm = (_timed(lambda: cp.fit(x, rank, smooth={"day": SPLINES})) for _ in range(4))
    wall, cpu = (statistics.median(seconds) for seconds in list(zip(*warm, strict=True))[1:])
    return cold, Timed(cold.value, wall, cpu)


def _timed(call: Callable[..., Any], *arguments: Any) -> Timed:
    wall, cpu = time.perf_counter(), time.process_time()
    value = call(*arguments)
    return Timed(value, time.perf_counter() - wall, time.process_time() - cpu)


def _terms_at(factors: Factors, visits: np.ndarray) -> np.ndarray:
    """Each term's value at these visits, as visits × features × terms."""
    (scores, curves, loadings), (subjects, days) = factors, np.nonzero(visits)
    return (scores[subjects] * curves[days])[:, None] * loadings


def _plain_als(x: Tensor, rank: int, cap: float) -> Factors:
    """One start of ALS on the same splines, over the list of visits, until its error settles."""
    began, rng = time.perf_counter(), np.random.default_rng(0)
    subjects, days = np.nonzero(~np.isnan(x.values[:, :, 0]))
    visits, basis = x.values[subjects, days], splines(np.array(x.modes[1].labels), SPLINES)
    members, rows = 1.0 * (subjects == np.arange(len(x.values))[:, None]), basis[days]
    scores, theta = rng.random((len(members), rank)), rng.random((SPLINES, rank))
    energy, last = np.vdot(visits, visits), math.inf
    for _ in range(_MOST_SWEEPS):
        design = scores[subjects] * (rows @ theta)
        loadings = np.linalg.solve(design.T @ design, design.T @ visits).T
        gram, reduced = loadings.T @ loadings, visits @ loadings
        error = math.sqrt(1 - np.vdot(reduced, design) / energy)
        if last - error < _SETTLED or time.perf_counter() - began > cap:
            break
        last, curves = error, rows @ theta
        grams = np.tensordot(members, curves[:, :, None] * curves[:, None] * gram, 1)
        scores = np.linalg.solve(grams, (members @ (reduced * curves))[..., None])[..., 0]
        both = (rows[:, :, None] * scores[subjects][:, None]).reshape(len(rows), -1)
        matrix = both.T @ both * np.tile(gram, (SPLINES, SPLINES))
        side = rows.T @ (reduced * scores[subjects])
        theta = np.linalg.solve(matrix, side.ravel()).reshape(SPLINES, rank)
    design = scores[subjects] * (rows @ theta)
    return scores, basis @ theta, np.linalg.solve(design.T @ design, design.T @ visits).T


def _tempted(python: str, x: Tensor, rank: int) -> Timed:
    """At its defaults. Its terms' weights are then fitted together, which is not timed."""
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "visits.npz"), Path(scratch, "terms.npz")
        np.savez(source, x=x.values, days=np.array(x.modes[1].labels))
        script = Path(__file__).with_name("_tempted.py")
        subprocess.run([python, "-I", script, source, str(rank), target], check=True)
        found = dict(np.load(target))
    scores, *others = (found[name] for name in ("scores", "curves", "loadings"))
    visited = ~np.isnan(x.values[:, :, 0])
    terms = _terms_at([scores, *others], visited).reshape(-1, rank)
    weights = np.linalg.lstsq(terms, x.values[visited].ravel())[0]
    return Timed([scores * weights, *others], float(found["wall"]), float(found["cpu"]))
