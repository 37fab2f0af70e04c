"""Compiling the functions that touch the data, for few enough sizes that they are reused.

Zero rows and zero terms change nothing, so data and models are padded up to a few shapes and
ranks. Then dropping some samples, or trying the next rank, finds its function already compiled.
The padding depends on the problem alone, never on what has been compiled, so that one seed gives
one result.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfit.cp._arrays import Scalar, Stacked, on_host
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._losses._compiled import takes_losses
from jaxfit.cp._problem._model import Model, spans, unstack
from jaxfit.cp._problem._observations import LARGE, Observations

T = TypeVar("T")

# Up to this many entries, a call costs more than its arithmetic, so coarse padding is free.
TINY = 1 << 14
TINY_UNDER_A_LOSS = 1 << 12  # The same, where each entry has arithmetic of its own.
LEAST_RANK = 4  # Lower ranks are padded to this.


def jit_quickly(
    function: Callable[..., T], short_loops: bool = False, **options: Any
) -> Callable[..., T]:
    """`jax.jit`, for a function that is never called inside a trace.

    In JAX 0.10 the older CPU emitters compile these in two thirds of the time. They run as fast.
    Its library of kernels is kept to matrix products, since it takes ten times too long over a sum
    of a few thousand numbers. `short_loops` are not divided among the cores.
    """
    quick = {
        "xla_cpu_use_fusion_emitters": False,
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        # LLVM's higher levels add a third to the time of compiling, and nothing to the speed.
        "xla_backend_optimization_level": 1,
    }
    if short_loops:
        quick["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
    known = jax.__version__.startswith("0.10.")
    return takes_losses(jax.jit(function, compiler_options=quick if known else None, **options))


class Kernel(Generic[T]):
    """A function of (observations, loss, ridge, *models).

    On NumPy models it runs compiled, and returns NumPy arrays that are still padded. On traced
    models it is inlined, and nothing is padded.
    """

    def __init__(self, function: Callable[..., T]) -> None:
        def padded(observations: Observations, loss: Loss, ridge: Scalar, *rows: Stacked) -> T:
            models = (unstack(each, observations.shape) for each in rows)
            return shard(observations.mesh, function(observations, loss, ridge, *models))

        padded.__name__ = function.__name__
        self._inlined = function
        self._compiled = {short: jit_quickly(padded, short) for short in (False, True)}

    def __call__(self, observations: Observations, loss: Loss, ridge: Scalar, *models: Model) -> T:
        if not on_host(models[0].factors[0]):
            return self._inlined(observations, loss, ridge, *models)
        # The chart adds terms, and on tiny data eight leaves room for those of a pair or two.
        rank = padded_rank(models[0].rank, least=8 if observations.size <= TINY else LEAST_RANK)
        costs = observations.costs(loss)
        if costs.slow_steps:  # A spare term would outweigh a compilation.
            rank = models[0].rank
        rows = (pad(model, observations.shape, rank) for model in models)
        compiled = self._compiled[costs.short_loops]
        return jax.tree.map(np.asarray, compiled(observations, loss, ridge, *rows))


def padded_shape(shape: Sequence[int], tiny: int = TINY) -> tuple[int, ...]:
    coarse = tuple(_round_up(levels, max(8, _octave(levels) // 4)) for levels in shape)
    if math.prod(coarse) <= tiny:
        return coarse
    # Here each level costs time, and a mode of a few levels is seldom the one that loses some.
    fine = tuple(
        n if n < 8 else _round_up(n, max(2 if n < 16 else 4, _octave(n) // 8)) for n in shape
    )
    return fine if math.prod(fine) <= LARGE else tuple(shape)


def padded_count(count: int) -> int:
    """For the length of a list, which changes from one draw of the samples to the next."""
    return _round_up(count, max(8, _octave(count) // 8))


def padded_rank(rank: int, least: int = LEAST_RANK) -> int:
    return max(least, _round_up(rank, 2 if rank <= 12 else 4))


def pad(model: Model, shape: Sequence[int], rank: int) -> Stacked:
    """A model, or a batch of them, stacked with zeros up to this shape and rank."""
    rows = np.zeros((*model.factors[0].shape[:-2], sum(shape), rank))
    for factor, span in zip(model.factors, spans(shape), strict=True):
        rows[..., span.start : span.start + factor.shape[-2], : model.rank] = factor
    return rows


def crop(padded: Model, like: Model) -> Model:
    """The inverse of padding."""
    pairs = zip(padded.factors, like.shape, strict=True)
    return Model(factor[..., :levels, : like.rank] for factor, levels in pairs)


def shard(mesh: Mesh | None, tree: Any, axis: str | None = None) -> Any:
    """Divide the leading dimension over an axis of the mesh, or give every device the whole."""
    if mesh is None:
        return tree
    spec = PartitionSpec(axis) if axis in mesh.axis_names else PartitionSpec()
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, spec))


def _round_up(count: int, step: int) -> int:
    return count + -count % step


def _octave(count: int) -> int:
    """The greatest power of two that is no more than `count`."""
    return 1 << (count.bit_length() - 1)
