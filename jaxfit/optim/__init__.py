"""Optimisers, and whether their steps depend on the scale of the loss."""

from jaxfit.optim._adagrad import adagrad
from jaxfit.optim._audit import audit
from jaxfit.optim._findings import Audit
from jaxfit.optim._least_squares import least_squares
from jaxfit.optim._monitor import monitor, shares
from jaxfit.optim._run import Run, run
from jaxfit.optim._units import Units, coscale, units

__all__ = [
    "Audit",
    "Run",
    "Units",
    "adagrad",
    "audit",
    "coscale",
    "least_squares",
    "monitor",
    "run",
    "shares",
    "units",
]
