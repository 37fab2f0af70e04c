"""Benchmarks of jaxfit.optim: the batched study beside its reference, and the monitor's cost."""

import argparse
import json
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from checks.reference import adagrad as reference
from experiments.loss_scaling import batched
from jaxfit import optim

Row = dict[str, Any]


def run(quick: bool) -> list[Row]:
    """Each benchmark runs in a fresh process, so that its memory and compile time are its own."""
    jobs = [partial(_study, 20 if quick else 1000)]
    cases = [("adam", 256)] if quick else [("adam", 32), ("adam", 256), ("clipped adam", 256)]
    jobs += [partial(_monitor, *case, quick) for case in cases]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        return [pool.submit(job).result() for job in jobs]


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def _study(seeds: int) -> Row:
    """Both sides only train: neither draws data, hashes or computes metrics on the clock."""
    jax.config.update("jax_enable_x64", True)
    problems, scales = batched.problems(range(seeds)), jnp.array(reference.SCALES)
    cases = [(variant, c) for variant in reference.VARIANTS.values() for c in reference.SCALES]
    compiling = _seconds(lambda: batched.final_weights.lower(problems, scales).compile())
    warm = statistics.median(
        _seconds(lambda: batched.final_weights(problems, scales)) for _ in range(5)
    )

    def train_all(data: reference.Record) -> None:
        for case in cases:
            reference.train(data, *case)

    one_seed = statistics.median(
        _seconds(partial(train_all, reference.dataset(seed))) for seed in reference.SEEDS
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "benchmark": "adagrad_study",
        "seeds": seeds,
        "trajectories": seeds * len(cases),
        "compile_seconds": compiling,
        "warm_seconds": warm,
        "microseconds_per_trajectory": 1e6 * warm / (seeds * len(cases)),
        "reference_microseconds_per_trajectory": 1e6 * one_seed / len(cases),
        "speedup": one_seed * seeds / warm,
        "peak_megabytes": peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
    }


def _monitor(optimiser: str, batch_size: int, quick: bool) -> Row:
    """Adam on a float32 network. Rounds alternate, and each holds one measurement."""
    width, rounds, steps = (32, 2, 10) if quick else (512, 7, 100)
    model = eqx.nn.MLP(width, 1, width, 4, key=jax.random.key(0), dtype=jnp.float32)
    x = jax.random.normal(jax.random.key(1), (batch_size, width), jnp.float32)
    adam = optax.adam(1e-4)
    if optimiser == "clipped adam":  # The dearer case, in which the monitor keeps a second state.
        adam = optax.chain(optax.clip_by_global_norm(1.0), adam)
    loops = [_training_loop(o, model, x, steps) for o in (adam, optim.monitor(adam, every=steps))]
    times = [[_seconds(loop) / steps for loop in loops] for _ in range(1 + rounds)][1:]
    plain, watched = (statistics.median(column) for column in zip(*times, strict=True))
    return {
        "benchmark": "monitor",
        "optimiser": optimiser,
        "parameters": optax.tree.size(eqx.filter(model, eqx.is_array)),
        "batch_size": batch_size,
        "step_milliseconds": 1e3 * plain,
        "monitored_step_milliseconds": 1e3 * watched,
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    print(json.dumps(run(parser.parse_args().quick), indent=1))
