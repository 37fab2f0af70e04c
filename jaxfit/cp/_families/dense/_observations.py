"""Observations held as a full array: complete, masked or weighted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Factor, Scalar, nonzero, on_host
from jaxfit.cp._families.dense._complete import expand_complete
from jaxfit.cp._families.dense._difference import Differences, expand_by_difference
from jaxfit.cp._families.dense._principal import principal_core
from jaxfit.cp._families.dense._projected import Unfolding, projected, worth_projecting
from jaxfit.cp._families.dense._tucker import onto_columns
from jaxfit.cp._problem._autodiff import can_hold_pairs, expand_by_entries
from jaxfit.cp._problem._compress import Compressed, Subspace, can_compress
from jaxfit.cp._problem._contract import (
    Cells,
    Pairs,
    Rows,
    Tree,
    core,
    empty_tree,
    for_mode,
    mttkrp,
    mttkrp_in_turn,
    outer,
    pair_contractions,
    pair_products,
    product_except,
    slice_sums,
    summed_like,
    symmetric,
    tree_cost,
)
from jaxfit.cp._problem._hessian import Expansion
from jaxfit.cp._problem._kernel import TINY, TINY_UNDER_A_LOSS
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._losses._deviance import unscaled
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import (
    LARGE,
    Costs,
    EntryObservations,
    HostCells,
    RowQuadratics,
    entry_derivatives,
)
from jaxfit.cp._problem._problem import Problem

# Where a loss has little curvature, a row's quadratic asks no entry to move by more than this many
# times the model's root mean square.
_REACH = 3
_IN_CACHE = 1 << 16
_WORTH_A_COPY = 500  # Numbers saved for each term in a sweep.


class Dense(EntryObservations):
    """`weights` is None for complete data, and `x` is zero wherever a weight is.

    Under least squares, `weights` has length 1 in each mode along which it is constant, as a mask
    of scatter is along the samples. The Gram matrices then take no pass over the data.

    `binary` says that each weight is known to be 0 or 1, which spares a product.
    """

    x: Cells
    weights: Cells | None = None
    binary: bool = eqx.field(static=True, default=False)
    slab: int = eqx.field(static=True, default=LARGE)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.shape

    @property
    def size(self) -> int:
        return self.x.size

    @property
    def is_complete(self) -> bool:
        return self.weights is None

    @property
    def is_large(self) -> bool:
        return self.size > self.slab

    def costs(self, loss: Loss) -> Costs:
        # Reweighted, the sweeps of binary data are hundreds of cheap ones, mostly exponentials.
        is_logistic = loss.has_majorant and unscaled(loss).linked
        return Costs(
            short_loops=is_logistic and self.size <= _IN_CACHE,
            specialises=is_logistic,
            cheap_sweeps=loss.least_squares or loss.has_majorant,
            largest_core=self.size / 8 if self.is_large and self.is_complete else 0,
            threads=not self.is_large,
            # Under another loss the time goes on each entry's own arithmetic, which is not shared.
            batches=loss.least_squares or self.size <= TINY_UNDER_A_LOSS,
        )

    def expansion(self, problem: Problem, model: Model) -> Expansion | None:
        if not (problem.is_squares and can_hold_pairs(problem, model, model.rank)):
            return None
        if self.weights is not None and self.weights.size == self.size:
            return None
        is_worth_it = self.size > TINY and on_host(model.factors[0])
        if is_worth_it and (quick := expand_by_difference(problem, model)) is not None:
            return quick
        if self.weights is None:
            return expand_complete(problem, model)
        return expand_by_entries(problem, model)  # Its curvatures are as small as the weights.

    def can_precondition(self, problem: Problem, rank: int) -> bool:
        return can_compress(problem, rank)

    def compressed(
        self, problem: Problem, factors: Sequence[Factor], model: Model | None = None
    ) -> Compressed:
        return onto_columns(problem, factors, Dense)

    def screening_subspace(self, problem: Problem, rank: int) -> Subspace | None:
        if self.mesh is not None:
            return principal_core(problem, rank)
        return principal_core(problem, rank) or projected(
            problem, rank, self._unfoldings(worth_projecting(problem, rank))
        )

    def cells(self, shape: Sequence[int]) -> HostCells:
        inner = tuple(map(slice, shape))

        def reweighted(weights: np.ndarray) -> Dense:
            padded = np.zeros(self.shape)
            padded[inner] = weights
            place = None if self.mesh is None else self.x.sharding
            return replace(self, weights=jax.device_put(padded, place))

        weights = np.broadcast_to(1.0 if self.weights is None else self.weights, self.shape)
        return HostCells(np.asarray(self.x)[inner], weights[inner], reweighted)

    def holding(self, x: Float[np.ndarray, "*levels"]) -> "Dense":
        """With other entries under the same weights. `x` has the user's shape."""
        padding = [(0, padded - own) for padded, own in zip(self.shape, x.shape, strict=True)]
        return replace(self, x=jax.device_put(np.pad(x, padding)))

    def in_best_order(self) -> tuple[Int[np.ndarray, " modes"], "Dense"]:
        """With a long mode in the middle, as spectra are, each partial result is large."""
        modes, longest = np.arange(self.x.ndim), np.argmax(self.shape)
        order = np.append(longest, np.delete(modes, longest))
        saved = tree_cost(self.shape) - 2 * tree_cost([self.shape[n] for n in order])
        if saved < _WORTH_A_COPY or self.is_large or self.mesh is not None:
            return modes, self
        # The barrier keeps XLA from folding the copy back into every product.
        return order, lax.optimization_barrier(jax.tree.map(lambda a: a.transpose(order), self))

    def total(self, loss: Loss, model: Model) -> Scalar:
        if self.is_large and self.mesh is None:
            return self._total_by_slabs(loss, model)
        return jnp.sum(self._losses(loss, self._values(model)))

    def slice_totals(self, loss: Loss, model: Model, mode: Array) -> Float[Array, " levels"]:
        losses = self._losses(loss, self._values(model))
        return for_mode(mode, self.shape, lambda n: (self._slice_sums(losses, n), None))[0]

    def row_quadratics(self, loss: Loss, model: Model, mode: Array) -> RowQuadratics:
        m, rows = self._values(model), [factor.T for factor in model.factors]
        slope, curvature = self._derivatives(loss, m)
        if loss.has_majorant:
            weights = loss.majorant(self.x, m) / 2 * (1 if self.weights is None else self.weights)
        else:
            # Over the whole grid, so that it is the same however few of the entries are held.
            squares = jnp.sum(product_except([row @ row.T for row in rows]))
            reach = _REACH * nonzero(jnp.sqrt(jnp.abs(squares) / math.prod(self.shape)))
            weights = jnp.maximum(jnp.abs(curvature), jnp.abs(slope) / reach) / 2
        # Newton's step is a weighted least-squares fit to this working response.
        response, products = weights * m - slope / 2, [pair_products(row) for row in rows]

        def contract(n: int) -> tuple[tuple[Rows, Rows], None]:
            return (self._mttkrp(weights, products, n), self._mttkrp(response, rows, n)), None

        (packed, rhs), _ = for_mode(mode, self.shape, contract)
        return RowQuadratics(symmetric(packed, model.rank), rhs)

    def reweighted(self, loss: Loss, model: Model, boldness: Scalar | float) -> "Dense":
        m = self._values(model)
        slope, own = entry_derivatives(lambda m: loss(self.x, m), m)
        curvature = boldness * own + (1 - boldness) * loss.majorant(self.x, m)
        # Newton's step is a weighted least-squares fit to this working response.
        response, weights = m - slope / curvature, curvature / 2
        if self.weights is not None:
            response, weights = response * (self.weights != 0), weights * self.weights
        return replace(self, x=response, weights=weights, binary=False)

    def split_slopes(self, loss: Loss, model: Model, mode: Array) -> tuple[Rows, Rows]:
        rows, zero = [factor.T for factor in model.factors], jnp.zeros((), self.x.dtype)
        at_zero, _ = entry_derivatives(lambda m: loss(zero, m), zero)
        slope, _ = entry_derivatives(lambda m: loss(self.x, m), self._values(model))
        # A hidden entry holds zero, and so pulls on nothing.
        pull = jnp.where(self.x == 0, 0, at_zero - slope)
        pull = pull if self.weights is None else pull * self.weights

        def contract(n: int) -> tuple[tuple[Rows, Rows], None]:
            if self.weights is None:
                sums = product_except([jnp.sum(row, axis=1, keepdims=True) for row in rows], n)
                push = jnp.broadcast_to(sums, rows[n].shape)
            else:
                push = self._mttkrp(self.weights, rows, n)
            return (at_zero * push, self._mttkrp(pull, rows, n)), None

        return for_mode(mode, self.shape, contract)[0]

    def core(self, bases: Sequence[Factor]) -> Cells:
        return core(self.x, bases)

    def derivative_pairs(self, loss: Loss, model: Model) -> tuple[Pairs, Pairs]:
        rows = [factor.T for factor in model.factors]
        slope, curvature = self._derivatives(loss, self._values(model))
        if loss.least_squares and self.weights is not None:
            curvature = 2 * self.weights  # The same, and as small as the weights are.
        products = [pair_products(row) for row in rows]
        slope = lax.optimization_barrier(slope)  # Or else each contraction would make it anew.
        return self._pairs(slope, rows), self._pairs(curvature, products)

    def pairs_by_difference(self, model: Model) -> Differences:
        """Under least squares."""
        rows = [factor.T for factor in model.factors]
        weights = jnp.ones([1] * len(rows), self.x.dtype) if self.weights is None else self.weights
        curvatures = self._pairs(2 * weights, [pair_products(row) for row in rows])
        return Differences.of(self._pairs(self._weighted, rows), curvatures, rows)

    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: list[Tree]
    ) -> tuple[RowQuadratics, list[Tree]]:
        weighted, products = self._weighted, [pair_products(row) for row in rows]

        def contract(n: int) -> tuple[list[Rows], list[Tree]]:
            rhs, tree = self._mttkrp_in_turn(weighted, rows, n, memo[0])
            if self.weights is None:
                return [rhs], [tree]
            packed, weights_tree = self._mttkrp_in_turn(self.weights, products, n, memo[1])
            if not on_host(mode):  # Every mode must then give a matrix for each level.
                packed = jnp.broadcast_to(packed, (len(packed), self.shape[n]))
            return [rhs, packed], [tree, weights_tree]

        (rhs, *packed), memo = for_mode(mode, self.shape, contract)
        if packed:
            return RowQuadratics(symmetric(packed[0], len(rhs)), rhs), memo
        grams = (jnp.where(n == mode, 1, row @ row.T) for n, row in enumerate(rows))
        return RowQuadratics(math.prod(grams)[:, :, None], rhs), memo  # type: ignore

    def first_memo(self, rank: int) -> list[Tree]:
        if self.weights is None:
            return [self._empty_tree(self.x, rank)]
        pairs = rank * (rank + 1) // 2
        return [self._empty_tree(self.x, rank), self._empty_tree(self.weights, pairs)]

    # All that depends on how the entries are laid out. Each `array` is laid out as `x` is, or as
    # `weights` is.

    def _values(self, model: Model) -> Cells:
        first, *others = model.factors
        if len(first) < len(others[-1]):
            return model.reconstruct()
        # With the longer end on its own, the gradient transposes nothing of the data's size.
        return jnp.tensordot(first, outer([factor.T for factor in others]), 1)

    def _slice_sums(self, array: Cells, n: int) -> Float[Array, " levels"]:
        return slice_sums(array)[n]

    def _mttkrp(self, array: Cells, rows: Sequence[Rows], n: int) -> Rows:
        return mttkrp(array, summed_like(array, rows), n)

    def _mttkrp_in_turn(
        self, array: Cells, rows: Sequence[Rows], n: int, tree: Tree
    ) -> tuple[Rows, Tree]:
        return mttkrp_in_turn(array, summed_like(array, rows), n, tree)

    def _empty_tree(self, array: Cells, rank: int) -> Tree:
        return empty_tree(array, rank)

    def _pairs(self, array: Cells, rows: Sequence[Rows]) -> Pairs:
        return pair_contractions(array, summed_like(array, rows))

    def _unfoldings(self, modes: Sequence[int]) -> Iterator[Unfolding]:
        """Along those of the modes that the weights are constant along, or else along all."""
        if self.weights is not None:
            modes = [n for n in modes if self.weights.shape[n] == 1] or modes
        elif self.is_large:  # A mode in the middle cannot be unfolded without a copy.
            modes = [n for n in modes if n in (0, self.x.ndim - 1)]

        def along(n: int) -> Unfolding:
            cells = tuple(np.delete(self.shape, n))

            def unfolded(array: Cells) -> np.ndarray:
                turned = np.moveaxis(np.asarray(array), n, 0)
                return np.broadcast_to(turned, (len(turned), *cells)).reshape(len(turned), -1)

            def folded(rows: np.ndarray) -> Cells:
                return np.moveaxis(rows.reshape(len(rows), *cells), 0, n)

            weights = None if self.weights is None else unfolded(self.weights)
            return Unfolding(n, unfolded(self.x), weights, folded)

        return map(along, modes)

    @property
    def _weighted(self) -> Cells:
        return self.x if self.weights is None or self.binary else self.x * self.weights

    def _losses(self, loss: Loss, m: Cells) -> Cells:
        if self.weights is None:
            return loss(self.x, m)
        # The inner `where` keeps a loss that is not finite at a hidden entry out of the gradient.
        seen = self.weights != 0
        return jnp.where(seen, self.weights * loss(self.x, jnp.where(seen, m, 1)), 0)

    def _derivatives(self, loss: Loss, m: Cells) -> tuple[Cells, Cells]:
        return entry_derivatives(lambda m: self._losses(loss, m), m)

    def _total_by_slabs(self, loss: Loss, model: Model) -> Scalar:
        levels = len(self.x)
        depth = max(1, self.slab * levels // self.size)

        @jax.checkpoint  # type: ignore  # Or else the gradient would keep every slab's residual.
        def slab_total(model: Model, k: Array) -> Scalar:
            start = jnp.minimum(k * depth, levels - depth)  # The last slab overlaps the one before.
            unseen = start + jnp.arange(depth) >= k * depth
            first, x, weights = jax.tree.map(
                lambda a: lax.dynamic_slice_in_dim(a, start, depth) if len(a) > 1 else a,
                (model.factors[0], self.x, self.weights),
            )
            part, own = replace(self, x=x, weights=weights), Model([first, *model.factors[1:]])
            return jnp.sum(jnp.where(unseen, part.slice_totals(loss, own, 0), 0))

        slabs = jnp.arange(math.ceil(levels / depth))
        return jnp.sum(lax.map(lambda k: slab_total(model, k), slabs))
