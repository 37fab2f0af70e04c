"""The nearest matrix with orthonormal columns, and a derivative that survives equal σ."""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Float

from jaxfit.cp._arrays import Array, namespace, nonzero
from jaxfit.cp._tolerances import ROUNDINGS

Tall: TypeAlias = Float[Array, "slices rows inner"]


class Singular(NamedTuple):
    """u diag(`values`) vᵀ. A value that is lost in rounding is zero, and so is its column of u."""

    u: Tall
    values: Float[Array, "slices inner"]
    v: Float[Array, "slices inner inner"]


def singular(matrices: Tall) -> Singular:
    u, values, vt = jnp.linalg.svd(matrices, full_matrices=False)
    kept = resolved(values)
    return Singular(u * kept[:, None], values * kept, vt.mT)


def resolved(values: Float[Array, "slices inner"]) -> Array:
    """Which singular values are not lost in rounding."""
    return values > ROUNDINGS * jnp.finfo(values.dtype).eps * values.max(axis=1, keepdims=True)


def reciprocal(values: Array) -> Array:
    """1 / `values`, and zero where they are."""
    return namespace(values).where(values == 0, 0, 1 / nonzero(values))


@jax.custom_jvp
def polar(matrices: Tall) -> Tall:
    """u vᵀ. It is orthonormal on the matrix's row space and zero off it, so padding is harmless."""
    u, _, v = singular(matrices)
    return u @ v.mT


@polar.defjvp
def _polar_jvp(primals: tuple[Tall], tangents: tuple[Tall]) -> tuple[Tall, Tall]:
    """The derivatives of u and v divide by σᵢ − σⱼ, but that of their product only by σᵢ + σⱼ."""
    u, values, v = singular(*primals)
    change = tangents[0] @ v
    within = u.mT @ change
    turn = (within - within.mT) * reciprocal(values[:, :, None] + values[:, None])
    tilt = (change - u @ within) * reciprocal(values)[:, None]
    return u @ v.mT, (u @ turn + tilt) @ v.mT
