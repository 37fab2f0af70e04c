"""The objective, once each subject's visits have been replaced by a row for each spline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._families.dense._courses._hessian import CoursesHessian, Roles
from jaxfit.cp._families.dense._projected import leading_components
from jaxfit.cp._problem._compress import Subspace
from jaxfit.cp._problem._contract import Pairs, Rows, pair_contractions
from jaxfit.cp._problem._hessian import Expansion
from jaxfit.cp._problem._kernel import Kernel, crop, padded_rank
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._objective import gradient_of
from jaxfit.cp._problem._observations import Bases, Costs, Observations, RowQuadratics
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._threads import one_blas_thread

# Starts are screened on so many components for each term, if there are twice as many features.
_COMPONENTS, _LEAST_SAVING = 4, 2

# The data, contracted with each term's loadings on the features.
Memo = Float[Array, "rank subjects splines"]


class _Parts(NamedTuple):
    """Transposed factors, with each subject's own view of the `curves`."""

    scores: Float[Array, "rank subjects"]
    curves: Float[Array, "rank subjects splines"]
    loadings: Float[Array, "rank features"]

    @property
    def design(self) -> Float[Array, "rank subjects splines"]:
        return self.scores[:, :, None] * self.curves


class Courses(Observations):
    """`rest` + Σᵢ ‖Yᵢ − Sᵢ Θ diag(aᵢ) Cᵀ‖², over the subjects i.

    Attributes:
        y: Each Yᵢ.
        roots: Each Sᵢ, the square root of BᵀB over that subject's visits.
        rest: The sum of the squares that no curve can reach.
        isometric: Whether each Sᵢ is the identity.
        features: How many there are, without the padding.
    """

    y: Float[Array, "subjects splines features"]
    roots: Float[Array, "subjects splines splines"]
    rest: Scalar
    roles: Roles = eqx.field(static=True)
    isometric: bool = eqx.field(static=True)
    features: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.roles.by_mode(*self.y.shape)

    @property
    def size(self) -> int:
        return self.y.size

    @property
    def is_complete(self) -> bool:
        return self.isometric  # As for `Smoothed`.

    @property
    def is_entrywise(self) -> bool:
        return True

    @property
    def bases(self) -> Bases:
        """Each row of each Sᵢ counts as a level."""
        return {self.roles.splines: self.roots.reshape(-1, self.roots.shape[-1])}

    def costs(self, loss: Loss) -> Costs:
        return Costs(cheap_sweeps=True, threads=not self.is_large, specialises=True)

    def total(self, loss: Loss, model: Model) -> Scalar:
        return self.rest + jnp.sum(self.misses(model) ** 2)

    def misses(self, model: Model) -> Float[Array, "subjects splines features"]:
        parts = self._parts([factor.T for factor in model.factors])
        return jnp.tensordot(parts.design, parts.loadings, (0, 0)) - self.y

    def expansion(self, problem: Problem, model: Model) -> Expansion:
        gradient, slopes = _by_courses(self, problem.loss, problem.ridge, model)
        hessian = CoursesHessian(model, self.roles, self.roots, slopes, problem.ridge)
        return Expansion(crop(gradient, model), hessian)

    def screening_subspace(self, problem: Problem, rank: int) -> Subspace | None:
        """On the leading components of the features, unless a constraint needs their levels."""
        features, count = self.roles.features, _COMPONENTS * padded_rank(rank)
        count = min(count, self.size // self.shape[features])
        kind = problem.constraints.kinds[features]
        if not kind.movable or kind.floor == 0 or self.features < _LEAST_SAVING * count:
            return None
        rows = np.asarray(self.y)[:, :, : self.features].reshape(-1, self.features)
        with one_blas_thread():
            basis, _ = leading_components(rows.T, None, None, count)
            y = (rows @ basis.T).reshape(*self.y.shape[:2], -1)
        rest = np.float64(problem.energy - np.vdot(y, y))
        small = replace(self, y=jax.device_put(y), rest=jax.device_put(rest), features=count)
        bases = self.roles.by_mode(None, None, basis.T)
        return Subspace(replace(problem, observations=small), bases)

    def in_best_order(self) -> tuple[Int[np.ndarray, " modes"], "Courses"]:
        """With the features first, two passes over the data serve every mode."""
        subjects, splines, features = self.roles
        return np.array([features, subjects, splines]), replace(self, roles=Roles(1, 2, 0))

    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: Memo
    ) -> tuple[RowQuadratics, Memo]:
        parts = self._parts(rows)
        scores, curves, loadings = parts
        if mode == self.roles.features:
            design = parts.design.reshape(len(scores), -1)
            rhs = design @ self.y.reshape(-1, self.y.shape[-1])
            return RowQuadratics((design @ design.T)[:, :, None], rhs), memo
        if mode in (0, self.roles.features + 1):  # The loadings have moved since this was made.
            memo = jnp.tensordot(loadings, self.y, (1, 2))
        of_features = (loadings @ loadings.T)[:, :, None]
        if mode == self.roles.subjects:
            gram = jnp.sum(curves[:, None] * curves[None], axis=-1) * of_features
            return RowQuadratics(gram, jnp.sum(memo * curves, axis=-1)), memo
        by_row = jnp.repeat(scores, self.y.shape[1], axis=1)
        gram = by_row[:, None] * by_row[None] * of_features
        return RowQuadratics(gram, memo.reshape(by_row.shape) * by_row), memo

    def first_memo(self, rank: int) -> Memo:
        return jnp.zeros((rank, *self.y.shape[:2]))

    def _parts(self, rows: Sequence[Rows]) -> _Parts:
        scores, coefficients, loadings = (rows[n] for n in self.roles)
        return _Parts(scores, jnp.tensordot(coefficients, self.roots, (1, 2)), loadings)


@Kernel
def _by_courses(courses: Courses, loss: Loss, ridge: Scalar, model: Model) -> tuple[Model, Pairs]:
    """The gradient, and the slopes contracted down to pairs of roles."""
    slopes = 2 * courses.roots @ courses.misses(model)
    rows = [model.factors[n].T for n in courses.roles]
    return gradient_of(courses, loss, ridge, model), pair_contractions(slopes, rows)
