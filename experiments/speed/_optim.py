"""Benchmarks of jaxfit.optim: the batched study beside its reference, and the monitor's cost."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from checks.reference import adagrad as reference
from experiments.loss_scaling import batched
from experiments.speed._measure import (
    Row,
    Settings,
    alone,
    peak_megabytes,
    seconds,
    typical_seconds,
)
from jaxfit import optim


def study(settings: Settings) -> Iterator[Row]:
    yield alone(_study, 20 if settings.quick else 1000)


def monitor(settings: Settings) -> Iterator[Row]:
    cases = [("adam", 256), ("adam", 32), ("clipped adam", 256)]
    yield from (
        alone(_monitor, *case, settings.quick) for case in cases[: 1 if settings.quick else 3]
    )


def _study(seeds: int) -> Row:
    """Both sides only train: neither draws data, hashes or computes metrics on the clock."""
    problems, scales = batched.problems(range(seeds)), jnp.array(reference.SCALES)
    cases = [(variant, c) for variant in reference.VARIANTS.values() for c in reference.SCALES]
    compiling = seconds(lambda: batched.final_weights.lower(problems, scales).compile())
    warm = typical_seconds(lambda: batched.final_weights(problems, scales))

    def train_all(data: reference.Record) -> None:
        for case in cases:
            reference.train(data, *case)

    one_seed = statistics.median(
        seconds(partial(train_all, reference.dataset(seed))) for seed in reference.SEEDS
    )
    return {
        "seeds": seeds,
        "trajectories": seeds * len(cases),
        "compile s": compiling,
        "warm s": warm,
        "µs a trajectory": 1e6 * warm / (seeds * len(cases)),
        "reference µs": 1e6 * one_seed / len(cases),
        "speed-up": one_seed * seeds / warm,
        "MB": peak_megabytes(),
    }


def _monitor(optimiser: str, batch_size: int, quick: bool) -> Row:
    """Adam on a float32 network. Rounds alternate, and each holds one measurement."""
    jax.config.update("jax_enable_x64", False)
    width, rounds, steps = (32, 2, 10) if quick else (512, 15, 100)
    model = eqx.nn.MLP(width, 1, width, 4, key=jax.random.key(0), dtype=jnp.float32)
    x = jax.random.normal(jax.random.key(1), (batch_size, width), jnp.float32)
    adam = optax.adam(1e-4)
    if optimiser == "clipped adam":  # The dearer case, in which the monitor keeps a second state.
        adam = optax.chain(optax.clip_by_global_norm(1.0), adam)
    loops = [_training_loop(o, model, x, steps) for o in (adam, optim.monitor(adam, every=steps))]
    times = [[seconds(loop) / steps for loop in loops] for _ in range(1 + rounds)][1:]
    plain, watched = (statistics.median(column) for column in zip(*times, strict=True))
    return {
        "optimiser": optimiser,
        "parameters": optax.tree.size(eqx.filter(model, eqx.is_array)),
        "batch size": batch_size,
        "step ms": 1e3 * plain,
        "monitored step ms": 1e3 * watched,
        "overhead": statistics.median(b / a for a, b in times) - 1,
    }


def _training_loop(optimiser: Any, model: Any, x: jax.Array, steps: int) -> Callable[[], Any]:
    params, rest = eqx.partition(model, eqx.is_array)
    carry = jax.tree.map(jnp.copy, (params, optimiser.init(params)))

    def loss(params: Any, x: jax.Array) -> jax.Array:
        return jnp.mean((jax.vmap(eqx.combine(params, rest))(x) - jnp.sin(x[:, :1])) ** 2)

    @partial(jax.jit, donate_argnums=(0, 1))
    def step(params: Any, state: Any, x: jax.Array) -> Any:
        updates, state = optimiser.update(jax.grad(loss)(params, x), state, params)
        return optax.apply_updates(params, updates), state

    def loop() -> Any:
        nonlocal carry
        for _ in range(steps):
            carry = step(*carry, x)
        return carry

    return loop
