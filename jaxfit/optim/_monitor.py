"""Epsilon's share of each leaf's step, measured inside a training loop."""

import itertools
import math
from functools import partial, wraps
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from jaxfit._errors import InputError, whole_number
from jaxfit.optim._run import named_leaves
from jaxfit.optim._settings import is_optimiser
from jaxfit.optim._state_units import state_exponents

# XLA reserves a branch's memory at every step, so a rare measurement must need little of it.
_MOST_ENTRIES = 2**14


class MonitorState(NamedTuple):
    inner: Any
    shadow: Any  # What `inner` would be, had the loss always been a little larger.
    exponents: Any  # If they exist, they give the shadow, which then is None.
    shares: Any
    wait: jax.Array  # Steps until the next measurement.


def monitor(
    optimiser: optax.GradientTransformation, every: int = 100
) -> optax.GradientTransformationExtraArgs:
    """Wrap `optimiser`, with its steps unchanged, so that `shares` can read its state.

    It measures at the first step, and then once in `every`, on up to 16,384 evenly spaced
    entries of each leaf, or on all if `every` is 1. Where a constant shapes the state, as a
    clip or an initial accumulator does, it also keeps a second copy of that state.

    >>> watched, g = monitor(optax.adam(1e-3)), jnp.array([1e-12])
    >>> _, state = watched.update(g, watched.init(g))
    >>> round(float(shares(state)["params"]), 2)
    1.0
    """
    if not is_optimiser(optimiser):
        raise InputError("monitor wraps an optimiser, such as optax.adam(1e-3), not its factory.")
    every, inner = whole_number("every", every, 1), optax.with_extra_args_support(optimiser)
    sample = jnp.ravel if every == 1 else _sample

    def init(params: Any) -> MonitorState:
        unknown = jax.tree.map(lambda _: jnp.full((), jnp.nan, jnp.float32), params)
        exponents = state_exponents(inner, params)
        shadow = inner.init(params) if exponents is None else None
        return MonitorState(inner.init(params), shadow, exponents, unknown, jnp.int32(0))

    def update(updates: Any, state: Any, params: Any = None, **extras: Any) -> Any:
        step, c = partial(_scaled_step, inner, updates, params, extras), _nudge(updates)
        steps, new = inner.update(updates, state.inner, params, **extras)
        shadow = step(c, state.shadow)[1] if state.exponents is None else None
        after = state._replace(inner=new, shadow=shadow, wait=state.wait - 1)

        def measure(at: MonitorState) -> tuple[Any, jax.Array]:
            blank = inner.init(optax.tree.zeros_like(updates) if params is None else params)
            larger = at.shadow if at.exponents is None else at.exponents.scale(at.inner, c)
            idle = jax.tree.map(partial(_forget, sample), at.inner, larger, blank)
            trials = (step(1, at.inner)[0], step(c, larger)[0], step(0, idle)[0])
            fresh = jax.tree.map(partial(_share, c), *jax.tree.map(sample, trials))
            return _record(fresh, state.shares, every)

        if every == 1:
            latest, wait = measure(state)
        else:
            # A branch that read the old state would make XLA copy it at every step, taken or
            # not. So this one tries the same gradient once more, from the new state.
            latest, wait = jax.lax.cond(
                state.wait > 0, lambda s: (s.shares, s.wait), measure, after
            )
        return steps, after._replace(shares=latest, wait=wait)

    return optax.GradientTransformationExtraArgs(init, update)


def shares(state: Any) -> dict[str, jax.Array]:
    """Epsilon's latest share of each leaf's step, from a state that holds one `monitor`.

    The share is d log|step| / d log c, for the loss times c and the part of the step that the
    gradients cause: 0 where the optimiser adapts, and 1 where it is plain gradient descent.
    It is NaN for a leaf that has not moved yet.

    >>> shares(monitor(optax.adam(1e-3)).init({"w": jnp.ones(2)}))
    {"['w']": Array(nan, dtype=float32)}
    """
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, MonitorState))
    found = [node for node in nodes if isinstance(node, MonitorState)]
    if len(found) != 1:
        raise InputError(
            f"This state holds {len(found)} monitors. Wrap the whole optimiser once, "
            "as in optim.monitor(optax.adam(1e-3)), and pass the state that it returns."
        )
    return named_leaves(found[0].shares)


def _nudge(gradients: Any) -> float:
    """The shadow's scale: near 1, unless half precision would round the difference away."""
    coarse = any(jnp.finfo(jnp.result_type(g)).bits < 32 for g in jax.tree.leaves(gradients))
    return 2.0 if coarse else 1 + 2**-5


def _scaled_step(
    optimiser: Any, gradients: Any, params: Any, extras: dict[str, Any], c: float, state: Any
) -> Any:
    """The updates and next state on c times the loss."""

    def scale(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: c * leaf, tree)

    def scale_result(function: Any) -> Any:
        return wraps(function)(lambda *args, **kwargs: scale(function(*args, **kwargs)))

    values = {k: scale(extras[k]) for k in extras.keys() & {"value", "grad"}}
    values |= {
        k: scale_result(extras[k]) for k in extras.keys() & {"value_fn", "obj_fn", "grad_fn"}
    }
    return optimiser.update(scale(gradients), state, params, **extras | values)


def _sample(leaf: jax.Array) -> jax.Array:
    """Evenly spaced entries. A stride coprime to the size reaches every column."""
    size = jnp.size(leaf)
    strides = itertools.count(max(1, math.ceil(size / _MOST_ENTRIES)))
    stride = next(k for k in strides if k == 1 or math.gcd(k, size) == 1)
    return jax.lax.slice(jnp.ravel(leaf), (0,), (size,), (stride,))


def _forget(sample: Any, actual: Any, shadow: Any, blank: Any) -> Any:
    """A leaf of the state as it was at the start, if the gradients have shaped it."""
    if not eqx.is_inexact_array(actual):
        return actual
    return jnp.where(jnp.any(sample(actual) != sample(shadow)), blank, actual).astype(actual.dtype)


def _share(c: float, step: jax.Array, nudged: jax.Array, idle: jax.Array) -> jax.Array:
    """`idle` is the step without gradients. Left in, weight decay would hide a stalled leaf."""
    wide = jnp.promote_types(step.dtype, jnp.float32)
    idle = jnp.where(jnp.isfinite(idle), idle, 0).astype(wide)
    before, after = (jnp.abs(u.astype(wide) - idle) for u in (step, nudged))
    size = before.max(initial=0)
    ratio = jnp.sum((after / size) ** 2) / jnp.sum((before / size) ** 2)
    return (jnp.log(ratio) / (2 * jnp.log(c))).astype(jnp.float32)


def _record(fresh: Any, old: Any, every: int) -> tuple[Any, jax.Array]:
    """Keep what was measured. If nothing moved, as while gradients accumulate, try again soon."""
    moved = jnp.isfinite(jnp.array(jax.tree.leaves(fresh))).any()
    latest = jax.tree.map(lambda new, last: jnp.where(jnp.isfinite(new), new, last), fresh, old)
    return latest, jnp.where(moved, every - 1, 0).astype(jnp.int32)
