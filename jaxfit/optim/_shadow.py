"""An optimiser's state as it would be had the loss always been a little larger.

It is kept as a flat tuple, so it repeats no name that `optax.tree.get` may seek. Each entry holds
a leaf's value on the larger loss, and a few entries of the real leaf as it was then. If those have
changed by the next step, the user has set the leaf, and the shadow takes the new value too.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxfit.optim._trees import is_float_array, sample

_WITNESSES = 64


def pack(larger: Any, state: Any) -> tuple[Any, ...]:
    """The shadow of `state`. Counters, flags and random keys are shared, so they have None."""
    pairs = zip(jax.tree.leaves(larger), jax.tree.leaves(state), strict=True)
    return tuple(
        (jnp.array(value, leaf.dtype), jnp.array(sample(leaf, _WITNESSES)))
        if is_float_array(leaf)
        else None
        for value, leaf in pairs
    )


def unpack(shadow: tuple[Any, ...], state: Any) -> Any:
    """The state on the larger loss, with whatever has been set in `state` since it was packed."""

    def restore(entry: Any, leaf: Any) -> Any:
        if entry is None or not is_float_array(leaf):
            return leaf
        value, witnesses = entry
        was_set = jnp.any(sample(leaf, _WITNESSES) != witnesses)
        return jnp.where(was_set, leaf, value).astype(leaf.dtype)

    leaves, structure = jax.tree.flatten(state)
    return structure.unflatten(restore(*pair) for pair in zip(shadow, leaves, strict=True))


def from_exponents(exponents: Any, c: float, state: Any) -> Any:
    """The state on c times the loss, where each leaf has a power of c and needs no shadow."""
    leaves, structure = jax.tree.flatten(state)
    factors = c ** jnp.asarray(exponents)
    return structure.unflatten(
        (leaf * factors[k]).astype(leaf.dtype) if is_float_array(leaf) else leaf
        for k, leaf in enumerate(leaves)
    )
