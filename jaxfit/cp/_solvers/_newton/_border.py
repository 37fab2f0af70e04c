"""The border of the arrow: the second derivatives between the long mode and the kept entries.

Its Gram matrix is most of the work of a factorisation. Where the weights are constant along the
long mode, the border has a form of its own, whose Gram matrix takes 1 / rank of that work.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, add_gram, namespace
from jaxfit.cp._problem._hessian import Hessian
from jaxfit.cp._problem._model import spans

# Multiplications in a Gram matrix, below which the factored form costs more in calls than it saves.
_LEAST_WORK = 2e7

Long: TypeAlias = Float[Array, "batch long*rank"]
Kept: TypeAlias = Float[Array, "batch kept"]
Moving: TypeAlias = Int[np.ndarray, " moving"] | slice  # Some of the kept entries, in order.
Square: TypeAlias = Float[Array, "moving moving"]
Roots: TypeAlias = Float[Array, "long rank rank"]


class Border(NamedTuple):
    """Written out, with the kept entries in order of their terms."""

    entries: Float[Array, "long rank kept"]

    def to_kept(self, long: Long) -> Kept:
        return long @ self._matrix

    def to_long(self, kept: Kept) -> Long:
        return kept @ self._matrix.T

    def eliminated_from(self, matrix: Square, roots: Roots, moving: Moving) -> Square:
        """`matrix` less the Gram matrix of the border, each of whose rows is multiplied by a root.

        As for `add_gram`, only the lower triangle is right, and a NumPy matrix is changed in place.
        """
        whitened = roots @ self.entries[..., moving]
        return add_gram(
            matrix, whitened.reshape(whitened.shape[0] * roots.shape[1], len(matrix)), -1
        )

    @property
    def _matrix(self) -> Float[Array, "long*rank kept"]:
        long, rank, kept = self.entries.shape
        return self.entries.reshape(long * rank, kept)


class FactoredBorder(NamedTuple):
    """Entry [i, r, s, j] is factor[i, s] × curvature[r, s, j], plus slopes[i, s, j] if r = s."""

    factor: Float[np.ndarray, "long rank"]
    curvature: Float[np.ndarray, "rank rank kept_rows"]
    slopes: Float[np.ndarray, "long rank kept_rows"]

    def to_kept(self, long: Long) -> Kept:
        moves = long.reshape(len(long), *self.factor.shape)
        curved = np.einsum("brs,rsj->sbj", moves.mT @ self.factor, self.curvature)
        sloped = moves.transpose(2, 0, 1) @ self.slopes.swapaxes(0, 1)
        return (curved + sloped).swapaxes(0, 1).reshape(len(long), self.slopes[0].size)

    def to_long(self, kept: Kept) -> Long:
        moves = kept.reshape(len(kept), *self.slopes.shape[1:])
        curved = self.factor @ np.einsum("bsj,rsj->bsr", moves, self.curvature)
        sloped = self.slopes.swapaxes(0, 1) @ moves.transpose(1, 2, 0)
        return (curved + sloped.T).reshape(len(kept), self.factor.size)

    def eliminated_from(self, matrix: Square, roots: Roots, moving: Moving) -> Square:
        """Rows share one root unless they have an entry at a limit. Those are written out."""
        root = roots[np.argmax(np.count_nonzero(roots, axis=(1, 2)))]
        usual = np.all(roots == root, axis=(1, 2))
        unusual = ~usual & roots.any(axis=(1, 2))
        if unusual.any():
            matrix = self._written_out(unusual).eliminated_from(matrix, roots[unusual], moving)

        rank, _, rows = self.curvature.shape
        terms = np.repeat(np.arange(rank), rows)[moving]  # Of each entry.
        factor = self.factor[usual]
        slopes = self.slopes.reshape(len(usual), -1)[usual][:, moving]
        whitened = root @ self.curvature.reshape(rank, -1)[:, moving]
        inverse, solved = root.T @ root, root.T @ whitened
        gram, mixed = factor.T @ factor, factor.T @ slopes
        # The entries of term s, against those of the terms up to s. There are three parts: the
        # curvature with the whole border, the slopes with the curvature, and the slopes twice.
        for s, own in enumerate(spans(np.bincount(terms).tolist())):
            up_to, t = slice(own.stop), terms[: own.stop]
            left = np.concatenate([whitened[:, own], mixed[:, own], slopes[:, own]])
            right = np.concatenate(
                [
                    whitened[:, up_to] * gram[s, t] + root[:, t] * mixed[s, up_to],
                    np.eye(rank)[:, t] * solved[s, up_to],
                    slopes[:, up_to] * inverse[s, t],
                ]
            )
            matrix[own, up_to] -= left.T @ right
        return matrix

    def _written_out(self, rows: np.ndarray) -> Border:
        entries = self.factor[rows][:, None, :, None] * self.curvature
        terms = np.arange(self.factor.shape[1])
        entries[:, terms, terms] += self.slopes[rows]
        return Border(entries.reshape(*entries.shape[:2], -1))


def border_of(hessian: Hessian, long: int, kept: Sequence[int]) -> Border | FactoredBorder:
    """Between one mode and some others."""
    rank, levels = hessian.blocks[long].shape[-1], hessian.shape
    size = rank * sum(levels[m] for m in kept)
    if rank > 1 and levels[long] * rank * size**2 > _LEAST_WORK:
        parts = [hessian.factored_coupling(long, m) for m in kept]
        if None not in parts:
            factors, curvatures, slopes = zip(*parts, strict=True)  # type: ignore
            return FactoredBorder(factors[0], np.dstack(curvatures), np.dstack(slopes))
    couplings = [hessian.coupling(long, m) for m in kept]
    return Border(namespace(couplings[0]).concatenate(couplings, axis=-1).reshape(-1, rank, size))
