"""Accelerated ALS on a batch of NumPy models, compiled once for all constraints."""

import math
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array
from jaxfit.cp._problem._contract import tree_split
from jaxfit.cp._problem._kernel import jit_quickly, padded_rank, shard
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._als import accelerated, at_rest
from jaxfit.cp._solvers._sweep import Packed, unpack

# Entries times rank, past which a sweep costs more than its overheads, and far more.
SLIGHT, COSTLY = 1 << 16, 1 << 19


def sweep_batch(
    problem: Problem, starts: Model, sweeps: int
) -> tuple[Model, Float[np.ndarray, " starts"]]:
    """The `starts`, which satisfy the constraints, after some sweeps, and their objectives."""
    observations, count = problem.observations, len(starts.factors[0])
    rank = starts.rank if observations.is_large else padded_rank(starts.rank)
    width, bound = batch_width(problem, starts.rank), problem.constraints.bound
    general, kinds = (
        replace(problem.bounded(math.inf if bound is None else bound), present=None),
        None,
    )
    if observations.is_large:  # Idle lanes and idle rows would cost more than a compilation.
        kinds = tuple(problem.constraints.codes.tolist())
        width = 1 if count == 1 and observations.mesh is None else width
    packed = np.zeros((count, len(starts.shape), rank, max(observations.shape)))
    for n, factor in enumerate(starts.factors):
        packed[:, n, : starts.rank, : starts.shape[n]] = factor.mT
    batches = np.resize(np.arange(count), (math.ceil(count / width), width))
    swept = [_sweep(general, kinds, packed[batch], sweeps) for batch in batches]
    packed, values = (np.concatenate(part)[:count] for part in zip(*swept, strict=True))
    return unpack(packed[:, :, : starts.rank], starts.shape), values


def sweep_one(problem: Problem, model: Model, sweeps: int) -> Model:
    """`model` itself, if the sweeps leave the objective not finite."""
    swept, values = sweep_batch(problem, Model(f[None] for f in model.factors), sweeps)
    return Model(f[0] for f in swept.factors) if np.isfinite(values[0]) else model


def batch_width(problem: Problem, rank: int) -> int:
    """How many starts are swept at once. It is fixed, so that their number compiles nothing."""
    observations, rank = problem.observations, padded_rank(rank)
    shape, work = observations.shape, observations.size * rank
    split = tree_split(shape)
    columns = rank if observations.is_complete else rank * (rank + 3) // 2
    each = columns * max(math.prod(shape[:split]), math.prod(shape[split:]))
    if not problem.is_squares:
        each = max(each, observations.size)
    fits = max(1, max(1 << 23, observations.size // 24) // each)  # Partial results stay small.
    devices = 1 if observations.mesh is None else observations.mesh.shape.get("starts", 1)
    if not observations.gains_by_batches(problem.is_squares):
        return devices
    # In between, narrow batches shrink in number as starts drop out.
    return devices * min(fits, 4 if work > SLIGHT and not observations.is_large else 8)


@partial(jit_quickly, static_argnums=1)
def _sweep(
    problem: Problem, kinds: tuple[int, ...] | None, starts: Packed, sweeps: int
) -> tuple[Packed, Float[Array, " starts"]]:
    mesh, problem = problem.observations.mesh, problem.specialised(kinds) if kinds else problem
    # Every start takes the same number of sweeps, so there is nothing for the driver to decide.
    first, step = (
        jax.vmap(at_rest)(shard(mesh, starts, "starts")),
        jax.vmap(partial(accelerated, problem)),
    )
    last = lax.fori_loop(0, sweeps, lambda _, state: step(state), first)
    return shard(mesh, (last.point, last.value))
