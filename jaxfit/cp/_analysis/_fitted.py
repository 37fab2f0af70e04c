"""A result beside the data that it was fitted to, back in the solvers' form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import as_sparse, is_sparse
from jaxfit._labelled._tensor import Tensor, as_tensor
from jaxfit.cp._analysis._deviances import deviance_residuals
from jaxfit.cp._fit import load
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import as_terms, column_lengths, refuse_parafac2
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._search._data import Data, relative_weights
from jaxfit.cp._search._options import UNSAVED_LOSS

_SAME_ERROR = 1e-6


@dataclass(frozen=True)
class Fitted:
    """`model` and `residual` are on the scale of `data`. The residual is zero where missing.

    Under a loss other than squares it is the deviance residual. Sparse data have none.
    """

    tensor: Tensor
    data: Data
    result: Result
    model: Model
    residual: np.ndarray

    @property
    def problem(self) -> Problem:
        return self.data.problem(self.result.options)

    @property
    def weights(self) -> np.ndarray:
        """Each entry's weight in the objective: 1 on average, and zero where it is missing."""
        observed = ~np.isnan(self.tensor.values)
        return relative_weights(self.tensor.shape, observed, self.result.options.noise)


def fitted(x: Any, result: Result, sparse: bool = False) -> Fitted:
    """Refuses data on which the result's model does not have the result's error.

    It also refuses sparse data, unless the caller can take them.
    """
    check_result(result)
    tensor: Any = as_sparse(x) if sparse and is_sparse(x) else as_tensor(x)
    if tensor.shape != result.shape:
        raise InputError(
            f"The data have shape {tensor.shape}, and the result was fitted to shape "
            f"{result.shape}. Give the data that were fitted; for new samples, use cp.score."
        )
    options = result.options
    require_loss(result)
    data = load(tensor, None, options.noise, options.loss_function, bool(options.fixed))
    with np.errstate(over="ignore", invalid="ignore"):
        residual = np.zeros(0) if is_sparse(tensor) else _residual(tensor, result, data.norm or 1)
        fit = Fitted(tensor, data, result, balanced_model(result), residual)
        check_error(_error(fit), result)
    return fit


def check_error(error: float, result: Result) -> None:
    if not math.isclose(error, result.error, abs_tol=_SAME_ERROR):
        raise InputError(
            f"These are not the data that were fitted: the model's error on them is {error:.6g}, "
            f"not {result.error:.6g}. Give the data as the fit had them, after any preprocessing."
        )


def require_loss(result: Result) -> None:
    if result.options.loss == UNSAVED_LOSS:
        raise InputError(
            "This result was fitted under a function of your own, which a file cannot hold. Give "
            "it again: result = cp.fit(x, result.rank, loss=your_function, init=result)."
        )


def require_squares(result: Result, call: str) -> None:
    if result.options.loss != "squares":
        raise InputError(f"{call} has a meaning only under least squares. Refit without loss.")


def _residual(tensor: Tensor, result: Result, norm: float) -> np.ndarray:
    x, is_squares = tensor.values, result.options.loss == "squares"
    residual = (x - result.predict() if is_squares else deviance_residuals(x, result)) / norm
    residual[np.isnan(x)] = 0
    return residual


def _error(fit: Fitted) -> float:
    if fit.result.options.loss == "squares" and fit.residual.size:  # This way compiles nothing.
        return math.sqrt(np.sum(fit.weights * fit.residual**2))
    terms = as_terms(fit.result)
    model = Model([terms.factors[0] * terms.weights / (fit.data.norm or 1), *terms.factors[1:]])
    return math.sqrt(max(fit.problem.unpenalised().value(model), 0))


def check_result(result: Any, parafac2: bool = False) -> None:
    """`parafac2` says whether the caller takes that model too."""
    if not parafac2:
        refuse_parafac2(result)
    if not isinstance(result, Result):
        raise InputError(
            f"This needs a result of cp.fit, not a {type(result).__name__}. To get one for a model "
            "from elsewhere, refit it: cp.fit(x, rank, init=model)."
        )


def data_norm(result: Result) -> float:
    """The norm of a term of size 1."""
    r = int(np.argmax(result.sizes))
    lengths = math.prod(column_lengths(factor)[r] for factor in result.factors)
    return float(result.weights[r] * lengths / result.sizes[r])


def balanced_model(result: Result) -> Model:
    """The model of x / ‖x‖, with each term's size shared equally among its free columns."""
    fixed = result.options.fixed
    share = result.sizes ** (1 / (len(result.factors) - len(fixed)))
    return Model(f if n in fixed else f * share for n, f in enumerate(unit_columns(result.factors)))
