"""The cheapest way to the objective's gradient and Hessian."""

import numpy as np

from jaxfit.cp._problem._autodiff import can_hold_pairs, expand_by_entries, expand_by_products
from jaxfit.cp._problem._hessian import Expansion
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._oblique import with_metric
from jaxfit.cp._problem._problem import Problem


def expand(problem: Problem, model: Model) -> Expansion:
    if (own := problem.observations.expansion(problem, model)) is not None:
        metric = problem.observations.metric
        ridges = dict.fromkeys(metric.roots, 2 * problem.ridge * np.ones(1))
        return own._replace(hessian=with_metric(own.hessian, metric, ridges))
    if can_hold_pairs(problem, model, model.rank**2):
        return expand_by_entries(problem, model)
    return expand_by_products(problem, model)
