"""The panels of a limit's blocks: the shared pattern, and each mode's contrasts."""

from typing import Any

import numpy as np

from jaxfit.cp import Result
from jaxfit.cp._analysis._limit_parts import blocks_of, vector_names
from jaxfit.cp._present._summary import listed
from jaxfit.report._panels import COLOURS, GREY, Panel
from jaxfit.report._profiles import Series, profile


def block_panels(result: Result) -> list[Panel]:
    """One panel for each mode of each block."""
    return [
        profile(
            f"The sum of {listed('term', block.terms)}: {mode.name}",
            mode,
            _vectors(block, n),
            one_scale=True,
        )
        for block in blocks_of(result)
        for n, mode in enumerate(result.modes)
    ]


def _vectors(block: Any, n: int) -> list[Series]:
    """A contrast is named with the share of the block in the parts that it enters."""
    squares = np.moveaxis(block.core / np.abs(block.core).max(), n, 0) ** 2
    shares = squares.reshape(len(squares), -1).sum(axis=1) / squares.sum()
    names, (shared, *contrasts) = vector_names(block), np.transpose(block.bases[n])
    return [Series(names[0], shared, GREY)] + [
        Series(f"{names[k]} ({shares[k]:.0%} of sum)", contrast, COLOURS[(k - 1) % len(COLOURS)])
        for k, contrast in enumerate(contrasts, 1)
    ]
