"""Two fits to data in small units, which stall under Adam's defaults until the audit's advice."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxfit import cp, optim

STEPS, LEARNING_RATE = 1000, 0.01
Problem = tuple[Callable[[Any], jax.Array], Any]


class Stall(NamedTuple):
    """The audit, and the part of the loss left after training without and with its settings."""

    audit: optim.Audit
    left_by_default: float
    left_when_advised: float


def network() -> Problem:
    """A network in float32 that predicts displacements of about a micrometre, in metres."""
    x = np.random.default_rng(0).uniform(-2, 2, (128, 2)).astype(np.float32)
    y = 1e-6 * np.sin(x[:, 0]) * x[:, 1]
    model = eqx.nn.MLP(2, "scalar", 16, 2, jnp.tanh, key=jax.random.key(0), dtype=jnp.float32)
    return lambda model: jnp.mean((1e-6 * jax.vmap(model)(x) - y) ** 2), model


def tensor() -> Problem:
    """A CP model of rank 3, on entries of about 1e-12: picoamperes, written in amperes."""
    random, shape = np.random.default_rng(0), (8, 7, 6)
    truth, start = ([1e-4 * random.normal(size=(n, 3)) for n in shape] for _ in range(2))
    x = jnp.einsum("ir,jr,kr->ijk", *truth)
    return lambda model: cp.objective(model, x), cp.Model(tuple(map(jnp.asarray, start)))


EXAMPLES: dict[str, tuple[Callable[[], Problem], float]] = {
    "network": (network, LEARNING_RATE),
    "tensor": (tensor, LEARNING_RATE * 1e-4),  # The factors are that much smaller.
}


def examine(name: str) -> Stall:
    make, rate = EXAMPLES[name]
    loss, start = make()
    audit = optim.audit(optax.adam, loss, start, learning_rate=rate)

    @jax.jit
    def left(settings: dict[str, Any]) -> jax.Array:
        optimiser = optax.adam(rate, **settings)
        end = optim.run(optimiser, lambda p, _: loss(p), start, jnp.arange(STEPS)).params
        return loss(end) / loss(start)

    default = {"eps": inspect.signature(optax.adam).parameters["eps"].default}
    return Stall(audit, float(left(default)), float(left(default | audit.settings)))
