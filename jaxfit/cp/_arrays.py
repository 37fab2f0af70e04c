"""Algebra that is written once, and runs on NumPy arrays or inside a JAX trace.

Compiling a Newton step costs thousands of times what running it does, and it would be compiled
again for each shape, rank and constraint. So `fit` compiles only what touches the data, and hands
the rest NumPy arrays. `solve` hands the same functions tracers, so that they work under `jit` and
`vmap`. The few operations that the two libraries spell differently are here.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float
from scipy.linalg import blas, lapack

from jaxfit._errors import InputError

T = TypeVar("T")

Array: TypeAlias = Any  # Of NumPy or of JAX.
Scalar: TypeAlias = Float[Array, ""]
Flag: TypeAlias = Bool[Array, ""]
Factor: TypeAlias = Float[Array, "levels rank"]
# Every factor in one matrix, with a row for each level of each mode.
Stacked: TypeAlias = Float[Array, "rows rank"]
# A matrix for each row of a factor, or one that all its rows share.
Blocks: TypeAlias = Float[Array, "#levels rank rank"]

_HOST = (np.ndarray, np.generic, bool, int, float)


@dataclass_transform()
def pytree(cls: type[T]) -> type[T]:
    """A frozen dataclass that JAX can trace through.

    An Equinox module takes tens of microseconds to build, and as long to look up a method on. That
    would be half of a Newton step on a small problem.
    """
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))


class Module(eqx.Module):
    """An Equinox module whose methods are plain ones, which are not pytrees themselves.

    Making them so builds a module at each look-up, and a Newton step makes dozens.
    """

    __getattribute__ = object.__getattribute__  # type: ignore


def on_host(array: Array) -> bool:
    return isinstance(array, _HOST)


def namespace(array: Array) -> Any:
    """`numpy` or `jax.numpy`, whichever the array belongs to."""
    return np if on_host(array) else jnp


def while_loop(unfinished: Callable[[T], Flag], advance: Callable[[T], T], carry: T) -> T:
    if not all(map(on_host, jax.tree.leaves(carry))):
        return lax.while_loop(unfinished, advance, carry)
    # As in XLA, NaN and overflow are values, which the solvers test for.
    with np.errstate(all="ignore"):
        while unfinished(carry):
            carry = advance(carry)
    return carry


def switch(index: Array, branches: Sequence[Callable[[], T]]) -> T:
    """Runs one branch. An index that is known before tracing compiles only its own."""
    if on_host(index):
        return branches[int(index)]()
    return lax.switch(index.astype(jnp.int32), branches)


def choose(condition: Flag, if_true: T, if_false: T) -> T:
    """`where`, over two pytrees."""
    if on_host(condition):
        return if_true if condition else if_false
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def add_at(array: Array, index: Any, values: Array) -> Array:
    """`array[index] += values`. A NumPy array is changed in place."""
    if not on_host(array):
        return array.at[index].add(values)
    array[index] += values
    return array


def nonzero(divisor: Array) -> Array:
    """`divisor` with ones for its zeros, for quotients whose numerator is zero there."""
    return namespace(divisor).where(divisor == 0, 1, divisor)


def cholesky(matrices: Float[Array, "*batch n n"]) -> Float[Array, "*batch n n"]:
    """The lower factors, which hold NaN if a matrix is not positive definite."""
    if not on_host(matrices):
        return lax.linalg.cholesky(matrices, symmetrize_input=False)
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.full_like(matrices, np.nan)


# Of a large symmetric matrix, these keep only the lower triangle right, and change a NumPy array in
# place. A pass that copies the matrix takes a tenth of the time of factorising it.


def add_gram(matrix: Float[Array, "n n"], rows: Float[Array, "k n"], sign: int) -> Array:
    """`matrix` ± rowsᵀ rows."""
    if not on_host(matrix):
        return matrix + sign * rows.T @ rows
    if not rows.size:
        return matrix
    return blas.dsyrk(sign, rows.T, 1, matrix.T, overwrite_c=True).T  # type: ignore


def cho_factor(matrix: Float[Array, "n n"]) -> tuple[Float[Array, "n n"], Flag]:
    """The factor for `cho_solve`, and whether the matrix is positive definite."""
    if not on_host(matrix):
        lower = cholesky(matrix)
        return lower, jnp.all(jnp.isfinite(jnp.diagonal(lower)))
    upper, failed = lapack.dpotrf(matrix.T, clean=False, overwrite_a=True)  # type: ignore
    return upper.T, np.isfinite(upper.diagonal()).all() & (not failed)


def cho_solve(lower: Float[Array, "n n"], rhs: Float[Array, "n k"]) -> Float[Array, "n k"]:
    if on_host(lower):
        return lapack.dpotrs(lower.T, rhs)[0] if rhs.size else rhs  # type: ignore
    return jax.scipy.linalg.cho_solve((lower, True), rhs)


def real_array(name: str, given: Any) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(
            f"{name} has rows of different lengths. Give one number, or an array that broadcasts "
            "against the data."
        ) from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype} entries.")
    return array


@contextmanager
def own_devices() -> Iterator[None]:
    """Set aside the caller's `jax.set_mesh`. A fit places its own arrays, and takes a `mesh`."""
    if jax.sharding.get_abstract_mesh().empty:
        yield
    else:
        with jax.set_mesh(None):
            yield
