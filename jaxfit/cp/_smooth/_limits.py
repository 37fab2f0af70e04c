"""A limit that was found in the coefficients, restated in the levels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxfit.cp._divergence._finding import Block, Limit, blocks_of
from jaxfit.cp._problem._terms import peak_signs
from jaxfit.cp._smooth._splines import Basis


def limit_at_levels(
    limit: Limit, bases: Mapping[int, Basis], shrinkages: Float[np.ndarray, " rank"]
) -> Limit:
    """The `shrinkages` are each term's size over that of its coefficients: 1, if orthonormal."""
    shrinkage = float(np.mean(shrinkages[list(limit.terms)]))
    blocks = tuple(_at_levels(block, bases) for block in blocks_of(limit))
    return replace(limit, constant=limit.constant * shrinkage**limit.exponent, blocks=blocks)


def _at_levels(block: Block, bases: Mapping[int, Basis]) -> Block:
    """With vectors that are orthonormal again, and whose largest entries are positive."""
    vectors, core = list(block.bases), block.core
    for n, basis in bases.items():
        own, upper = np.linalg.qr(basis.values @ vectors[n])
        signs = peak_signs(own)
        vectors[n] = own * signs
        core = np.moveaxis(np.tensordot(signs[:, None] * upper, core, (1, n)), 0, n)
    return replace(block, bases=tuple(vectors), core=core)
