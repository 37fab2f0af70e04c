"""A result beside the data that it was fitted to, back in the solvers' form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._families._study import Study
from jaxfit.cp._families._table import family_for
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._scale import balanced_model
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import UNSAVED_LOSS

_SAME_ERROR = 1e-6


@dataclass(frozen=True)
class Fitted:
    study: Study
    data: Data
    result: Result

    @property
    def problem(self) -> Problem:
        return self.data.problem(self.result.options)

    @property
    def model(self) -> Model:
        """The result's model, as the solvers had it."""
        return self.data.to_solver(balanced_model(self.result))


@own_devices()
def fitted(x: Any, result: Result) -> Fitted:
    """Refuses data on which the result's model does not have the result's error."""
    check_result(result)
    study = family_for(result._model, x).of_fitted(x, result)
    study.check_shape(result)
    require_loss(result)
    data = study.load(result.options)
    with np.errstate(over="ignore", invalid="ignore"):
        error = study.error(data, result)
    if not math.isclose(error, result.error, abs_tol=_SAME_ERROR):
        raise InputError(
            f"These are not the data that were fitted: the model's error on them is {error:.6g}, "
            f"not {result.error:.6g}. Give the data as the fit had them, after any preprocessing."
        )
    return Fitted(study, data, result)


def check_result(result: Any) -> None:
    if not isinstance(result, Result):
        raise InputError(
            f"This needs a result of cp.fit, not a {type(result).__name__}. To get one for a model "
            "from elsewhere, use cp.check(x, model).best, or cp.fit(x, rank, init=model)."
        )


def require_loss(result: Result) -> None:
    if result.options.loss == UNSAVED_LOSS:
        raise InputError(
            "This result was fitted under a function of your own, which a file cannot hold. Give "
            "it again: result = cp.fit(x, result.rank, loss=your_function, init=result)."
        )


def require_squares(result: Result, call: str) -> None:
    if not result.options.loss_kind.least_squares:
        raise InputError(f"{call} has a meaning only under least squares. Refit without loss.")
