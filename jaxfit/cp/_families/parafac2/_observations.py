"""Slices whose rows do not correspond, as observations of PARAFAC2's inner tensor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Factor, Scalar, Stacked
from jaxfit.cp._families.parafac2._few_columns import few_columns, has_few_columns
from jaxfit.cp._families.parafac2._gaps import Each, Entries, Inner, filled
from jaxfit.cp._families.parafac2._gauge import ROWS, SLICES, rotations, standard_form
from jaxfit.cp._families.parafac2._hessian import Survey, expand_ragged
from jaxfit.cp._families.parafac2._jacobi import quick_polar
from jaxfit.cp._families.parafac2._polar import Tall, polar, singular
from jaxfit.cp._families.parafac2._principal import principal_slices
from jaxfit.cp._problem._compress import Compressed, Subspace
from jaxfit.cp._problem._contract import Rows, for_mode
from jaxfit.cp._problem._hessian import Expansion
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import Costs, Observations, RowQuadratics
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._tolerances import KINK


class Memo(NamedTuple):
    """What a sweep finds at its first mode. The slices come last, for the arithmetic to vectorise.

    Attributes:
        filled: The slices with their gaps filled, if they have any.
        p: The Pₖ.
        contracted: Each Pₖᵀ Xₖ, multiplied by the loadings.
    """

    filled: Entries | None
    p: Float[Array, "inner rows slices"]
    contracted: Float[Array, "rank inner slices"]


class Ragged(Observations):
    """Least squares between each slice and Pₖ Mₖ, at the best Pₖ.

    Attributes:
        x: The slices, with zeros in their gaps and below their last rows.
        observed: Zero in the gaps and one elsewhere, or None if there are no gaps.
        live: One for each row of F, and then zeros for its padding.
        ranks: The greatest rank that each Xₖ Mₖᵀ can have. Below it lies a kink.
    """

    x: Entries
    observed: Entries | None
    live: Float[Array, " inner"]
    ranks: Int[Array, " slices"]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.x), len(self.live), self.x.shape[2]

    @property
    def size(self) -> int:
        return self.x.size

    @property
    def is_complete(self) -> bool:
        return False  # No entry of the inner tensor is observed, so no theorem on one applies.

    @property
    def has_gaps(self) -> bool:
        return self.observed is not None

    @property
    def has_exact_quadratics(self) -> bool:
        return not self.has_gaps  # The values that fill the gaps add to the constant.

    def costs(self, loss: Loss) -> Costs:
        # With gaps, all the starts of a batch would wait for the slowest projection.
        return Costs(batches=not self.has_gaps)

    def expansion(self, problem: Problem, model: Model) -> Expansion:
        return expand_ragged(self, problem, model)

    def can_precondition(self, problem: Problem, rank: int) -> bool:
        return has_few_columns(problem, rank)

    def compressed(
        self, problem: Problem, factors: Sequence[Factor], model: Model | None = None
    ) -> Compressed:
        return few_columns(self, problem, factors, model or Model(factors))

    def screening_subspace(self, problem: Problem, rank: int) -> Subspace | None:
        return principal_slices(self, problem, rank)

    def symmetries(self, model: Model, scale: Stacked) -> Float[Array, "symmetries rows rank"]:
        return rotations(model, scale)

    def standardised(self, models: Model) -> Model:
        return standard_form(models)

    def total(self, loss: Loss, model: Model) -> Scalar:
        return jnp.sum(_least_misfits(self, self.inner(model)))

    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: Memo
    ) -> tuple[RowQuadratics, Memo]:
        """Direct fitting: each sweep finds the Pₖ, and then fits a CP model to the Pₖᵀ Xₖ.

        Those are never formed. In the subscripts, k is a slice, i one of its rows, j a column,
        a a row of F and r a term.
        """
        scores, f, loadings = rows

        def projected() -> Memo:
            x = self.completed(self.inner(Model(row.T for row in rows)))
            on_loadings = jnp.einsum("rj,kij->rik", loadings, x)
            weights = (f * self.live[None])[:, :, None] * scores[:, None]
            crossed = jnp.sum(weights[:, :, None] * on_loadings[:, None], axis=0)
            p = quick_polar(crossed.T).T * self.live[:, None, None]
            both = jnp.sum(p[None] * on_loadings[:, None], axis=2)
            return Memo(x if self.has_gaps else None, p, both)

        def contract(n: int) -> tuple[Rows, Memo]:
            if n == SLICES:
                new = projected()
                return jnp.sum(new.contracted * f[:, :, None], axis=1), new
            if n == ROWS:
                return jnp.sum(memo.contracted * scores[:, None], axis=2), memo
            profiles = jnp.einsum("ra,aik->rik", f, memo.p) * scores[:, None]
            x = self.x if memo.filled is None else memo.filled
            return jnp.einsum("rik,kij->rj", profiles, x), memo

        rhs, after = for_mode(mode, self.shape, contract)
        grams = (jnp.where(n == mode, 1, row @ row.T) for n, row in enumerate(rows))
        return RowQuadratics(math.prod(grams)[:, :, None], rhs), after  # type: ignore

    def first_memo(self, rank: int) -> Memo:
        (slices, rows, _), inner = self.x.shape, len(self.live)
        filled = self.x if self.has_gaps else None
        return Memo(filled, jnp.zeros((inner, rows, slices)), jnp.zeros((rank, inner, slices)))

    def inner(self, model: Model) -> Inner:
        return model.reconstruct() * self.live[None, :, None]

    def completed(self, m: Inner) -> Entries:
        """The slices with their gaps filled."""
        return self.x if self.observed is None else filled(self.x, self.observed, m)[0]

    def projections(self, m: Inner) -> Tall:
        """The best Pₖ."""
        return polar(self.completed(m) @ m.mT)

    def misfits(self, m: Inner, p: Tall) -> Each:
        """‖Xₖ‖² − 2 ‖Xₖ Mₖᵀ‖∗ + ‖Mₖ‖² at the best Pₖ, as squares that keep a good fit's digits."""
        residual = self.x - p @ m
        residual = residual if self.observed is None else residual * self.observed
        unmatched = m - p.mT @ p @ m  # Zero, unless a singular value is.
        return jnp.sum(residual**2, axis=(1, 2)) + jnp.sum(unmatched**2, axis=(1, 2))

    def survey(self, m: Inner) -> Survey:
        x, proved = self.x, jnp.ones(len(m), bool)
        if self.observed is not None:
            x, proved = filled(x, self.observed, m)
            proved |= jnp.all(self.observed == 1, axis=(1, 2))
        u, values, v = parts = singular(x @ m.mT)
        along = u.mT @ x
        # A change of Mₖ by its own norm changes each singular value by this much at most.
        reach = jnp.linalg.norm(along, axis=2) * jnp.linalg.norm(m, axis=(1, 2))[:, None]
        clear = jnp.sum(values > KINK * reach, axis=1)
        misfits = self.misfits(m, u @ v.mT)
        completed = None if self.observed is None else x
        return Survey(completed, parts, along, misfits, proved, clear, self.ranks)


@jax.custom_jvp
def _least_misfits(slices: Ragged, m: Inner) -> Each:
    return slices.misfits(m, slices.projections(m))


@_least_misfits.defjvp
def _envelope(primals: tuple[Ragged, Inner], tangents: tuple[Ragged, Inner]) -> tuple[Each, Each]:
    """The Pₖ are at a minimum, so their motion does not count in the first derivative.

    It does in the second, and `stop_gradient` would lose it there.
    """
    slices, m = primals
    p = slices.projections(m)
    return jax.jvp(lambda m: slices.misfits(m, p), (m,), (tangents[1],))
