"""The non-zeros in the order of one mode, cut into short runs that each lie in one of its levels.

Adding to a row that has been looked up is the slowest part of a pass over a list. Here a run is
summed first, in registers, and only its sum is added to its level. The runs are read in chunks,
which keeps every partial result in the cache.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Factor
from jaxfit.cp._problem._kernel import padded_count

T = TypeVar("T")

ByEntry: TypeAlias = Float[Array, "runs length"]

CHUNK = 1 << 13
_LONGEST = 16
# Up to this rank, a run's Gram matrix is summed pair by pair. Past it, a matrix product is quicker.
_FEW_TERMS = 10
_TRUSTED = lax.GatherScatterMode.PROMISE_IN_BOUNDS


class Runs(NamedTuple):
    """Entry `x[..., r, e]` lies at `indices[n][..., r, e]` in mode n. Zeros pad runs and chunks.

    In the mode that they are sorted by, a run has one index. Without the leading axis, this is
    one chunk.
    """

    indices: tuple[Int[Array, "*chunks runs length_or_1"], ...]
    x: Float[Array, "*chunks runs length"]

    def fold(self, add: Callable[[T, "Runs"], T], first: T) -> T:
        """Over the chunks."""
        return lax.scan(lambda sums, chunk: (add(sums, chunk), None), first, self)[0]

    def flattened(self) -> "Runs":
        """One chunk as a plain list of its entries."""
        indices = (jnp.broadcast_to(own, self.x.shape).ravel() for own in self.indices)
        return Runs(tuple(indices), self.x.ravel())

    def rows(self, factor: Factor, mode: int) -> Float[Array, "runs length_or_1 rank"]:
        return factor.at[self.indices[mode]].get(mode=_TRUSTED)

    def products(
        self, factors: Sequence[Factor], *but: int
    ) -> Float[Array, "runs length_or_1 rank"]:
        """For each entry and term, the product of the loadings in all the modes `but` these."""
        return math.prod(self.rows(f, n) for n, f in enumerate(factors) if n not in but)

    def values(self, factors: Sequence[Factor], mode: int) -> ByEntry:
        """The model at each entry. It shares its `products` but `mode` with the caller."""
        return over_terms(self.products(factors, mode) * self.rows(factors[mode], mode))

    def add(self, sums: Array, parts: Array, *modes: int) -> Array:
        """Add each entry's part, or each run's, to the sum for its levels in these modes."""
        return sums.at[tuple(self.indices[n] for n in modes)].add(parts, mode=_TRUSTED)


def over_terms(parts: Float[Array, "runs length rank"]) -> ByEntry:
    # Written out, the sum is one loop over the entries. XLA's own is several times slower.
    return sum(by_term(parts))


def by_term(parts: Float[Array, "runs length rank"]) -> list[ByEntry]:
    return [parts[..., r] for r in range(parts.shape[-1])]


def weighted_sums(
    weights: ByEntry, rows: Float[Array, "runs length rank"]
) -> Float[Array, "runs 1 rank"]:
    return run_sums([weights * term for term in by_term(rows)])


def weighted_grams(
    weights: ByEntry, rows: Float[Array, "runs length rank"]
) -> Float[Array, "runs 1 pairs"]:
    """In the order of `pair_products`."""
    first, second = np.tril_indices(rows.shape[-1])
    if rows.shape[-1] > _FEW_TERMS:
        return ((weights[..., None] * rows).mT @ rows)[:, None, first, second]
    pairs = zip(first, second, strict=True)
    return run_sums([weights * rows[..., r] * rows[..., s] for r, s in pairs])


def run_sums(parts: list[ByEntry]) -> Float[Array, "runs 1 parts"]:
    """As one reduction, so that XLA makes one loop of them all and holds none of the `parts`."""
    zeros = [np.zeros((), part.dtype) for part in parts]
    sums = lax.reduce(parts, zeros, lambda a, b: list(map(jnp.add, a, b)), [1])
    return jnp.stack(sums, axis=1)[:, None]


def in_runs(
    indices: Int[np.ndarray, "entries modes"],
    values: Float[np.ndarray, " entries"],
    shape: Sequence[int],
    devices: int,
) -> tuple[Runs, ...]:
    """For each mode, on the host, in chunks whose runs divide evenly among the `devices`."""
    columns = [
        column.astype(np.promote_types(np.min_scalar_type(levels), np.uint16))
        for column, levels in zip(indices.T, shape, strict=True)
    ]
    counts = list(map(np.bincount, indices.T))
    lengths = list(map(_run_length, counts))
    paddings = [-count % length for count, length in zip(counts, lengths, strict=True)]
    chunks, width = _chunking(len(values) + max(int(each.sum()) for each in paddings), devices)

    def sorted_by(n: int) -> Runs:
        order, padding = np.argsort(columns[n], kind="stable"), paddings[n]
        places = np.arange(len(values)) + np.repeat(np.cumsum(padding) - padding, counts[n])

        def laid_out(column: np.ndarray) -> np.ndarray:
            padded = np.zeros(chunks * width, column.dtype)
            padded[places] = column[order]
            return padded.reshape(chunks, -1, lengths[n])

        levels = list(map(laid_out, columns))
        levels[n] = levels[n][..., :1].copy()
        return Runs(tuple(levels), laid_out(values))

    return tuple(map(sorted_by, range(len(shape))))


def _run_length(counts: Int[np.ndarray, " levels"]) -> int:
    """Each level's last run is padded, so a run is at most half as long as the average level."""
    half = int(counts.sum()) // max(1, 2 * int(np.count_nonzero(counts)))
    return min(_LONGEST, 1 << max(0, half.bit_length() - 1))


def _chunking(entries: int, devices: int) -> tuple[int, int]:
    """How many chunks, of how many entries. They are rounded, so that like data compile alike."""
    runs = padded_count(math.ceil(max(1, entries) / (_LONGEST * devices)))
    chunks = math.ceil(runs * _LONGEST / CHUNK)
    return chunks, math.ceil(runs / chunks) * _LONGEST * devices
