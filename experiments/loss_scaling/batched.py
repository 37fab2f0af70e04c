"""The study's runs in JAX: every seed, variant and scale in one compiled call."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from checks.reference import adagrad as reference
from jaxfit import optim


class Problem(NamedTuple):
    """Dense rows, their labels and the order of visits. `problems` adds a first axis of seeds."""

    x: Any
    y: Any
    order: Any


def problems(seeds: Iterable[int], dtype: Any = np.float64) -> Problem:
    each = [_dense(reference.dataset(seed), dtype) for seed in seeds]
    return jax.tree.map(lambda *arrays: jnp.asarray(np.stack(arrays)), *each)


def _dense(data: reference.Record, dtype: Any) -> Problem:
    x = np.zeros((len(data["rows"]), data["dimension"]), dtype)
    for dense, row in zip(x, data["rows"], strict=True):
        dense[row["indices"]] = row["values"]
    y = np.array([row["y"] for row in data["rows"]], dtype)
    return Problem(x, y, np.array(data["sample_order"], np.int32))


def train(problem: Problem, variant: reference.Variant, c: Any) -> optim.Run:
    """One run of one variant on c times the loss."""
    placement: Any = variant.placement
    optimiser = optim.adagrad(reference.LEARNING_RATE, variant.eps_at(c), placement)

    def loss(w: jax.Array, row: jax.Array) -> jax.Array:
        return c * optim.least_squares(w, (problem.x[row], problem.y[row]))

    return optim.run(optimiser, loss, jnp.zeros_like(problem.x[0]), problem.order)


def _sweep(keep: Callable[[optim.Run], Any], problem: Problem, scales: jax.Array) -> jax.Array:
    """What `keep` takes from each run on one problem, by variant and scale."""

    def one(variant: reference.Variant, c: jax.Array) -> jax.Array:
        return keep(train(problem, variant, c))

    return jnp.stack([jax.vmap(partial(one, v))(scales) for v in reference.VARIANTS.values()])


@jax.jit
def paths(batch: Problem, scales: jax.Array) -> jax.Array:
    """Every state, with axes (seed, variant, scale, step, coordinate)."""
    return jax.vmap(lambda problem: _sweep(lambda run: run.path, problem, scales))(batch)


@jax.jit
def final_weights(batch: Problem, scales: jax.Array) -> jax.Array:
    """The last state, with axes (seed, variant, scale, coordinate)."""
    sweep = partial(_sweep, lambda run: run.params, scales=scales)
    # Vectorising a few seeds at a time keeps the working set in the processor's cache.
    return jax.lax.map(sweep, batch, batch_size=min(10, len(batch.y)))


def beside_reference() -> tuple[float, int]:
    """For the prespecified runs: JAX's largest difference from the reference, and failed checks."""
    states = np.asarray(paths(problems(reference.SEEDS), jnp.array(reference.SCALES)))
    states = states.reshape(len(reference.CASES), *states.shape[-2:])
    data = {seed: reference.dataset(seed) for seed in reference.SEEDS}
    expected = [
        reference.train(data[seed], reference.VARIANTS[name], c).states
        for seed, name, c in reference.CASES
    ]
    rows = reference.compare(dict(zip(reference.CASES, states.tolist(), strict=True)))
    return float(np.abs(states - expected).max()), sum(not row["check_pass"] for row in rows)
