"""Contractions of a tensor with factors.

Factors come here transposed, as `rows` of shape (rank, levels). With the rank leading, a pass over
the tensor is one matrix product that reads it in storage order, also under `vmap`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array, on_host

T = TypeVar("T")

_SMALL = 1 << 12
Rows: TypeAlias = Float[Array, "rank levels"]
Cells: TypeAlias = Float[Array, "*levels"]
# A matrix for each level, or one that all levels share. With the levels last, loops vectorise.
Grams: TypeAlias = Float[Array, "rank rank #levels"]
Tree: TypeAlias = dict[int, Float[Array, "rank ..."]]
# For each pair of modes n < m, an array with a matrix over their levels for each term.
Pairs: TypeAlias = dict[tuple[int, int], Float[Array, "terms levels_n levels_m"]]


def outer(rows: Sequence[Rows]) -> Float[Array, "rank ..."]:
    """Each term's outer product over the given modes."""
    return reduce(lambda a, b: a[..., None] * b.reshape(len(b), *[1] * (a.ndim - 1), -1), rows)


def khatri_rao(rows: Sequence[Rows]) -> Float[Array, "rank cells"]:
    """`outer`, flattened."""
    return outer(rows).reshape(len(rows[0]), -1)


def mttkrp(x: Cells, rows: Sequence[Rows], mode: int) -> Rows:
    """`x` contracted with the rows of every mode but one."""
    kept = _halves(x.shape)[mode >= tree_split(x.shape)]
    return reduce_terms(_first_pass(x, rows, kept), rows, kept, [mode])


def mttkrp_in_turn(x: Cells, rows: Sequence[Rows], mode: int, tree: Tree) -> tuple[Rows, Tree]:
    """`mttkrp` within a sweep, where two passes over `x` serve every mode.

    While the modes of one half are updated, the other half's rows do not change. So `x` contracted
    with those is kept in the dimension `tree`, which starts as `empty_tree`.
    """
    half = int(mode >= tree_split(x.shape))
    kept = _halves(x.shape)[half]
    if len(kept) == 1:
        return mttkrp(x, rows, mode), tree
    if mode == kept[0]:
        tree = tree | {half: _first_pass(x, rows, kept)}
    return reduce_terms(tree[half], rows, kept, [mode]), tree


def empty_tree(x: Cells, rank: int) -> Tree:
    return {
        half: jnp.zeros((rank, *x.shape[kept.start : kept.stop]), x.dtype)
        for half, kept in enumerate(_halves(x.shape))
        if len(kept) > 1
    }


def for_mode(
    mode: Array, shape: Sequence[int], function: Callable[[int], tuple[Any, T]]
) -> tuple[Any, T]:
    """`function(mode)`, whose first part holds arrays with the mode's levels on their last axis.

    If `mode` is traced, those are padded to the longest mode, so that what follows is compiled once
    for all modes.
    """
    if on_host(mode):
        return function(mode)

    def padded(n: int) -> tuple[Any, T]:
        def widen(array: Array) -> Array:
            return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, max(shape) - shape[n])])

        by_level, rest = function(n)
        return jax.tree.map(widen, by_level), rest

    return lax.switch(mode, [partial(padded, n) for n in range(len(shape))])


def tree_split(shape: Sequence[int]) -> int:
    """Where to divide the modes so that the partial results are small."""
    return min(range(1, len(shape)), key=partial(_partial_sizes, shape))


def tree_cost(shape: Sequence[int]) -> int:
    """The size of those partial results, for each term."""
    return _partial_sizes(shape, tree_split(shape))


def pair_contractions(x: Cells, rows: Sequence[Rows]) -> Pairs:
    """For each pair of modes n < m, `x` contracted with the other modes' rows.

    Three passes over `x` serve every pair.
    """
    modes = range(x.ndim)
    longest = sorted(modes, key=lambda n: -x.shape[n])[:3]
    kept = {gone: [n for n in modes if n != gone] for gone in longest}
    passes = {gone: _first_pass(x, rows, kept[gone]) for gone in longest}
    pairs = {}
    for pair in combinations(modes, 2):
        gone = next(n for n in longest if n not in pair)
        pairs[pair] = reduce_terms(passes[gone], rows, kept[gone], pair)
    return pairs


def core(x: Cells, bases: Sequence[Float[Array, "levels kept"]], *but: int) -> Cells:
    """`x` with each mode multiplied by the transpose of its basis, `but` for the given modes."""
    bases = [basis[:, : len(basis)] for basis in bases]  # Any further columns are padding.
    longest, *others = sorted(set(range(x.ndim)) - {*but}, key=lambda n: -x.shape[n])
    rest = [n for n in range(x.ndim) if n != longest]
    x = jnp.moveaxis(_first_pass(x, [basis.T for basis in bases], rest), 0, longest)
    for n in others:
        x = jnp.moveaxis(jnp.tensordot(bases[n], x, (0, n)), 0, n)
    return x


def pair_products(rows: Rows) -> Float[Array, "term_pairs levels"]:
    """rows[r] × rows[s] for each s ≤ r. Contracted with weights, these give Gram matrices.

    The pairs among the first k terms come first, so padding the rank only appends to them.
    """
    later, earlier = np.tril_indices(len(rows))
    return rows[later] * rows[earlier]


def symmetric(packed: Float[Array, "term_pairs ..."], rank: int) -> Float[Array, "rank rank ..."]:
    """Unpack a leading axis in the order of `pair_products` into two axes."""
    terms = np.arange(rank)
    later, earlier = np.maximum.outer(terms, terms), np.minimum.outer(terms, terms)
    return packed[later * (later + 1) // 2 + earlier]


def product_except(grams: Sequence[Float[Array, "rank rank"]], *modes: int) -> Array:
    """The entrywise product of the Gram matrices of all modes but the given ones."""
    return math.prod(gram for n, gram in enumerate(grams) if n not in modes)


def summed_like(x: Cells, rows: Sequence[Rows]) -> list[Rows]:
    """The rows for contracting an `x` that has length 1 in the modes along which it is constant."""
    return [
        row.sum(axis=1, keepdims=True) if levels == 1 else row
        for row, levels in zip(rows, x.shape, strict=True)
    ]


def slice_sums(x: Cells) -> list[Float[Array, " levels"]]:
    """For each mode, the sum of each slice."""
    return [x.sum(tuple(m for m in range(x.ndim) if m != n)) for n in range(x.ndim)]


def _first_pass(x: Cells, rows: Sequence[Rows], kept: Sequence[int]) -> Array:
    """Contract the modes that are not kept, which are adjacent: shape (rank, *kept)."""
    gone = [n for n in range(x.ndim) if n not in kept]
    weights = lax.optimization_barrier(outer([rows[n] for n in gone]))
    if gone[0] > 0 and gone[-1] < x.ndim - 1:
        # A product for each leading index, since one product would transpose the tensor.
        leading = list(range(gone[0]))
        weights = jnp.broadcast_to(weights, (*x.shape[: gone[0]], *weights.shape))
        product = lax.dot_general(weights, x, (([n + 1 for n in gone], gone), (leading, leading)))
        return jnp.moveaxis(product, gone[0], 0)
    axes = list(range(1, weights.ndim))
    # A barrier hides the transpose below until layouts are fixed, and XLA 0.10 then aborts on a
    # batch of small square products. Those gain nothing from it.
    if gone[0] == 0 or x.size <= _SMALL or math.prod(x.shape[n] for n in kept) == len(weights):
        return lax.dot_general(weights, x, ((axes, gone), ((), ())))
    # With `x` on the right, XLA would transpose it. The barrier keeps the operands in this order.
    product = lax.optimization_barrier(lax.dot_general(x, weights, ((gone, axes), ((), ()))))
    return jnp.moveaxis(product, -1, 0)


def _partial_sizes(shape: Sequence[int], split: int) -> int:
    return 2 * math.prod(shape[:split]) + math.prod(shape[split:])  # The first is transposed.


def _halves(shape: Sequence[int]) -> tuple[range, range]:
    return range(tree_split(shape)), range(tree_split(shape), len(shape))


def reduce_terms(
    part: Array, rows: Sequence[Rows], modes: Sequence[int], kept: Sequence[int]
) -> Array:
    """Contract term r of `part`, of shape (rank, *modes), with row r of each mode not kept."""
    for axis, mode in reversed(list(enumerate(modes, start=1))):
        if mode not in kept:
            part = lax.dot_general(part, rows[mode], (((axis,), (1,)), ((0,), (0,))))
    return part
