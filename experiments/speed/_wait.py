"""What compiling adds to a study or a fit, in units of one compilation of the bare gradient."""

import statistics
from collections.abc import Callable, Iterator

import jax
import numpy as np

from experiments.speed._cases import EASY, Case, synthetic
from experiments.speed._measure import Row, Settings, alone, compilations, compile_log, seconds
from experiments.speed._study import port_survey
from jaxfit import cp

_GIRLS = Case("girls.npy", 2)


def wait(settings: Settings) -> Iterator[Row]:
    at_hand = _GIRLS.path(settings.data)
    x = _GIRLS.load(settings.data) if at_hand else synthetic((30, 8, 12), 3)
    yield {"case": "girls" if at_hand else "synthetic", **alone(_study, x)}
    if settings.release:
        yield {"case": "the release", **alone(_study, x, checkout=settings.release)}
    for name, x, rank, nonnegative in () if settings.quick else _larger(settings):
        yield {"case": name, **alone(_first_fit, x, rank, nonnegative)}


def _larger(settings: Settings) -> Iterator[tuple[str, np.ndarray, int, bool]]:
    """Masked data. Kinetic and PortSurvey also compile the sweeps of a projection."""
    for case in EASY[1:]:
        if case.path(settings.data):
            yield case.name, case.load(settings.data), case.rank, case.nonnegative
    if settings.data and (path := settings.data / "portsurvey.npz").exists():
        yield "PortSurvey, rank 6", port_survey(path), 6, True


def _first_fit(x: np.ndarray, rank: int, nonnegative: bool) -> Row:
    unit, log = _unit(x), compile_log()
    cold, warm = (seconds(lambda: cp.fit(x, rank, nonnegative=nonnegative)) for _ in range(2))
    return {
        "compilations": compilations(log),
        "unit s": unit,
        "first fit, cold s": cold,
        "first fit, warm s": warm,
        "first fit, units": cold / unit,
        "cold less warm, units": (cold - warm) / unit,
    }


def _study(x: np.ndarray) -> Row:
    unit, log, row = _unit(x), compile_log(), {}
    cold = []
    for name, step in _steps(x).items():
        before = compilations(log)
        cold.append(seconds(step))
        row[f"compiled for {name}"] = compilations(log) - before
    warm = [seconds(step) for step in _steps(x).values()]
    return row | {
        "unit s": unit,
        "first fit, cold s": cold[0],
        "first fit, units": cold[0] / unit,
        "study, cold s": sum(cold),
        "study, warm s": sum(warm),
        "cold less warm, units": (sum(cold) - sum(warm)) / unit,
    }


def _steps(x: np.ndarray) -> dict[str, Callable[[], object]]:
    fits, gappy = {}, x.copy()
    gappy.flat[:: x.size // 4] = np.nan
    return {
        "rank 2": lambda: cp.fit(x, 2),
        "choose_rank": lambda: cp.choose_rank(x, range(1, 4)),
        "rank 3": lambda: fits.update(whole=cp.fit(x, 3)),
        "remedies": lambda: cp.remedies(x, fits["whole"]),
        "two fewer": lambda: fits.update(fewer=cp.fit(x[2:], 2)),
        "errors": lambda: cp.standard_errors(x[2:], fits["fewer"]),
        "gaps": lambda: cp.fit(gappy, 3, nonnegative=True),
    }


def _unit(x: np.ndarray) -> float:
    """The median over a few ranks, since the first also starts the compiler."""

    def compile_gradient(rank: int) -> None:
        model = cp.Model(np.ones((levels, rank)) for levels in x.shape)
        jax.jit(jax.grad(cp.objective)).lower(model, x).compile()

    return statistics.median(seconds(lambda r=r: compile_gradient(r)) for r in range(2, 7))
