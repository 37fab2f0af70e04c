"""Any loss on the scale of least squares, where tolerances, sizes and errors have a meaning.

The deviance of an entry is its loss less the least that any m could give it. The objective is the
model's deviance over that of a null model, so it is 0 for a perfect fit and 1 for none, and its
square root is the error. For (x − m)² these are the usual figures.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxfit._errors import InputError
from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._problem._losses._loss import Entries, Loss
from jaxfit.cp._problem._losses._saturate import check_entrywise, evaluate, saturate

# A null deviance under this share of the losses that it is a difference of is only their rounding.
_ROUNDING = 1e-12


class Deviance(Loss):
    """`loss` less its mean `least`, over the `null` deviance, for a model measured in `unit`s."""

    loss: Loss
    unit: Scalar
    least: Scalar
    null: Scalar

    def __call__(self, x: Array, m: Array) -> Array:
        return (self.loss(x, self.unit * m) - self.least) * (1 / self.null)

    @property
    def coercive(self) -> bool:
        return self.loss.coercive

    @property
    def has_majorant(self) -> bool:
        return self.loss.has_majorant

    def majorant(self, x: Array, m: Array) -> Array:
        return self.loss.majorant(x, self.unit * m) * (self.unit / self.null * self.unit)


class Scaled(NamedTuple):
    """A `loss` for models in `unit`s, and the size of what is `subtracted` within its sum."""

    loss: Loss
    unit: float
    subtracted: float


def unscaled(loss: Loss) -> Loss:
    """The loss in the units of the data."""
    return loss.loss if isinstance(loss, Deviance) else loss


def null_deviance(loss: Loss) -> float | None:
    return float(loss.null) * loss.loss.deviance_factor if isinstance(loss, Deviance) else None


def as_deviance(loss: Loss, x: Entries, weights: Entries) -> Scaled:
    """The unit is the norm of the saturated model, which gives each entry its best m.

    Where that is infinite it counts as log N, for N entries: a mean or a probability of 1 / N is
    the least that the data can tell from zero. A unit of zero says that the zero model is exact.
    """
    check_entrywise(loss, x)
    count, (best, least) = float(weights.sum()), saturate(loss, x)
    best = np.where(np.isinf(best), math.log(count + 1), best)
    if not (peak := np.max(np.abs(best))) and not _constant_deviance(loss, x, weights, least, 0.0):
        return Scaled(loss, 0.0, 0.0)
    with np.errstate(divide="ignore"):
        constants = loss.null_values(float(weights @ x) / count)
    nulls = (_constant_deviance(loss, x, weights, least, m) for m in constants if np.isfinite(m))
    if (null := next((each for each in nulls if 0 < each < math.inf), None)) is None:
        raise InputError(
            "loss is no higher for a constant model than for a perfect one, or its sum is not "
            "finite, so it cannot measure a fit. Check that it depends on m, and the data's units."
        )
    unit = peak * math.sqrt(weights @ (best / peak) ** 2) if peak else math.sqrt(count)
    # Poisson's least value can be near zero while its two parts, each of about x, are not.
    subtracted = weights @ (np.abs(least) + loss.poisson * x) / null
    scaled = Deviance(loss, np.float64(unit), weights @ least / count, np.float64(null))
    return Scaled(scaled, float(unit), float(subtracted))


def _constant_deviance(loss: Loss, x: Entries, weights: Entries, least: Entries, m: float) -> float:
    deviance = float(weights @ (evaluate(loss, x, np.full_like(x, m)) - least))
    return 0.0 if abs(deviance) <= _ROUNDING * (weights @ np.abs(least)) else deviance
