"""Observations held as a list of the non-zeros. Every other entry is an observed zero.

A sum over all entries is that of a tensor of zeros, plus what each non-zero adds to it. At x = 0
the loss must be a quadratic in m, so that the first part follows from the factors' column sums and
Gram matrices.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Factor, Scalar
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._families.dense._tucker import onto_columns
from jaxfit.cp._families.sparse._runs import (
    ByEntry,
    Runs,
    by_term,
    in_runs,
    over_terms,
    run_sums,
    weighted_grams,
    weighted_sums,
)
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
    CountCurvatures,
    EntryObservations,
    RowQuadratics,
    entry_derivatives,
)
from jaxfit.cp._problem._problem import Problem

# Looking up a row of a factor takes about as long as this many entries of a dense tensor.
_LOOKUP = 8
_LARGEST_CORE = 6000  # Every non-zero adds to each entry of a core.


class Sparse(EntryObservations):
    """`runs[n]` holds all the non-zeros, in the order of mode n."""

    runs: tuple[Runs, ...]
    levels: tuple[int, ...] = eqx.field(static=True)

    by_difference: ClassVar[bool] = True

    @classmethod
    def of(
        cls, indices: np.ndarray, values: np.ndarray, shape: tuple[int, ...], devices: int = 1
    ) -> "Sparse":
        """On the host, in chunks that divide evenly among the `devices`."""
        return cls(in_runs(indices, values, shape, devices), shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.levels

    @property
    def size(self) -> int:
        return _LOOKUP * len(self.levels) * self.runs[self._longest].x.size

    @property
    def is_complete(self) -> bool:
        return True

    def costs(self, loss: Loss) -> Costs:
        large = self.is_large
        return Costs(
            short_loops=True,
            slow_steps=large,
            largest_core=_LARGEST_CORE if large else 0,
            threads=True,
            batches=False,
            specialises=large,
        )

    def can_precondition(self, problem: Problem, rank: int) -> bool:
        return can_compress(problem, rank)

    def compressed(
        self, problem: Problem, factors: Sequence[Factor], model: Model | None = None
    ) -> Compressed:
        return onto_columns(problem, factors, Dense)

    def total(self, loss: Loss, model: Model) -> Scalar:
        factors, n = _on_device(model.factors), self._longest

        @jax.checkpoint  # type: ignore  # Or else the gradient would keep every chunk's rows.
        def chunk_total(factors: list[Factor], chunk: Runs) -> Scalar:
            return jnp.sum(_excess(loss, chunk.x, chunk.values(factors, n)))

        zeros = self._zero_total(loss, factors)
        total = self.runs[n].fold(lambda t, c: t + chunk_total(factors, c), jnp.zeros_like(zeros))
        total += zeros
        # The difference rounds to zero or less long before a fit is exact, and must not pass for
        # one. Its derivatives are left as they are.
        fixed, least = lax.stop_gradient(total), jnp.finfo(total.dtype).eps
        return (total - fixed) + jnp.maximum(fixed, least)

    def hessian_product(self, loss: Loss, model: Model, move: Model) -> Model:
        """In one pass, which looks up each row once. Autodiff takes twice as long."""
        factors, moves = _on_device(model.factors), _on_device(move.factors)

        def add(images: list[Factor], chunk: Runs) -> list[Factor]:
            rows, changes = ([chunk.rows(f, n) for n, f in enumerate(a)] for a in (factors, moves))
            terms = jax.jvp(math.prod, (rows,), (changes,))
            m, change = map(over_terms, terms)
            slope, curvature = _excess_derivatives(loss, chunk.x, m)

            def added(n: int) -> Factor:
                others, moved = jax.jvp(lambda rows: product_except(rows, n), (rows,), (changes,))
                parts = (curvature * change)[..., None] * others + slope[..., None] * moved
                parts = run_sums(by_term(parts)) if n == self._longest else parts
                return chunk.add(images[n], parts, n)

            return list(map(added, range(len(images))))

        of_zeros = jax.jvp(jax.grad(partial(self._zero_total, loss)), (factors,), (moves,))[1]
        return Model(self.runs[self._longest].fold(add, of_zeros))

    def slice_totals(self, loss: Loss, model: Model, mode: Array) -> Float[Array, " levels"]:
        factors = _on_device(model.factors)

        def totals(n: int) -> tuple[Array, None]:
            def add(sums: Array, chunk: Runs) -> Array:
                excess = _excess(loss, chunk.x, chunk.values(factors, n))
                return chunk.add(sums, run_sums([excess])[..., 0], n)

            return self.runs[n].fold(add, self._zero_totals(loss, factors, n)), None

        return for_mode(mode, self.shape, totals)[0]

    def row_quadratics(self, loss: Loss, model: Model, mode: Array) -> RowQuadratics:
        factors, (_, slope, curvature) = _on_device(model.factors), self._at_zero(loss)
        sums = [jnp.sum(factor, axis=0) for factor in factors]
        products = [jnp.sum(pair_products(factor.T), axis=1) for factor in factors]

        def response(x: ByEntry, m: ByEntry) -> ByEntry:
            own_slope, own_curvature = _excess_derivatives(loss, x, m)
            return own_curvature * m - own_slope

        def contract(n: int) -> tuple[tuple[Rows, Rows], None]:
            packed = self._curvatures(loss, factors, n)
            packed += curvature * product_except(products, n)[None]
            rhs = self._contracted(response, factors, n) - slope * product_except(sums, n)[None]
            return (packed.T / 2, rhs.T / 2), None

        (packed, rhs), _ = for_mode(mode, self.shape, contract)
        return RowQuadratics(symmetric(packed, model.rank), rhs)

    def split_slopes(self, loss: Loss, model: Model, mode: Array) -> tuple[Rows, Rows]:
        factors, (_, slope, _) = _on_device(model.factors), self._at_zero(loss)
        sums = [jnp.sum(factor, axis=0) for factor in factors]

        def contract(n: int) -> tuple[tuple[Rows, Rows], None]:
            push = jnp.tile(slope * product_except(sums, n), (self.shape[n], 1))
            pull = self._contracted(lambda x, m: -_excess_derivatives(loss, x, m)[0], factors, n)
            return (push.T, pull.T), None

        return for_mode(mode, self.shape, contract)[0]

    def count_curvatures(self, loss: Loss, model: Model, mode: Array) -> CountCurvatures:
        factors, (_, slope, _) = _on_device(model.factors), self._at_zero(loss)
        sums = [jnp.sum(factor, axis=0) for factor in factors]

        def contract(n: int) -> tuple[tuple[Rows, Rows], None]:
            push = jnp.tile(slope * product_except(sums, n), (self.shape[n], 1))
            return (push.T, self._curvatures(loss, factors, n).T), None

        (push, packed), _ = for_mode(mode, self.shape, contract)
        x = self.runs[self._longest].x
        least = jnp.min(jnp.where(x > 0, x, jnp.inf))
        _, lightest = _excess_derivatives(loss, least, jnp.ones_like(least))
        return CountCurvatures(push, symmetric(packed, model.rank), lightest)

    def core(self, bases: Sequence[Factor]) -> Float[Array, "*kept"]:
        bases = _on_device([basis[:, : len(basis)] for basis in bases])
        widths, half = [basis.shape[1] for basis in bases], len(bases) // 2

        def add(core: Array, chunk: Runs) -> Array:
            chunk = chunk.flattened()
            rows = [chunk.rows(basis, n) for n, basis in enumerate(bases)]
            return core + (chunk.x[:, None] * khatri_rao(rows[:half])).T @ khatri_rao(rows[half:])

        nothing = jnp.zeros((math.prod(widths[:half]), math.prod(widths[half:])))
        return self.runs[self._longest].fold(add, nothing).reshape(widths)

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

        def add(pairs: Any, chunk: Runs) -> Any:
            chunk = chunk.flattened()
            first, second = _excess_derivatives(loss, chunk.x, chunk.values(factors, 0))

            def added(pair: tuple[int, int]) -> tuple[Array, Array]:
                others, (slopes, curvatures) = chunk.products(factors, *pair), pairs[pair]
                return (
                    chunk.add(slopes, first[:, None] * others, *pair),
                    chunk.add(curvatures, second[:, None] * pair_products(others.T).T, *pair),
                )

            return {pair: added(pair) for pair in pairs}

        pairs = {pair: of_zeros(*pair) for pair in combinations(range(len(factors)), 2)}
        pairs = self.runs[self._longest].fold(add, pairs)
        slopes, curvatures = (
            {p: jnp.moveaxis(a[k], 2, 0) for p, a in pairs.items()} for k in (0, 1)
        )
        return slopes, curvatures

    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: None
    ) -> tuple[RowQuadratics, None]:
        factors = _on_device([row.T for row in rows])

        def contract(n: int) -> tuple[Rows, None]:
            return self._contracted(lambda x, _: x, factors, n).T, None

        grams = (jnp.where(n == mode, 1, row @ row.T) for n, row in enumerate(rows))
        gram: Any = math.prod(grams)
        return RowQuadratics(gram[:, :, None], for_mode(mode, self.shape, contract)[0]), None

    def first_memo(self, rank: int) -> None:
        return None

    @property
    def _longest(self) -> int:
        """Its runs serve a sum over all entries, since the other factors best fit the cache."""
        return int(np.argmax(self.shape))

    def _contracted(
        self, weigh: Callable[[ByEntry, ByEntry], ByEntry], factors: list[Factor], n: int
    ) -> Factor:
        """A function of each non-zero's (x, m), contracted with all the modes but n."""

        def add(sums: Factor, chunk: Runs) -> Factor:
            weights = weigh(chunk.x, chunk.values(factors, n))
            return chunk.add(sums, weighted_sums(weights, chunk.products(factors, n)), n)

        return self.runs[n].fold(add, jnp.zeros_like(factors[n]))

    def _curvatures(self, loss: Loss, factors: list[Factor], n: int) -> Float[Array, "rows pairs"]:
        """What the non-zeros add to the Hessian within each row of mode n, packed."""

        def add(sums: Array, chunk: Runs) -> Array:
            _, curvature = _excess_derivatives(loss, chunk.x, chunk.values(factors, n))
            return chunk.add(sums, weighted_grams(curvature, chunk.products(factors, n)), n)

        return self.runs[n].fold(add, jnp.zeros_like(pair_products(factors[n].T).T))

    def _at_zero(self, loss: Loss) -> tuple[Scalar, Scalar, Scalar]:
        """The loss of a zero and its two derivatives, at m = 0."""
        zero = jnp.zeros((), self.runs[0].x.dtype)
        return loss(zero, zero), *entry_derivatives(lambda m: loss(zero, m), zero)

    def _zero_total(self, loss: Loss, factors: list[Factor]) -> Scalar:
        return jnp.sum(self._zero_totals(loss, factors, self._longest))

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


def _excess(loss: Loss, x: Array, m: Array) -> Array:
    """What an entry adds to the loss of a zero in its place."""
    return loss(x, m) - loss(jnp.zeros_like(x), m)


def _excess_derivatives(loss: Loss, x: Array, m: Array) -> tuple[Array, Array]:
    if loss.least_squares:  # XLA would work out m, only for it to cancel.
        return -2 * x, jnp.zeros_like(x)
    return entry_derivatives(lambda m: _excess(loss, x, m), m)
