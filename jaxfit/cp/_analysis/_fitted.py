"""A result beside the data that it was fitted to, back in the solvers' form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._tensor import Tensor, as_tensor
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._search._data import Data, prepare

_SAME_ERROR = 1e-6


@dataclass(frozen=True)
class Fitted:
    """`model` and `residual` are on the scale of `data`. The residual is zero where missing."""

    tensor: Tensor
    data: Data
    result: Result
    model: Model
    residual: np.ndarray

    @property
    def problem(self) -> Problem:
        return self.data.problem(self.result.options)


def fitted(x: Any, result: Result) -> Fitted:
    """Refuses data on which the result's model does not have the result's error."""
    check_result(result)
    tensor = as_tensor(x)
    if tensor.shape != result.shape:
        raise InputError(
            f"The data have shape {tensor.shape}, and the result was fitted to shape "
            f"{result.shape}. Give the data that were fitted; for new samples, use cp.score."
        )
    data = prepare(tensor)
    with np.errstate(over="ignore", invalid="ignore"):
        residual = np.asarray(data.x) - result.reconstruct() / (data.norm or 1)
        residual[np.isnan(tensor.values)] = 0
        error = float(np.linalg.norm(residual))
    if not math.isclose(error, result.error, abs_tol=_SAME_ERROR):
        raise InputError(
            f"These are not the data that were fitted: the model's error on them is {error:.6g}, "
            f"not {result.error:.6g}. Give the data as cp.fit had them, after any preprocessing."
        )
    return Fitted(tensor, data, result, balanced_model(result), residual)


def check_result(result: Any) -> None:
    if not isinstance(result, Result):
        raise InputError(
            f"This needs a result of cp.fit, not a {type(result).__name__}. To get one for a model "
            "from elsewhere, refit it: cp.fit(x, rank, init=cp.as_terms(model))."
        )


def balanced_model(result: Result) -> Model:
    """The model of x / ‖x‖, with each term's size shared equally among its free columns."""
    fixed = result.options.fixed
    share = result.sizes ** (1 / (len(result.factors) - len(fixed)))
    return Model(f if n in fixed else f * share for n, f in enumerate(unit_columns(result.factors)))
