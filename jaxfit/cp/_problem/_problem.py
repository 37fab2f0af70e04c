"""The data, penalty and constraints of one minimisation."""

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from jaxfit.cp._problem._constraints import Constraints
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._objective import objective

# Past this many entries, no array of the tensor's size is made from complete data.
LARGE = 1 << 20


class Problem(eqx.Module):
    """`x` is zero where `mask` is zero, and `mask` is None for complete data. `energy` is ‖x‖².

    `present` is a column that says, for each level of each mode, whether it was observed at all.
    `mesh` holds the devices, if there are several.
    """

    x: Array
    mask: Array | None
    present: Array
    energy: Array
    ridge: Array
    constraints: Constraints
    mesh: Mesh | None = eqx.field(static=True, default=None)
    slab: int = eqx.field(static=True, default=LARGE)

    @property
    def is_large(self) -> bool:
        return self.x.size > self.slab and self.mask is None

    def penalty(self, model: Model) -> Array:
        return self.ridge * sum(jnp.sum(factor**2) for factor in model.factors)

    def value(self, model: Model) -> Array:
        """The objective, taken a slab at a time if the tensor is large."""
        if self.mesh is not None or not self.is_large:
            return objective(model, self.x, self.mask, self.ridge)
        levels = len(self.x)
        depth = max(1, self.slab * levels // self.x.size)

        def add_slab(k: Array, total: Array) -> Array:
            start = jnp.minimum(k * depth, levels - depth)  # The last slab overlaps the one before.
            unseen = start + jnp.arange(depth) >= k * depth
            first, x = (
                lax.dynamic_slice_in_dim(a, start, depth) for a in (model.factors[0], self.x)
            )
            part = Model([first, *model.factors[1:]])
            return total + objective(part, x, unseen.reshape(-1, *[1] * (x.ndim - 1)))

        return lax.fori_loop(0, math.ceil(levels / depth), add_slab, self.penalty(model))

    def rounding(self, model: Model, value: Array) -> Array:
        """About how much of `value` is rounding error. It grows as the terms cancel."""
        entry = 8 * jnp.finfo(self.x.dtype).eps * (jnp.sum(model.sizes) + jnp.sqrt(self.energy))
        return entry * (jnp.sqrt(value) + entry)


def pose(x: Array, mask: Any, ridge: Array, constraints: Constraints) -> Problem:
    """The problem for data as they come: a mask of any type, and anything under its zeros."""
    present = jnp.ones((sum(x.shape), 1), bool)
    if mask is not None:
        observed = (mask != 0) & ~jnp.isnan(x)
        x, mask = jnp.where(observed, x, 0), observed.astype(x.dtype)
        present = jnp.concatenate(level_counts(mask))[:, None] > 0
    return Problem(x, mask, present, jnp.vdot(x, x), ridge, constraints)


def level_counts(mask: Any) -> list[Any]:
    """For each mode, how many entries of each slice are observed."""
    return [mask.sum(tuple(m for m in range(mask.ndim) if m != n)) for n in range(mask.ndim)]


def product_except(grams: list[Any], *modes: int) -> Any:
    """The entrywise product of the Gram matrices of all modes but the given ones."""
    return math.prod(gram for n, gram in enumerate(grams) if n not in modes)
