"""Huber's loss, for data with outliers."""

from typing import ClassVar

import numpy as np

from jaxfit.cp._arrays import Array, Scalar, namespace
from jaxfit.cp._problem._losses._loss import Entries, Loss, Saturated

# Under Gaussian noise the median absolute deviation is σ / 1.4826, and δ = 1.345 σ keeps 95% of the
# efficiency of least squares.
SIGMA_PER_MEDIAN, DELTA_PER_SIGMA = 1.4826, 1.345


class Huber(Loss):
    """(x − m)² within `delta` of x, and its tangents beyond."""

    delta: Scalar | None = None

    robust: ClassVar[bool] = True

    def __call__(self, x: Array, m: Array) -> Array:
        xp, miss = namespace(m), x - m
        assert self.delta is not None
        inside = xp.abs(miss) <= self.delta
        return xp.where(inside, miss**2, self.delta * (2 * xp.abs(miss) - self.delta))

    @property
    def coercive(self) -> bool:
        return True

    @property
    def settings(self) -> dict[str, float | None]:
        return {"delta": None if self.delta is None else float(self.delta)}

    def saturated(self, x: Entries) -> Saturated:
        return Saturated(x, np.zeros_like(x))

    def tuned(self, x: Array, seen: Array) -> "Huber":
        """With no model yet, the spread of the data is all that is known of the noise."""
        if self.delta is not None:
            return self
        xp = namespace(x)
        x = xp.where(seen, x, np.nan)
        distance = xp.abs(x - xp.nanmedian(x))
        # Ties at the median are left out, or data that are mostly zeros would have no spread.
        tied = xp.all(~(distance > 0))
        spread = xp.nanmedian(xp.where(tied, 1, xp.where(distance > 0, distance, np.nan)))
        return Huber(DELTA_PER_SIGMA * SIGMA_PER_MEDIAN * spread)

    def majorant(self, x: Array, m: Array) -> Array:
        xp = namespace(m)
        assert self.delta is not None
        return 2 * self.delta / xp.maximum(xp.abs(x - m), self.delta)
