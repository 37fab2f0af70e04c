"""Any observations, as a function of the coefficients of their smooth modes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Scalar, Stacked
from jaxfit.cp._problem._contract import Rows
from jaxfit.cp._problem._hessian import Expansion
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._metric import Metric
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import (
    Bases,
    Costs,
    LossObservations,
    Observations,
    RowQuadratics,
)
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views
from jaxfit.cp._smooth._hessian import OnCoefficients
from jaxfit.cp._smooth._splines import Basis
from jaxfit.cp._solvers._newton._expand import expand


class Smoothed(LossObservations):
    """The `inner` observations of a model whose factors are `matrices` times coefficients.

    Attributes:
        matrices: For each smooth mode, its basis, padded with zeros.
        isometric: Whether the levels that have data give coefficients their own lengths.
    """

    inner: Observations
    matrices: dict[int, Float[Array, "levels splines"]]
    isometric: bool = eqx.field(static=True)

    @classmethod
    def of(cls, inner: Observations, bases: Mapping[int, Basis], padded: bool = True) -> "Smoothed":
        """Traced models are never `padded`."""
        matrices = {n: _padded(b, inner.shape[n]) if padded else b.seen for n, b in bases.items()}
        isometric = all(b.observed.all() and not b.nonnegative for b in bases.values())
        return cls(inner, matrices, bool(isometric), mesh=inner.mesh, metric=metric_of(bases))

    @property
    def bases(self) -> Bases:
        return self.matrices

    @property
    def shape(self) -> tuple[int, ...]:
        levels = enumerate(self.inner.shape)
        return tuple(self.bases[n].shape[1] if n in self.bases else own for n, own in levels)

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def is_complete(self) -> bool:
        """The objective is then a constant more than that of the data projected on the bases.

        So what is proved of complete data holds for those, and the constant only makes it stricter.
        """
        return self.isometric and self.inner.is_complete

    @property
    def views(self) -> Views:
        return self.inner.views

    @property
    def is_entrywise(self) -> bool:
        return self.inner.is_entrywise

    @property
    def is_large(self) -> bool:
        return self.inner.is_large

    @property
    def by_difference(self) -> bool:  # type: ignore
        return self.inner.by_difference

    @property
    def has_exact_quadratics(self) -> bool:
        return self.inner.has_exact_quadratics

    def costs(self, loss: Loss) -> Costs:
        return self.inner.costs(loss)._replace(largest_core=0, specialises=True)

    def total(self, loss: Loss, model: Model) -> Scalar:
        return self.inner.total(loss, self.at_levels(model))

    def expansion(self, problem: Problem, model: Model) -> Expansion:
        """The map is linear, so the chain rule has no second term."""
        bases = {n: basis[:, : model.shape[n]] for n, basis in self.bases.items()}
        at_levels = replace(problem.unpenalised(), observations=self.inner)
        gradient, hessian = expand(at_levels, self.at_levels(model))
        slopes = (bases[n].T @ g if n in bases else g for n, g in enumerate(gradient.factors))
        pulls = self.metric.pulls(model).factors
        penalised = (g + 2 * problem.ridge * pull for g, pull in zip(slopes, pulls, strict=True))
        return Expansion(Model(penalised), OnCoefficients(hessian, bases, problem.ridge))

    def symmetries(self, model: Model, scale: Stacked) -> Float[Array, "symmetries rows rank"]:
        return self.inner.symmetries(model, scale)

    def standardised(self, models: Model) -> Model:
        return self.inner.standardised(models)

    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: Any
    ) -> tuple[RowQuadratics, Any]:
        at_levels = self.at_levels(Model(row.T for row in rows))
        return self.inner.normal_equations([f.T for f in at_levels.factors], mode, memo)

    def first_memo(self, rank: int) -> Any:
        return self.inner.first_memo(rank)

    def in_best_order(self) -> tuple[Int[np.ndarray, " modes"], "Smoothed"]:
        order, inner = self.inner.in_best_order()
        matrices = {place: self.bases[n] for place, n in enumerate(order) if n in self.bases}
        return order, replace(self, inner=inner, matrices=matrices)

    def slice_totals(self, loss: Loss, model: Model, mode: Array) -> Float[Array, " levels"]:
        totals = self._entries.slice_totals(loss, self.at_levels(model), mode)
        # Coefficients have no slices of their own, and succeed or fail together.
        count = model.shape[mode]
        return jnp.full(count, jnp.sum(totals) / count) if mode in self.bases else totals

    def row_quadratics(self, loss: Loss, model: Model, mode: Array) -> RowQuadratics:
        return self._entries.row_quadratics(loss, self.at_levels(model), mode)

    def reweighted(self, loss: Loss, model: Model, boldness: Scalar | float) -> "Smoothed | None":
        inner = self._entries.reweighted(loss, self.at_levels(model), boldness)
        return None if inner is None else replace(self, inner=inner)

    def split_slopes(self, loss: Loss, model: Model, mode: Array) -> tuple[Rows, Rows]:
        """Splines are not negative, so both parts keep their signs."""
        push, pull = self._entries.split_slopes(loss, self.at_levels(model), mode)
        if mode in self.bases:
            return push @ self.bases[mode], pull @ self.bases[mode]
        return push, pull

    @property
    def unsmoothed(self) -> Observations:
        return self.inner

    def at_levels(self, model: Model) -> Model:
        return Model(
            self.bases[n][:, : len(factor)] @ factor if n in self.bases else factor
            for n, factor in enumerate(model.factors)
        )

    @property
    def _entries(self) -> LossObservations:
        assert isinstance(self.inner, LossObservations)
        return self.inner


def padded_splines(count: int) -> int:
    """Numbers of splines that are near each other then share their compilations."""
    return count + -count % 8


def metric_of(bases: Mapping[int, Basis]) -> Metric:
    roots = {}
    for n, basis in bases.items():
        if basis.nonnegative:
            _, values, right = np.linalg.svd(basis.values, full_matrices=False)
            spare = padded_splines(basis.count) - basis.count
            roots[n] = np.pad(right.T * values @ right, (0, spare))
    return Metric(roots)


def _padded(basis: Basis, levels: int) -> Float[np.ndarray, "levels splines"]:
    spare = levels - len(basis.seen), padded_splines(basis.count) - basis.count
    return np.pad(basis.seen, [(0, each) for each in spare])
