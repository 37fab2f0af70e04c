"""What a `Metric` adds to a Hessian that took the squared length of a column to be θᵀθ."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Blocks, Stacked, add_at
from jaxfit.cp._problem._blocks import add_diagonal
from jaxfit.cp._problem._hessian import Coupling, Hessian
from jaxfit.cp._problem._metric import Metric
from jaxfit.cp._problem._model import spans

# For each mode of the metric, the multiple of half of each column's squared length.
Weights = Mapping[int, Float[Array, " #rank"]]


def with_metric(plain: Hessian, metric: Metric, weights: Weights) -> Hessian:
    return _Oblique(plain, metric, weights) if metric.roots else plain


class _Oblique(Hessian):
    """The modes of a metric are smooth, so their rows are `interacting` already."""

    def __init__(self, plain: Hessian, metric: Metric, weights: Weights) -> None:
        self.plain, self.weights, self.shape = plain, weights, plain.shape
        self.explicit, self.interacting = plain.explicit, plain.interacting
        self.smooth = plain.smooth
        identities = {n: np.eye(self.shape[n]) for n in metric.roots}
        self.excesses = {n: metric.pull(n, own) - own for n, own in identities.items()}

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        blocks = list(self.plain.blocks)
        for n, excess in self.excesses.items():
            blocks[n] = add_diagonal(blocks[n], excess.diagonal()[:, None] * self.weights[n][None])
        return blocks

    def product(self, step: Stacked) -> Stacked:
        image, rows = self.plain.product(step), spans(self.shape)
        for n, excess in self.excesses.items():
            image = add_at(image, rows[n], excess @ step[rows[n]] * self.weights[n][None])
        return image

    def coupling(self, n: int, m: int) -> Coupling:
        coupling = self.plain.coupling(n, m)
        if n != m or n not in self.excesses:
            return coupling
        between_rows = self.excesses[n] * (1 - np.eye(self.shape[n]))
        terms = np.eye(coupling.shape[1]) * self.weights[n][None]
        return coupling + between_rows[:, None, None] * terms[None, :, :, None]

    def gauss_newton(self) -> Hessian:
        return self.plain.gauss_newton()
