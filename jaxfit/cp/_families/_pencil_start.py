"""A start from the eigenvectors of a pencil, which is exact for a tensor of this rank.

Any mixture of the slices across two modes is A D Bᵀ, with D diagonal. So one mixture times the
inverse of another has the columns of A for its eigenvectors, however weak a term is.
"""

import numpy as np

from jaxfit.cp._problem._hessian import Contracted, between
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import facing_up, leading_axes, unit_columns
from jaxfit.cp._solvers._newton._expand import expand


def pencil_start(problem: Problem, random: Model) -> Model | None:
    """Uses a `random` start for the mixtures. None unless two modes are as long as the rank."""
    *_, m, n = np.argsort(random.shape, kind="stable").tolist()
    rank = random.rank
    complete = problem.is_squares and problem.observations.is_complete
    if not complete or problem.constraints.fixed or not 2 <= rank <= random.shape[m]:
        return None
    # At the zero model, the objective's derivatives are contractions of the data alone.
    hessian = expand(problem, _replaced(random, {n: 0 * random.factors[n]})).hessian
    if not isinstance(hessian, Contracted):
        return None
    mixtures = between(hessian.slopes, n, m)
    left, right = (leading_axes(np.hstack(list(side)), rank) for side in (mixtures, mixtures.mT))
    first, second = left.T @ mixtures[:2] @ right
    values, vectors = np.linalg.eig(first @ np.linalg.pinv(second))
    # A complex pair spans a real plane.
    vectors = np.where(np.imag(values) < 0, np.imag(vectors), np.real(vectors))
    pair = unit_columns([left @ vectors, right @ (np.linalg.pinv(vectors) @ second).T])
    # Contracting with the dual bases of those two modes picks out each term.
    duals = _replaced(random, {k: np.linalg.pinv(f).T for k, f in zip((n, m), pair, strict=True)})
    found = {n: pair[0], m: pair[1]}
    for k in set(range(len(random.shape))) - {n, m}:
        probe = _replaced(duals, {k: 0 * random.factors[k]})
        found[k] = expand(problem, probe).gradient.factors[k]
    # The first sweep finds the terms' sizes and signs. Positive columns suit any constraint.
    return Model(map(facing_up, unit_columns(found[k] for k in range(len(found)))))


def _replaced(model: Model, factors: dict[int, np.ndarray]) -> Model:
    return Model(factors.get(n, factor) for n, factor in enumerate(model.factors))
