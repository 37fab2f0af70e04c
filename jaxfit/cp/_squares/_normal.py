"""The normal equations of one mode, with the other modes held still."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfit.cp._problem._contract import mttkrps
from jaxfit.cp._problem._problem import Problem, product_except


def normal_equations(problem: Problem, rows: list[Array]) -> Iterator[tuple[Array, Array]]:
    """For each mode, (G, M) such that row i of the best factor solves G[i] a = M[i].

    G has one matrix for all rows if the data are complete. As in `mttkrps`, the caller may replace
    `rows[n]` after receiving mode n.
    """
    rank = len(rows[0])
    ridge = problem.ridge * jnp.eye(rank, dtype=problem.x.dtype)[None]
    for gram, rhs in zip(_grams(problem, rows), mttkrps(problem.x, rows), strict=True):
        yield gram + ridge, rhs.T


def pair_products(row: Array) -> Array:
    """row[r] × row[s] for each r ≤ s. Contracted with the mask, these give Gram matrices."""
    return jnp.concatenate([row[r : r + 1] * row[r:] for r in range(len(row))])


def symmetric(packed: Array, rank: int) -> Array:
    """Unpack a leading axis over the pairs r ≤ s into two axes."""
    position = np.zeros((rank, rank), int)
    position[np.triu_indices(rank)] = np.arange(len(packed))
    return packed[np.maximum(position, position.T)]


def apply(blocks: Array, factor: Array) -> Array:
    """Multiply each row of `factor` by its block, or by the one block that all rows share."""
    if len(blocks) == 1:
        return factor @ blocks[0]
    return jnp.sum(blocks * factor[:, None, :], axis=-1)


def diagonal(blocks: Array) -> Array:
    return jnp.sum(blocks * jnp.eye(blocks.shape[-1], dtype=blocks.dtype)[None], axis=-1)


def add_diagonal(blocks: Array, values: Array) -> Array:
    return blocks + values[:, None, :] * jnp.eye(blocks.shape[-1], dtype=blocks.dtype)[None]


def _grams(problem: Problem, rows: list[Array]) -> Iterator[Array]:
    if problem.mask is None:
        for n in range(len(rows)):
            yield product_except([row @ row.T for row in rows], n)[None]
        return
    products = [pair_products(row) for row in rows]
    for n, packed in enumerate(mttkrps(problem.mask, products)):
        yield jnp.moveaxis(symmetric(packed, len(rows[0])), -1, 0)
        products[n] = pair_products(rows[n])
