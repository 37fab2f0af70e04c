"""Small random problems, and the measure of difference, for the CP comparisons."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfit import cp
from jaxfit.cp._families.dense._objective import observe, pose
from jaxfit.cp._problem._losses import as_loss
from jaxfit.cp._problem._problem import Problem

SHAPES = ((6, 5, 4), (4, 3, 5, 3), (3, 4, 2, 3, 3))
RANK = 2


class Case(NamedTuple):
    """Data with NaN where missing, a model far from their fit, and a ridge."""

    name: str
    x: np.ndarray
    model: cp.Model
    ridge: float

    @property
    def factors(self) -> list[np.ndarray]:
        return [np.asarray(factor) for factor in self.model.factors]

    @property
    def mask(self) -> np.ndarray | None:
        return ~np.isnan(self.x) if np.isnan(self.x).any() else None

    def problem(self, loss: Any = "squares", noise: Any = None, **constraints: Any) -> Problem:
        asked, ridge = cp.Constraints(**constraints), np.float64(self.ridge)
        posed = _pose(self.x, self.mask, noise, as_loss(loss), ridge, asked)
        return jax.device_get(posed)


@jax.jit
def _pose(x: Any, mask: Any, noise: Any, *rest: Any) -> Problem:
    return pose(observe(x, mask, noise), *rest)


def log_cosh(x: Any, m: Any) -> Any:
    """A loss whose curvature differs from entry to entry."""
    return jnp.logaddexp(x - m, m - x)


def draw(shape: tuple[int, ...], masked: bool, ridge: float) -> Case:
    rng = np.random.default_rng(len(shape))
    x = rng.standard_normal(shape)
    model = cp.Model(rng.standard_normal((n, RANK)) for n in shape)
    if masked:
        x[rng.random(shape) < 0.25] = np.nan
    name = f"{len(shape)} modes{', mask' * masked}{', ridge' * (ridge > 0)}"
    return Case(name, x, model, ridge)


def cases(
    shapes: Iterable[tuple[int, ...]] = SHAPES, ridges: Iterable[float] = (0.0, 0.3)
) -> Iterator[Case]:
    for shape in shapes:
        for masked in (False, True):
            yield from (draw(shape, masked, ridge) for ridge in ridges)


def flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def difference(measured: Any, expected: Any) -> float:
    """The largest difference, relative to the largest expected entry."""
    return float(np.max(np.abs(flat(measured) - flat(expected))) / np.max(np.abs(flat(expected))))


@jax.jit
def autodiff_gradient(model: cp.Model, x: Any, ridge: Any) -> cp.Model:
    return jax.grad(cp.objective)(model, x, None, ridge)


def worst(differences: Iterable[Any]) -> float:
    """The largest in magnitude, and NaN if any is. Python's `max` would pass over a NaN."""
    return float(np.max([np.max(np.abs(each)) for each in differences]))
