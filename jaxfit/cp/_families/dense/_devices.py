"""Data spread over a mesh of devices, where no process need hold the whole tensor."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._problem._contract import slice_sums
from jaxfit.cp._problem._losses import as_loss
from jaxfit.cp._search._data import Data, checked_norm


def is_distributed(x: Any) -> bool:
    return isinstance(x, jax.Array) and len(x.sharding.device_set) > 1


def observed_entries(x: Any) -> np.ndarray:
    """Which entries are not NaN, in every process. That takes an eighth of the data's memory."""
    if is_distributed(x) and not x.is_fully_addressable:
        return process_allgather(~jnp.isnan(x), tiled=True)
    return ~np.isnan(x)


def stays_in_place(x: Any, mesh: Mesh | None) -> bool:
    """Whether each process reads only the slices that its devices hold, and none checks all."""
    return is_distributed(x) or (mesh is not None and isinstance(x, np.memmap))


def distribute(tensor: Tensor, mesh: Mesh | None, noise: Any, loss: Any, fixed: bool) -> Data:
    x: Any = tensor.values
    if not stays_in_place(x, mesh):
        data = prepare(tensor, noise, loss, fixed, plain=True)
        observations: Any = data.observations
        if observations.weights is None and not data.loss.least_squares:
            # The division pads the data, and only under squares do zeros add nothing.
            data = replace(data, observations=replace(observations, weights=np.ones(data.shape)))
        spread: Any = jax.tree.map(lambda a: divide(np.asarray(a), mesh), data.observations)
        return replace(data, observations=replace(spread, mesh=spread.x.sharding.mesh))
    if noise is not None or not as_loss(loss).least_squares:
        raise InputError(
            "noise and loss need the data in one process's memory. Give np.asarray(x) with mesh."
        )
    if x.dtype.kind not in "biuf":
        raise InputError(f"The data hold {x.dtype} entries. Give real numbers.")
    spread = _adopt(x, mesh) if is_distributed(x) else divide(np.asarray(x), mesh)
    sharding: Any = spread.sharding
    scaled, summary = _normalise(spread, x.shape, sharding)
    peak, length, counts = jax.device_get(summary)
    complete = counts[0].sum() == np.prod(x.shape)
    weights = None if complete else _observed(spread, sharding)
    observations = Dense(scaled, weights, mesh=sharding.mesh, binary=True)
    norm = checked_norm(float(peak) if counts[0].any() else np.nan, float(length))
    return Data(observations, norm, counts, tensor.modes, ())


def _automatic(mesh: Mesh) -> Mesh:
    """The same devices, leaving the compiler to shard everything but the data."""
    automatic = (jax.sharding.AxisType.Auto,) * len(mesh.axis_names)
    return Mesh(mesh.devices, mesh.axis_names, axis_types=automatic)


def _adopt(x: Any, mesh: Mesh | None) -> Array:
    if not isinstance(x.sharding, NamedSharding) or mesh not in (None, x.sharding.mesh):
        raise InputError("x must have a NamedSharding, and it brings its mesh: leave mesh out.")
    sharding = NamedSharding(_automatic(x.sharding.mesh), x.sharding.spec)  # type: ignore
    parts = [shard.data for shard in x.addressable_shards]
    return jax.make_array_from_single_device_arrays(x.shape, sharding, parts)


def check_mesh(mesh: Any) -> Mesh:
    if not isinstance(mesh, Mesh) or not set(mesh.axis_names) <= {"starts", "levels"}:
        raise InputError(
            'mesh must be a jax.sharding.Mesh whose axes are "starts", "levels" or both, such as '
            'jax.sharding.Mesh(jax.devices(), ("levels",)).'
        )
    return mesh


def divide(x: np.ndarray, mesh: Any, axis: int | None = None, dtype: Any = float) -> Array:
    """Along this `axis`, or else the longest, which is padded with zeros to divide evenly."""
    longest = int(np.argmax(x.shape)) if axis is None else axis
    parts = check_mesh(mesh).shape.get("levels", 1)
    shape = tuple(n + -n % parts * (mode == longest) for mode, n in enumerate(x.shape))
    spec = PartitionSpec(*[None] * longest, "levels" if "levels" in mesh.axis_names else None)
    sharding = NamedSharding(_automatic(mesh), spec)

    def part(index: Any) -> np.ndarray:
        own, block = x[index], np.zeros(sharding.shard_shape(shape), dtype)
        block[tuple(map(slice, own.shape))] = own
        return block

    return jax.make_array_from_callback(shape, sharding, part)


@partial(jax.jit, static_argnums=(1, 2))
def _normalise(x: Array, shape: tuple[int, ...], sharding: NamedSharding) -> tuple[Array, Any]:
    missing = jnp.isnan(x)
    x = jnp.where(missing, 0, x).astype(jnp.float64)
    peak = jnp.max(jnp.abs(x))
    x /= jnp.where(peak > 0, peak, 1)
    length = jnp.sqrt(jnp.sum(x**2))
    x /= jnp.where(peak > 0, length, 1)
    counts = [
        np.prod(shape) // n - gaps[:n] for n, gaps in zip(shape, slice_sums(missing), strict=True)
    ]
    whole = NamedSharding(sharding.mesh, PartitionSpec())
    constrain = jax.lax.with_sharding_constraint
    return constrain(x, sharding), constrain((peak, length, counts), whole)


@partial(jax.jit, static_argnums=1)
def _observed(x: Array, sharding: NamedSharding) -> Array:
    return jax.lax.with_sharding_constraint((~jnp.isnan(x)).astype(jnp.float64), sharding)
