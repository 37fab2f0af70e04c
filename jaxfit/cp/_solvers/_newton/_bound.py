"""The bound on terms that lie in several views or under a metric, as a Newton step sees it.

In one view, balanced terms of one size lie on a sphere, which `Region` knows. In several, a term
can trade one part for another, so the surface has a normal and a curvature of its own. So it has
under a `Metric`.
"""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Blocks, Stacked, add_at, namespace, nonzero, on_host
from jaxfit.cp._problem._blocks import add_diagonal
from jaxfit.cp._problem._constraints import FeasibleSet
from jaxfit.cp._problem._hessian import Coupling, Hessian
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._oblique import with_metric
from jaxfit.cp._problem._views import squared_lengths
from jaxfit.cp._tolerances import AT_BOUND


class SizeBound:
    """Near a `model`.

    Attributes:
        normal: The gradient of half of each term's squared size.
        headroom: By how much the logarithm of each term's size may rise.
        outward: The shortest step that raises that logarithm by 1, to first order.
    """

    def __init__(self, constraints: FeasibleSet, model: Model) -> None:
        assert constraints.bound is not None
        self.views, self.metric, self.model = constraints.views, constraints.metric, model
        measured, bound = self.metric.measured(model), constraints.bound
        self.squares, sizes = squared_lengths(measured), self.views.sizes(measured)
        # The gradient of half of each column's squared length, where it may change.
        movable = enumerate(zip(model.factors, constraints.each("movable"), strict=True))
        self.pulls = [self.metric.pull(n, factor) * moves for n, (factor, moves) in movable]
        xp = namespace(sizes)
        normal = xp.concatenate([pull * self.slope(n) for n, pull in enumerate(self.pulls)])
        # Under a metric the size also moves with coefficients that rest on zero. `Region` keeps its
        # two kinds of limit apart, so there the bound acts through its multiplier.
        self.normal = xp.where(stack(model) == 0, 0, normal)
        self._at_zeros = normal - self.normal
        self.headroom = xp.where(sizes > 0, xp.log(bound / nonzero(sizes)), np.inf)
        self.outward = self.normal * sizes**2 / nonzero(np.sum(self.normal**2, axis=0))

    def slope(self, *modes: int) -> Float[np.ndarray, " rank"]:
        return self.views.size_slope(self.squares, *modes)

    def lagrangian(self, gradient: Stacked, hessian: Hessian) -> tuple[Stacked, Hessian]:
        """With the effect of the bound on each term that presses against it."""
        push = -np.sum(gradient * self.normal, axis=0) / nonzero(np.sum(self.normal**2, axis=0))
        multipliers = namespace(push).maximum(push, 0) * (self.headroom < AT_BOUND)
        if on_host(multipliers) and not multipliers.any():
            return gradient, hessian
        weights = {n: multipliers * self.slope(n) for n in self.metric.roots}
        curved = with_metric(_Lagrangian(hessian, self, multipliers), self.metric, weights)
        return gradient + multipliers[None] * self._at_zeros, curved


class _Lagrangian(Hessian):
    """Of the objective, plus each multiplier times half its term's squared size."""

    def __init__(
        self, plain: Hessian, bound: SizeBound, multipliers: Float[np.ndarray, " rank"]
    ) -> None:
        self.shape, self.explicit = plain.shape, plain.explicit
        self.interacting, self.smooth = plain.interacting, plain.smooth
        self.plain, self.bound, self.multipliers = plain, bound, multipliers

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        own = enumerate(self.plain.blocks)
        return [add_diagonal(b, (self.multipliers * self.bound.slope(n))[None]) for n, b in own]

    def product(self, step: Stacked) -> Stacked:
        factors, moves = self.bound.pulls, unstack(step, self.shape).factors
        growths = [np.sum(f * move, axis=0) for f, move in zip(factors, moves, strict=True)]
        bends = []
        for n, (factor, move) in enumerate(zip(factors, moves, strict=True)):
            across = sum(self.bound.slope(n, m) * g for m, g in enumerate(growths) if m != n)
            bends.append(self.bound.slope(n) * move + 2 * across * factor)
        return self.plain.product(step) + self.multipliers * namespace(step).concatenate(bends)

    def coupling(self, n: int, m: int) -> Coupling:
        coupling, factors = self.plain.coupling(n, m), self.bound.pulls
        if n == m:
            return coupling
        own = 2 * self.multipliers * self.bound.slope(n, m) * factors[n]
        terms = np.arange(len(self.multipliers))
        return add_at(coupling, np.s_[:, terms, terms], own[:, :, None] * factors[m].T[None])
