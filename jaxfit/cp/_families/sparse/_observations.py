"""Observations held as a list of the non-zeros. Every other entry is an observed zero.

A sum over all entries is that of a tensor of zeros, plus what each non-zero adds to it. At x = 0
the loss must be a quadratic in m, so that the first part follows from the factors' column sums and
Gram matrices. The non-zeros are read in chunks, which keeps every partial result in the cache.
"""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, ClassVar, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Factor, Scalar
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._families.dense._tucker import onto_columns
from jaxfit.cp._problem._compress import Compressed, can_compress
from jaxfit.cp._problem._contract import (
    Pairs,
    Rows,
    for_mode,
    khatri_rao,
    pair_products,
    product_except,
    symmetric,
)
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import (
    Costs,
    EntryObservations,
    RowQuadratics,
    entry_derivatives,
)
from jaxfit.cp._problem._problem import Problem

T = TypeVar("T")

CHUNK = 1 << 15
# Looking up a row of a factor takes about as long as this many entries of a dense tensor.
_LOOKUP = 8
_LARGEST_CORE = 6000  # Every non-zero adds to each entry of a core.


class _Chunk(NamedTuple):
    indices: tuple[Int[Array, " entries"], ...]
    x: Float[Array, " entries"]

    def rows(self, factor: Factor, mode: int) -> Float[Array, "entries rank"]:
        return factor.at[self.indices[mode]].get(mode=_TRUSTED)

    def products(self, factors: Sequence[Factor], *but: int) -> Float[Array, "entries rank"]:
        """For each entry and term, the product of the loadings in all the modes `but` these."""
        return math.prod(self.rows(f, n) for n, f in enumerate(factors) if n not in but)

    def values(self, factors: Sequence[Factor]) -> Float[Array, " entries"]:
        return _row_sums(self.products(factors))

    def add(self, sums: Array, parts: Array, *modes: int) -> Array:
        """Add each entry's part to the sum for its levels in these modes."""
        return sums.at[tuple(self.indices[n] for n in modes)].add(parts, mode=_TRUSTED)


_TRUSTED = lax.GatherScatterMode.PROMISE_IN_BOUNDS


class Sparse(EntryObservations):
    """Entry `x[c, e]` lies at `indices[n][c, e]` in mode n. Zeros pad the last chunk."""

    indices: tuple[Int[Array, "chunks entries"], ...]
    x: Float[Array, "chunks entries"]
    levels: tuple[int, ...] = eqx.field(static=True)

    by_difference: ClassVar[bool] = True

    @classmethod
    def of(
        cls, indices: np.ndarray, values: np.ndarray, shape: tuple[int, ...], devices: int = 1
    ) -> "Sparse":
        """On the host, in chunks that divide evenly among the `devices`."""
        count = max(1, len(values))
        chunks = math.ceil(count / (CHUNK * devices))
        step = devices * max(256, 1 << max(0, (count // chunks // devices).bit_length() - 4))
        width = step * math.ceil(count / chunks / step)

        def chunked(column: np.ndarray) -> np.ndarray:
            return np.pad(column, (0, chunks * width - len(column))).reshape(chunks, width)

        return cls(tuple(map(chunked, indices.T)), chunked(values), shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.levels

    @property
    def size(self) -> int:
        return _LOOKUP * len(self.levels) * self.x.size

    @property
    def is_complete(self) -> bool:
        return True

    def costs(self, loss: Loss) -> Costs:
        large = self.is_large
        return Costs(
            scatters=large,
            slow_steps=large,
            largest_core=_LARGEST_CORE if large else 0,
            threads=True,
            batches=False,
        )

    def can_precondition(self, problem: Problem, rank: int) -> bool:
        return can_compress(problem, rank)

    def compressed(
        self, problem: Problem, factors: Sequence[Factor], model: Model | None = None
    ) -> Compressed:
        return onto_columns(problem, factors, Dense)

    def total(self, loss: Loss, model: Model) -> Scalar:
        factors = _on_device(model.factors)

        @jax.checkpoint  # type: ignore  # Or else the gradient would keep every chunk's rows.
        def chunk_total(factors: list[Factor], chunk: _Chunk) -> Scalar:
            return jnp.sum(_excess(loss, chunk.x, chunk.values(factors)))

        zeros = self._zero_total(loss, factors)
        total = zeros + self._fold(lambda t, c: t + chunk_total(factors, c), jnp.zeros_like(zeros))
        # The difference rounds to zero or less long before a fit is exact, and must not pass for
        # one. Its derivatives are left as they are.
        fixed, least = lax.stop_gradient(total), jnp.finfo(total.dtype).eps
        return (total - fixed) + jnp.maximum(fixed, least)

    def slice_totals(self, loss: Loss, model: Model, mode: Array) -> Float[Array, " levels"]:
        factors = _on_device(model.factors)

        def totals(n: int) -> tuple[Array, None]:
            def add(sums: Array, chunk: _Chunk) -> Array:
                return chunk.add(sums, _excess(loss, chunk.x, chunk.values(factors)), n)

            return self._fold(add, self._zero_totals(loss, factors, n)), None

        return for_mode(mode, self.shape, totals)[0]

    def row_quadratics(self, loss: Loss, model: Model, mode: Array) -> RowQuadratics:
        factors, (_, slope, curvature) = _on_device(model.factors), self._at_zero(loss)
        sums = [jnp.sum(factor, axis=0) for factor in factors]
        products = [jnp.sum(pair_products(factor.T), axis=1) for factor in factors]

        def contract(n: int) -> tuple[tuple[Rows, Rows], None]:
            def add(both: tuple[Array, ...], chunk: _Chunk) -> tuple[Array, ...]:
                others, m = chunk.products(factors, n), chunk.values(factors)
                own_slope, own_curvature = _excess_derivatives(loss, chunk.x, m)
                packed = own_curvature[:, None] * pair_products(others.T).T
                rhs = (own_curvature * m - own_slope)[:, None] * others
                return chunk.add(both[0], packed, n), chunk.add(both[1], rhs, n)

            zeros = curvature * product_except(products, n), -slope * product_except(sums, n)
            packed, rhs = self._fold(add, tuple(jnp.tile(z, (self.shape[n], 1)) for z in zeros))
            return (packed.T / 2, rhs.T / 2), None

        (packed, rhs), _ = for_mode(mode, self.shape, contract)
        return RowQuadratics(symmetric(packed, model.rank), rhs)

    def split_slopes(self, loss: Loss, model: Model, mode: Array) -> tuple[Rows, Rows]:
        factors, (_, slope, _) = _on_device(model.factors), self._at_zero(loss)
        sums = [jnp.sum(factor, axis=0) for factor in factors]

        def contract(n: int) -> tuple[tuple[Rows, Rows], None]:
            def add(pull: Array, chunk: _Chunk) -> Array:
                own_slope, _ = _excess_derivatives(loss, chunk.x, chunk.values(factors))
                return chunk.add(pull, -own_slope[:, None] * chunk.products(factors, n), n)

            push = jnp.tile(slope * product_except(sums, n), (self.shape[n], 1))
            return (push.T, self._fold(add, jnp.zeros_like(push)).T), None

        return for_mode(mode, self.shape, contract)[0]

    def core(self, bases: Sequence[Factor]) -> Float[Array, "*kept"]:
        bases = _on_device([basis[:, : len(basis)] for basis in bases])
        widths, half = [basis.shape[1] for basis in bases], len(bases) // 2

        def add(core: Array, chunk: _Chunk) -> Array:
            rows = [chunk.rows(basis, n) for n, basis in enumerate(bases)]
            return core + (chunk.x[:, None] * khatri_rao(rows[:half])).T @ khatri_rao(rows[half:])

        nothing = jnp.zeros((math.prod(widths[:half]), math.prod(widths[half:])))
        return self._fold(add, nothing).reshape(widths)

    def derivative_pairs(self, loss: Loss, model: Model) -> tuple[Pairs, Pairs]:
        factors, (_, slope, curvature) = _on_device(model.factors), self._at_zero(loss)
        sums, grams = [jnp.sum(f, axis=0) for f in factors], [f.T @ f for f in factors]
        products = [jnp.sum(pair_products(factor.T), axis=1) for factor in factors]

        def of_zeros(n: int, m: int) -> tuple[Array, Array]:
            mixed = jnp.einsum("rs,is,js->ijr", product_except(grams, n, m), factors[n], factors[m])
            slopes = slope * product_except(sums, n, m)[None, None] + curvature * mixed
            return slopes, jnp.tile(
                curvature * product_except(products, n, m), (*mixed.shape[:2], 1)
            )

        def add(pairs: Any, chunk: _Chunk) -> Any:
            first, second = _excess_derivatives(loss, chunk.x, chunk.values(factors))

            def added(pair: tuple[int, int]) -> tuple[Array, Array]:
                others, (slopes, curvatures) = chunk.products(factors, *pair), pairs[pair]
                return (
                    chunk.add(slopes, first[:, None] * others, *pair),
                    chunk.add(curvatures, second[:, None] * pair_products(others.T).T, *pair),
                )

            return {pair: added(pair) for pair in pairs}

        pairs = self._fold(add, {p: of_zeros(*p) for p in combinations(range(len(factors)), 2)})
        slopes, curvatures = (
            {p: jnp.moveaxis(a[k], 2, 0) for p, a in pairs.items()} for k in (0, 1)
        )
        return slopes, curvatures

    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: None
    ) -> tuple[RowQuadratics, None]:
        factors = _on_device([row.T for row in rows])

        def contract(n: int) -> tuple[Rows, None]:
            def add(rhs: Array, chunk: _Chunk) -> Array:
                return chunk.add(rhs, chunk.x[:, None] * chunk.products(factors, n), n)

            return self._fold(add, jnp.zeros_like(factors[n])).T, None

        grams = (jnp.where(n == mode, 1, row @ row.T) for n, row in enumerate(rows))
        gram: Any = math.prod(grams)
        return RowQuadratics(gram[:, :, None], for_mode(mode, self.shape, contract)[0]), None

    def first_memo(self, rank: int) -> None:
        return None

    def _fold(self, add: Callable[[T, _Chunk], T], first: T) -> T:
        return lax.scan(lambda t, c: (add(t, c), None), first, _Chunk(self.indices, self.x))[0]

    def _at_zero(self, loss: Loss) -> tuple[Scalar, Scalar, Scalar]:
        """The loss of a zero and its two derivatives, at m = 0."""
        zero = jnp.zeros((), self.x.dtype)
        return loss(zero, zero), *entry_derivatives(lambda m: loss(zero, m), zero)

    def _zero_total(self, loss: Loss, factors: list[Factor]) -> Scalar:
        return jnp.sum(self._zero_totals(loss, factors, int(np.argmin(self.shape))))

    def _zero_totals(self, loss: Loss, factors: list[Factor], n: int) -> Float[Array, " levels"]:
        """The `slice_totals` of a tensor of zeros."""
        value, slope, curvature = self._at_zero(loss)
        sums = factors[n] @ product_except([jnp.sum(f, axis=0) for f in factors], n)
        squares = jnp.sum(
            factors[n] @ product_except([f.T @ f for f in factors], n) * factors[n], 1
        )
        cells = float(math.prod(self.shape) // self.shape[n])
        return value * cells + slope * sums + curvature / 2 * squares


def _on_device(factors: Sequence[Factor]) -> list[Factor]:
    return [jnp.asarray(factor) for factor in factors]


def _row_sums(parts: Float[Array, "entries rank"]) -> Float[Array, " entries"]:
    return parts @ jnp.ones_like(parts[0])  # XLA's own sum over a short last axis is far slower.


def _excess(loss: Loss, x: Array, m: Array) -> Array:
    """What an entry adds to the loss of a zero in its place."""
    return loss(x, m) - loss(jnp.zeros_like(x), m)


def _excess_derivatives(loss: Loss, x: Array, m: Array) -> tuple[Array, Array]:
    return entry_derivatives(lambda m: _excess(loss, x, m), m)
