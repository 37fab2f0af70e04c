"""Large tensors: a whole verdict, peak memory, and growth with size."""

import math
from collections.abc import Iterator

from experiments.speed._cases import PINES, synthetic
from experiments.speed._fits import beside_bare_fits, jaxfit_run
from experiments.speed._measure import Row, Settings, alone, draw_starts, peak_megabytes, seconds
from experiments.speed._sweeps import sweep_seconds
from jaxfit import cp


def verdict(settings: Settings) -> Iterator[Row]:
    x = PINES.load(None)[:: 12 if settings.quick else 1]
    starts = draw_starts(x.shape, PINES.rank, 2 if settings.quick else 16)
    yield from beside_bare_fits(PINES, x, starts, settings)


def memory(settings: Settings) -> Iterator[Row]:
    side = 60 if settings.quick else 630
    yield from (alone(_peak, (side,) * 3, starts) for starts in (1, 32))


def growth(settings: Settings) -> Iterator[Row]:
    """The first mode grows tenfold, from a tensor that is already larger than the cache."""
    side = 30 if settings.quick else 200
    rows = []
    for shape in ((side,) * 3, (10 * side, side, side)):
        x = synthetic(shape, 10)
        fit = alone(jaxfit_run, x, 10, draw_starts(shape, 10, 16), False, 1)
        sweep = 1e3 * alone(sweep_seconds, x, 10, 1)[0]
        rows.append({"entries": x.size, "sweep ms": sweep, "verdict s": fit["warm s"]})
        yield rows[-1] | {"verdict": fit["verdict"]}
    yield {key: rows[1][key] / rows[0][key] for key in rows[0]} | {"verdict": "(ratio)"}


def long_mode(settings: Settings) -> Iterator[Row]:
    """One mode grows tenfold beside two short ones, which leaves Newton's dense part the same."""
    rows = []
    for levels in (20, 200) if settings.quick else (2_000, 20_000):
        x = synthetic((levels, 20, 10), 5)
        rows.append({"levels": levels, **alone(jaxfit_run, x, 5, 32, False, 3)})
    yield from (*rows, {"warm ratio": rows[1]["warm s"] / rows[0]["warm s"]})


def _peak(shape: tuple[int, ...], starts: int) -> Row:
    """The whole process, with the caller's own copy of the tensor."""
    x, results = synthetic(shape, 5), []
    spent = seconds(lambda: results.append(cp.fit(x, 5, starts=starts)))
    size, peak = 8e-6 * math.prod(shape), peak_megabytes()
    row = {"starts": starts, "verdict": str(results[0].verdict), "cold s": spent}
    return row | {"tensor MB": size, "peak MB": peak, "ratio": peak / size}
