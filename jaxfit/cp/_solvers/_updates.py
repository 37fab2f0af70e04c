"""Minimising a quadratic over one mode's factor, within that mode's constraint and the bound."""

import math
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Scalar, namespace, nonzero, on_host, switch
from jaxfit.cp._problem._constraints import FeasibleSet, Update
from jaxfit.cp._problem._constraints._orthogonal import nearest_orthonormal
from jaxfit.cp._problem._contract import Grams, Rows
from jaxfit.cp._problem._inverse import small_inverse
from jaxfit.cp._tolerances import DORMANT

# Passes over a mode's columns in one sweep. They do not read the data, and where many terms
# overlap, as spectra do, four take less than half the sweeps that two do. With few terms there are
# only two, since greedier sweeps lead more of the starts to the same local solutions.
_FEW_PASSES, _MANY_PASSES, _FEW_TERMS = 2, 4, 4

# The greatest length of each column, if there is a bound.
Radius: TypeAlias = Float[Array, " rank"] | None


def update(
    constraints: FeasibleSet, mode: Array, rows: Rows, gram: Grams, rhs: Rows, radius: Radius
) -> Rows:
    """A transposed factor, moved to or towards the least of its `RowQuadratics`."""
    method, floor = constraints.each("update")[mode], constraints.each("floor")[mode]
    if constraints.bound is not None:
        # Where the kinds are traced, an infinite bound stands for none, so one compilation serves.
        bounded = on_host(method) or jnp.isfinite(constraints.bound)
        is_held = (method == Update.SOLVE.value) & bounded
        method = namespace(method).where(is_held, Update.BY_COLUMNS.value, method)
    methods = {
        Update.SOLVE: lambda: solved(rows, gram, rhs),
        Update.BY_COLUMNS: lambda: by_columns(rows, gram, rhs, radius, floor.astype(rows.dtype)),
        Update.PROCRUSTES: lambda: _procrustes(rows, gram, rhs, radius),
        Update.KEEP: lambda: rows,
    }
    return switch(method, [methods[each] for each in Update])


def times(gram: Grams, rows: Rows) -> Rows:
    if gram.shape[-1] == 1:
        return gram[:, :, 0] @ rows
    return jnp.sum(gram * rows[None], axis=1)


def identity_like(gram: Grams) -> Grams:
    return np.eye(len(gram), dtype=gram.dtype)[:, :, None]


def _diagonal(gram: Grams) -> Float[Array, "rank levels_or_1"]:
    return gram.reshape(-1, gram.shape[-1])[:: len(gram) + 1]


def solved(rows: Rows, gram: Grams, rhs: Rows) -> Rows:
    """The least of the quadratics, without constraints."""
    # Solving for the change lets a trace of damping cope with singular equations, without bias.
    damping = 64 * jnp.finfo(gram.dtype).eps * nonzero(gram) * identity_like(gram)
    return rows + times(small_inverse(gram + damping), rhs - times(gram, rows))


def by_columns(rows: Rows, gram: Grams, rhs: Rows, radius: Radius, floor: Scalar) -> Rows:
    """Hierarchical ALS: each column's constrained minimum has a closed form."""
    rank, curvature = len(rows), _diagonal(gram)
    if radius is not None and gram.shape[-1] > 1:
        # Scaling into a ball is a minimum only if all levels curve alike.
        alike = jnp.max(curvature, axis=1, keepdims=True)
        curvature = jnp.where(jnp.isfinite(radius)[:, None], alike, curvature)

    reach, terms = 1 / nonzero(curvature), np.arange(rank)[:, None]

    def update_column(count: Array, rows: Rows) -> Rows:
        r = lax.rem(count, rank)

        def own(array: Array) -> Array:
            return lax.dynamic_index_in_dim(array, r, keepdims=False, allow_negative_indices=False)

        # Written out, the sum is one loop over the levels. XLA's own is several times slower.
        slope = own(rhs) - sum(weight * row for weight, row in zip(own(gram), rows, strict=True))
        new = jnp.maximum(own(rows) + slope * own(reach), floor)
        if radius is not None:
            new = new / jnp.maximum(jnp.sqrt(new @ new) / own(radius), 1)
        # A selection, since under `vmap` an indexed update becomes a slow scatter.
        return jnp.where(terms == r, new[None], rows)

    passes = _FEW_PASSES if rank <= _FEW_TERMS else _MANY_PASSES
    new = lax.fori_loop(0, passes * rank, update_column, rows)
    # A column of zeros would stay so, and its term with it.
    alive = jnp.any(new != 0, axis=1, keepdims=True)
    return jnp.where(alive, new, math.sqrt(DORMANT) * jnp.abs(rows))


def _procrustes(rows: Rows, gram: Grams, rhs: Rows, radius: Radius) -> Rows:
    """The best directions for the present lengths, then the best lengths for them."""
    curvature = _diagonal(gram)
    if gram.shape[-1] > 1:  # With missing entries, minimise a bound whose levels all curve alike.
        curvature = jnp.max(jnp.sum(jnp.abs(gram), axis=1), axis=1, keepdims=True)
        rhs = rhs - times(gram, rows) + curvature * rows
    directions = nearest_orthonormal((rhs * jnp.linalg.norm(rows, axis=1, keepdims=True)).T).T
    lengths = jnp.sum(directions * rhs, axis=1, keepdims=True) / nonzero(curvature)
    if radius is not None:
        lengths = jnp.clip(lengths, -radius[:, None], radius[:, None])
    return directions * lengths
