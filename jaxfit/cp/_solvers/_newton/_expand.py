"""The cheapest way to the objective's gradient and Hessian, for each kind of problem."""

from itertools import combinations

from jaxfit.cp._problem._autodiff import expand_by_entries, expand_by_products
from jaxfit.cp._problem._hessian import Expansion
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._ragged._slices import Ragged
from jaxfit.cp._squares._complete import applies, expand_complete
from jaxfit.cp._squares._projected import expand_ragged

_MOST_HELD = 1 << 24  # Numbers that contractions may hold however small the data: 128 MB.


def expand(problem: Problem, model: Model) -> Expansion:
    if isinstance(problem.observations, Ragged):
        return expand_ragged(problem, model)
    complete = applies(problem)
    cells = sum(a * b for a, b in combinations(model.shape, 2))
    if cells * model.rank ** (1 if complete else 2) > max(
        _MOST_HELD, problem.observations.size / 8
    ):
        return expand_by_products(problem, model)
    return (expand_complete if complete else expand_by_entries)(problem, model)
