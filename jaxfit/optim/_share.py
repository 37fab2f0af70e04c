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
_TOWARDS_ZERO = 2.0**-40
_ROUNDINGS = 4  # A nudge that would move a step by fewer last digits than this shows nothing.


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
        blank = self.optimiser.init(params)
        if jax.tree.structure(blank) != jax.tree.structure(state):  # It forms at the first step.
            call, blank = self, optax.tree.zeros_like(state)
        else:
            call, (state, larger, blank) = self._from_one_point(params, (state, larger, blank))
        idle = _forget(state, larger, blank, most)
        trials = (call.scaled(1, state), call.scaled(c, larger), call.scaled(0, idle))
        columns = zip(*(jax.tree.leaves(steps) for steps, _ in trials), strict=True)
        return [
            _share(c, *(sample(u, most) for u in steps)) if is_float(steps[0]) else unmeasured()
            for steps in columns
        ]

    def _from_one_point(self, params: Any, states: tuple[Any, ...]) -> tuple["Call", Any]:
        """This call and these states, with all their points in parameter space as in the first.

        A point is a leaf that starts from the parameters, as schedule-free's z does. Weight decay
        moves it too, so it can be neither forgotten nor nudged. Steps are then differences of
        points, whose rounding would swallow a small one, so all points are brought near zero.
        """

        def differs(first: Any, other: Any) -> Any:
            return is_float_array(first) and jnp.any(sample(first, 64) != sample(other, 64))

        constants = (optax.tree.zeros_like(params), optax.tree.ones_like(params))
        is_point = jax.tree.map(differs, *map(self.optimiser.init, constants))
        shrink = jnp.where(jnp.array(jax.tree.leaves(is_point), bool).any(), _TOWARDS_ZERO, 1.0)

        def shrunk(leaf: Any) -> Any:
            return (shrink * leaf).astype(leaf.dtype) if is_float_array(leaf) else leaf

        def place(chosen: Any, first: Any, leaf: Any) -> Any:
            return jnp.where(chosen, shrunk(first), leaf) if is_float_array(leaf) else leaf

        placed = [jax.tree.map(place, is_point, states[0], state) for state in states]
        return self._replace(params=jax.tree.map(shrunk, self.params)), placed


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

    return jax.tree.map(forget, state, larger, blank)


def _share(c: float, step: jax.Array, nudged: jax.Array, idle: jax.Array) -> jax.Array:
    """`idle` is the step without gradients. Left in, weight decay would hide a stalled leaf."""
    wide = jnp.promote_types(step.dtype, jnp.float32)
    idle = jnp.where(jnp.isfinite(idle), idle, 0).astype(wide)
    before, after = (jnp.abs(u.astype(wide) - idle) for u in (step, nudged))
    size = before.max(initial=0)
    last_digit = jnp.finfo(step.dtype).eps.astype(size.dtype) * jnp.abs(idle).max(initial=0)
    shows = (c - 1) * size > _ROUNDINGS * last_digit
    size = jnp.where(size > 0, size, 1)  # Dividing by it keeps the squares from underflowing.
    old, new = (jnp.sum((u / size) ** 2) for u in (before, after))
    share = jnp.log(new / jnp.where(old > 0, old, 1)) / (2 * math.log(c))
    return jnp.where(shows & jnp.isfinite(share), share, UNMEASURED).astype(jnp.float32)
