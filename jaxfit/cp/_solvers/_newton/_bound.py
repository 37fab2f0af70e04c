"""The bound on terms that lie in several views, as a Newton step sees it.

In one view, balanced terms of one size lie on a sphere, which `Region` knows. In several, a term
can trade one part for another, so the surface has a normal and a curvature of its own.
"""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Blocks, Stacked, nonzero
from jaxfit.cp._problem._blocks import add_diagonal
from jaxfit.cp._problem._hessian import Coupling, Hessian
from jaxfit.cp._problem._model import Model, unstack
from jaxfit.cp._problem._views import Views, squared_lengths
from jaxfit.cp._tolerances import AT_BOUND


class SizeBound:
    """Near a NumPy `model`.

    Attributes:
        normal: The gradient of half of each term's squared size.
        headroom: By how much the logarithm of each term's size may rise.
        outward: The shortest step that raises that logarithm by 1, to first order.
    """

    def __init__(self, views: Views, model: Model, bound: float) -> None:
        self.views, self.model, self.squares = views, model, squared_lengths(model)
        self.normal = np.concatenate([f * self.slope(n) for n, f in enumerate(model.factors)])
        sizes = views.sizes(model)
        self.headroom = np.where(sizes > 0, np.log(bound / nonzero(sizes)), np.inf)
        self.outward = self.normal * sizes**2 / nonzero(np.sum(self.normal**2, axis=0))

    def slope(self, *modes: int) -> Float[np.ndarray, " rank"]:
        return self.views.size_slope(self.squares, *modes)

    def lagrangian(self, gradient: Stacked, hessian: Hessian) -> Hessian:
        """With the curvature of the bound on each term that presses against it."""
        push = -np.sum(gradient * self.normal, axis=0) / nonzero(np.sum(self.normal**2, axis=0))
        multipliers = np.maximum(push, 0) * (self.headroom < AT_BOUND)
        return _Lagrangian(hessian, self, multipliers) if multipliers.any() else hessian


class _Lagrangian(Hessian):
    """Of the objective, plus each multiplier times half its term's squared size."""

    def __init__(
        self, plain: Hessian, bound: SizeBound, multipliers: Float[np.ndarray, " rank"]
    ) -> None:
        self.shape, self.explicit = plain.shape, plain.explicit
        self.plain, self.bound, self.multipliers = plain, bound, multipliers

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        own = enumerate(self.plain.blocks)
        return [add_diagonal(b, (self.multipliers * self.bound.slope(n))[None]) for n, b in own]

    def product(self, step: Stacked) -> Stacked:
        factors, moves = self.bound.model.factors, unstack(step, self.shape).factors
        growths = [np.sum(f * move, axis=0) for f, move in zip(factors, moves, strict=True)]
        bends = []
        for n, (factor, move) in enumerate(zip(factors, moves, strict=True)):
            across = sum(self.bound.slope(n, m) * g for m, g in enumerate(growths) if m != n)
            bends.append(self.bound.slope(n) * move + 2 * across * factor)
        return self.plain.product(step) + self.multipliers * np.concatenate(bends)

    def coupling(self, n: int, m: int) -> Coupling:
        coupling, factors = self.plain.coupling(n, m), self.bound.model.factors
        own = 2 * self.multipliers * self.bound.slope(n, m) * factors[n]
        terms = np.arange(len(self.multipliers))
        coupling[:, terms, terms] += own[:, :, None] * factors[m].T[None]
        return coupling
