"""A `lax.scan` for an optimiser's state, which may change its type in the first steps."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_MOST_UNROLLED = 3


def scan_in_pieces(step: Callable[[Any, Any], Any], carry: Any, xs: Any) -> tuple[Any, list[Any]]:
    """The last carry, and the stacked outputs as pieces to be joined along their first axis.

    A scan's carry must keep its type, but a state may start as None, or in a narrower dtype than
    it comes to have. So steps are taken one by one until the type has settled.
    """
    pieces = []
    for _ in range(min(_MOST_UNROLLED, len(jax.tree.leaves(xs)[0]))):
        one = jax.eval_shape(_first, xs)
        if types(jax.eval_shape(step, carry, one)[0]) == types(carry):
            break
        carry, y = step(carry, _first(xs))
        pieces.append(jax.tree.map(lambda leaf: leaf[None], y))
        xs = jax.tree.map(lambda stacked: stacked[1:], xs)
    if pieces and not len(jax.tree.leaves(xs)[0]):
        return carry, pieces
    carry, rest = jax.lax.scan(step, carry, xs)
    return carry, [*pieces, rest]


def types(tree: Any) -> Any:
    """The structure of a tree, with each leaf's shape and dtype."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(jnp.shape(leaf), jax.typeof(leaf).dtype) for leaf in leaves]


def _first(xs: Any) -> Any:
    return jax.tree.map(lambda stacked: stacked[0], xs)
