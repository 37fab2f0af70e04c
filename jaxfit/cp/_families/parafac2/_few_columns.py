"""PARAFAC2's slices, filled in and compressed onto a few columns, to precondition with.

Filling the gaps only adds curvature. So this Hessian is positive definite if the true one is.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jaxfit.cp._arrays import Factor
from jaxfit.cp._families.parafac2._hessian import surveyed
from jaxfit.cp._problem._compress import Compressed
from jaxfit.cp._problem._kernel import padded_shape
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem

if TYPE_CHECKING:
    from jaxfit.cp._families.parafac2._observations import Ragged

_ALL_KEPT, _KEPT = 32, 16  # Columns: up to the first, and past it.
_MOST_TERMS, _MOST_SLICES = 12, 3000


def has_few_columns(problem: Problem, rank: int) -> bool:
    """Whether `few_columns` serves. Mixing the columns would change non-negative entries."""
    slices, _, columns = problem.observations.shape
    plain = columns <= _ALL_KEPT or not problem.constraints.nonnegative
    return plain and rank <= _MOST_TERMS and slices <= _MOST_SLICES


def few_columns(
    slices: "Ragged", problem: Problem, factors: Sequence[Factor], model: Model
) -> Compressed:
    """The small problem near `model`, each mode's basis, and the `factors` in those bases."""
    count, inner, columns = model.shape
    survey, basis = surveyed(problem, model), np.eye(columns)
    if slices.shape[2] > _ALL_KEPT:
        # Besides the loadings, the directions in which the projected slices pull on them.
        along, own = survey.along[..., :columns].reshape(-1, columns), np.linalg.qr(factors[2]).Q
        along = along - along @ own @ own.T
        pulls = along.T @ np.random.default_rng(0).standard_normal(
            (len(along), _KEPT - own.shape[1])
        )
        basis = np.linalg.qr(np.hstack([own, along.T @ (along @ pulls)])).Q
    x = np.asarray(slices.x if survey.filled is None else survey.filled)
    upper = np.linalg.qr(x[:count, :, :columns] @ basis).R
    _, rows, width = padded_shape((count, max(upper.shape[1], len(slices.live)), basis.shape[1]))
    small = np.zeros((len(x), rows, width))
    small[:count, : upper.shape[1], : basis.shape[1]] = upper
    present = np.ones((count + inner + basis.shape[1], 1), bool)
    problem = replace(
        problem, observations=replace(slices, x=small, observed=None), present=present
    )
    bases = [np.eye(count), np.eye(inner), basis]
    return Compressed(problem, bases, [*factors[:2], basis.T @ factors[2]])
