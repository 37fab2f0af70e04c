"""The negative log-likelihood of binary data, with the model as the log-odds of a one."""

from typing import ClassVar

import numpy as np

from jaxfit.cp._arrays import Array, namespace
from jaxfit.cp._problem._losses._loss import Entries, Loss, Saturated, Support


class Bernoulli(Loss):
    support: ClassVar[Support] = Support(
        low=0.0,
        high=1.0,
        rule="takes values from 0 to 1",
        remedy="Code the two outcomes as 0 and 1, with NaN where one is missing.",
    )
    linked: ClassVar[bool] = True
    deviance_factor: ClassVar[int] = 2

    def __call__(self, x: Array, m: Array) -> Array:
        # This is log(1 + eᵐ) − x m, written so that it and its derivatives keep their digits where
        # they are tiny. There lies the difference between a large m and one that is running off.
        xp, likely = namespace(m), m >= 0
        return xp.log1p(xp.exp(xp.where(likely, -m, m))) + xp.where(likely, 1 - x, -x) * m

    def mean(self, m: Array) -> Array:
        xp = namespace(m)
        return xp.exp(-xp.logaddexp(0, -m))

    def majorant(self, x: Array, m: Array) -> Array:
        """The bound of Jaakkola and Jordan."""
        xp = namespace(m)
        size = xp.maximum(xp.abs(m), 1e-4)
        return xp.tanh(size / 2) / (2 * size)

    def saturated(self, x: Entries) -> Saturated:
        entropy = -sum(p * np.log(np.where(p == 0, 1, p)) for p in (x, 1 - x))
        return Saturated(_logit(x), np.asarray(entropy))

    def null_values(self, mean: float) -> tuple[float, ...]:
        return _logit(mean), 0.0, 1.0


def _logit(p: Array) -> Array:
    return np.log(p) - np.log1p(-p)
