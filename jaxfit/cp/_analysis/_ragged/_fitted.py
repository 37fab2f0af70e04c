"""A PARAFAC2 result beside the slices that it was fitted to, back in the solvers' form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._slices import as_slices
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._analysis._fitted import Fitted, balanced_model, check_error, fitted
from jaxfit.cp._parafac2 import load_slices
from jaxfit.cp._present._parafac2 import Parafac2Result
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._ragged._gauge import SLICES
from jaxfit.cp._search._ragged import RaggedData


@dataclass(frozen=True)
class FittedSlices:
    """`model` is in the solvers' columns. The `residuals` are on their scale, and zero in gaps."""

    data: RaggedData
    result: Parafac2Result
    model: Model
    residuals: list[np.ndarray]

    @property
    def problem(self) -> Problem:
        return self.data.problem(self.result.options)


def require_slices(modes: Sequence[Mode], n: int) -> None:
    """PARAFAC2's rows do not correspond, and its columns are tied together by the projections."""
    if n != SLICES:
        raise InputError(
            f"PARAFAC2's samples are its slices, {modes[SLICES].name}, and cannot be "
            f"{modes[n].name}. Put the samples in the first mode."
        )


def fitted_either(x: Any, result: Result, sparse: bool = False) -> Fitted | FittedSlices:
    return (
        fitted_slices(x, result)
        if isinstance(result, Parafac2Result)
        else fitted(x, result, sparse)
    )


def fitted_slices(x: Any, result: Parafac2Result) -> FittedSlices:
    """Refuses slices on which the result's model does not have the result's error."""
    slices, models = as_slices(x), result.reconstruct()
    if [matrix.shape for matrix in slices.matrices] != [model.shape for model in models]:
        raise InputError(
            "These slices differ in number or shape from those that were fitted. Give the data "
            "that were fitted; for new slices, use cp.score."
        )
    data = load_slices(slices, result.options)
    pairs = zip(slices.matrices, models, strict=True)
    residuals = [np.nan_to_num((matrix - model) / (data.norm or 1)) for matrix, model in pairs]
    check_error(math.sqrt(sum(np.sum(residual**2) for residual in residuals)), result)
    return FittedSlices(data, result, data.narrowed(balanced_model(result)), residuals)
