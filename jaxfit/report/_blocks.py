"""The panel of each block of terms that cancel: the shared pattern, and each mode's contrasts."""

from typing import Any

import numpy as np

from jaxfit.cp import Resampling
from jaxfit.cp._exports import listed, vector_names
from jaxfit.report._grid import Column, grid_panel
from jaxfit.report._loadings import Intervals, resampled
from jaxfit.report._modes._drawing import Series
from jaxfit.report._panels import Panel
from jaxfit.report._plotter import Plotter


def block_panels(plotter: Plotter, resampling: Resampling | None) -> list[Panel]:
    panels = []
    for b, block in enumerate(plotter.result.blocks):
        intervals = Intervals("", [None] * len(block.bases))
        # Finite terms that cancel come after the blocks of the limit, and are not resampled.
        if resampling is not None and b < len(resampling.blocks):
            intervals = resampled(resampling, resampling.blocks[b].bases)
        columns = [_column(plotter, block, n, intervals.bands[n]) for n in block.modes]
        title = f"The sum of {listed('term', block.terms)}"
        if view := plotter.result._view_name(block):
            title += f", in {view}"
        key = f"Share: how much of the sum involves that mode's contrast. {intervals.key}"
        panels.append(grid_panel(vector_names(block), columns, title=title, key=key))
    return panels


def _column(plotter: Plotter, block: Any, n: int, band: np.ndarray | None) -> Column:
    """Headed by each contrast's share. A short mode has fewer vectors than there are rows."""
    column = plotter.column(n, np.asarray(block.bases[n]), band)
    squares = np.moveaxis(block.core / np.abs(block.core).max(), n, 0) ** 2
    shares = squares.reshape(len(squares), -1).sum(axis=1) / squares.sum()
    share = "share: " + (", ".join(f"{share:.0%}" for share in shares[1:]) or "none")
    lacking = len(vector_names(block)) - len(column.series)
    empty = Series(np.full(len(block.bases[n]), np.nan))
    remark = f"{column.remark}\n{share}".strip()
    return column._replace(series=[*column.series, *[empty] * lacking], remark=remark)
