"""Large tensors: a whole verdict, peak memory, and growth with size."""

import math
from collections.abc import Iterator

import numpy as np

from experiments.speed import _peers
from experiments.speed._cases import PINES, synthetic
from experiments.speed._fits import jaxfit_run
from experiments.speed._measure import Row, Settings, alone, draw_starts, peak_megabytes, seconds
from experiments.speed._sweeps import sweep_seconds
from jaxfit import cp

# Each peer's own default for the most sweeps, and for the change that counts as settled.
_DEFAULTS = {"TensorLy": (100, 1e-8), "pyttb": (1000, 1e-4)}
_PATIENT = (500, 1e-8)


def verdict(settings: Settings) -> Iterator[Row]:
    x = PINES.load(None)[:: 12 if settings.quick else 1]
    starts = draw_starts(x.shape, PINES.rank, 2 if settings.quick else 16)
    ours = {"case": PINES.name, **alone(jaxfit_run, x, PINES.rank, starts, False, 1)}
    for peer in alone(_peers.rivals, x, [factor[0] for factor in starts]):
        for rule in (_DEFAULTS[peer.library], *([] if settings.quick else [_PATIENT])):
            theirs = alone(_bare_fits, peer, x, starts, *rule)
            yield ours | theirs | {"warm speed-up": theirs["peer s"] / ours["warm s"]}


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


def _bare_fits(
    peer: _peers.Peer, x: np.ndarray, starts: list[np.ndarray], most: int, tolerance: float
) -> Row:
    solver, fits = peer.solver(x), []
    each = ([factor[n] for factor in starts] for n in range(len(starts[0])))
    spent = seconds(lambda: fits.extend(solver(start, most, tolerance) for start in each))
    lowest = min(_peers.error(x, factors) for factors in fits)
    return {
        "peer": f"{peer}, {most} sweeps or {tolerance:g}",
        "peer s": spent,
        "peer error": lowest,
    }


def _peak(shape: tuple[int, ...], starts: int) -> Row:
    """The whole process, with the caller's own copy of the tensor."""
    x, results = synthetic(shape, 5), []
    spent = seconds(lambda: results.append(cp.fit(x, 5, starts=starts)))
    size, peak = 8e-6 * math.prod(shape), peak_megabytes()
    row = {"starts": starts, "verdict": str(results[0].verdict), "cold s": spent}
    return row | {"tensor MB": size, "peak MB": peak, "ratio": peak / size}
