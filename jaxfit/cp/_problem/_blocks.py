"""Block-diagonal matrices, with a small block for each row of a factor."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Blocks, Factor, namespace


def apply(blocks: Blocks, factor: Factor) -> Factor:
    """Multiply each row of `factor` by its block."""
    if len(blocks) == 1:
        return factor @ blocks[0]
    return (blocks * factor[:, None, :]).sum(axis=-1)


def diagonal(blocks: Blocks) -> Float[Array, "#levels rank"]:
    return (blocks * _identity(blocks)).sum(axis=-1)


def add_diagonal(blocks: Blocks, values: Float[Array, "#levels #rank"]) -> Blocks:
    return blocks + values[:, None, :] * _identity(blocks)


def stack_blocks(blocks: Sequence[Blocks], shape: Sequence[int]) -> Float[Array, "rows rank rank"]:
    """One block for each stacked row."""
    xp, modes = namespace(blocks[0]), zip(blocks, shape, strict=True)
    return xp.concatenate([xp.broadcast_to(b, (levels, *b.shape[1:])) for b, levels in modes])


def _identity(blocks: Blocks) -> Float[Array, "1 rank rank"]:
    return np.eye(blocks.shape[-1], dtype=blocks.dtype)[None]
