"""AdaGrad, with a choice of where epsilon stands."""

from typing import Any, Literal, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
import optax

from jaxfit._errors import InputError, finite_number


class AdagradState(NamedTuple):
    sum_of_squares: Any


def adagrad(
    learning_rate: optax.ScalarOrSchedule,
    eps: jax.typing.ArrayLike = 0.0,
    placement: Literal["outside", "inside"] = "outside",
) -> optax.GradientTransformation:
    """AdaGrad (Duchi, Hazan and Singer, 2011) on any pytree, from a zero accumulator.

    With S the sum of the squared gradients so far, the current one included, the step is
    `-learning_rate * g / (sqrt(S) + eps)` for "outside" and `-learning_rate * g / sqrt(S + eps)`
    for "inside". A zero denominator gives a zero step with a finite derivative. Both numbers
    may be traced, so `vmap` can sweep them.

    >>> optimiser, g = adagrad(0.5), jnp.array([3.0, -1e-9])
    >>> optimiser.update(g, optimiser.init(g))[0].tolist()
    [-0.5, 0.5]
    """
    if placement not in ("outside", "inside"):
        raise InputError(f'placement must be "outside" or "inside", not {placement!r}.')
    if not callable(learning_rate):
        _check_unless_traced("learning_rate", learning_rate)
    _check_unless_traced("eps", eps)

    def init(params: Any) -> AdagradState:
        return AdagradState(jax.tree.map(lambda p: jnp.zeros_like(jnp.real(p)), params))

    def normalise(g: jax.Array, squares: jax.Array) -> jax.Array:
        floor = jnp.asarray(eps, squares.dtype)
        root = _sqrt(squares + floor) if placement == "inside" else _sqrt(squares) + floor
        return jnp.where(root == 0, 0, g / jnp.where(root == 0, 1, root))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, AdagradState]:
        squares = jax.tree.map(_add_square, state.sum_of_squares, updates)
        return jax.tree.map(normalise, updates, squares), AdagradState(squares)

    scaling = optax.GradientTransformation(init, update)
    return optax.chain(scaling, optax.scale_by_learning_rate(learning_rate))


def _add_square(total: jax.Array, g: jax.Array) -> jax.Array:
    return total + jnp.real(g * jnp.conj(g))


def _sqrt(x: jax.Array) -> jax.Array:
    """The square root, with a derivative of 0 at 0 in place of infinity."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def _check_unless_traced(name: str, value: Any) -> None:
    if isinstance(value, jax.core.Tracer):
        return
    is_scalar_array = isinstance(value, jax.Array | np.ndarray) and value.ndim == 0
    finite_number(name, value.item() if is_scalar_array else value, zero_allowed=True)
