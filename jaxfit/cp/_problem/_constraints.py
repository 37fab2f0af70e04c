"""The constraints on a model, and the map that brings any model back inside them."""

import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxfit._errors import InputError
from jaxfit.cp._problem._model import Model


class Constraints(eqx.Module):
    """What a solver must respect. Modes count from 0.

    Attributes:
        nonnegative: Modes whose factors have no negative entry.
        orthogonal: A mode whose columns are orthogonal to each other.
        fixed: Modes whose factors stay as they are in the starting model.
        bound: The largest norm that a term may have.
    """

    nonnegative: tuple[int, ...] = eqx.field(static=True)
    orthogonal: int | None = eqx.field(static=True)
    fixed: tuple[int, ...] = eqx.field(static=True)
    bound: Any

    def __init__(
        self,
        *,
        nonnegative: Sequence[int] = (),
        orthogonal: int | None = None,
        fixed: Sequence[int] = (),
        bound: Any = None,
    ) -> None:
        self.nonnegative = tuple(sorted(set(nonnegative) - set(fixed)))
        self.orthogonal = orthogonal
        self.fixed = tuple(sorted(set(fixed)))
        self.bound = bound
        for other, modes in (("nonnegative", nonnegative), ("fixed", fixed)):
            if orthogonal in modes:
                raise InputError(
                    f"Mode {orthogonal} cannot be both orthogonal and {other}. "
                    f"Leave it out of the {other} modes, or make another mode orthogonal."
                )
        if isinstance(bound, int | float) and not bound > 0:
            raise InputError(f"bound must be a positive number, not {bound!r}.")


def check_modes(constraints: Constraints, shape: Sequence[int], rank: int) -> None:
    """Refuse constraints that cannot apply to a model of this shape and rank."""
    mode = constraints.orthogonal
    for named in (*constraints.nonnegative, *constraints.fixed, *([] if mode is None else [mode])):
        if named not in range(len(shape)):
            raise InputError(f"constraints: there is no mode {named} among {len(shape)} modes.")
    if len(constraints.fixed) == len(shape):
        raise InputError("fixed: every mode is fixed, so there is nothing to fit. Free one mode.")
    if mode is not None and shape[mode] < rank:
        raise InputError(
            f"orthogonal: mode {mode} has {shape[mode]} levels, too few for {rank} orthogonal "
            "columns. Lower the rank, or choose a longer mode."
        )


def project(constraints: Constraints, model: Model) -> Model:
    """A nearby model that satisfies the constraints. A model that does is left as it is."""
    model = _shaped(constraints, model)
    if constraints.bound is None:
        return model
    excess = jnp.maximum(model.sizes / constraints.bound, 1)
    share = excess ** (-1 / (len(model.shape) - len(constraints.fixed)))
    return Model(
        factor if n in constraints.fixed else factor * share[None]
        for n, factor in enumerate(model.factors)
    )


def retract(constraints: Constraints, model: Model, least: Array | float = 0.0) -> Model:
    """`project`, then give each term's free columns equal norms, which minimises the penalty.

    A term that is not zero ends no smaller than `least`.
    """
    factors = _shaped(constraints, model).factors
    norms = [jnp.sqrt(jnp.sum(factor**2, axis=0)) for factor in factors]
    free = [n for n in range(len(factors)) if n not in constraints.fixed]
    size: Any = math.prod(norms)
    allowed = jnp.clip(size, least, constraints.bound)
    free_part = math.prod(norms[n] for n in free) * allowed / nonzero(size)
    target = free_part ** (1 / len(free))
    return Model(
        factor * (target / nonzero(norm))[None] if n in free else factor
        for n, (factor, norm) in enumerate(zip(factors, norms, strict=True))
    )


def nearest_orthonormal(matrix: Array) -> Array:
    """The polar factor: the matrix with orthonormal columns that is closest to `matrix`."""
    left, _, right = jnp.linalg.svd(matrix, full_matrices=False)
    return left @ right


def nonzero(divisor: ArrayLike) -> Array:
    """`divisor` with ones for its zeros, for quotients whose numerator is zero there."""
    return jnp.where(divisor == 0, 1, divisor)


def _shaped(constraints: Constraints, model: Model) -> Model:
    factors = list(model.factors)
    for n in constraints.nonnegative:
        factors[n] = jnp.maximum(factors[n], 0)
    if (n := constraints.orthogonal) is not None:
        norms = jnp.linalg.norm(factors[n], axis=0, keepdims=True)
        factors[n] = nearest_orthonormal(factors[n] / nonzero(norms)) * norms
    return Model(factors)
