"""Least squares."""

from typing import ClassVar

import numpy as np

from jaxfit.cp._arrays import Array
from jaxfit.cp._problem._losses._loss import Entries, Loss, Saturated


class Squares(Loss):
    least_squares: ClassVar[bool] = True
    sparse: ClassVar[bool] = True

    def __call__(self, x: Array, m: Array) -> Array:
        return (x - m) ** 2

    @property
    def coercive(self) -> bool:
        return True

    def saturated(self, x: Entries) -> Saturated:
        return Saturated(x, np.zeros_like(x))
