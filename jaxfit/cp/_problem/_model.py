"""The CP model."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxfit.cp._problem._contract import outer


class Model(eqx.Module):
    """A sum of rank-one terms: term r is the outer product of column r of every factor.

    There are no separate weights. A term's scale lives in its columns.
    """

    factors: tuple[Array, ...]

    def __init__(self, factors: Iterable[Any]) -> None:
        self.factors = tuple(factors)

    @classmethod
    def random(cls, key: Array, shape: Sequence[int], rank: int) -> "Model":
        """Gaussian factors whose columns have about unit length."""
        keys = jax.random.split(key, len(shape))
        return cls(
            jax.random.normal(k, (n, rank)) / math.sqrt(n) for k, n in zip(keys, shape, strict=True)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(factor.shape[-2] for factor in self.factors)

    @property
    def rank(self) -> int:
        return self.factors[0].shape[-1]

    @property
    def sizes(self) -> Array:
        """The norm of each term."""
        return math.prod((factor**2).sum(axis=-2) for factor in self.factors) ** 0.5  # type: ignore

    def reconstruct(self) -> Array:
        """The full tensor that the model stands for."""
        *leading, last = self.factors
        return jnp.tensordot(outer([factor.T for factor in leading]), last, axes=(0, 1))


def stack(model: Model) -> Array:
    """All factors as one matrix, with a row for each level of each mode."""
    return jnp.concatenate(model.factors)


def unstack(rows: Array, shape: Sequence[int]) -> Model:
    """The inverse of `stack`."""
    return Model(jnp.split(rows, list(accumulate(shape[:-1]))))
