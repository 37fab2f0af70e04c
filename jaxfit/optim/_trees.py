"""Trees of parameters: which leaves are trained, and what they are called."""

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from jaxfit._errors import InputError


def is_float_array(leaf: Any) -> bool:
    """Whether this is an array of real or complex floating-point numbers.

    Unlike `eqx.is_inexact_array` it counts NumPy's bfloat16, in which checkpoints are restored.
    """
    return eqx.is_array(leaf) and jnp.issubdtype(leaf.dtype, jnp.inexact)


def is_float(leaf: Any) -> bool:
    return is_float_array(leaf) or isinstance(leaf, float | complex)


def times(c: Any, tree: Any) -> Any:
    """The tree with its floating-point leaves multiplied by c, and its integers as they are."""
    return jax.tree.map(lambda leaf: c * leaf if is_float(leaf) else leaf, tree)


def widened(arrays: Any) -> Any:
    """The tree in float32 at the least."""
    return jax.tree.map(lambda a: a.astype(jnp.promote_types(a.dtype, jnp.float32)), arrays)


def sample(leaf: Any, most: int | None) -> jax.Array:
    """Up to `most` evenly spaced entries. A stride coprime to the size reaches every column."""
    size = jnp.size(leaf)
    strides = itertools.count(max(1, math.ceil(size / most)) if most else 1)
    stride = next(k for k in strides if k == 1 or math.gcd(k, size) == 1)
    return jax.lax.slice(jnp.ravel(leaf), (0,), (size,), (stride,))


def gradient_point(params: Any) -> Any:
    """Where the gradient is taken: optax's paired parameters use their fast half."""
    return params.fast if isinstance(params, optax.LookaheadParams) else params


def split(params: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The arrays of `params` that are trained, and the function that puts the rest back."""
    trained, rest = eqx.partition(params, _which_are_trained(params))
    if not jax.tree.leaves(trained):
        raise InputError(
            "params holds no floating-point array, so there is nothing to train. "
            "Convert its numbers with jnp.asarray(value, dtype=float)."
        )
    return jax.tree.map(jnp.asarray, trained), lambda arrays: eqx.combine(
        arrays, rest if isinstance(arrays, optax.LookaheadParams) else gradient_point(rest)
    )


def _which_are_trained(params: Any) -> Any:
    """A filter for floating-point arrays, less those that Flax NNX keeps beside its `Param`s."""
    nnx = sys.modules.get("flax.nnx")  # No model can be of a library that was never imported.
    if nnx is None:
        return is_float_array
    nodes, structure = jax.tree.flatten(params, is_leaf=lambda node: isinstance(node, nnx.Variable))
    if not any(isinstance(node, nnx.Param) for node in nodes):
        return is_float_array  # The caller has picked out variables of another kind to train.
    is_kept = [isinstance(node, nnx.Variable) and not isinstance(node, nnx.Param) for node in nodes]
    return structure.unflatten(False if kept else is_float_array for kept in is_kept)


def named_leaves(tree: Any) -> dict[str, Any]:
    """The leaves under their paths, such as `layers[0].weight`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {leaf_name(jax.tree_util.keystr(path)): leaf for path, leaf in leaves}


def leaf_name(path: str) -> str:
    return path.lstrip(".") or "params"
