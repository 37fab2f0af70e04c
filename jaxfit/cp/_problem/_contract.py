"""Contractions of a tensor with factors.

Factors come here transposed, as `rows` of shape (rank, levels). With the rank leading, a pass over
the tensor is one matrix product that reads it in storage order, also under `vmap`.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from typing import Any

import jax.numpy as jnp
from jax import Array, lax


def outer(rows: Sequence[Any]) -> Any:
    """Each term's outer product over the given modes: shape (rank, *levels)."""
    return reduce(lambda a, b: a[..., None] * b.reshape(len(b), *[1] * (a.ndim - 1), -1), rows)


def khatri_rao(rows: Sequence[Any]) -> Any:
    """`outer`, flattened to shape (rank, cells)."""
    return outer(rows).reshape(len(rows[0]), -1)


def mttkrps(x: Array, rows: list[Array]) -> Iterator[Array]:
    """For each mode in turn, `x` contracted with all the other modes' rows.

    This is a dimension tree: two passes over `x` serve every mode. `rows` is read as late as
    possible, so a caller that replaces `rows[n]` after receiving mode n performs an ALS sweep.
    """
    split = tree_split(x.shape)
    for kept in (range(split), range(split, x.ndim)):
        yield from _descend(_first_pass(x, rows, kept), rows, kept)


def tree_split(shape: Sequence[int]) -> int:
    """Where to divide the modes so that the partial results are small. The first is transposed."""
    return min(range(1, len(shape)), key=lambda n: 2 * math.prod(shape[:n]) + math.prod(shape[n:]))


def pair_contractions(x: Array, rows: Sequence[Array]) -> dict[tuple[int, int], Array]:
    """For each pair of modes n < m, `x` contracted with the other modes' rows.

    Each has shape (rank, levels of n, levels of m). Three passes over `x` serve every pair.
    """
    modes = range(x.ndim)
    longest = sorted(modes, key=lambda n: -x.shape[n])[:3]
    kept = {gone: [n for n in modes if n != gone] for gone in longest}
    partial = {gone: _first_pass(x, rows, kept[gone]) for gone in longest}
    pairs = {}
    for pair in combinations(modes, 2):
        gone = next(n for n in longest if n not in pair)
        pairs[pair] = _reduce(partial[gone], rows, kept[gone], pair)
    return pairs


def core(x: Array, bases: Sequence[Array]) -> Array:
    """`x` with each mode multiplied by the transpose of its basis, the longest mode first."""
    longest, *others = sorted(range(x.ndim), key=lambda n: -x.shape[n])
    x = jnp.moveaxis(_first_pass(x, [basis.T for basis in bases], others), 0, longest)
    for n in others:
        x = jnp.moveaxis(jnp.tensordot(bases[n], x, (0, n)), 0, n)
    return x


def _first_pass(x: Array, rows: Sequence[Array], kept: Sequence[int]) -> Array:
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
    if gone[0] == 0:
        return lax.dot_general(weights, x, ((axes, gone), ((), ())))
    # With `x` on the right, XLA would transpose it. The barrier keeps the operands in this order.
    product = lax.optimization_barrier(lax.dot_general(x, weights, ((gone, axes), ((), ()))))
    return jnp.moveaxis(product, -1, 0)


def _descend(partial: Array, rows: list[Array], modes: range) -> Iterator[Array]:
    if len(modes) == 1:
        yield partial
        return
    half = len(modes) // 2
    for kept in (modes[:half], modes[half:]):
        yield from _descend(_reduce(partial, rows, modes, kept), rows, kept)


def _reduce(
    partial: Array, rows: Sequence[Array], modes: Sequence[int], kept: Sequence[int]
) -> Array:
    """Contract term r of `partial`, of shape (rank, *modes), with row r of each mode not kept."""
    for axis, mode in reversed(list(enumerate(modes, start=1))):
        if mode not in kept:
            partial = lax.dot_general(partial, rows[mode], (((axis,), (1,)), ((0,), (0,))))
    return partial
