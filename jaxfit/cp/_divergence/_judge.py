"""Whether the point where Newton's method ends is an optimum."""

import numpy as np

from jaxfit.cp._divergence._finding import Finding, Verdict
from jaxfit.cp._divergence._sensitivity import (
    has_missing_entries,
    observed_sizes,
    on_present_levels,
    sensitivity_at,
)
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Solution, Status
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._host import minimise
from jaxfit.cp._tolerances import CLEAR_OF_EXACT, EXACT, LEAST_INDEPENDENCE, MODEST_SIZE

_STEPS = 40


def polish(problem: Problem, model: Model, steps: int = _STEPS) -> Finding:
    """Newton on the factors."""
    return judge(problem, minimise(Factors(problem), model, steps))


def judge(problem: Problem, solution: Solution) -> Finding:
    """An optimum needs Newton's proof, or else terms of modest size and another reason."""
    model, value, status = solution.model, float(solution.value), Status(int(solution.status))
    proved = status == Status.CONVERGED
    if not proved and is_modest(problem, model):
        is_exact = abs(value) <= EXACT**2
        if must_have_optimum(problem, model):
            proved = status == Status.FLAT or (is_exact and problem.loss.coercive)
        else:
            proved = (
                is_exact and resolves_exact_fits(problem) and not _may_be_growing(problem, model)
            )
    return Finding(model, value, status, Verdict.OPTIMUM if proved else Verdict.UNDECIDED)


def resolves_exact_fits(problem: Problem) -> bool:
    """Whether a value of zero shows that a fit cannot be bettered.

    It does not under a loss that only tends to its least value, or where the objective is a
    difference of large sums, whose rounding can hide a weak limit.
    """
    return problem.loss.coercive and problem.resolution <= EXACT


def is_modest(problem: Problem, model: Model) -> bool:
    """Whether the terms are too small and too distinct to be on their way to cancelling."""
    distinct = problem.views.independence(on_present_levels(problem, model)) > LEAST_INDEPENDENCE
    return bool(distinct and np.max(problem.sizes(model)) < MODEST_SIZE)


def _may_be_growing(problem: Problem, model: Model) -> bool:
    """A weak term can grow on missing entries until the error is rounding, and still be small."""
    if not has_missing_entries(problem):
        return False
    seen = observed_sizes(model, sensitivity_at(problem, model))
    is_unseen = problem.sizes(model) > MODEST_SIZE * seen
    return bool(np.any((seen > CLEAR_OF_EXACT * EXACT) & is_unseen))


def must_have_optimum(problem: Problem, model: Model) -> bool:
    """Whether the penalty, the constraints or the rank rule out terms that grow for ever."""
    constraints = problem.constraints
    if problem.ridge > 0 or constraints.bound is not None:
        return True
    if not problem.loss.coercive:
        return False
    straight = not any(kind.curved for kind in constraints.kinds)
    linear = straight and len(constraints.fixed) == len(model.shape) - 1
    alone = model.rank == 1 or constraints.rules_out_cancelling(on_present_levels(problem, model))
    # A term that nothing cancels can still grow, where no entry is observed.
    return linear or (problem.fully_observed and alone)
