"""A term that is absent from a slice: a non-negative score of zero, where the objective has a kink.

Xₖ Mₖᵀ then loses a rank, and Pₖ has a spare column. The objective is smooth in all else while that
score stays zero. As the score rises, the spare column turns at once to whatever part of the slice
suits the term best. The point is a minimum if the slope is positive even so.
"""

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._families.parafac2._gauge import SLICES
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem

if TYPE_CHECKING:
    from jaxfit.cp._families.parafac2._hessian import Survey

Scores = Float[np.ndarray, "slices rank"]


def absent_terms(problem: Problem, model: Model) -> Bool[np.ndarray, "slices rank"]:
    scores, f, _ = model.factors
    # The chart's model has more columns than terms, and a zero among those is no absence.
    is_plain = model.rank == len(f)
    return (scores == 0) & is_plain & (SLICES in problem.constraints.nonnegative)


def spare_pull(x: np.ndarray, survey: "Survey", model: Model) -> Scores:
    """What the spare columns of Pₖ take off each score's slope. Zero where there are none.

    That is 2 ‖U⊥ᵀ Xₖ a‖ ‖V⊥ᵀ f‖, for the term's columns a and f, where ⊥ marks what is outside the
    singular vectors of Xₖ Mₖᵀ. Several absent terms together gain no more than the sum of these.
    """
    count, inner, columns = model.shape
    _, f, loadings = model.factors
    u, values, v = (part[:count] for part in survey.singular)
    outside = x - u @ survey.along[:count, :, :columns]
    spare_rows = v[:, :inner] * (values == 0)[:, None]
    return (
        2 * np.linalg.norm(outside @ loadings, axis=1) * np.linalg.norm(spare_rows.mT @ f, axis=1)
    )


def is_smooth(
    survey: "Survey", absent: Bool[np.ndarray, "slices rank"], slopes: Scores
) -> Bool[np.ndarray, " slices"]:
    """Whether each slice is smooth in all but the absent terms that their `slopes` hold at zero."""
    count, rank = absent.shape
    held = np.sum(absent & (slopes > 0), axis=1)
    needed = np.minimum(survey.most_rank[:count], rank - held)
    # A singular value that is neither clear of zero nor zero would hide a spare column.
    is_plain = (held == 0) | (np.count_nonzero(survey.singular.values[:count], axis=1) == needed)
    return survey.proved[:count] & (survey.clear_rank[:count] >= needed) & is_plain
