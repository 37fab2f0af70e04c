"""The study's random tensors and starts. Each use has a stream of its own."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments.boundary.protocol import SEED
from jaxfit import cp


class Tensors(NamedTuple):
    """Unit tensors with no best fit, along a first axis, and their closed forms."""

    x: np.ndarray
    distance: np.ndarray
    constant: np.ndarray  # NaN where there is no closed form.
    diverging: np.ndarray


def stream(name: str) -> np.random.Generator:
    return np.random.default_rng([SEED, zlib.crc32(name.encode())])


def gaussian(name: str, n: int) -> Iterator[np.ndarray]:
    rng = stream(name)
    while True:
        yield rng.standard_normal((n, n, 2))


def without_best_fit(candidates: Iterable[np.ndarray], count: int) -> Tensors:
    """The first `count` candidates whose pencil has a complex pair."""
    solved = ((x / np.linalg.norm(x), cp.closed_form(x)) for x in candidates)
    rows = ((x, f.distance, f.constant or np.nan, sum(f.groups)) for x, f in solved if f.distance)
    return Tensors(*map(np.array, zip(*islice(rows, count), strict=True)))


def starts(name: str, batch: tuple[int, ...], n: int) -> cp.Model:
    """Gaussian factors of rank n, whose columns have about unit length."""
    rng = stream(name)
    rows = rng.standard_normal((*batch, 2 * n + 2, n))
    return cp.Model(f / np.sqrt(f.shape[-2]) for f in np.split(rows, [n, 2 * n], axis=-2))


def take(tree: Any, index: Any) -> Any:
    """Index the leading axes of every array in a pytree."""
    return jax.tree.map(lambda leaf: leaf[index], tree)
