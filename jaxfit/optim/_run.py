"""A training loop as one `lax.scan`."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, overload

import jax
import jax.numpy as jnp
import optax

from jaxfit._errors import InputError
from jaxfit._optax import with_extra_args
from jaxfit.optim._scan import scan_in_pieces
from jaxfit.optim._trees import gradient_point, split

Loss = Callable[[Any, Any], Any]


class Run(NamedTuple):
    """The final `params` and optimiser `state`, and the `path` that led there.

    `path` stacks the trained arrays on a new first axis: the start, then one entry a step.
    Under `jit` it takes no memory unless it is used.
    """

    params: Any
    state: Any
    path: Any


class RunWithAux(NamedTuple):
    """A `Run`, and the loss's auxiliary output `aux`, stacked with one entry a step."""

    params: Any
    state: Any
    path: Any
    aux: Any


@overload
def run(
    optimiser: Any, loss: Loss, params: Any, batches: Any, *, has_aux: Literal[False] = False
) -> Run: ...
@overload
def run(
    optimiser: Any, loss: Loss, params: Any, batches: Any, *, has_aux: Literal[True]
) -> RunWithAux: ...
def run(
    optimiser: Any, loss: Loss, params: Any, batches: Any, *, has_aux: bool = False
) -> Run | RunWithAux:
    """Take one step on `loss(params, batch)` for each entry along the first axis of `batches`.

    `params` is any pytree, of which the real and complex floating-point arrays are trained; of a
    Flax NNX model, only the `Param`s. It works under `jit`, `vmap` and `grad`, with any optax
    optimiser that needs no more than the gradient and the `value`, `grad` and `value_fn` of a line
    search. With `has_aux`, the loss returns `(loss, aux)`, and the result gains a field, `aux`.

    >>> loss = lambda w, target: (w - target) ** 2 / 2
    >>> run(optax.sgd(0.5), loss, jnp.array(0.0), jnp.ones(2)).path.tolist()
    [0.0, 0.5, 0.75]
    """
    _check_batches(batches)
    start, join = split(params)
    paired = with_aux(loss, has_aux)

    @jax.jit  # So that learning the state's type and scanning share one trace.
    def step(carry: tuple[Any, Any], batch: Any) -> tuple[tuple[Any, Any], Any]:
        updates, state, aux = descend(optimiser, lambda p: paired(join(p), batch), *carry)
        moved = optax.apply_updates(carry[0], updates)
        return (moved, state), (moved, aux)

    (end, state), pieces = scan_in_pieces(step, (start, optimiser.init(start)), batches)
    moves, aux = jax.tree.map(lambda *parts: jnp.concatenate(parts), *pieces)
    path = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), start, moves)
    return RunWithAux(join(end), state, path, aux) if has_aux else Run(join(end), state, path)


def with_aux(loss: Callable[..., Any], has_aux: bool) -> Callable[..., tuple[Any, Any]]:
    """The loss as one that returns `(loss, aux)`, with None for `aux` if it has none."""

    def paired(*arguments: Any) -> tuple[Any, Any]:
        result = loss(*arguments)
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if is_pair and not has_aux:
            raise InputError("The loss returns two things. For (loss, aux), pass has_aux=True.")
        if has_aux and not is_pair:
            raise InputError("With has_aux=True, the loss must return a pair: (loss, aux).")
        return (result[0], result[1]) if has_aux else (result, None)

    return paired


def descend(
    optimiser: Any, loss: Callable[[Any], tuple[Any, Any]], params: Any, state: Any
) -> tuple[Any, Any, Any]:
    """One step on `loss(params)`, which returns `(loss, aux)`: the updates, new state and `aux`."""
    (value, aux), grad = jax.value_and_grad(loss, has_aux=True)(gradient_point(params))
    grad = optax.tree.conj(grad)  # For complex parameters, the steepest ascent is the conjugate.
    updates, state = with_extra_args(optimiser).update(
        grad, state, params, value=value, grad=grad, value_fn=lambda p: loss(p)[0]
    )
    return updates, state, aux


def _check_batches(batches: Any) -> None:
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(batches)]
    if not all(shapes) or len({shape[0] for shape in shapes}) != 1:
        raise InputError(
            f"The arrays of batches have shapes {shapes[:4]}. Stack them so that each has one "
            "entry a step on its first axis; for a loss without data, pass jnp.arange(steps)."
        )
