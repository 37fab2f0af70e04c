"""The data with one mode projected onto its leading components, for screening under any constraint.

Only the data are compressed. The models keep all their levels, so non-negativity keeps its meaning:
a sweep compresses that mode's factor on the way in, and expands its right-hand side on the way out.
It needs weights that are constant along the mode. Nothing is concluded here.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._problem._compress import Subspace
from jaxfit.cp._problem._contract import (
    Cells,
    Rows,
    Tree,
    empty_tree,
    mttkrp_in_turn,
    pair_products,
    product_except,
    summed_like,
    symmetric,
)
from jaxfit.cp._problem._kernel import LEAST_RANK
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import Costs, Observations, RowQuadratics
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._threads import one_blas_thread

_COMPONENTS = 2  # For each term.
_LEAST_SAVING = 2  # The mode must be so many times as long as its components are many.
_LEAST_WORK = 1 << 19  # Entries times rank. Below it the compilation costs more than is saved.
# Gaps that the other levels do not share are filled in, if they are no more than this share of the
# mode's entries, and of any one level's.
_MOST_FILLED, _MOST_FILLED_IN_A_LEVEL = 0.25, 0.5
# Past this share of the squares, guesses can turn the order of the starts around.
_MOST_GUESSED = 0.01
_POWER_STEPS, _FILLING_STEPS = 3, 10

Unfolded = Float[np.ndarray, "levels cells"]


class Projected(Observations):
    """The tensor is `core`, multiplied `along` one mode by `basis`.

    `weights` has length 1 in that mode, or is None for complete data. The core is already
    multiplied by them, and `energy` is the weighted sum of squares before the projection.
    """

    core: Cells
    basis: Float[Array, "components levels"]
    weights: Cells | None
    energy: Scalar
    along: int = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(self.core.shape)
        shape[self.along] = self.basis.shape[1]
        return tuple(shape)

    @property
    def size(self) -> int:
        return self.core.size

    @property
    def is_complete(self) -> bool:
        return self.weights is None

    def costs(self, loss: Loss) -> Costs:
        return Costs(cheap_sweeps=True, threads=not self.is_large, specialises=True)

    def total(self, loss: Loss, model: Model) -> Scalar:
        rows = [factor.T for factor in model.factors]
        (gram, rhs), _ = self.normal_equations(rows, 0, self.first_memo(model.rank))
        return self.energy + jnp.sum(rows[0] * (jnp.sum(gram * rows[0][None], axis=1) - 2 * rhs))

    def in_best_order(self) -> tuple[Int[np.ndarray, " modes"], "Projected"]:
        """With the projected mode first, and the longest of the others last."""
        lengths = np.array(self.shape)
        lengths[self.along] = 0
        order = np.argsort(lengths, kind="stable")
        core, weights = jax.tree.map(lambda a: a.transpose(order), (self.core, self.weights))
        # The barrier keeps XLA from folding the copy back into every product.
        core, weights = jax.lax.optimization_barrier((core, weights))
        return order, replace(self, core=core, weights=weights, along=0)

    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: list[Tree]
    ) -> tuple[RowQuadratics, list[Tree]]:
        """The mode is never traced, since the sweep `specialises`."""
        inner = [row @ self.basis.T if n == self.along else row for n, row in enumerate(rows)]
        rhs, tree = mttkrp_in_turn(self.core, inner, mode, memo[0])
        rhs = rhs @ self.basis if mode == self.along else rhs
        if self.weights is None:
            gram = product_except([row @ row.T for row in rows], mode)
            return RowQuadratics(gram[:, :, None], rhs), [tree]
        products = summed_like(self.weights, [pair_products(row) for row in rows])
        packed, weights_tree = mttkrp_in_turn(self.weights, products, mode, memo[1])
        return RowQuadratics(symmetric(packed, len(rhs)), rhs), [tree, weights_tree]

    def first_memo(self, rank: int) -> list[Tree]:
        if self.weights is None:
            return [empty_tree(self.core, rank)]
        return [empty_tree(self.core, rank), empty_tree(self.weights, rank * (rank + 1) // 2)]


class Unfolding(NamedTuple):
    """The data `x` and their `weights`, with a row for each level `along` one mode.

    The weights may be one row for all. `folded` makes a tensor again of any such rows.
    """

    along: int
    x: Unfolded
    weights: Unfolded | None
    folded: Callable[[Unfolded], Cells]


def worth_projecting(problem: Problem, rank: int) -> list[int]:
    """The modes whose projection would save time, from the longest down."""
    shape = problem.observations.shape
    if not problem.is_squares or problem.observations.size * rank < _LEAST_WORK:
        return []
    least = _LEAST_SAVING * _components(rank)
    return sorted((n for n, levels in enumerate(shape) if levels >= least), key=lambda n: -shape[n])


def projected(problem: Problem, rank: int, unfoldings: Iterable[Unfolding]) -> Subspace | None:
    """Along the first of the modes that need the least filling in. None if all need too much."""
    best: tuple[Unfolding, _Gaps] | None = None
    for unfolding in unfoldings:
        gaps = _own_gaps(unfolding)
        if gaps is not None and (best is None or gaps.share < best[1].share):
            best = unfolding, gaps
        if gaps is not None and not gaps.share:
            break
    if best is None:
        return None
    (along, x, _, folded), own = best

    with one_blas_thread():
        basis, x = leading_components(x, own.weights, own.where, _components(rank))
        core = basis @ x
    weights, squares = None, np.einsum("lc,lc->c", x, x)
    if own.where is not None and _guessed(x, own.where, basis) > _MOST_GUESSED * squares.sum():
        return None
    if own.weights is not None:
        # The entries that were filled in count too, so the weights fall to keep the values' scale.
        row = own.weights * (1 - own.share)
        core, weights, squares = core * row, folded(row), squares * row
    energy = np.sum(squares)
    small = Projected(*jax.device_put((folded(core), basis, weights, energy)), along=along)
    return Subspace(replace(problem, observations=small, energy=energy), bases=None)


def _guessed(
    x: Unfolded, gaps: Bool[np.ndarray, "levels cells"], basis: Float[np.ndarray, "count levels"]
) -> float:
    """The squares at stake in the entries that are still much as they were first filled in.

    A step of filling in keeps as much of an entry as its level has leverage. So an outlying sample,
    which has a component to itself, learns nothing from the others.
    """
    leverages = np.sum(basis**2, axis=0)
    filled = np.einsum("lc,lc,lc->l", x, x, gaps)
    # The guess or the truth may be the larger, and the truth is like the level's other entries.
    typical = np.einsum("lc,lc->l", x, x) * np.mean(gaps, axis=1)
    return float(leverages**_FILLING_STEPS @ np.maximum(filled, typical))


def _components(rank: int) -> int:
    return _COMPONENTS * max(rank, LEAST_RANK)


class _Gaps(NamedTuple):
    """The `weights` that all levels share, and `where` and in what `share` a level lacks them."""

    weights: Float[np.ndarray, "1 cells"] | None
    where: Bool[np.ndarray, "levels cells"] | None = None
    share: float = 0.0


def _own_gaps(unfolding: Unfolding) -> _Gaps | None:
    """None if they are too many, or if the weights differ between levels in some other way."""
    weights = unfolding.weights
    if weights is None or len(weights) == 1:
        return _Gaps(weights)
    shared, seen = weights.max(axis=0, keepdims=True), weights > 0
    if np.any(seen & (weights != shared)):
        return None
    present = np.count_nonzero(seen, axis=1) > 0
    where = present[:, None] & (shared > 0) & ~seen
    shares = np.count_nonzero(where, axis=1)[present] / np.count_nonzero(shared)
    if shares.mean() > _MOST_FILLED or shares.max() > _MOST_FILLED_IN_A_LEVEL:
        return None
    return _Gaps(shared, where if shares.any() else None, float(shares.mean()))


def leading_components(
    x: Unfolded, weights: Unfolded | None, gaps: Bool[np.ndarray, "levels cells"] | None, count: int
) -> tuple[Float[np.ndarray, "count levels"], Unfolded]:
    """By the power method, and `x` with its `gaps` filled in from those components as it goes."""
    if gaps is not None:
        means = x.sum(axis=0) / np.maximum(np.count_nonzero(x, axis=0), 1)
        x = np.where(gaps, means, x)
    basis = np.random.default_rng(0).standard_normal((count, len(x)))
    for step in range(_POWER_STEPS if gaps is None else _FILLING_STEPS):
        core = basis @ x
        if gaps is not None and step:
            np.copyto(x, basis.T @ core, where=gaps)
        basis = np.linalg.qr(x @ (core if weights is None else core * weights).T).Q.T
    # QR leaves rounding error in the rows of a missing slice, whose loadings must stay zero.
    return basis * x.any(axis=1), x
