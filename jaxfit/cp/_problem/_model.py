"""The CP model."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Float, PRNGKeyArray

from jaxfit.cp._arrays import Array, Factor, Module, Stacked, namespace
from jaxfit.cp._problem._contract import outer


class _Unchecked(type(Module)):
    """Builds a `Model` without Equinox's checks, which take a tenth of a small Newton step."""

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        if cls is not Model:  # A user's subclass may have fields of its own.
            return super().__call__(*args, **keywords)
        model = object.__new__(cls)
        model.__init__(*args, **keywords)
        return model


class Model(Module, metaclass=_Unchecked):
    """A sum of rank-one terms: term r is the outer product of column r of every factor.

    There are no separate weights. A term's scale lives in its columns.
    """

    factors: tuple[Factor, ...]

    def __init__(self, factors: Iterable[Factor]) -> None:
        object.__setattr__(self, "factors", tuple(factors))

    @classmethod
    def random(cls, key: PRNGKeyArray, shape: Sequence[int], rank: int) -> "Model":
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
    def sizes(self) -> Float[Array, " rank"]:
        """The norm of each term."""
        return math.prod((factor**2).sum(axis=-2) for factor in self.factors) ** 0.5

    def reconstruct(self) -> Float[Array, "*levels"]:
        """The full tensor that the model stands for."""
        *leading, last = self.factors
        return jnp.tensordot(outer([factor.T for factor in leading]), last, axes=(0, 1))


def stack(model: Model) -> Stacked:
    """All factors as one matrix, with a row for each level of each mode."""
    return namespace(model.factors[0]).concatenate(model.factors, axis=-2)


def unstack(rows: Stacked, shape: Sequence[int]) -> Model:
    """The inverse of `stack`."""
    return Model(rows[..., span, :] for span in spans(shape))


def spans(lengths: Sequence[int]) -> list[slice]:
    """Where each of several parts lies, when they are laid end to end."""
    return [slice(end - n, end) for n, end in zip(lengths, accumulate(lengths), strict=True)]
