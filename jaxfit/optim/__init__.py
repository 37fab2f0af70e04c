"""Optimisers, and whether their steps depend on the scale of the loss."""

from jaxfit.optim._adagrad import adagrad
from jaxfit.optim._least_squares import least_squares
from jaxfit.optim._run import Run, run

__all__ = ["Run", "adagrad", "least_squares", "run"]
