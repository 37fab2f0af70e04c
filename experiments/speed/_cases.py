"""The benchmark's tensors."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxfit import data


class Case(NamedTuple):
    source: str
    rank: int
    steps: dict[str, Any] = {}
    nonnegative: bool = False

    @property
    def name(self) -> str:
        return f"{self.source.removeprefix('example:')}, rank {self.rank}"

    def path(self, folder: Path | None) -> str | None:
        """None if the file is not at hand."""
        if self.source.startswith("example:"):
            return self.source
        return str(folder / self.source) if folder and (folder / self.source).exists() else None

    def load(self, folder: Path | None) -> np.ndarray:
        """Preprocessed and of unit norm."""
        x = data.preprocess(data.read(str(self.path(folder))), **self.steps).tensor.values
        return np.ascontiguousarray(x / np.sqrt(np.nansum(x**2)))


TV = Case("tv.npy", 3, {"center": (0, 1)})
SWAMPY = (
    TV,
    Case("brod.mat", 4, {"center": (0,)}),
    Case("kojima_girls.npy", 3, {"center": (0,), "scale": (1,)}),
    Case("example:covid", 3),
)
_SUGAR = Case("sugar.mat", 4, nonnegative=True)
_KINETIC = Case("example:kinetic", 4)
EASY = (Case("claus.mat", 3), _SUGAR, _KINETIC)
CONSTRAINED = (
    Case("claus.mat", 3, nonnegative=True),
    _SUGAR,
    _KINETIC,
    Case("example:il2", 3, nonnegative=True),
)
HIGH_RANKS = (
    Case("bus.npy", 5),
    TV._replace(rank=7),
    TV._replace(rank=10),
    Case("kojima_boys.npy", 5),
    Case("girls.npy", 7),
    Case("elind.npy", 6),
    Case("dorrit.mat", 6, {"rayleigh": 15}, nonnegative=True),
    Case("sugar.mat", 6),
)
PINES = Case("example:indian-pines", 10)


def synthetic(shape: Sequence[int], rank: int) -> np.ndarray:
    """A tensor of this rank plus 10% noise, made a slice at a time so that it is never copied."""
    rng = np.random.default_rng(0)
    first, *others = (rng.standard_normal((n, rank)) for n in shape)
    cells = np.ones((1, rank))
    for factor in others:
        cells = (cells[:, None] * factor).reshape(-1, rank)
    x = np.empty(shape)
    for level, row in zip(x, first, strict=True):
        level.flat = cells @ row + 0.1 * math.sqrt(rank) * rng.standard_normal(len(cells))
    return x
