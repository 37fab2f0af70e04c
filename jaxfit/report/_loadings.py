"""The figure of a model, and those that show its loadings by group and in each half."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxfit.cp import RankChoice, Resampling, StandardErrors
from jaxfit.cp._exports import Spread
from jaxfit.report._grid import Column, grid_panel
from jaxfit.report._modes._choose import distinct, drawing_by
from jaxfit.report._panels import Panel
from jaxfit.report._plotter import Plotter

_MOST_COLUMNS = 3  # of one mode's metadata, unless one is asked for


class Intervals(NamedTuple):
    """What the intervals are, and for each mode their lower and upper ends, if it has any."""

    name: str
    bands: Sequence[np.ndarray | None]

    @property
    def key(self) -> str:
        has_any = any(band is not None for band in self.bands)
        return f"Bands and whiskers: {self.name}." if has_any else ""


def loading_intervals(
    plotter: Plotter, errors: StandardErrors | None, resampling: Resampling | None
) -> Intervals:
    """The resampling's, or else the standard errors."""
    if resampling is not None:
        return resampled(resampling, resampling.factors)
    if errors is None:
        return Intervals("", [None] * len(plotter.modes))
    pairs = zip(plotter.result.factors, errors.factors, strict=True)
    bands = [factor + np.multiply.outer([-1, 1], error) for factor, error in pairs]
    return Intervals("one standard error to each side", bands)


def resampled(resampling: Resampling, spreads: Sequence[Spread]) -> Intervals:
    """The samples that were drawn again have none."""
    bands = [
        None if n == resampling.mode or np.isnan(low).all() else np.array([low, spreads[n].high])
        for n, low in enumerate(spread.low for spread in spreads)
    ]
    return Intervals(f"95% {resampling.method} intervals", bands)


def model_panel(plotter: Plotter, intervals: Intervals, modes: Iterable[int]) -> Panel:
    columns = [plotter.terms(n, intervals.bands[n]) for n in modes]
    return grid_panel(plotter.labels, columns, key=intervals.key)


def group_panels(plotter: Plotter) -> list[Panel]:
    """For the metadata asked for, or else for each mode's first few that tell levels apart."""
    panels = []
    for n, mode in enumerate(plotter.modes):
        varied = [name for name, values in mode.metadata.items() if len(distinct(values)) > 1]
        asked = [name for name in mode.metadata if name == plotter.color_by]
        names = varied[:_MOST_COLUMNS] if plotter.color_by is None else asked
        if names and n not in plotter.rotating:
            panels.append(grid_panel(plotter.labels, [_by(plotter, n, name) for name in names]))
    return panels


def half_panels(plotter: Plotter, choice: RankChoice) -> list[Panel]:
    """Every mode that the halves have in common with the whole."""
    halves = choice.halves.get(plotter.result.rank, ())
    columns = [
        plotter.terms(n, others=[half.factors[n] for half in halves])
        for n, mode in enumerate(plotter.result.modes)
        if mode.name != choice.split and n not in plotter.rotating
    ]
    key = f"Faint marks: {len(halves)} halves, each fitted alone."
    return [grid_panel(plotter.labels, columns, key=key)] if halves else []


def _by(plotter: Plotter, n: int, name: str) -> Column:
    drawing = drawing_by(plotter.modes[n], name, n in plotter.samples)
    return plotter.terms(n)._replace(title=f"{plotter.title(n)}, by {name}", drawing=drawing)
