"""Observations of which most fibres are wholly missing, held as a list of the others.

A fibre is all the levels of one mode, at one cell of the other modes: every feature of one subject
at one visit, say. A pass over the data then takes time in proportion to the visits that were made.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jaxfit.cp._arrays import Array, Scalar, namespace
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._families.dense._projected import Unfolding
from jaxfit.cp._problem._contract import Cells, Pairs, Rows, Tree, mttkrp, reduce_terms
from jaxfit.cp._problem._kernel import padded_count
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import HostCells

# Looking a fibre up costs as much as a few of its entries, so fibres are listed only if they have
# at least so many, and if no more than this share of them is observed.
_LEAST_LENGTH, _MOST_OBSERVED = 32, 0.6


class Listing(eqx.Module):
    """Where the listed fibres lie in a tensor of this padded `shape`. They run `along` one mode.

    Attributes:
        cells: For each other mode, each fibre's level. The list is padded with fibres at level 0.
        places: For each cell of the other modes, its place in the list, or else the last place,
            which is always padding.
    """

    cells: tuple[Int[Array, " fibres"], ...]
    places: Int[Array, "*cells"]
    along: int = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, observed: Bool[np.ndarray, "*levels"], shape: tuple[int, ...]) -> "Listing | None":
        """Along the mode that leaves out the most. None if that is too little."""
        long = [n for n, levels in enumerate(observed.shape) if levels >= _LEAST_LENGTH]
        seen = {n: np.asarray(observed.any(axis=n)) for n in long}
        along = min(seen, key=lambda n: seen[n].mean(), default=None)
        if along is None or _share_within_slices(seen[along]) > _MOST_OBSERVED:
            return None
        cells = np.nonzero(seen[along])
        count = len(cells[0])
        length = padded_count(count + 1)
        places = np.full(np.delete(shape, along), length - 1, np.int32)
        places[cells] = np.arange(count)
        padded = (np.pad(levels, (0, length - count)).astype(np.int32) for levels in cells)
        return cls(tuple(padded), places, along, shape)

    @property
    def others(self) -> list[int]:
        return [n for n in range(len(self.shape)) if n != self.along]

    @property
    def padded(self) -> tuple[int, int]:
        """The shape of the list."""
        return len(self.cells[0]), self.shape[self.along]

    def taken(self, array: np.ndarray) -> Float[np.ndarray, "fibres levels"]:
        """The listed fibres of an array of the user's shape, with no padding."""
        count = np.count_nonzero(np.asarray(self.places) < self.padded[0] - 1)
        cells = tuple(np.asarray(levels)[:count] for levels in self.cells)
        return np.moveaxis(array, self.along, -1)[cells]

    def in_full(self, listed: Float[Array, " fibres #levels"]) -> Cells:
        """The tensor, with zeros in the fibres that are not listed."""
        return namespace(listed).moveaxis(listed[self.places], -1, self.along)


def _share_within_slices(seen: Bool[np.ndarray, "*cells"]) -> float:
    """Slices that are wholly missing do not count, so that half the samples are held as all are."""
    levels = (np.count_nonzero(np.bincount(own)) for own in np.nonzero(seen))
    return np.count_nonzero(seen) / math.prod(levels)


class Fibres(Dense):
    """`x` has a row for each fibre of the `listing`. So has `weights`, which may be one column."""

    listing: Listing = eqx.field(kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.listing.shape

    def total(self, loss: Loss, model: Model) -> Scalar:
        return jnp.sum(self._losses(loss, self._values(model)))

    def in_best_order(self) -> tuple[Int[np.ndarray, " modes"], "Fibres"]:
        """With the fibres' own mode first, two passes over them serve every mode."""
        listing = self.listing
        order = np.array([listing.along, *listing.others])
        turned = replace(listing, along=0, shape=tuple(self.shape[n] for n in order))
        return order, replace(self, listing=turned)

    def cells(self, shape: Sequence[int]) -> HostCells:
        x, weights = map(self.listing.in_full, (self.x, self.weights))
        return Dense(x, weights, binary=self.binary).cells(shape)

    def holding(self, x: Float[np.ndarray, "*levels"]) -> "Fibres":
        listed = self.listing.taken(x)
        padding = [
            (0, padded - own) for padded, own in zip(self.x.shape, listed.shape, strict=True)
        ]
        return replace(self, x=jax.device_put(np.pad(listed, padding)))

    def _values(self, model: Model) -> Float[Array, "fibres levels"]:
        rows = [factor.T for factor in model.factors]
        return self._at_cells(rows).T @ rows[self.listing.along]

    def _slice_sums(self, array: Cells, n: int) -> Float[Array, " levels"]:
        ones = [jnp.ones((1, levels), array.dtype) for levels in self.shape]
        return self._mttkrp(array, ones, n)[0]

    def _mttkrp(self, array: Cells, rows: Sequence[Rows], n: int) -> Rows:
        if array.shape[1] == 1:
            return super()._mttkrp(self.listing.in_full(array), rows, n)
        if n == self.listing.along:
            return mttkrp(array, [self._at_cells(rows), rows[n]], 1)
        return reduce_terms(self._onto_cells(array, rows), rows, self.listing.others, [n])

    def _mttkrp_in_turn(
        self, array: Cells, rows: Sequence[Rows], n: int, tree: Tree
    ) -> tuple[Rows, Tree]:
        along = self.listing.along
        if array.shape[1] == 1 or n == along:
            return self._mttkrp(array, rows, n), tree
        if n in (0, along + 1):  # The fibres' own mode has moved since this was last made.
            tree = {0: self._onto_cells(array, rows)}
        return reduce_terms(tree[0], rows, self.listing.others, [n]), tree

    def _empty_tree(self, array: Cells, rank: int) -> Tree:
        if array.shape[1] == 1:
            return {}
        return {0: jnp.zeros((rank, *self.listing.places.shape), array.dtype)}

    def _pairs(self, array: Cells, rows: Sequence[Rows]) -> Pairs:
        along, others = self.listing.along, self.listing.others
        if array.shape[1] == 1:
            return super()._pairs(self.listing.in_full(array), rows)
        by_cell = self._onto_cells(array, rows)
        pairs = {
            pair: reduce_terms(by_cell, rows, others, pair) for pair in combinations(others, 2)
        }
        for n in others:
            sums = self._sums_of_fibres(array, rows, n)
            pairs[min(n, along), max(n, along)] = sums if n < along else sums.mT
        return pairs

    def _unfoldings(self, modes: Sequence[int]) -> Iterator[Unfolding]:
        listing = jax.device_get(self.listing)
        if listing.along in modes:
            x, weights = np.asarray(self.x).T, np.asarray(self.weights).T
            yield Unfolding(listing.along, x, weights, lambda rows: listing.in_full(rows.T))

    def _at_cells(self, rows: Sequence[Rows], *but: int) -> Float[Array, "rank fibres"]:
        """Each term's product of loadings at each fibre's cell, in all the modes `but` these."""
        modes = zip(self.listing.others, self.listing.cells, strict=True)
        return math.prod(jnp.asarray(rows[n]).T[at] for n, at in modes if n not in but).T  # type: ignore

    def _onto_cells(self, array: Cells, rows: Sequence[Rows]) -> Float[Array, " rank *cells"]:
        """Each fibre contracted with its own mode's rows, and put in its cell."""
        by_fibre = array @ rows[self.listing.along].T
        return jnp.moveaxis(by_fibre[self.listing.places], -1, 0)

    def _sums_of_fibres(
        self, array: Cells, rows: Sequence[Rows], n: int
    ) -> Float[Array, "rank levels_n levels"]:
        """For each term and level of mode n, its fibres times their loadings in the other modes."""
        levels = self.listing.cells[self.listing.others.index(n)]

        def for_term(loadings: Float[Array, " fibres"]) -> Array:
            return jax.ops.segment_sum(array * loadings[:, None], levels, self.shape[n])

        return lax.map(for_term, self._at_cells(rows, n))  # One at a time, to save memory.
