"""Least squares."""

from jaxfit.cp._arrays import Array
from jaxfit.cp._problem._losses._loss import Loss


class Squares(Loss):
    def __call__(self, x: Array, m: Array) -> Array:
        return (x - m) ** 2

    @property
    def coercive(self) -> bool:
        return True
