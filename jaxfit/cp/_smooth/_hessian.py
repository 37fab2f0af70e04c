"""The Hessian in a smooth mode's coefficients, from that in its levels."""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Blocks, Scalar, Stacked, namespace
from jaxfit.cp._problem._hessian import Coupling, Hessian
from jaxfit.cp._problem._model import unstack
from jaxfit.cp._problem._observations import Bases


class OnCoefficients(Hessian):
    """Bᵀ H B, for the Hessian H of the loss `at_levels`, plus the ridge.

    Neighbouring splines overlap, so the rows of a smooth mode interact.
    """

    def __init__(self, at_levels: Hessian, bases: Bases, ridge: Scalar | float) -> None:
        self.at_levels, self.bases, self.ridge = at_levels, bases, ridge
        levels = enumerate(at_levels.shape)
        self.shape = tuple(bases[n].shape[1] if n in bases else own for n, own in levels)
        self.explicit, self.smooth = at_levels.explicit, at_levels.smooth
        self.interacting = tuple(sorted({*at_levels.interacting, *bases}))

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        blocks = list(self.at_levels.blocks)
        for n, basis in self.bases.items():
            blocks[n] = self._summed(n, basis**2)
        return [own + 2 * self.ridge * np.eye(own.shape[-1])[None] for own in blocks]

    def product(self, step: Stacked) -> Stacked:
        xp, bases = namespace(step), self.bases
        moves = enumerate(unstack(step, self.shape).factors)
        image = self.at_levels.product(xp.concatenate([_times(bases.get(n), m) for n, m in moves]))
        parts = enumerate(unstack(image, self.at_levels.shape).factors)
        pulled = xp.concatenate([bases[n].T @ part if n in bases else part for n, part in parts])
        return pulled + 2 * self.ridge * step

    def coupling(self, n: int, m: int) -> Coupling:
        if n != m or n not in self.bases:
            return self._pulled_back(n, m)
        basis = self.bases[n]
        overlaps = basis[:, :, None] * basis[:, None] * (1 - np.eye(self.shape[n]))[None]
        between_splines = self._summed(n, overlaps).transpose(0, 2, 3, 1)
        if n in self.at_levels.interacting:
            return between_splines + self._pulled_back(n, n)
        return between_splines

    def gauss_newton(self) -> "OnCoefficients":
        return OnCoefficients(self.at_levels.gauss_newton(), self.bases, 0.0)

    def _summed(
        self, n: int, weights: Float[Array, " levels *splines"]
    ) -> Float[Array, "*splines rank rank"]:
        """The blocks of mode n's levels, added up under these weights."""
        blocks = self.at_levels.blocks[n]
        if len(blocks) == 1:
            weights = weights.sum(axis=0, keepdims=True)
        return namespace(blocks).tensordot(weights, blocks, (0, 0))

    def _pulled_back(self, n: int, m: int) -> Coupling:
        coupling = self.at_levels.coupling(n, m)
        xp = namespace(coupling)
        if n in self.bases:
            coupling = xp.tensordot(self.bases[n], coupling, (0, 0))
        return xp.tensordot(coupling, self.bases[m], 1) if m in self.bases else coupling


def _times(basis: Array | None, factor: Array) -> Array:
    return factor if basis is None else basis @ factor
