"""The essay's protocol with plain ALS, and the same penalised fits by Newton."""

from typing import Any

import numpy as np

from experiments.boundary import _batch, _draws, _law, _random_starts
from experiments.boundary._batch import Fits
from experiments.boundary._draws import Tensors, take
from experiments.boundary.protocol import CROSSING, SIZE, TIGHTER, Scale
from jaxfit import cp


def run(scale: Scale) -> dict[str, Any]:
    tensors, start, crossing, passed_over = _first_to_cross(scale)
    x, distance = tensors.x, tensors.distance
    constant = (crossing.error - distance) * crossing.size**2
    by_size = _batch.unbounded(x, start, cp.SizeStop(SIZE), scale.sweeps)
    by_error = _batch.unbounded(
        x, start, cp.ErrorStop(_law.priced(distance, constant)), scale.sweeps
    )
    ridges = _law.ladder(distance, constant)
    als = _batch.als(x, by_size.model, ridges, scale.sweeps)
    newton = _batch.newton(x, by_size.model, ridges)
    scattered = _random_starts.draw("essay, random starts", len(x))
    balance = _law.balance(distance, constant)
    return {
        "tensors": x,
        "passed_over": passed_over,
        "distance": distance,
        "constant": constant,
        "closed_form_constant": tensors.constant,
        "balance": balance,
        "crossing": crossing.record(),
        "path": _path(tensors, start, crossing).record(),
        "size_stop": by_size.record(),
        "error_stop": by_error.record(),
        "als": als.record() | {"imbalance": _imbalance(als.model)},
        "newton": newton.record(),
        "tighter": _batch.newton(x, by_size.model, np.outer(balance, TIGHTER)).record(),
        "random_als": _batch.als(x, scattered, balance, scale.sweeps).record(),
        "random_newton": _batch.newton(x, scattered, balance).record(),
    }


def _first_to_cross(scale: Scale) -> tuple[Tensors, cp.Model, Fits, int]:
    """The first draws whose fit comes within 1% of d, and how many before them did not."""
    pool = scale.essay
    while True:
        pool *= 2
        tensors = _draws.without_best_fit(_draws.gaussian("essay", 2), pool)
        start = _draws.starts("essay, path", (pool,), 2)
        stop = cp.ErrorStop(CROSSING * tensors.distance)
        crossing = _batch.unbounded(tensors.x, start, stop, scale.sweeps)
        chosen = np.flatnonzero(crossing.ended)[: scale.essay]
        if len(chosen) == scale.essay:
            return *take((tensors, start, crossing), chosen), int(chosen[-1]) + 1 - scale.essay


def _path(tensors: Tensors, start: cp.Model, crossing: Fits) -> Fits:
    """The unbounded fit after each of forty counts of sweeps, up to its crossing."""
    sweeps = np.geomspace(1, crossing.steps, 40, axis=1).round().astype(int)
    return _batch.unbounded(tensors.x, start, cp.ErrorStop(0.0), sweeps)


def _imbalance(model: cp.Model) -> np.ndarray:
    """The largest ratio between the norms of two columns of one term."""
    norms = np.linalg.norm(model.factors, axis=-2)
    return np.max(norms.max(axis=0) / norms.min(axis=0), axis=-1)
