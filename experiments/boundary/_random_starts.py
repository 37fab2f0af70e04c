"""The runs for prediction one: fits at μ₃ from random starts, beside fits from the path."""

from typing import Any

import numpy as np

from experiments.boundary import _batch, _draws, _law
from experiments.boundary._draws import Tensors
from experiments.boundary.protocol import RANDOM_STARTS, SIZE, Scale
from jaxfit import cp


def draw(name: str, tensors: int) -> cp.Model:
    return _draws.starts(name, (tensors, RANDOM_STARTS), 2)


def run(scale: Scale) -> dict[str, Any]:
    """Newton on many tensors, none passed over, with C from the closed form."""
    tensors = _draws.without_best_fit(_draws.gaussian("population", 2), scale.population)
    x, distance, constant, _ = tensors
    start = _draws.starts("population, path", (len(x),), 2)
    path = _batch.unbounded(x, start, cp.SizeStop(SIZE), scale.sweeps)
    scattered = draw("population, random starts", len(x))
    return {
        "distance": distance,
        "constant": constant,
        "two_minima": _minima_in_angle(tensors) > 1,
        "size_stop": path.record(),
        "newton": _batch.newton(x, path.model, _law.ladder(distance, constant)).record(),
        "random_newton": _batch.newton(x, scattered, _law.balance(distance, constant)).record(),
    }


def _minima_in_angle(tensors: Tensors) -> np.ndarray:
    """How many local minima the least singular value of A cos θ + B sin θ has."""
    angles = np.linspace(0, np.pi, 720, endpoint=False)
    mixes = np.einsum("nijk,kt->ntij", tensors.x, [np.cos(angles), np.sin(angles)])
    least = np.linalg.svd(mixes, compute_uv=False)[..., -1]
    return np.sum((least < np.roll(least, 1, 1)) & (least <= np.roll(least, -1, 1)), axis=1)
