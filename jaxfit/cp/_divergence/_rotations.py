"""Optima whose loadings are free to change, as a matrix's are free to rotate.

A Hessian that is singular proves nothing by itself. But where the Jacobian of the observed entries
has the rank that it has almost everywhere, its null directions lie along families of models with
exactly the same observed entries (the constant rank theorem). Holding one loading still for each
direction then loses no nearby model, and Newton's proof can be made on the rest.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import block_diag, qr

from jaxfit.cp._arrays import Scalar, nonzero
from jaxfit.cp._divergence._finding import Finding, Verdict
from jaxfit.cp._divergence._judge import is_modest
from jaxfit.cp._divergence._sensitivity import sensitivity_at
from jaxfit.cp._exact._shapes import is_matrix
from jaxfit.cp._problem._blocks import stack_blocks
from jaxfit.cp._problem._model import Model, spans, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._host import minimise
from jaxfit.cp._solvers._newton._landscape import Local
from jaxfit.cp._tolerances import FREE_SCALING, NOT_FREE

_MOST_PARAMETERS = 2500  # The Jacobian's rank takes a dense eigenproblem.
_STEPS = 10


def examine_rotations(problem: Problem, finding: Finding) -> Finding:
    """An optimum that is not unique, if exact symmetries account for all that is flat."""
    model = finding.model
    if finding.status not in (Status.FLAT, Status.STALLED):
        return finding
    # The best approximation of a matrix has no other local minimum, and no flat saddle.
    if finding.status == Status.FLAT and is_modest(problem, model) and is_matrix(problem, model):
        return replace(finding, verdict=Verdict.OPTIMUM)
    if (held := _redundant(problem, finding)) is None:
        return finding
    solution = minimise(_Held(Factors(problem), held), model, _STEPS)
    if solution.status != Status.CONVERGED:
        return finding
    return Finding(solution.model, float(solution.value), Status.FLAT, Verdict.OPTIMUM)


def _redundant(problem: Problem, finding: Finding) -> Bool[np.ndarray, "rows rank"] | None:
    """One loading for each null direction, if there are no more of those than at a random model."""
    model, point = finding.model, stack(finding.model)
    if point.size > _MOST_PARAMETERS or any(kind.curved for kind in problem.constraints.kinds):
        return None
    local = Factors(problem).local(model, np.float64(finding.value))
    if not local.hessian.explicit or not problem.observations.is_entrywise:
        return None
    region = local.region
    free = region.movable & (
        True if region.nonnegative is None else ~region.nonnegative | (point > 0)
    )
    draw = np.where(free, np.random.default_rng(0).standard_normal(point.shape), point)
    usual = np.linalg.eigvalsh(_gram(problem, unstack(draw, model.shape), free))
    count = int(np.sum(usual < NOT_FREE))
    scalings = len(model.shape) - len(problem.constraints.fixed) - len(problem.views.reads)
    if count <= scalings * np.count_nonzero(problem.sizes(model)):
        return None
    costs, directions = np.linalg.eigh(_gram(problem, model, free))
    if usual[count - 1] > FREE_SCALING * usual[-1] or np.sum(costs < NOT_FREE) != count:
        return None
    *_, pivots = qr(directions[:, :count].T, mode="r", pivoting=True)
    held = np.zeros(point.size, bool)
    held[np.flatnonzero(free)[pivots[:count]]] = True
    return held.reshape(point.shape)


def _gram(
    problem: Problem, model: Model, free: Bool[np.ndarray, "rows rank"]
) -> Float[np.ndarray, "free free"]:
    """The cosines between the Jacobian's columns."""
    sensitivity, rows = sensitivity_at(problem, model), spans(model.shape)
    between = np.zeros((*free.shape, *free.shape))
    for n, m in combinations(range(len(rows)), 2):
        between[rows[n], :, rows[m]] = sensitivity.coupling(n, m).swapaxes(2, 3)
    for n in sensitivity.interacting:
        between[rows[n], :, rows[n]] = sensitivity.coupling(n, n).swapaxes(2, 3) / 2
    between = between.reshape(free.size, free.size)
    within = np.asarray(block_diag(*stack_blocks(sensitivity.blocks, model.shape)))
    whole = between + between.T + within
    gram = whole[np.ix_(free.ravel(), free.ravel())]
    lengths = nonzero(np.sqrt(np.diag(gram)))
    return gram / np.outer(lengths, lengths)


class _Held(NamedTuple):
    """The factors with some entries `held`, which leaves them no symmetry."""

    factors: Factors
    held: Bool[np.ndarray, "rows rank"]

    @property
    def problem(self) -> Problem:
        return self.factors.problem

    def value(self, model: Model) -> Scalar:
        return self.factors.value(model)

    def retract(self, model: Model) -> Model:
        return self.factors.retract(model)

    def correct(self, model: Model) -> Model:
        return self.retract(model)

    def local(self, model: Model, value: Scalar) -> Local:
        local = self.factors.local(model, value)
        region = replace(local.region, movable=local.region.movable & ~self.held)
        return replace(local, region=region, symmetries=0 * local.symmetries, compressed=None)
