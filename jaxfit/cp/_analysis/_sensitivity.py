"""How an optimum moves when it is pushed: what derivatives and standard errors both rest on.

At an optimum the gradient vanishes along every direction that the constraints leave free. A change
in the data or the ridge adds a push to that gradient, and the optimum moves by −K⁻¹ push, where K
is the Hessian of the Lagrangian on those directions.
"""

import numpy as np

from jaxfit._errors import InputError
from jaxfit.cp._analysis._fitted import Fitted, require_squares
from jaxfit.cp._arrays import namespace
from jaxfit.cp._divergence._finding import Verdict
from jaxfit.cp._divergence._judge import polish
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._terms import Terms, column_lengths
from jaxfit.cp._problem._model import Model
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._newton._factorise import Steps, factorise
from jaxfit.cp._solvers._newton._landscape import Local

MOST_LOADINGS = 4000  # The covariance is dense: 128 MB at this size.
_PROOF_STEPS = 20


def moves(local: Local, pushes: Steps) -> Steps:
    """The changes in the stacked factors that cancel these pushes.

    K includes the solver's stiffness against rescaling a term's columns, which fixes their scale.
    """
    face = local.region.first_face(local.gradient)
    return -factorise(local, face, local.added(face, 0.0)).solve(pushes)


def unit_terms(model: Model) -> Terms:
    """The terms' sizes, and their unit columns."""
    norm = namespace(model.factors[0]).linalg.norm
    return Terms(model.sizes, tuple(f / norm(f, axis=0, keepdims=True) for f in model.factors))


def weight_units(fit: Fitted) -> np.ndarray:
    """Each term's weight over its size. Fixed factors keep their given lengths."""
    units = np.full(fit.result.rank, fit.data.norm)
    for n in fit.result.options.fixed:
        units /= column_lengths(fit.result.factors[n])
    return units


def require_isolated(fit: Fitted, call: str) -> None:
    """Refuses unless Newton's method proves a strict minimum, where K is positive definite."""
    result, needs = fit.result, f"{call} needs a unique optimum"
    require_squares(result, call)
    if result.verdict != Verdict.OPTIMUM:
        raise InputError(
            f"{needs}, and the verdict is {result.verdict}. {result.reason} "
            "cp.remedies shows the ways out."
        )
    if dead := np.flatnonzero(result.sizes == 0).tolist():
        raise InputError(
            f"{needs}, and any loadings will do for {listed('term', dead)}, of weight zero. "
            "Lower the rank."
        )
    if (count := sum(result.shape) * result.rank) > MOST_LOADINGS:
        raise InputError(
            f"{call} takes models of up to {MOST_LOADINGS} loadings, and this one has {count}. "
            "Lower the rank, or thin out the longest mode."
        )
    if polish(fit.problem, fit.model, _PROOF_STEPS).status != Status.CONVERGED:
        raise InputError(
            f"{needs}, and other loadings may fit these data equally well. Lower the rank, "
            "remove slices with few observed entries, or add a constraint."
        )
