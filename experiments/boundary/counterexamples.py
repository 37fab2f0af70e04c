"""Small integer tensors on which the predictions fail.

They were picked from a search after the study had run, and count towards none of its rates.
"""

from typing import Any

import numpy as np

from experiments.boundary import _batch, _draws, _law, _random_starts, _three_slices
from experiments.boundary.protocol import Scale

TWO_MINIMA = np.dstack([[[1, 1], [-1, 2]], [[1, -2], [2, 0]]])
THREE_TERMS = np.dstack(
    [[[1, 1, 0], [-1, 0, -1], [0, 0, -1]], [[1, -1, -1], [0, 0, 1], [-1, 0, 0]]]
)
_PATIENCE = 25  # Multiplies the cap on sweeps, so that ALS has time to settle.


def run(scale: Scale) -> dict[str, Any]:
    x, distance, constant, _ = _draws.without_best_fit([TWO_MINIMA], 1)
    starts, ridge = _random_starts.draw("counterexample", 1), _law.balance(distance, constant)
    two_minima = {
        "distance": distance,
        "balance": ridge,
        "als": _batch.als(x, starts, ridge, _PATIENCE * scale.sweeps).record(),
        "newton": _batch.newton(x, starts, ridge).record(),
    }
    three_terms = _three_slices.measure(_draws.without_best_fit([THREE_TERMS], 1))
    return {"two_minima": two_minima, "three_terms": three_terms}
