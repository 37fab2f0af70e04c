"""Epsilon's share of a step, from the steps that the optimiser takes on a slightly larger loss."""

import math
from functools import wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxfit.optim._trees import is_float, is_float_array, sample, times

# In place of NaN, which in a state would trip `jax_debug_nans` and checks that it is finite. No
# share comes near it: the ratio of two steps would have to leave the range of float32.
UNMEASURED = -1e4
# XLA reserves a branch's memory at every step, so a rare measurement must need little of it.
_MOST_ENTRIES = 2**14


class Call(NamedTuple):
    """One call of an optimiser's `update`, which can be repeated on a multiple of the loss."""

    optimiser: Any
    gradients: Any
    params: Any
    extras: dict[str, Any]

    @property
    def nudge(self) -> float:
        """The larger loss's scale: near 1, unless half precision would round the change away."""
        floats = filter(is_float_array, jax.tree.leaves(self.gradients))
        return 2.0 if any(jnp.finfo(g.dtype).bits < 32 for g in floats) else 1 + 2**-5

    def scaled(self, c: float, state: Any) -> tuple[Any, Any]:
        """The updates and next state on c times the loss."""

        def scale_result(function: Any) -> Any:
            return wraps(function)(lambda *args, **kwargs: times(c, function(*args, **kwargs)))

        extras = self.extras
        values = {k: times(c, extras[k]) for k in extras.keys() & {"value", "grad"}}
        values |= {
            k: scale_result(extras[k]) for k in extras.keys() & {"value_fn", "obj_fn", "grad_fn"}
        }
        gradients = times(c, self.gradients)
        return self.optimiser.update(gradients, state, self.params, **extras | values)

    def shares(self, state: Any, larger: Any, whole: bool) -> list[jax.Array]:
        """Each leaf's share, from all its entries if `whole`. `larger` is the nudged state."""
        most, c = None if whole else _MOST_ENTRIES, self.nudge
        params = optax.tree.zeros_like(self.gradients) if self.params is None else self.params
        idle = _forget(state, larger, self.optimiser.init(params), most)
        trials = (self.scaled(1, state), self.scaled(c, larger), self.scaled(0, idle))
        columns = zip(*(jax.tree.leaves(steps) for steps, _ in trials), strict=True)
        return [
            _share(c, *(sample(u, most) for u in steps)) if is_float(steps[0]) else unmeasured()
            for steps in columns
        ]


def unmeasured() -> jax.Array:
    return jnp.full((), UNMEASURED, jnp.float32)


def is_measured(share: jax.Array) -> jax.Array:
    return share > UNMEASURED / 2  # Not !=, as a state may have been cast to a coarser dtype.


def _forget(state: Any, larger: Any, blank: Any, most: int | None) -> Any:
    """The state, with each leaf that the gradients have shaped as it was at the start."""

    def forget(leaf: Any, other: Any, first: Any) -> Any:
        if not is_float_array(leaf):
            return leaf
        shaped = jnp.any(sample(leaf, most) != sample(other, most))
        return jnp.where(shaped, first, leaf).astype(leaf.dtype)

    if jax.tree.structure(blank) != jax.tree.structure(state):  # It forms at the first step.
        blank = optax.tree.zeros_like(state)
    return jax.tree.map(forget, state, larger, blank)


def _share(c: float, step: jax.Array, nudged: jax.Array, idle: jax.Array) -> jax.Array:
    """`idle` is the step without gradients. Left in, weight decay would hide a stalled leaf."""
    wide = jnp.promote_types(step.dtype, jnp.float32)
    idle = jnp.where(jnp.isfinite(idle), idle, 0).astype(wide)
    before, after = (jnp.abs(u.astype(wide) - idle) for u in (step, nudged))
    size = before.max(initial=0)
    size = jnp.where(size > 0, size, 1)  # Dividing by it keeps the squares from underflowing.
    old, new = (jnp.sum((u / size) ** 2) for u in (before, after))
    share = jnp.log(new / jnp.where(old > 0, old, 1)) / (2 * math.log(c))
    return jnp.where((old > 0) & jnp.isfinite(share), share, UNMEASURED).astype(jnp.float32)
