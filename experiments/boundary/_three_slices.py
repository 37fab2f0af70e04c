"""The runs for prediction two: the law, and the price of a bound, on 3 × 3 × 2 tensors."""

from typing import Any

import jax
import numpy as np

from experiments.boundary import _batch, _draws, _law
from experiments.boundary._batch import Fits
from experiments.boundary._draws import Tensors, take
from experiments.boundary.protocol import ASCENT, CROSSING, DESCENT, SIZE, SLICE_STARTS, Scale
from jaxfit import cp

_DECADE = 5  # The exponent is fitted to this many of the weakest penalties.


def run(scale: Scale) -> dict[str, Any]:
    return measure(_draws.without_best_fit(_draws.gaussian("three slices", 3), scale.three_slices))


def measure(tensors: Tensors) -> dict[str, Any]:
    x, distance = tensors.x, tensors.distance
    starts = _draws.starts("three slices, starts", (len(x), SLICE_STARTS), 3)
    deepest = _best(take(_walk(tensors, starts, DESCENT), np.s_[:, -1]))
    curve = _walk(tensors, deepest.model, ASCENT)
    excess, margin = curve.error - distance[:, None], (CROSSING - 1) * distance
    bounded = _best(_batch.newton(x, starts, 0.0, bound=SIZE))
    return {
        "distance": distance,
        "diverging": tensors.diverging,
        "curve": {"error": curve.error, "size": curve.size},
        "exponent": -_law.slope(curve.size[:, :_DECADE], np.abs(excess[:, :_DECADE])),
        "constant": margin * _law.interpolate(margin, excess, curve.size) ** 2,
        "limiting_constant": excess[:, 0] * curve.size[:, 0] ** 2,
        "penalised_error": distance + _law.interpolate(SIZE, curve.size, excess),
        "bounded": bounded.record(),
    }


def _walk(tensors: Tensors, model: cp.Model, ridges: tuple[float, ...]) -> Fits:
    """Fits at each penalty in turn, each started from the last, stacked as a second axis."""
    rungs = []
    for ridge in ridges:
        rungs.append(_batch.newton(tensors.x, model, ridge * tensors.distance))
        model = rungs[-1].model
    return jax.tree.map(lambda *rung: np.stack(rung, axis=1), *rungs)


def _best(fits: Fits) -> Fits:
    return take(fits, (np.arange(len(fits.value)), np.argmin(fits.value, axis=1)))
