"""Samples: a point each, and never a line, since their order means nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxfit.report._modes._drawing import (
    Drawing,
    NamedAxis,
    Room,
    Series,
    marks,
    position_axis,
    value_axis,
)
from jaxfit.report._style import GREY, colour, ink

_HALF_WIDTH = 0.3  # of a group's cloud, where groups lie 1 apart
_CLOUD_WIDTH = 0.25  # inches
_FULL_CLOUD = 12  # points; fewer keep closer to their group's middle


@dataclass(frozen=True, eq=False)
class Points(Drawing):
    """Each level `at` a number: its index, its label, or something that is known of it."""

    name: str
    at: np.ndarray

    def draw(self, axes: Axes, series: Series) -> None:
        _dots(axes, self.at, series.values, series, series.colour)
        marks(axes, self.at, series)
        value_axis(axes)

    def label(self, axes: Axes, quantity: str) -> None:
        position_axis(axes, self.name, whole=not np.any(self.at % 1 > 0))


@dataclass(frozen=True, eq=False)
class Groups(Drawing):
    """A cloud of points for each name on the `axis`, with a bar at its median.

    `members` has the levels in each. A group may be one level, which then has only its point.
    """

    axis: NamedAxis
    members: Sequence[np.ndarray]

    @property
    def key(self) -> str:
        return "Lines across points: medians." if max(map(len, self.members)) > 1 else ""

    def room(self, column: Sequence[Series]) -> Room:
        room = self.axis.room
        clouds = sum(len(levels) > 1 for levels in self.members)
        return room._replace(width=max(room.width, _CLOUD_WIDTH * clouds))

    def draw(self, axes: Axes, series: Series) -> None:
        at = np.zeros(len(series.values))
        has_clouds = len(self.members) < len(at)
        for k, (middle, levels) in enumerate(zip(self.axis.at, self.members, strict=True)):
            values = series.values[levels]
            at[levels] = middle + _jitter(values)
            shade = colour(k) if has_clouds and not series.suspect else series.colour
            _dots(axes, at[levels], values, series, shade)
            if np.sum(~np.isnan(values)) > 1:
                median = np.nanmedian(values)
                axes.hlines(median, middle - 0.4, middle + 0.4, color=ink(), lw=1.2, zorder=3)
        if not has_clouds:  # These lead the eye from each point down to its name.
            axes.grid(axis="x", color=GREY, alpha=0.2, lw=0.5)
        marks(axes, at, series)
        value_axis(axes)

    def label(self, axes: Axes, quantity: str) -> None:
        self.axis.label(axes)


def _jitter(values: np.ndarray) -> np.ndarray:
    """Offsets that are dealt out at random by value, so that the order of rows leaves no trace."""
    reach = _HALF_WIDTH * min(1, (len(values) - 1) / _FULL_CLOUD)
    offsets = np.random.default_rng(0).permutation(np.linspace(-reach, reach, len(values)))
    return offsets[np.argsort(np.argsort(values))]


def _dots(axes: Axes, at: np.ndarray, values: np.ndarray, series: Series, shade: Any) -> None:
    is_crowded = len(series.values) > 60
    face = "none" if series.suspect else shade
    size, alpha = (5, 0.7) if is_crowded else (14, 1)
    axes.scatter(at, values, size, facecolors=face, edgecolors=shade, lw=0.5, alpha=alpha, zorder=2)
