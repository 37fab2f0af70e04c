"""How the model's observed entries respond to its loadings, whatever the data are."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxfit.cp._problem._blocks import diagonal
from jaxfit.cp._problem._hessian import Hessian
from jaxfit.cp._problem._losses import Squares
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.cp._solvers._newton._region import by_column, rows_of


def has_missing_entries(problem: Problem) -> bool:
    """Whether some entries of the CP model go unseen. PARAFAC2's gaps are not entries of it."""
    return not problem.fully_observed and problem.observations.is_entrywise


def on_present_levels(problem: Problem, model: Model) -> Model:
    """With zeros at the levels that are wholly missing, where only a fixed factor has loadings.

    Those loadings touch no data, so they cannot keep terms from cancelling.
    """
    if problem.present.all():
        return model
    return unstack(stack(model) * problem.present, model.shape)


def sensitivity_at(problem: Problem, model: Model) -> Hessian:
    """2 JᵀWJ, for the Jacobian J of the model's entries and their weights W.

    Unless it is `explicit`, only its `blocks` are that.
    """
    return expand(replace(problem.unpenalised(), loss=Squares()), model).hessian.gauss_newton()


def observed_sizes(model: Model, sensitivity: Hessian) -> Float[np.ndarray, " rank"]:
    """Each term's norm over the observed entries."""
    if 0 not in sensitivity.interacting:
        return np.sqrt(np.sum(model.factors[0] ** 2 * diagonal(sensitivity.blocks[0]), axis=0) / 2)
    steps = by_column((stack(model) * rows_of([0], model.shape))[None])
    return np.sqrt([abs(np.vdot(step, sensitivity.product(step))) / 2 for step in steps])
