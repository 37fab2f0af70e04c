"""A result's model, back on the scale of the solvers."""

import numpy as np

from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import column_lengths
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import unit_columns


def data_norm(result: Result) -> float:
    """The norm of a term of size 1."""
    r = int(np.argmax(result.sizes))
    lengths = np.hypot.reduce(
        result._views.products([column_lengths(f)[r] for f in result.factors])
    )
    return float(result.weights[r] * lengths / result.sizes[r])


def balanced_model(result: Result) -> Model:
    """The model of x / ‖x‖, with each term's size shared equally among its free columns."""
    fixed, views = result.options.fixed, result._views
    if views.are_several:
        lengths = np.array([column_lengths(factor) for factor in result.factors])
        balanced = views.balanced_lengths(views.products(lengths) * result.sizes, lengths)
        return Model(f * own for f, own in zip(unit_columns(result.factors), balanced, strict=True))
    share = result.sizes ** (1 / (len(result.factors) - len(fixed)))
    return Model(f if n in fixed else f * share for n, f in enumerate(unit_columns(result.factors)))
