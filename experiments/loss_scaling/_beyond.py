"""Beyond the original study: many seeds on a dense grid of scales, in two precisions."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from checks.reference import adagrad as reference
from experiments.loss_scaling import batched

# Half-decades. The low end is where the squared gradients of float32 underflow.
SCALES = 10.0 ** np.arange(-24, 6.5, 0.5)
MATTERS = 0.01


def sweep(seeds: int) -> dict[str, Any]:
    """How far each variant ends from its yardstick, at each scale and in each precision."""
    batch = batched.problems(range(seeds))
    return {
        "seeds": seeds,
        "scales": SCALES.tolist(),
        "threshold": MATTERS,
        "precisions": {dtype: _summarise(_train(batch, dtype)) for dtype in ("float64", "float32")},
    }


def _train(batch: batched.Problem, dtype: str) -> dict[str, np.ndarray]:
    """Final weights by variant, with axes (seed, scale, coordinate)."""
    batch = batch._replace(x=batch.x.astype(dtype), y=batch.y.astype(dtype))
    weights = np.asarray(batched.final_weights(batch, jnp.asarray(SCALES, dtype)))
    return dict(zip(reference.VARIANTS, weights.swapaxes(0, 1), strict=True))


def _summarise(weights: dict[str, np.ndarray]) -> dict[str, Any]:
    """A co-scaled variant is held against its twin at c = 1, and the others against the ideal."""
    unit = np.flatnonzero(SCALES == 1)
    return {
        name: _spread(np.abs(weights[name] - weights[variant.twin or "ideal"][:, unit]).max(-1))
        for name, variant in reference.VARIANTS.items()
    }


def _spread(gaps: np.ndarray) -> dict[str, Any]:
    median = np.median(gaps, axis=0)
    affected = SCALES[~(median <= MATTERS)]
    return {
        "min": gaps.min(axis=0).tolist(),
        "median": median.tolist(),
        "max": gaps.max(axis=0).tolist(),
        "matters_up_to": float(affected.max()) if affected.size else None,
    }
