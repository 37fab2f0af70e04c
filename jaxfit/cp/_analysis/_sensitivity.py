"""How an optimum moves when it is pushed: what derivatives and standard errors both rest on.

At an optimum the gradient vanishes along every direction that the constraints leave free. A change
in the data or the ridge adds a push to that gradient, and the optimum moves by −K⁻¹ push, where K
is the Hessian of the Lagrangian on those directions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxfit._errors import InputError
from jaxfit._precision import require_float64
from jaxfit.cp._analysis._fitted import Fitted, fitted
from jaxfit.cp._analysis._terms import Terms, column_lengths
from jaxfit.cp._present._result import Result, Verdict
from jaxfit.cp._present._summary import listed
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._kernels import run_newton
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._newton._landscape import Factors

MOST_LOADINGS = 4000  # The Hessian is dense: 128 MB at this size.
_PROOF_STEPS = 20
_BATCH = 64


class Stiffness(NamedTuple):
    """The Cholesky factor of K, and the projection `along` the free directions."""

    lower: Array
    along: Callable[[Array], Array]

    def move(self, push: Array) -> Array:
        """The change in the stacked factors that cancels `push`."""
        step = cho_solve((self.lower, True), self.along(push).ravel())
        return -self.along(step.reshape(push.shape))


def stiffness(problem: Problem, model: Model) -> Stiffness:
    """K includes the solver's stiffness against rescaling a term's columns, which fixes scale."""
    local = Factors(problem).local(model, problem.value(model))
    face = local.region.first_face(local.gradient)

    def along(step: Array) -> Array:
        return local.region.project(face, step)

    def whole(step: Array) -> Array:
        """K on the free directions, and anything positive on the others."""
        free = along(step)
        held = local.scale * (step - free)
        bend = local.region.curvature(face, local.gradient, free)
        return along(local.hessian(free) + bend - held) + held

    return Stiffness(jnp.linalg.cholesky(dense(whole, local.gradient.shape)), along)


def dense(operator: Callable[[Array], Array], shape: tuple[int, ...]) -> Array:
    """The matrix of a symmetric operator on arrays of this shape."""
    return by_rows(operator, jnp.eye(shape[0] * shape[1]), shape)


def by_rows(operator: Callable[[Array], Array], rows: Array, shape: tuple[int, ...]) -> Array:
    """`operator` on each row, in batches that keep its temporaries small and compile once."""
    padded = jnp.pad(rows, ((0, -len(rows) % _BATCH), (0, 0)))
    images = lax.map(lambda row: operator(row.reshape(shape)).ravel(), padded, batch_size=_BATCH)
    return images[: len(rows)]


def unit_terms(model: Model) -> Terms:
    """The terms' sizes, and their unit columns."""
    return Terms(
        model.sizes, tuple(f / jnp.linalg.norm(f, axis=0, keepdims=True) for f in model.factors)
    )


def weight_units(fit: Fitted) -> np.ndarray:
    """Each term's weight over its size. Fixed factors keep their given lengths."""
    units = np.full(fit.result.rank, fit.data.norm)
    for n in fit.result.options.fixed:
        units /= column_lengths(fit.result.factors[n])
    return units


def isolated_optimum(x: Any, result: Result, call: str) -> Fitted:
    """Refuses unless Newton's method proves a strict minimum, where K is positive definite."""
    require_float64(call)
    fit, needs = fitted(x, result), f"{call} needs a unique optimum"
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
    if run_newton(fit.problem, fit.model, _PROOF_STEPS).status != Status.CONVERGED:
        raise InputError(
            f"{needs}, and other loadings may fit these data equally well. Lower the rank, "
            "remove slices with few observed entries, or add a constraint."
        )
    return fit
