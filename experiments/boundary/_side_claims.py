"""How common these tensors are, and their exact decompositions over the complex numbers."""

from itertools import islice
from typing import Any

import numpy as np

from experiments.boundary import _draws
from experiments.boundary.protocol import Scale
from jaxfit import cp


def run(scale: Scale) -> dict[str, Any]:
    draws = islice(_draws.gaussian("share", 2), scale.draws)
    rank_three = [x / np.linalg.norm(x) for x in draws if cp.hyperdeterminant(x) < 0]
    errors = [np.linalg.norm(_over_complex(x).reconstruct() - x) for x in rank_three]
    return {"draws": scale.draws, "rank_three": len(rank_three), "complex_error": max(errors)}


def _over_complex(x: np.ndarray) -> cp.Model:
    """With B A⁻¹ = U Λ U⁻¹, the slices are U (U⁻¹A) and U Λ (U⁻¹A)."""
    first, second = np.moveaxis(x, -1, 0)
    values, vectors = np.linalg.eig(second @ np.linalg.inv(first))
    return cp.Model([vectors, np.linalg.solve(vectors, first).T, np.stack([np.ones(2), values])])
