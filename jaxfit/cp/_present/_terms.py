"""A CP model from any source, as weights and factors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxfit._errors import InputError


class Terms(NamedTuple):
    """A model with no verdict: `weights`, and `factors` of shape (levels, rank), one a mode."""

    weights: Any
    factors: tuple[Any, ...]


def as_terms(model: Any) -> Terms:
    """Any CP model, with unit columns and weights that are not negative. Terms keep their order.

    `model` is a result, a `Model`, a TensorLy `CPTensor`, a pyttb `ktensor`, a Dataset from
    `to_xarray`, a (weights, factors) pair or a list of factors. `check` gives a verdict on it.

    >>> as_terms([[[3.0], [4.0]], [[2.0]], [[-1.0]]]).weights
    array([10.])
    """
    refuse_parafac2(model)
    weights, factors = _checked(*_parts(model))
    for n, factor in enumerate(factors):
        lengths = column_lengths(factor)
        factors[n] = factor / np.where(lengths == 0, 1, lengths)
        weights = weights * lengths
    factors[0] *= np.where(weights < 0, -1, 1)
    return Terms(np.abs(weights), tuple(factors))


def refuse_parafac2(model: Any) -> None:
    """Those and coupled models have weights and factors, and would pass for CP models."""
    if hasattr(model, "records"):
        raise InputError(
            "This is a coupled model, and only the CP model of one tensor will do here. Give one "
            "view's, result.views[name]."
        )
    if hasattr(model, "projections"):
        raise InputError(
            "This is a PARAFAC2 model, and only a CP model will do here. See docs/parafac2.md for "
            "what can be done with it."
        )


def column_lengths(factor: np.ndarray) -> np.ndarray:
    """Without forming squares, which overflow or vanish for data in extreme units."""
    return np.hypot.reduce(np.abs(factor), axis=0)


def _parts(model: Any) -> tuple[Any, Any]:
    if hasattr(model, "core") and not hasattr(
        model, "data_vars"
    ):  # Its factors could pass for CP's.
        raise InputError("This is a Tucker model, and jaxfit has none. Give a CP model.")
    if hasattr(model, "data_vars"):
        names = [name for name, variable in model.data_vars.items() if _is_factor(variable)]
        if set(names) == set(numbered := [f"factor_{n}" for n in range(len(names))]):
            names = numbered  # A file or a merge can reorder the variables.
        return model.get("weights"), [model[name].transpose(..., "term") for name in names]
    for name in ("factors", "factor_matrices"):
        if hasattr(model, name):
            return getattr(model, "weights", None), getattr(model, name)
    if isinstance(model, Sequence) and len(model) == 2:
        return model[0], model[1]
    return None, model


def _is_factor(variable: Any) -> bool:
    return variable.ndim == 2 and "term" in variable.dims


def _checked(weights: Any, factors: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    if not isinstance(factors, Sequence) or len(factors) < 3:
        raise InputError(
            "A model needs a list of three or more factors, one a mode. Give a result, a CPTensor, "
            "a ktensor, a Dataset from cp.to_xarray or a (weights, factors) pair."
        )
    matrices = [_numbers(f"Factor {n}", factor, 2) for n, factor in enumerate(factors)]
    ranks = [matrix.shape[1] for matrix in matrices]
    weights = np.ones(ranks[0]) if weights is None else _numbers("The weights", weights, 1)
    if set(ranks) != {len(weights)}:
        raise InputError(
            f"The model has {len(weights)} weights and factors with {ranks} columns. "
            "Give one weight, and one column of each factor, for each term."
        )
    return weights, matrices


def _numbers(name: str, values: Any, ndim: int) -> np.ndarray:
    refusal = InputError(f"{name} must be a {ndim}-dimensional array of finite real numbers.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise refusal from error
    is_real = array.dtype.kind in "biuf"
    if not (is_real and array.ndim == ndim and array.size and np.isfinite(array).all()):
        raise refusal
    return array.astype(float)
