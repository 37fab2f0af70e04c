"""Scores for new slices, with F and the columns' loadings held as fitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import level_order
from jaxfit._labelled._slices import Slices, as_slices
from jaxfit._precision import require_float64
from jaxfit.cp._arrays import nonzero
from jaxfit.cp._divergence._judge import polish
from jaxfit.cp._families._study import Scored
from jaxfit.cp._families.parafac2._data import prepare_slices
from jaxfit.cp._families.parafac2._gauge import COLUMNS, SLICES, principal_axis
from jaxfit.cp._families.parafac2._hessian import surveyed
from jaxfit.cp._families.parafac2._result import Parafac2Result
from jaxfit.cp._families.parafac2._search import (
    best_scores,
    scores_only,
    signs_seen,
    with_best_signs,
)
from jaxfit.cp._present._scale import balanced_model
from jaxfit.cp._problem._model import Model

_GAIN = 1e-12  # Of the sum of squares. A change of signs that gains less is rounding.


def new_slices(new: Any, result: Parafac2Result, preprocessing: Any) -> Slices:
    """With the result's columns. A lone matrix is one slice."""
    slices = as_slices([new] if len(getattr(new, "shape", ())) == 2 else new)
    if preprocessing is not None:
        slices = as_slices(preprocessing.apply(slices.tensor()))
    own, wanted = slices.modes[COLUMNS], result.shape[COLUMNS]
    if (found := slices.matrices[0].shape[1]) != wanted:
        raise InputError(
            f"The model has {wanted} columns, and {slices.name(0)} has {found}. Give the same "
            "columns, with NaN where one was not measured."
        )
    order = level_order(own, result.modes[COLUMNS]) or slice(None)
    return replace(slices, matrices=tuple(matrix[:, order] for matrix in slices.matrices))


def slice_scores(slices: Slices, result: Parafac2Result) -> Scored:
    """The scores are signed by the result's own rule."""
    require_float64("cp.score")
    # Each slice is a problem of its own. At one size, they are all solved to the same precision.
    lengths = np.array(
        [np.hypot.reduce(np.nan_to_num(x), None, initial=0) for x in slices.matrices]
    )
    pairs = zip(slices.matrices, nonzero(lengths), strict=True)
    units = replace(slices, matrices=tuple(matrix / length for matrix, length in pairs))
    data = prepare_slices(units, result.rank, turn_columns=False)
    problem, (_, f, loadings) = (
        scores_only(data.problem(result.options)),
        balanced_model(result).factors,
    )
    held = [f, loadings * (data.counts[COLUMNS] > 0)[:, None]]
    signed, share = SLICES not in result.options.nonnegative, np.cbrt(result.sizes)
    first = np.tile(share / np.sqrt(len(lengths)), (len(lengths), 1))
    starts = [first, first * signs_seen(data, held[1][None])[0]] if signed else [first]
    scores = best_scores(problem, Model([first, *held]), starts)
    for _ in range(result.rank - 1 if signed else 0):
        scores = with_best_signs(problem, Model([scores, *held]), _GAIN)
    model = polish(problem, Model([scores, *held])).model
    errors = np.sqrt(surveyed(problem, model).misfits[: len(lengths)]) * data.norm
    growth = lengths * data.norm * result.sizes.max() / result.weights.max()
    scores = model.factors[SLICES] * growth[:, None] / nonzero(share)
    if signed:
        axis = principal_axis(result.factors[SLICES] * (share > 0))
        along = np.sum(result.factors[SLICES] @ axis) * (scores @ axis)
        scores = np.where(along < 0, -scores, scores)
    # The projections follow the signs just chosen, and the scale of a slice does not move them.
    unit_scores = scores * share / nonzero(growth)[:, None]
    projections = data.projections(problem, Model([unit_scores, *held]))
    modes = (replace(slices.modes[SLICES], name=result.modes[SLICES].name), *result.modes[1:])
    factors = (scores, *result.factors[1:])
    rescored = replace(result, factors=factors, projections=projections, modes=modes)
    with np.errstate(over="ignore"):  # Squares of data in extreme units.
        return Scored(rescored, errors, (errors * lengths) ** 2)
