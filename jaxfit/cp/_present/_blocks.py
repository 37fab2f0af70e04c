"""The sum of finite terms that cancel, as a shared pattern and contrasts, just as for a limit."""

from typing import TYPE_CHECKING

import numpy as np

from jaxfit.cp._divergence._finding import Block
from jaxfit.cp._present._terms import as_terms
from jaxfit.cp._problem._terms import full_tensor, peak_signs

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result

_NO_CONTRAST = 1e-9  # Unit columns that differ by less than this are the same but for rounding.


def finite_blocks(result: "Result") -> tuple[Block, ...]:
    """One for each group of terms that cancel, of which none diverges."""
    cautions, grounds = result.cautions or (), result.grounds or ()
    groups = sorted({own.group for own in grounds if own.group})
    finite = (group for group in groups if all("cancels" in cautions[r] for r in group))
    return tuple(_block(result, group) for group in finite)


def _block(result: "Result", terms: tuple[int, ...]) -> Block:
    """For a pair, the leading vector is the mean of the two columns and the next is their gap."""
    own = list(terms)
    weights, factors = as_terms((result.weights[own], [f[:, own] for f in result.factors]))
    bases = []
    for factor in factors:
        vectors, lengths, _ = np.linalg.svd(factor, full_matrices=False)
        vectors = vectors[:, lengths > _NO_CONTRAST]
        bases.append(vectors * peak_signs(vectors))
    first, *others = (basis.T @ factor for basis, factor in zip(bases, factors, strict=True))
    return Block(terms, tuple(bases), full_tensor([first * weights, *others]))
