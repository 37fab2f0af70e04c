"""The sum of finite terms that cancel, as a shared pattern and contrasts, just as for a limit."""

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import nonzero
from jaxfit.cp._divergence._finding import Block
from jaxfit.cp._present._terms import column_lengths
from jaxfit.cp._problem._terms import full_tensor, peak_signs

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result

_NO_CONTRAST = 1e-9  # Unit columns that differ by less than this are the same but for rounding.


def finite_blocks(result: "Result") -> tuple[Block, ...]:
    """One for each group of terms that cancel, of which none diverges."""
    cautions, grounds = result.cautions or (), result.grounds or ()
    groups = sorted({own.group for own in grounds if own.group})
    finite = (group for group in groups if all("cancels" in cautions[r] for r in group))
    blocks = (_block(result, group, read) for group in finite for read in result._views.reads)
    return tuple(block for block in blocks if block.core.any())


def _block(result: "Result", terms: tuple[int, ...], read: tuple[int, ...]) -> Block:
    """In the view that `read`s these modes."""
    own = list(terms)
    bases, coordinates = [], []
    for n, factor in enumerate(result.factors):
        basis = _basis(factor[:, own]) if n in read else np.zeros((len(factor), 1))
        bases.append(basis)
        coordinates.append(basis.T @ factor[:, own] if n in read else np.ones((1, len(own))))
    first, *others = coordinates
    return Block(terms, tuple(bases), full_tensor([first * result.weights[own], *others]))


def _basis(columns: Float[np.ndarray, "levels terms"]) -> Float[np.ndarray, "levels vectors"]:
    """For a pair, the mean of the two columns and then their gap."""
    units = columns / nonzero(column_lengths(columns))
    vectors, lengths, _ = np.linalg.svd(units, full_matrices=False)
    vectors = vectors[:, : max(1, np.count_nonzero(lengths > _NO_CONTRAST))]
    return vectors * peak_signs(vectors)
