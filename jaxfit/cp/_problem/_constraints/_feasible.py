"""The constraints as the solvers use them: the set of models that are allowed."""

import math
from collections.abc import Sequence
from dataclasses import field, replace
from functools import cache, partial
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Factor, Scalar, namespace, nonzero, pytree, switch
from jaxfit.cp._problem._constraints._asked import Constraints
from jaxfit.cp._problem._constraints._fixed import Fixed
from jaxfit.cp._problem._constraints._kind import Kind
from jaxfit.cp._problem._constraints._nonnegative import NonNegative
from jaxfit.cp._problem._constraints._orthogonal import Orthogonal
from jaxfit.cp._problem._metric import Metric
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._problem._views import Views
from jaxfit.cp._tolerances import LEAST_INDEPENDENCE

# Each kind, under the field of `Constraints` that names its modes.
KINDS: dict[str, Kind] = {
    "free": Kind(),
    "nonnegative": NonNegative(),
    "orthogonal": Orthogonal(),
    "fixed": Fixed(),
}
_IN_ORDER = tuple(KINDS.values())


@pytree
class FeasibleSet:
    """Each mode's position in `KINDS`, and the largest norm that a term may have, if any.

    The `codes` are an array, so one compilation of ALS serves every choice of constraints. Where
    they are known while tracing, as in `solve`, only the kinds in use are compiled.
    """

    codes: Int[Array, " modes"]
    bound: Scalar | None
    views: Views = field(metadata={"static": True})
    metric: Metric = field(default_factory=Metric)

    @classmethod
    def of(cls, asked: Constraints, views: Views) -> "FeasibleSet":
        codes = np.zeros(views.modes, np.int32)
        for code, name in enumerate(KINDS):
            if (named := getattr(asked, name, None)) is not None:
                codes[np.array(named, int)] = code
        return cls(codes, asked.bound, views)

    @property
    def kinds(self) -> list[Kind]:
        return [_IN_ORDER[code] for code in self.codes]

    @property
    def nonnegative(self) -> tuple[int, ...]:
        return tuple(n for n, kind in enumerate(self.kinds) if kind.floor == 0)

    @property
    def fixed(self) -> tuple[int, ...]:
        return tuple(n for n, kind in enumerate(self.kinds) if not kind.movable)

    def each(self, attribute: str) -> Any:
        """An attribute of each mode's kind, as an array. The codes may be traced."""
        return namespace(self.codes).asarray(_table(attribute))[self.codes]

    def signed(self) -> "FeasibleSet":
        """The same set, with its non-negative modes free."""
        return replace(self, codes=self.codes * (self.each("floor") < 0))

    def project(self, model: Model) -> Model:
        """A nearby model that satisfies the constraints. A model that does is left as it is."""
        model = Model(self._shaped(model.factors))
        if self.bound is None:
            return model
        sizes = self.views.sizes(self.metric.measured(model))
        excess = namespace(model.factors[0]).maximum(sizes / self.bound, 1)
        if self.views.are_several:  # Only the first mode is sure to shrink all parts alike.
            return Model([model.factors[0] / excess[None], *model.factors[1:]])
        shares = namespace(excess).where(
            self.each("movable")[:, None], self._root(1 / excess)[None], 1
        )
        return _scaled(model.factors, shares)

    def retract(self, model: Model, dead: Scalar | float = 0.0) -> Model:
        """`project`, balance the columns, and set to zero the parts no larger than `dead`."""
        factors = self._shaped(model.factors)
        measured = self.metric.measured(Model(factors)).factors
        norms = namespace(factors[0]).stack([(f**2).sum(axis=0) for f in measured]) ** 0.5
        live_parts = self.views.products(norms) > dead
        is_read = (self.views.incidence[:, :, None] & live_parts[:, None]).any(axis=0)
        alive = is_read | ~self.each("movable")[:, None]
        return _scaled(factors, self.balancing(norms) * alive)

    def balancing(
        self, norms: Float[Array, "modes rank"], least: Scalar | float = 0.0
    ) -> Float[Array, "modes rank"]:
        """The multiples that give each term's movable columns equal `norms`: the least penalty.

        A term that is not zero ends no smaller than `least`, and no larger than the bound.
        """
        if self.views.are_several:
            return self._balancing_parts(norms, least)
        xp, movable = namespace(norms), self.each("movable")[:, None]
        size, movable_part = xp.prod(norms, axis=0), xp.prod(xp.where(movable, norms, 1), axis=0)
        target = self._root(movable_part * xp.clip(size, least, self.bound) / nonzero(size))
        return xp.where(movable, target[None] / nonzero(norms), 1)

    def _balancing_parts(
        self, norms: Float[Array, "modes rank"], least: Scalar | float
    ) -> Float[Array, "modes rank"]:
        """In several views, where no mode is fixed. Each part is kept alive on its own."""
        xp, parts = namespace(norms), self.views.products(norms)
        if self.bound is not None:
            parts = parts / xp.maximum((parts**2).sum(axis=0, keepdims=True) ** 0.5 / self.bound, 1)
        parts = xp.where(parts > 0, xp.maximum(parts, least), 0)
        return self.views.balanced_lengths(parts, norms) / nonzero(norms)

    def rules_out_cancelling(self, model: Model) -> bool:
        """Whether the terms of every allowed model have sizes bounded by the size of their sum.

        So they do if no two terms can have a negative cosine. They also do if the cosines that
        are known form a positive definite matrix: by Schur's product theorem the other modes
        cannot lower its least eigenvalue.
        """
        modes = list(zip(self.kinds, unit_columns(model.factors), strict=True))
        return all(_cannot_cancel([modes[n] for n in read]) for read in self.views.reads)

    def _shaped(self, factors: Sequence[Factor]) -> list[Factor]:
        return [
            switch(self.codes[n], [partial(kind.project, factor) for kind in _IN_ORDER])
            for n, factor in enumerate(factors)
        ]

    def _root(self, product: Float[Array, " rank"]) -> Float[Array, " rank"]:
        """Each movable mode's equal share of a product."""
        return product ** (1 / self.each("movable").sum()).astype(product.dtype)


def _cannot_cancel(modes: Sequence[tuple[Kind, Factor]]) -> bool:
    """In one view, whose modes have these kinds and unit columns."""
    if all(kind.is_acute(units) for kind, units in modes):
        return True
    known = [c for kind, units in modes if (c := kind.known_cosines(units)) is not None]
    return bool(known) and np.linalg.eigvalsh(math.prod(known))[0] > LEAST_INDEPENDENCE


@cache
def _table(attribute: str) -> np.ndarray:
    return np.array([getattr(kind, attribute) for kind in _IN_ORDER])


def _scaled(factors: Sequence[Factor], by: Float[Array, "modes rank"]) -> Model:
    return Model(factor * by[n][None] for n, factor in enumerate(factors))
