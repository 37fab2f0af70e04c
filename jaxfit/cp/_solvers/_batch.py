"""Accelerated ALS on a batch of NumPy models, compiled once for all constraints."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array
from jaxfit.cp._problem._constraints import Update
from jaxfit.cp._problem._contract import tree_split
from jaxfit.cp._problem._kernel import jit_quickly, padded_rank, shard
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._als import Motion, accelerated, at_rest
from jaxfit.cp._solvers._sweep import Packed, unpack
from jaxfit.cp._solvers._threads import THREADS, side_by_side

# Entries times rank, past which a sweep costs more than its overheads, and far more.
SLIGHT, COSTLY = 1 << 16, 1 << 19
# Sweeps end early once each start gains less than this share of its objective. Near an exact fit
# the gain is lost in rounding while the model still improves, so there they go on.
_STOPPED, _NEARLY_EXACT = 1e-11, 1e-4


def sweep_batch(
    problem: Problem, starts: Model, sweeps: int
) -> tuple[Model, Float[np.ndarray, " starts"]]:
    """The `starts`, which satisfy the constraints, after up to so many sweeps, and their values."""
    observations, count = problem.observations, len(starts.factors[0])
    width, kinds = batch_width(problem, starts.rank), None
    if observations.is_large:  # Idle lanes and idle rows would cost more than a compilation.
        kinds = tuple(problem.constraints.codes.tolist())
        width = 1 if count == 1 and observations.mesh is None else width
    general, packed = in_general(problem), pack_batch(problem, starts)
    sweep = _sweep_lists if problem.costs.scatters else _sweep_arrays

    def sweep_from(first: int) -> tuple[np.ndarray, ...]:
        # Idle lanes repeat the batch's own last start, so no batch depends on any other.
        lanes = np.minimum(np.arange(first, first + width), count - 1)
        return tuple(map(np.asarray, sweep(general, kinds, packed[lanes], sweeps)))

    jobs = [partial(sweep_from, first) for first in range(0, count, width)]
    swept = side_by_side(jobs, batches_at_once(problem))
    packed, values = (np.concatenate(part)[:count] for part in zip(*swept, strict=True))
    return unpack(packed[:, :, : starts.rank], starts.shape), values


def sweep_one(problem: Problem, model: Model, sweeps: int) -> Model:
    """`model` itself, if the sweeps leave the objective not finite."""
    swept, values = sweep_batch(problem, Model(f[None] for f in model.factors), sweeps)
    return Model(f[0] for f in swept.factors) if np.isfinite(values[0]) else model


def batch_width(problem: Problem, rank: int) -> int:
    """How many starts are swept at once. It is fixed, so that their number compiles nothing."""
    observations, rank = problem.observations, padded_rank(rank)
    work = observations.size * rank
    shapes = [[observations.shape[n] for n in read] for read in observations.views.reads]
    columns = rank if observations.is_complete else rank * (rank + 3) // 2
    each = columns * sum(map(_larger_half, shapes))
    if not problem.is_squares:
        each = max(each, observations.size)
    fits = max(1, max(1 << 23, observations.size // 24) // each)  # Partial results stay small.
    devices = 1 if observations.mesh is None else observations.mesh.shape.get("starts", 1)
    if not problem.costs.batches:
        return devices
    # In between, narrow batches shrink in number as starts drop out.
    return devices * min(fits, 4 if work > SLIGHT and not observations.is_large else 8)


def _larger_half(shape: list[int]) -> int:
    split = tree_split(shape)
    return max(math.prod(shape[:split]), math.prod(shape[split:]))


def batches_at_once(problem: Problem) -> int:
    """How many batches are swept in threads of their own. It changes no result."""
    # On a CPU, jaxlib's batched SVD blocks a thread of XLA's pool until others are free. Two at
    # once can wait for each other for ever.
    has_svd = np.any(problem.constraints.each("update") == Update.PROCRUSTES)
    shared = has_svd or problem.observations.mesh
    return THREADS if problem.costs.threads and not shared else 1


def in_general(problem: Problem) -> Problem:
    """With an infinite bound for none, so that fits with and without one compile alike."""
    bound = problem.constraints.bound
    return replace(problem.bounded(math.inf if bound is None else bound), present=None)


def pack_batch(problem: Problem, starts: Model) -> Packed:
    """NumPy starts, padded to the shape and rank that are compiled."""
    observations = problem.observations
    rank = starts.rank if observations.is_large else padded_rank(starts.rank)
    packed = np.zeros((len(starts.factors[0]), len(starts.shape), rank, max(observations.shape)))
    for n, factor in enumerate(starts.factors):
        packed[:, n, : starts.rank, : starts.shape[n]] = factor.mT
    return packed


def in_best_order(
    advance: Callable[[Problem, Packed], Motion], problem: Problem, starts: Packed
) -> tuple[Packed, Array]:
    """The points and values that `advance` reaches, with the modes in their quickest order."""
    order, observations = problem.observations.in_best_order()
    constraints = replace(problem.constraints, codes=problem.constraints.codes[order])
    turned = replace(problem, observations=observations, constraints=constraints)
    last = advance(turned, starts[..., order, :, :])
    return last.point[..., np.argsort(order), :, :], last.value


def _sweep(
    problem: Problem, kinds: tuple[int, ...] | None, starts: Packed, sweeps: int
) -> tuple[Packed, Float[Array, " starts"]]:
    mesh, problem = problem.observations.mesh, problem.specialised(kinds) if kinds else problem

    def advance(problem: Problem, starts: Packed) -> Motion:
        def step(carry: tuple[Motion, Array]) -> tuple[Motion, Array]:
            before, left = carry
            after = jax.vmap(partial(accelerated, problem))(before)
            still = jnp.abs(before.value - after.value) < _STOPPED * after.value
            # A sweep that is taken back gains nothing either, but the next one may.
            stopped = jnp.all(still & after.kept & (after.value > _NEARLY_EXACT))
            return after, jnp.where(stopped, 0, left - 1)

        first = jax.vmap(at_rest)(starts), jnp.asarray(sweeps)
        return lax.while_loop(lambda carry: carry[1] > 0, step, first)[0]

    return shard(mesh, in_best_order(advance, problem, shard(mesh, starts, "starts")))


_sweep_arrays = jit_quickly(_sweep, static_argnums=1)
_sweep_lists = jax.jit(_sweep, static_argnums=1)
