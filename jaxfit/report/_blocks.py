"""The panels of a limit's blocks: the shared pattern, and each mode's contrasts."""

from typing import Any

import numpy as np

from jaxfit.cp import Resampling, Result
from jaxfit.cp._exports import blocks_of, listed, vector_names
from jaxfit.report._levels import interval
from jaxfit.report._panels import COLOURS, GREY, Panel
from jaxfit.report._profiles import Series, profile


def block_panels(result: Result, resampling: Resampling | None = None) -> list[Panel]:
    """One panel for each mode of each block."""
    panels = []
    for b, block in enumerate(blocks_of(result)):
        for n, mode in enumerate(result.modes):
            title, band = f"The sum of {listed('term', block.terms)}: {mode.name}", None
            if resampling is not None:
                title, band = interval(title, resampling, n, resampling.blocks[b].bases[n])
            series = _vectors(block, n)
            if band is not None:
                series = [one._replace(band=band[..., k]) for k, one in enumerate(series)]
            panels.append(profile(title, mode, series, one_scale=True))
    return panels


def _vectors(block: Any, n: int) -> list[Series]:
    """A contrast is named with the share of the block in the parts that it enters."""
    squares = np.moveaxis(block.core / np.abs(block.core).max(), n, 0) ** 2
    shares = squares.reshape(len(squares), -1).sum(axis=1) / squares.sum()
    names, (shared, *contrasts) = vector_names(block), np.transpose(block.bases[n])
    return [Series(names[0], shared, GREY)] + [
        Series(f"{names[k]} ({shares[k]:.0%} of sum)", contrast, COLOURS[(k - 1) % len(COLOURS)])
        for k, contrast in enumerate(contrasts, 1)
    ]
