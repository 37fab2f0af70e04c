"""A whole study of real size: a fit, the choice of its rank and a bootstrap, beside a release.

Each step is timed in one process, in the order in which a user would take them. "First" includes
whatever that step had to compile.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments.speed._cases import TV, synthetic
from experiments.speed._measure import (
    Row,
    Settings,
    Stage,
    alone,
    beside,
    compile_log,
    compile_seconds,
    peak_megabytes,
    typical_seconds,
    with_release,
)
from jaxfit import cp, data

_RANK, _RANKS, _REFITS = 6, range(4, 8), 200
_RELEASE_REFITS = 22  # It takes seconds over each, so only these are timed.
_OUTLIERS = ["sfb676psp", "sgb447wt"]  # As in the tutorial that the data come from.


def study(settings: Settings) -> Iterator[Row]:
    """PortSurvey, non-negative and with its scatter masked."""
    if settings.quick:
        job = partial(_study, np.abs(synthetic((12, 10, 8), 2)), 2, [1, 2])
    elif path := _at_hand(settings, "portsurvey.npz"):
        job = partial(_study, port_survey(path), _RANK, _RANKS)
    else:
        yield {"case": "PortSurvey", "skipped": "the file is not at hand"}
        return
    ours = alone(job, 4 if settings.quick else _REFITS)
    if settings.release is None:
        yield from ours
        return
    theirs = alone(job, 4 if settings.quick else _RELEASE_REFITS, checkout=settings.release)
    yield from map(beside, ours, theirs)


def bootstrap(settings: Settings) -> Iterator[Row]:
    """The TV data's students: with no optimum, and with the orthogonality that gives them one."""
    if TV.path(settings.data) is None:
        yield {"case": TV.name, "skipped": "the file is not at hand"}
        return
    for options in ({}, {"orthogonal": 0}):
        job = partial(
            _bootstrap, TV.load(settings.data), options, 10 if settings.quick else _REFITS
        )
        yield with_release(job, settings)


def visits(settings: Settings) -> Iterator[Row]:
    """Shao's infants, as centred log-ratios: a fit, and a sweep as more visits go missing."""
    if not (path := _at_hand(settings, "shao2019.npz")):
        yield {"case": "Shao", "skipped": "the file is not at hand"}
        return
    x = np.log1p(data.read(path).values)
    x = (x - x.mean(axis=1, keepdims=True))[: 40 if settings.quick else None]
    yield with_release(partial(_fit_with_gaps, x), settings)
    yield from alone(_sweeps, x)


def _at_hand(settings: Settings, name: str) -> Path | None:
    return settings.data / name if settings.data and (settings.data / name).exists() else None


def port_survey(path: Path) -> np.ndarray:
    steps: Any = {"rayleigh": 15, "raman": (15, 15), "zero_below": True, "scale": "sample"}
    return data.preprocess(data.read(path), exclude={"sample": _OUTLIERS}, **steps).tensor.values


def _timed(call: Callable[[], Any], log: list[Stage]) -> tuple[Any, Row]:
    """A long call is made once, so its warm time is its first less JAX's count of compilation."""
    log.clear()
    began = time.perf_counter()
    outcome = call()
    spent = time.perf_counter() - began
    return outcome, {"first s": spent, "warm s": spent - compile_seconds(log)}


def _study(x: np.ndarray, rank: int, ranks: Any, refits: int) -> list[Row]:
    log, fit = compile_log(), partial(cp.fit, x, rank, nonnegative=True)
    result, times = _timed(fit, log)
    times["warm s"] = typical_seconds(fit, 1)
    rows = [{"case": f"a fit at rank {rank}", **_answer(result), **times}]

    choice, times = _timed(partial(cp.choose_rank, x, ranks, nonnegative=True), log)
    answers = {
        "errors": _listed(row.error for row in choice.rows),
        "held-out errors": _listed(row.held_out for row in choice.rows),
        "split-half": _listed(row.split_half for row in choice.rows),
    }
    rows.append({"case": f"choose_rank over {ranks[0]} to {ranks[-1]}", **answers, **times})

    # From a result of one start, each refit gets one random start however few they are, as it does
    # when there are 200.
    drawn, times = _timed(partial(cp.resample, x, fit(init=result), count=refits), log)
    compiling, warm = times["first s"] - times["warm s"], times["warm s"] * _REFITS / refits
    times = {"first s": compiling + warm, "warm s": warm}
    counts = {"refits timed": refits, **_verdicts(drawn)}
    rows.append({"case": f"{_REFITS} bootstrap refits", **counts, **times})

    totals = {key: sum(row[key] for row in rows) for key in times}
    return [*rows, {"case": "the whole study", **totals, "peak MB": peak_megabytes()}]


def _bootstrap(x: np.ndarray, options: dict[str, Any], refits: int) -> Row:
    log, fit = compile_log(), partial(cp.fit, x, TV.rank, **options)
    result, warm_fit = fit(), typical_seconds(fit)
    drawn, times = _timed(partial(cp.resample, x, result, 2, count=refits), log)
    return {
        "case": ", ".join([f"{refits} refits of {TV.name}", *options]),
        **_verdicts(drawn),
        **times,
        "a warm fit s": warm_fit,
        "in warm fits": times["warm s"] / warm_fit,
    }


def _fit_with_gaps(x: np.ndarray) -> Row:
    result, times = _timed(partial(cp.fit, x, 2, starts=8), compile_log())
    return {"case": "Shao, rank 2", **_answer(result), **times}


def _sweeps(x: np.ndarray, sweeps: int = 10) -> list[Row]:
    """On the list of visits, and on the whole grid with its mask, for which all cost the same."""
    # Not at the top, since the other jobs also run in a release that lacks these.
    from jaxfit._labelled._tensor import as_tensor
    from jaxfit.cp._families.dense._data import prepare
    from jaxfit.cp._search._options import Options
    from jaxfit.cp._search._starts import draw_starts
    from jaxfit.cp._solvers._batch import sweep_batch

    def milliseconds(x: np.ndarray, plain: bool) -> float:
        loaded, options = prepare(as_tensor(x), plain=plain), Options(4, 8)
        run = partial(sweep_batch, loaded.problem(options), draw_starts(loaded, options), sweeps)
        run()
        return 1e3 * typical_seconds(run) / (sweeps * options.starts)

    rows, whole = [], milliseconds(x, plain=True)
    luck = np.random.default_rng(0).random((len(x), 1, x.shape[2]))
    for kept in (1, 0.5, 0.25):
        fewer = np.where(luck < kept, x, np.nan)
        listed, share = milliseconds(fewer, plain=False), float(np.mean(~np.isnan(fewer)))
        times = {"ms": listed, "whole grid ms": whole, "share of the time": listed / whole}
        rows.append({"case": "a sweep of Shao", "share observed": share, **times})
    return rows


def _answer(result: cp.Result) -> Row:
    return {"verdict": str(result.verdict), "error": result.error, "agreeing": result.agreeing}


def _verdicts(drawn: Any) -> Row:
    return dict(Counter(verdict.value for verdict in drawn.verdicts))


def _listed(numbers: Iterator[float]) -> str:
    return ", ".join(f"{number:.7g}" for number in numbers)
