"""The Hessian written out, with the longest mode first.

That mode's own part is block diagonal, so the matrix has the shape of an arrow. Eliminating it
takes time in proportion to its length, and leaves a small dense matrix over the other modes.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Stacked, add_at, namespace
from jaxfit.cp._problem._blocks import apply, stack_blocks
from jaxfit.cp._problem._hessian import Hessian
from jaxfit.cp._problem._model import spans
from jaxfit.cp._solvers._newton._border import Border, FactoredBorder, border_of

# With no more parameters than this, one dense factorisation costs less than two stages.
_FEW = 100


@dataclass(frozen=True)
class Arrow:
    """The rows of the `long` mode, if one is eliminated, and the `kept` rows of the others.

    Attributes:
        blocks: The second derivatives within each row.
        border: Those between the long mode and the kept entries.
        rest: Those among the kept entries, less their blocks.
    """

    long: slice
    kept: Int[np.ndarray, " kept_rows"]
    blocks: Float[Array, "rows rank rank"]
    border: Border | FactoredBorder
    rest: Float[Array, "kept kept"]

    @classmethod
    def of(cls, hessian: Hessian, longest: int | None) -> "Arrow":
        shape = hessian.shape
        blocks = stack_blocks(hessian.blocks, shape)
        xp, (rows, rank, _) = namespace(blocks), blocks.shape
        eliminated = longest if rows * rank > _FEW else None
        modes = [n for n in range(len(shape)) if n != eliminated]
        where = dict(zip(modes, spans([shape[n] for n in modes]), strict=True))
        long = slice(0, 0) if eliminated is None else spans(shape)[eliminated]
        kept = np.delete(np.arange(rows), long)
        rest = xp.zeros((rank, len(kept), rank, len(kept)))
        for n, m in combinations(modes, 2):
            part = hessian.coupling(n, m)
            rest = add_at(rest, np.s_[:, where[n], :, where[m]], part.transpose(1, 0, 2, 3))
            rest = add_at(rest, np.s_[:, where[m], :, where[n]], part.transpose(2, 3, 1, 0))
        for n in hessian.interacting:
            own = hessian.coupling(n, n).transpose(1, 0, 2, 3)
            rest = add_at(rest, np.s_[:, where[n], :, where[n]], own)
        size = rank * len(kept)
        nothing = Border(xp.zeros((0, rank, size)))
        border = nothing if eliminated is None else border_of(hessian, eliminated, modes)
        return cls(long, kept, blocks, border, rest.reshape(size, size))

    def product(self, step: Stacked) -> Stacked:
        long, kept = self.split(step[None])
        on_kept = self.border.to_kept(long) + kept @ self.rest
        mixed = self.join(self.border.to_long(kept), on_kept)[0]
        return apply(self.blocks, step) + mixed

    def split(
        self, steps: Float[Array, "*batch rows rank"]
    ) -> tuple[Float[Array, "*batch long*rank"], Float[Array, "*batch kept"]]:
        """Flat coordinates: the long mode row by row, and the kept entries term by term."""
        long, kept = steps[..., self.long, :], steps[..., self.kept, :].mT
        return tuple(a.reshape(*a.shape[:-2], a.shape[-2] * a.shape[-1]) for a in (long, kept))  # type: ignore

    def join(self, long: Array, kept: Array) -> Float[Array, "*batch rows rank"]:
        """The inverse of `split`."""
        batch, rank, start = kept.shape[:-1], self.blocks.shape[-1], self.long.start
        kept = kept.reshape(*batch, rank, len(self.kept)).mT
        long = long.reshape(*batch, self.long.stop - start, rank)
        return namespace(kept).concatenate([kept[..., :start, :], long, kept[..., start:, :]], -2)
