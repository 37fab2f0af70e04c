"""The Hessian of coupled views: each view's own, added up over the modes that it reads."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Blocks, Factor, Scalar, Stacked
from jaxfit.cp._families.dense._complete import Complete, slope_pairs
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._problem._contract import Pairs, pair_products, symmetric
from jaxfit.cp._problem._hessian import Contracted, Coupling, Entrywise, Expansion, Hessian
from jaxfit.cp._problem._kernel import Kernel, crop
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._objective import gradient_of
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views

if TYPE_CHECKING:
    from jaxfit.cp._families.coupled._observations import Joint


def expand_views(problem: Problem, model: Model) -> Expansion:
    gradient, contractions = _by_views(problem.observations, problem.loss, problem.ridge, model)
    parts = []
    for own, (slopes, curvatures) in zip(problem.views.parts(model), contractions, strict=True):
        if len(own.shape) == 2:
            parts.append(_OfMatrix(own, slopes[0, 1], curvatures.get((0, 1))))
        elif curvatures:
            parts.append(Entrywise(own, 0.0, slopes, curvatures))
        else:
            parts.append(Complete(own, 0.0, slopes))
    return Expansion(crop(gradient, model), _Summed(problem.views, parts, model, problem.ridge))


@Kernel
def _by_views(
    observations: "Joint", loss: Loss, ridge: Scalar, model: Model
) -> tuple[Model, list[tuple[Pairs, Pairs]]]:
    pairs = zip(observations.parts, observations.views.parts(model), strict=True)
    contractions = [_contractions(part, loss, own) for part, own in pairs]
    return gradient_of(observations, loss, ridge, model), contractions


def _contractions(part: Dense, loss: Loss, model: Model) -> tuple[Pairs, Pairs]:
    """As `derivative_pairs`, but complete data need no curvatures, and a matrix no contracting."""
    if len(model.shape) > 2:
        if part.is_complete:
            return slope_pairs(part, model), {}
        return part.derivative_pairs(loss, model)
    slopes = 2 * (model.reconstruct() - part.x)
    if part.weights is None:
        return {(0, 1): slopes}, {}
    return {(0, 1): slopes * part.weights}, {(0, 1): 2 * part.weights}


class _OfMatrix(Contracted):
    """From the loss's two derivatives at each entry, which are the same for every term."""

    def __init__(self, model: Model, slopes: Array, curvatures: Array | None) -> None:
        every_term = np.broadcast_to(slopes, (model.rank, *slopes.shape))
        super().__init__(model, 0.0, {(0, 1): every_term})
        rows, columns = model.shape
        self.curvatures = (
            np.full((1, 1), 2.0) if curvatures is None else curvatures[:rows, :columns]
        )

    def _own_curvature(self, n: int) -> Blocks:
        curvatures, products = self._facing(n), pair_products(self.factors[1 - n].T)
        if curvatures.shape[1] == 1:
            products = products.sum(axis=1, keepdims=True)
        return np.moveaxis(symmetric(products @ curvatures.T, self.rank), -1, 0)

    def _mixed_curvature(self, n: int, moves: Sequence[Factor]) -> Factor:
        own, other, curvatures = self.factors[n], self.factors[1 - n], self._facing(n)
        if curvatures.shape[1] == 1:
            return curvatures * (own @ (moves[1 - n].T @ other))
        return curvatures * (own @ moves[1 - n].T) @ other

    def _curvature(self, n: int, m: int) -> Float[Array, "#levels_n 1 1 #levels_m"]:
        return self._facing(n)[:, None, None, :]

    def _facing(self, n: int) -> Float[Array, "#levels_n #levels_m"]:
        return self.curvatures.T if n else self.curvatures


class _Summed(Hessian):
    def __init__(
        self, views: Views, parts: Sequence[Hessian], model: Model, ridge: Scalar | float
    ) -> None:
        self.views, self.parts, self.model, self.ridge = views, parts, model, ridge
        self.shape = model.shape

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        blocks = [2 * self.ridge * np.eye(self.model.rank)[None]] * len(self.shape)
        for read, part in zip(self.views.reads, self.parts, strict=True):
            for n, own in zip(read, part.blocks, strict=True):
                blocks[n] = blocks[n] + own
        return blocks

    def product(self, step: Stacked) -> Stacked:
        image, rows = 2 * self.ridge * step, spans(self.shape)
        for read, part in zip(self.views.reads, self.parts, strict=True):
            own = np.r_[tuple(rows[n] for n in read)]
            image[own] += part.product(step[own])
        return image

    def coupling(self, n: int, m: int) -> Coupling:
        own = [
            part.coupling(read.index(n), read.index(m))
            for read, part in zip(self.views.reads, self.parts, strict=True)
            if n in read and m in read
        ]
        rank = self.model.rank
        return sum(own[1:], own[0]) if own else np.zeros((self.shape[n], rank, rank, self.shape[m]))

    def gauss_newton(self) -> Hessian:
        return _Summed(self.views, [part.gauss_newton() for part in self.parts], self.model, 0.0)
