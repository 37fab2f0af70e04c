"""The negative log-likelihood of counts, with the model as their mean or as its logarithm."""

from typing import ClassVar

import numpy as np

from jaxfit.cp._arrays import Array, namespace
from jaxfit.cp._problem._losses._loss import Entries, Loss, Saturated, Support

_COUNTS = Support(
    low=0.0,
    rule="takes counts, which cannot be negative",
    remedy="Give the raw counts, with no centring, and NaN where one is missing.",
)


class Poisson(Loss):
    support: ClassVar[Support] = _COUNTS
    nonnegative: ClassVar[bool] = True
    sparse: ClassVar[bool] = True
    deviance_factor: ClassVar[int] = 2
    poisson: ClassVar[bool] = True

    def __call__(self, x: Array, m: Array) -> Array:
        xp = namespace(m)
        return m - x * xp.log(xp.where(x == 0, 1, m))  # A mean of zero is right for a zero.

    @property
    def coercive(self) -> bool:
        return True

    def saturated(self, x: Entries) -> Saturated:
        return Saturated(x, self(x, x))

    def null_values(self, mean: float) -> tuple[float, ...]:
        return mean, 2 * mean


class PoissonLog(Loss):
    support: ClassVar[Support] = _COUNTS
    poisson: ClassVar[bool] = True
    linked: ClassVar[bool] = True
    deviance_factor: ClassVar[int] = 2

    def __call__(self, x: Array, m: Array) -> Array:
        return self.mean(m) - x * m

    def mean(self, m: Array) -> Array:
        return namespace(m).exp(m)

    def saturated(self, x: Entries) -> Saturated:
        return Saturated(np.log(x), Poisson()(x, x))

    def null_values(self, mean: float) -> tuple[float, ...]:
        return np.log(mean), 0.0, 1.0
