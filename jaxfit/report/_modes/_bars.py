"""Named levels: a bar for each if they are few, and otherwise for those that lead."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxfit.report._modes._drawing import (
    Drawing,
    NamedAxis,
    Room,
    Series,
    bar_style,
    circles,
    crosses,
    marks,
    value_axis,
)
from jaxfit.report._style import GREY, LITERAL, ink
from jaxfit.report._text import LINE, line_count, whole_names, widest

LEADING = 10  # levels shown for each term


@dataclass(frozen=True, eq=False)
class Bars(Drawing):
    """Every level, in the order of the data."""

    axis: NamedAxis

    def room(self, column: Sequence[Series]) -> Room:
        return self.axis.room

    def draw(self, axes: Axes, series: Series) -> None:
        axes.bar(self.axis.at, series.values, 0.75, **bar_style(series))
        marks(axes, self.axis.at, series)
        value_axis(axes)

    def label(self, axes: Axes, quantity: str) -> None:
        self.axis.label(axes)


@dataclass(frozen=True, eq=False)
class Leading(Drawing):
    """The levels of largest magnitude in each series, beside their `names`."""

    names: Sequence[str]
    is_sideways = True

    def levels(self, series: Series) -> np.ndarray:
        """Those shown, from the most positive down. A level at zero leads nothing."""
        sizes = np.nan_to_num(np.abs(series.values))
        largest = np.argsort(-sizes, kind="stable")[: min(LEADING, np.count_nonzero(sizes))]
        return largest[np.argsort(-series.values[largest], kind="stable")]

    def room(self, column: Sequence[Series]) -> Room:
        shown = [[self._labels[level] for level in self.levels(series)] for series in column]
        lines = max(sum(map(line_count, names)) for names in shown)
        return Room(0.9, LINE * max(lines, 3), left=max(map(widest, shown)) + 0.15)

    def draw(self, axes: Axes, series: Series) -> None:
        levels = self.levels(series)
        names, values = [self._labels[level] for level in levels], series.values[levels]
        heights = np.array([line_count(name) for name in names])
        at = np.cumsum(heights) - heights / 2
        axes.barh(at, values, 0.75, **bar_style(series))
        if series.band is not None:
            axes.hlines(at, *series.band[:, levels], color=ink(), lw=0.8)
        for other in series.others:
            axes.plot(other[levels], at, ".", ms=2, color=ink(), alpha=0.35)
        if series.given is not None:
            circles(axes, series.given[levels], at)
        crosses(axes, values, at, np.flatnonzero(np.isin(levels, series.flagged)).tolist())
        axes.axvline(0, color=GREY, lw=0.6)
        axes.set_yticks(at, names, linespacing=1.05, **LITERAL)
        axes.set_ylim(heights.sum() + 0.2, -0.2)
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 3, 4, 5, 10]))
        axes.tick_params("y", length=0)
        axes.spines["left"].set_visible(False)

    def label(self, axes: Axes, quantity: str) -> None:
        count = len(self.names)
        axes.set_xlabel(f"{quantity}\n(top {LEADING} of {count})" if count > LEADING else quantity)

    @cached_property
    def _labels(self) -> list[str]:
        return whole_names(self.names)
