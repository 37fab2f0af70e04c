"""The objective's gradient and exact Hessian at one model, derived by hand for speed.

With E the residual, the Hessian's block for modes n and m is a Gauss-Newton part, made of Gram
matrices, plus E contracted with the other modes. Those contractions take three passes over the
tensor. After them a Hessian-vector product does not touch the tensor at all.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxfit.cp._problem._contract import mttkrps, pair_contractions
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._objective import residual
from jaxfit.cp._problem._problem import LARGE, Problem, product_except
from jaxfit.cp._squares._normal import apply, normal_equations, pair_products, symmetric

Pairs = dict[tuple[int, int], Array]


class Expansion(NamedTuple):
    """The `gradient`, the `hessian` as a linear map, and each mode's own `blocks` of it."""

    gradient: Model
    hessian: Callable[[Model], Model]
    blocks: list[Array]


def expand(problem: Problem, model: Model) -> Expansion:
    if pair_entries(problem, model.rank) > max(4 * LARGE, problem.x.size // 8):
        return expand_by_autodiff(problem, model)
    rows = [factor.T for factor in model.factors]
    pairs = _residual_pairs(problem, model)
    blocks, coupling = (_complete if problem.mask is None else _masked)(problem, rows)
    blocks = [2 * (b + problem.ridge * jnp.eye(model.rank, dtype=b.dtype)[None]) for b in blocks]

    def hessian(tangent: Model) -> Model:
        moves = [factor.T for factor in tangent.factors]
        return Model(
            apply(blocks[n], tangent.factors[n])
            + 2 * coupling(n, moves)
            + 2 * sum(_through(pairs, n, m, moves[m]) for m in range(len(rows)) if m != n).T  # type: ignore
            for n in range(len(rows))
        )

    partners = [int(n == 0) for n in range(len(rows))]
    gradient = Model(
        2 * (_through(pairs, n, m, rows[m]) + problem.ridge * rows[n]).T
        for n, m in enumerate(partners)
    )
    return Expansion(gradient, hessian, blocks)


def expand_by_autodiff(problem: Problem, model: Model) -> Expansion:
    """For shapes where the contractions would rival the tensor in size."""

    def value(model: Model) -> Array:
        if problem.mask is not None:
            return problem.value(model)
        rows = [factor.T for factor in model.factors]
        overlap = jnp.sum(next(mttkrps(problem.x, rows)) * rows[0])
        own = jnp.sum(product_except([row @ row.T for row in rows]))
        return problem.energy - 2 * overlap + own + problem.penalty(model)

    gradient, hessian = jax.linearize(jax.grad(value), model)
    equations = normal_equations(problem, [factor.T for factor in model.factors])
    return Expansion(gradient, hessian, [2 * gram for gram, _ in equations])


def pair_entries(problem: Problem, rank: int) -> int:
    """How many numbers a Hessian-vector product reads."""
    cells = sum(a * b for a, b in combinations(problem.x.shape, 2))
    return cells * (rank if problem.mask is None else rank * rank)


def _through(pairs: Pairs, n: int, m: int, row: Array) -> Array:
    """Contract mode m of the pair's array with `row`, leaving mode n."""
    if n < m:
        return jnp.einsum("rij,rj->ri", pairs[n, m], row)
    return jnp.einsum("rji,rj->ri", pairs[m, n], row)


def _residual_pairs(problem: Problem, model: Model) -> Pairs:
    rows = [factor.T for factor in model.factors]
    if not problem.is_large:
        return pair_contractions(residual(model, problem.x, problem.mask), rows)
    grams = [row @ row.T for row in rows]
    return {
        (n, m): jnp.einsum("rs,si,sj->rij", product_except(grams, n, m), rows[n], rows[m]) - data
        for (n, m), data in pair_contractions(problem.x, rows).items()
    }


# The Gauss-Newton part: its diagonal blocks, and the effect on mode n of moves in the other modes.
GaussNewton = tuple[list[Array], Callable[[int, list[Array]], Array]]


def _complete(problem: Problem, rows: list[Array]) -> GaussNewton:
    grams = [row @ row.T for row in rows]

    def coupling(n: int, moves: list[Array]) -> Array:
        others = (m for m in range(len(rows)) if m != n)
        return rows[n].T @ sum(product_except(grams, n, m) * (moves[m] @ rows[m].T) for m in others)

    return [product_except(grams, n)[None] for n in range(len(rows))], coupling


def _masked(problem: Problem, rows: list[Array]) -> GaussNewton:
    assert problem.mask is not None
    rank = len(rows[0])
    products = [pair_products(row) for row in rows]
    packed = pair_contractions(problem.mask, products)
    full = {
        pair: symmetric(array, rank).reshape(-1, *array.shape[1:]) for pair, array in packed.items()
    }

    def coupling(n: int, moves: list[Array]) -> Array:
        mixed = sum(
            _through(full, n, m, (rows[m][:, None] * moves[m][None]).reshape(rank * rank, -1))
            for m in range(len(rows))
            if m != n
        )
        return jnp.sum(jnp.reshape(mixed, (rank, rank, -1)) * rows[n][None], axis=1).T

    own = (_through(packed, n, int(n == 0), products[n == 0]) for n in range(len(rows)))
    return [jnp.moveaxis(symmetric(block, rank), -1, 0) for block in own], coupling
