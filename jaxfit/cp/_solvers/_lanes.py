"""Running a compiled function on many cases, each with arrays of its own, in batches."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")


def in_lanes(run: Callable[[Any], T], cases: Sequence[Any], width: int) -> list[T]:
    """For each case, its lane of what `run` gives for a batch of them. All are pytrees.

    Cases whose arrays have the same shapes are batched together, as most draws of the samples are.
    """
    flat = [jax.tree.flatten(case) for case in cases]
    alike = defaultdict(list)
    for n, (leaves, structure) in enumerate(flat):
        alike[structure, *map(np.shape, leaves)].append(n)

    outcomes = {}
    for (structure, *_), group in alike.items():
        for first in range(0, len(group), width):
            own = group[first : first + width]
            # Idle lanes repeat the batch's own last case, so no batch depends on any other.
            lanes = own + own[-1:] * (width - len(own))
            stacked = map(np.stack, zip(*(flat[n][0] for n in lanes), strict=True))
            arrays, form = jax.tree.flatten(run(jax.tree.unflatten(structure, stacked)))
            for n, *lane in zip(own, *map(np.asarray, arrays), strict=False):
                outcomes[n] = jax.tree.unflatten(form, lane)
    return [outcomes[n] for n in range(len(cases))]
