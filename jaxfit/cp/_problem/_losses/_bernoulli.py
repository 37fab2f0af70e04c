"""The negative log-likelihood of binary data, with the model as the log-odds of a one."""

from typing import ClassVar

import jax
import numpy as np

from jaxfit.cp._arrays import Array, namespace, on_host
from jaxfit.cp._problem._losses._loss import Entries, Loss, Saturated, Support

_LAST_POWER = 33  # The next term of the logarithm's series is under 1e-17 of the sum.
_LEVEL = 1e-4  # Nearer to zero than this, the majorant is its limit there, which is its greatest.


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
        return _log1p(_lesser_odds(m)) + xp.where(likely, 1 - x, -x) * m

    def mean(self, m: Array) -> Array:
        xp = namespace(m)
        return xp.exp(-xp.logaddexp(0, -m))

    def majorant(self, x: Array, m: Array) -> Array:
        """The bound of Jaakkola and Jordan."""
        xp = namespace(m)
        odds, size = _lesser_odds(m), xp.abs(m)
        # This is tanh(m / 2) / 2m, from the exponential that the loss's slope has taken already.
        curvature = (1 - odds) / (2 * (1 + odds) * xp.maximum(size, _LEVEL))
        return xp.where(size < _LEVEL, 1 / 4, curvature)

    def saturated(self, x: Entries) -> Saturated:
        entropy = -sum(p * np.log(np.where(p == 0, 1, p)) for p in (x, 1 - x))
        return Saturated(_logit(x), np.asarray(entropy))

    def null_values(self, mean: float) -> tuple[float, ...]:
        return _logit(mean), 0.0, 1.0


def _lesser_odds(m: Array) -> Array:
    """exp(−|m|), whose derivatives at zero are those from above."""
    xp = namespace(m)
    return xp.exp(xp.where(m >= 0, -m, m))


def _log1p(odds: Array) -> Array:
    return np.log1p(odds) if on_host(odds) else _log1p_by_series(odds)


@jax.custom_jvp
def _log1p_by_series(odds: Array) -> Array:
    """From 0 to 1, as 2 artanh(z) with z ≤ 1/3. XLA's own logarithm takes one entry at a time."""
    z = odds / (2 + odds)
    series = 0.0
    for power in range(_LAST_POWER, 0, -2):
        series = series * z**2 + 2 / power
    return z * series


_log1p_by_series.defjvps(lambda change, _, odds: change / (1 + odds))


def _logit(p: Array) -> Array:
    return np.log(p) - np.log1p(-p)
