"""Several views, each the observations of a CP model of its own modes."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Scalar, Stacked
from jaxfit.cp._families.coupled._hessian import expand_views
from jaxfit.cp._families.coupled._matrices import mixings, principal_axes
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._problem._autodiff import can_hold_pairs
from jaxfit.cp._problem._contract import Rows, for_mode
from jaxfit.cp._problem._hessian import Expansion
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import Costs, Observations, RowQuadratics
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views


class Joint(Observations):
    """The sum of the views' objectives. Each view's weight is in its entries already.

    Attributes:
        parts: Each view's observations, with its modes in rising order.
        rotates: Whether any mixing of the terms fits as well, as it does for free matrices.
    """

    parts: tuple[Dense, ...]
    reading: Views = eqx.field(static=True)
    rotates: bool = eqx.field(static=True, default=False)

    @property
    def views(self) -> Views:
        return self.reading

    @property
    def shape(self) -> tuple[int, ...]:
        pairs = zip(self.views.reads, self.parts, strict=True)
        lengths = {n: part.shape[axis] for read, part in pairs for axis, n in enumerate(read)}
        return tuple(lengths[n] for n in sorted(lengths))

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def is_complete(self) -> bool:
        return False  # The views are not one tensor, so no theorem on one applies.

    @property
    def is_entrywise(self) -> bool:
        return True

    def costs(self, loss: Loss) -> Costs:
        return Costs(cheap_sweeps=True, threads=not self.is_large)

    def total(self, loss: Loss, model: Model) -> Scalar:
        pairs = zip(self.parts, self.views.parts(model), strict=True)
        return sum(part.total(loss, own) for part, own in pairs)

    def expansion(self, problem: Problem, model: Model) -> Expansion | None:
        tensors = [own for own in self.views.parts(model) if len(own.shape) > 2]
        fits = all(can_hold_pairs(problem, own, model.rank**2) for own in tensors)
        return expand_views(problem, model) if fits else None

    def symmetries(self, model: Model, scale: Stacked) -> Float[Array, "symmetries rows rank"]:
        is_charted = len(model.shape) > self.views.modes  # There the columns are not terms.
        return (
            mixings(model, scale)
            if self.rotates and not is_charted
            else np.zeros((0, *scale.shape))
        )

    def standardised(self, models: Model) -> Model:
        return principal_axes(models) if self.rotates else models

    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: list[Any]
    ) -> tuple[RowQuadratics, list[Any]]:
        # Complete views give one Gram matrix for all levels, which is then inverted once.
        is_shared = all(part.is_complete for part in self.parts)

        def contract(n: int) -> tuple[list[Array], tuple[list[Array], list[Any]]]:
            gram, rhs, memos = 0, 0, list(memo)
            for v, (read, part) in enumerate(zip(self.views.reads, self.parts, strict=True)):
                if n in read:
                    own_rows = [rows[m] for m in read]
                    own, memos[v] = part.normal_equations(own_rows, read.index(n), memo[v])
                    gram, rhs = gram + own.gram, rhs + own.rhs
            if is_shared:
                return [rhs], ([gram], memos)
            return [rhs, jnp.broadcast_to(gram, (len(rows[n]), *rows[n].shape))], ([], memos)

        (rhs, *by_level), (shared, memo) = for_mode(mode, self.shape, contract)
        return RowQuadratics((by_level or shared)[0], rhs), memo

    def first_memo(self, rank: int) -> list[Any]:
        return [part.first_memo(rank) for part in self.parts]
