"""Whether a verdict holds for the whole problem, and not only near the solution that was found."""

import enum

from jaxfit.cp._divergence._finding import Finding, Verdict
from jaxfit.cp._divergence._judge import must_have_optimum, resolves_exact_fits
from jaxfit.cp._exact._certificate import has_separated_pencil
from jaxfit.cp._exact._shapes import has_complex_pencil, is_matrix
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Status


class Proof(enum.Enum):
    """Why a best fit exists, or under `COMPLEX_PENCIL` why none does."""

    EXACT_FIT = enum.auto()
    NO_DIVERGENCE = enum.auto()
    MATRIX = enum.auto()
    SEPARATED_PENCIL = enum.auto()
    COMPLEX_PENCIL = enum.auto()


def global_proof(problem: Problem, finding: Finding) -> Proof | None:
    model = finding.model
    if finding.limit is not None:
        proved = has_complex_pencil(problem, model, finding.limit.distance)
        return Proof.COMPLEX_PENCIL if proved else None
    if finding.verdict != Verdict.OPTIMUM:
        return None
    if finding.is_exact and resolves_exact_fits(problem):
        return Proof.EXACT_FIT
    if must_have_optimum(problem, model):
        return Proof.NO_DIVERGENCE
    if finding.status != Status.CONVERGED and is_matrix(problem, model):
        return Proof.MATRIX
    return Proof.SEPARATED_PENCIL if has_separated_pencil(problem, model, finding.value) else None
