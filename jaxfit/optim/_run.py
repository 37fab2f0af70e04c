"""A training loop as one `lax.scan`."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from jaxfit._errors import InputError

Loss = Callable[[Any, Any], Any]


class Run(NamedTuple):
    """The final `params` and optimiser `state`, and the `path` that led there.

    `path` stacks the trained arrays on a new first axis: the start, then one entry a step.
    Under `jit` it takes no memory unless it is used.
    """

    params: Any
    state: Any
    path: Any


def run(optimiser: optax.GradientTransformation, loss: Loss, params: Any, batches: Any) -> Run:
    """Take one step on `loss(params, batch)` for each entry along the first axis of `batches`.

    `params` is any pytree, of which the floating-point arrays are trained. It works under
    `jit`, `vmap` and `grad`, with any optax optimiser that needs no more than the gradient and
    the `value`, `grad` and `value_fn` of a line search.

    >>> loss = lambda w, target: (w - target) ** 2 / 2
    >>> run(optax.sgd(0.5), loss, jnp.array(0.0), jnp.ones(2)).path.tolist()
    [0.0, 0.5, 0.75]
    """
    _check_batches(batches)
    start, join = split(params)

    def step(carry: tuple[Any, Any], batch: Any) -> tuple[tuple[Any, Any], Any]:
        updates, state = descend(optimiser, lambda p: loss(join(p), batch), *carry)
        moved = optax.apply_updates(carry[0], updates)
        return (moved, state), moved

    (end, state), path = jax.lax.scan(step, (start, optimiser.init(start)), batches)
    path = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), start, path)
    return Run(join(end), state, path)


def descend(
    optimiser: optax.GradientTransformation, loss: Callable[[Any], Any], params: Any, state: Any
) -> tuple[Any, Any]:
    """One step on `loss(params)`: the updates and the new state."""
    value, grad = jax.value_and_grad(loss)(gradient_point(params))
    update = optax.with_extra_args_support(optimiser).update
    extras = _accepted(update, {"value": value, "grad": grad, "value_fn": loss})
    return update(grad, state, params, **extras)


def _accepted(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    return {name: value for name, value in keywords.items() if takes_any or name in parameters}


def gradient_point(params: Any) -> Any:
    """Where the gradient is taken: optax's paired parameters use their fast half."""
    return params.fast if isinstance(params, optax.LookaheadParams) else params


def split(params: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The floating-point arrays of `params`, and the function that puts the rest back."""
    trained, rest = eqx.partition(params, eqx.is_inexact_array)
    if not jax.tree.leaves(trained):
        raise InputError(
            "params holds no floating-point array, so there is nothing to train. "
            "Convert its numbers with jnp.asarray(value, dtype=float)."
        )
    return jax.tree.map(jnp.asarray, trained), lambda arrays: eqx.combine(
        arrays, rest if isinstance(arrays, optax.LookaheadParams) else gradient_point(rest)
    )


def named_leaves(tree: Any) -> dict[str, Any]:
    """The leaves under their paths, such as `layers[0].weight`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path).lstrip(".") or "params": leaf for path, leaf in leaves}


def _check_batches(batches: Any) -> None:
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(batches)]
    if not all(shapes) or len({shape[0] for shape in shapes}) != 1:
        raise InputError(
            f"The arrays of batches have shapes {shapes[:4]}. Stack them so that each has one "
            "entry a step on its first axis; for a loss without data, pass jnp.arange(steps)."
        )
