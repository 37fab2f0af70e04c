"""Accelerated ALS on a batch of NumPy models, compiled once for all constraints."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._problem._constraints import Update
from jaxfit.cp._problem._contract import tree_split
from jaxfit.cp._problem._kernel import LEAST_RANK, jit_quickly, padded_rank, shard
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._als import Motion, accelerated, at_rest
from jaxfit.cp._solvers._lanes import in_lanes
from jaxfit.cp._solvers._sweep import Packed, unpack
from jaxfit.cp._solvers._threads import side_by_side, spare_threads

# Entries times rank, past which a sweep costs more than its overheads.
SLIGHT = 1 << 16
# Past this, starts that each have their own data are swept as fast alone, and no lane is idle.
_SHARES_LITTLE = 1 << 17
# Sweeps end early once a start gains less than this share of its objective. Near an exact fit
# the gain is lost in rounding while the model still improves, so there they go on.
_STOPPED, _NEARLY_EXACT = 1e-11, 1e-4
# Where Newton's steps are slow, sweeps go on for as long as rounding lets them show a gain.
_STOPPED_IF_SLOW = 1e-15
_LANES = "lanes"  # The name of a batch's axis.


def sweep_batch(
    problem: Problem, starts: Model, sweeps: int
) -> tuple[Model, Float[np.ndarray, " starts"]]:
    """The `starts`, which satisfy the constraints, after up to so many sweeps, and their values."""
    observations, width = problem.observations, batch_width(problem, starts.rank)
    if observations.is_large and observations.mesh is None and len(starts.factors[0]) == 1:
        width = 1  # Idle lanes would cost more than a compilation.
    return _in_batches(problem, starts, sweeps, width)


def _in_batches(
    problem: Problem, starts: Model, sweeps: int, width: int
) -> tuple[Model, Float[np.ndarray, " starts"]]:
    count, packed, sweep = len(starts.factors[0]), _packed(problem, starts), _sweeps_of(problem)

    def sweep_from(first: int) -> tuple[np.ndarray, ...]:
        # Idle lanes repeat the batch's own last start, so no batch depends on any other.
        lanes = np.minimum(np.arange(first, first + width), count - 1)
        return tuple(map(np.asarray, sweep(packed[lanes], sweeps, None)))

    jobs = [partial(sweep_from, first) for first in range(0, count, width)]
    swept = side_by_side(jobs, batches_at_once(problem))
    packed, values = (np.concatenate(part)[:count] for part in zip(*swept, strict=True))
    return unpack(packed[:, :, : starts.rank], starts.shape), values


def sweep_each(lanes: Sequence[tuple[Problem, Model]], sweeps: int) -> list[tuple[Model, float]]:
    """Each start after sweeps on a problem of its own, and its value.

    The problems share their ridge and their constraints.
    """
    first, like = lanes[0]
    observations, width = first.observations, batch_width(first, like.rank)
    if width == 1 or observations.is_large or observations.size * like.rank > _SHARES_LITTLE:
        swept = [_in_batches(problem, _alone(model), sweeps, 1) for problem, model in lanes]
        return [(Model(f[0] for f in m.factors), float(values[0])) for m, values in swept]

    def run(batch: tuple[Packed, tuple[Any, ...]]) -> tuple[Packed, Array]:
        starts, parts = batch
        return sweep(starts, sweeps, parts)

    sweep = _sweeps_of(first)
    cases = [(_packed(problem, _alone(model))[0], _own_part(problem)) for problem, model in lanes]
    return [
        (unpack(packed[:, : model.rank], model.shape), float(value))
        for (packed, value), (_, model) in zip(in_lanes(run, cases, width), lanes, strict=True)
    ]


def sweep_one(problem: Problem, model: Model, sweeps: int) -> Model:
    """`model` itself, if the sweeps leave the objective not finite."""
    swept, values = sweep_batch(problem, _alone(model), sweeps)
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
    return spare_threads() if problem.costs.threads and not shared else 1


def _alone(model: Model) -> Model:
    """A batch of one."""
    return Model(factor[None] for factor in model.factors)


def _sweeps_of(problem: Problem) -> Callable[..., tuple[Packed, Array]]:
    """`_sweep` on this problem, as a function of its other arguments."""
    specialised = problem.observations.is_large or problem.costs.specialises
    kinds = tuple(problem.constraints.codes.tolist()) if specialised else None
    sweep = _compiled[problem.costs.short_loops]
    return partial(sweep, _in_general(problem), kinds)


def _in_general(problem: Problem) -> Problem:
    """With an infinite bound for none, so that fits with and without one compile alike."""
    if problem.constraints.bound is None and not problem.costs.specialises:
        problem = problem.bounded(math.inf)
    return replace(problem, present=None)


def _packed(problem: Problem, starts: Model) -> Packed:
    """NumPy starts, padded to the shape and rank that are compiled."""
    observations = problem.observations
    if observations.is_large:
        rank = starts.rank
    elif problem.costs.specialises:  # Over so many sweeps, a spare term outweighs a compilation.
        rank = max(starts.rank, LEAST_RANK)
    else:
        rank = padded_rank(starts.rank)
    packed = np.zeros((len(starts.factors[0]), len(starts.shape), rank, max(observations.shape)))
    for n, factor in enumerate(starts.factors):
        packed[:, n, : starts.rank, : starts.shape[n]] = factor.mT
    return packed


def _own_part(problem: Problem) -> tuple[Any, ...]:
    """What may differ between the lanes of a batch."""
    return problem.observations, problem.loss, problem.energy


def _sweep(
    problem: Problem,
    kinds: tuple[int, ...] | None,
    starts: Packed,
    sweeps: int,
    parts: tuple[Any, ...] | None,
) -> tuple[Packed, Float[Array, " starts"]]:
    """`parts` has each lane's `_own_part`, unless they all have the `problem`'s."""
    mesh = problem.observations.mesh
    problem = problem.specialised(kinds) if kinds else problem

    def lane(part: tuple[Any, ...] | None, start: Packed) -> tuple[Packed, Scalar]:
        observations, loss, energy = _own_part(problem) if part is None else part
        order, observations = observations.in_best_order()
        codes, metric = problem.constraints.codes[order], observations.metric.reordered(order)
        constraints = replace(problem.constraints, codes=codes, metric=metric)
        observations = replace(observations, metric=metric)
        own = replace(
            problem, observations=observations, loss=loss, energy=energy, constraints=constraints
        )
        last = _until_stopped(own, start[order], sweeps)
        return last.point[np.argsort(order)], last.value

    swept = jax.vmap(lane, axis_name=_LANES)(parts, shard(mesh, starts, "starts"))
    return shard(mesh, swept)


def _until_stopped(problem: Problem, start: Packed, sweeps: int) -> Motion:
    """One lane's sweeps. They end early only when all the lanes have stopped."""
    least_gain = _STOPPED_IF_SLOW if problem.costs.slow_steps else _STOPPED

    def step(carry: tuple[Motion, Array]) -> tuple[Motion, Array]:
        before, left = carry
        after = accelerated(problem, before)
        still = jnp.abs(before.value - after.value) < least_gain * after.value
        # A sweep that is taken back gains nothing either, but the next one may.
        stopped = still & after.kept & (after.value > _NEARLY_EXACT)
        moving = lax.psum(jnp.where(stopped, 0, 1), _LANES)
        return after, jnp.where(moving, left - 1, 0)

    first = at_rest(start), jnp.asarray(sweeps)
    return lax.while_loop(lambda carry: carry[1] > 0, step, first)[0]


_compiled = {short: jit_quickly(_sweep, short, static_argnums=1) for short in (False, True)}
