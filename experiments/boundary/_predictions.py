"""The essay's two predictions, as a true or false for each tensor."""

from typing import Any

import numpy as np

from experiments.boundary import _law
from experiments.boundary._judge import inside
from experiments.boundary.protocol import CONSTANTS, ON_THE_LAW, SAME_ERROR

IN_RANGE = "C in the same range"
PRICED = "bounded error within 2% of d + C/9"


def disagreeing(part: dict[str, Any], solver: str) -> np.ndarray:
    """For each tensor, whether a random start settled at an error unlike the path's fit."""
    runs, reference = part[f"random_{solver}"], part[solver]["error"][:, [_law.BALANCED]]
    strayed = runs["ended"] & (np.abs(runs["error"] / reference - 1) > SAME_ERROR)
    return np.asarray(strayed.any(axis=1))


def agreeing(part: dict[str, Any], solver: str) -> np.ndarray:
    """For each tensor on which a random start settled, whether none strayed."""
    return ~disagreeing(part, solver)[part[f"random_{solver}"]["ended"].any(axis=1)]


def mostly_unsettled(runs: dict[str, np.ndarray]) -> np.ndarray:
    return np.mean(~runs["ended"], axis=1) >= 0.5


def on_three_slices(part: dict[str, Any]) -> dict[str, np.ndarray]:
    """Prediction two as the essay words it, then three other readings of it."""
    bounded = part["bounded"]["error"]

    def near(error: np.ndarray, constant: np.ndarray) -> np.ndarray:
        return np.abs(error / _law.priced(part["distance"], constant) - 1) <= ON_THE_LAW

    kindest = np.clip((bounded - part["distance"]) / _law.priced(0, 1), *CONSTANTS)
    return {
        IN_RANGE: inside(part["constant"], *CONSTANTS),
        PRICED: near(bounded, part["constant"]),
        "the same, with a penalty for the bound": near(part["penalised_error"], part["constant"]),
        "the same, with C read at the weakest penalty": near(bounded, part["limiting_constant"]),
        "the same, with the best C in the essay's range": near(bounded, kindest),
    }
