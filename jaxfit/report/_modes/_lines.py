"""Modes whose levels lie along an axis: spectra, times, masses, and each slice's own profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from jaxfit._labelled._tensor import Mode
from jaxfit.report._modes._drawing import (
    Drawing,
    NamedAxis,
    Room,
    Series,
    crosses,
    marks,
    position_axis,
    value_axis,
)
from jaxfit.report._style import LITERAL, RED, ink

_MOST_PEAKS = 12  # sticks that may be named
_MOST_PROFILES, _FAINTEST = 100, 0.06
_MOST_MARKED = 15  # points on a line that each get a marker


def is_dilution(at: np.ndarray) -> bool:
    """Whether these positions would crowd against zero on a linear axis."""
    return bool(at.min() > 0 and at.max() > 100 * at.min() and np.median(at) < at.max() / 10)


@dataclass(frozen=True, eq=False)
class Line(Drawing):
    """A line through the levels, which lie `at` these numbers or dates on the axis `name`."""

    name: str
    at: np.ndarray
    is_shape = True

    def draw(self, axes: Axes, series: Series) -> None:
        self.trace(axes, series, color=series.colour, ls="--" if series.suspect else "-")
        crosses(axes, self.at, series.values, series.flagged)
        value_axis(axes)

    def trace(self, axes: Axes, series: Series, color: Any, **style: Any) -> None:
        """The line alone, with its band and its further estimates."""
        order = np.argsort(self.at, kind="stable")
        at = self.at[order]
        marker = "o" if len(at) <= _MOST_MARKED else ""
        axes.plot(at, series.values[order], marker=marker, color=color, **style)
        if series.band is not None:
            axes.fill_between(at, *series.band[:, order], color=color, alpha=0.25, lw=0)
        for other in series.others:
            axes.plot(at, other[order], ls="-", lw=0.5, zorder=1, color=ink(), alpha=0.35)
        if series.given is not None:
            axes.plot(at, series.given[order], ls="-", lw=0.8, color=RED)

    def label(self, axes: Axes, quantity: str) -> None:
        if is_dilution(self.at):
            axes.set_xscale("log")
        position_axis(axes, self.name, whole=not (self.at % 1).any())


class Dates(Line):
    def label(self, axes: Axes, quantity: str) -> None:
        position_axis(axes, self.name)
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))

    def room(self, column: Sequence[Series]) -> Room:
        return Room(width=2.2)


@dataclass(frozen=True, eq=False)
class Stages(Line):
    """A line through times that have names and no positions, in the order of the data."""

    axis: NamedAxis

    def room(self, column: Sequence[Series]) -> Room:
        return self.axis.room

    def label(self, axes: Axes, quantity: str) -> None:
        self.axis.label(axes)


@dataclass(frozen=True, eq=False)
class Sticks(Drawing):
    """A stick for each level, as in a mass spectrum, with the position of each main peak.

    The `prefix` keeps a position that is only an index from being read as a mass.
    """

    name: str
    at: np.ndarray
    prefix: str = ""
    is_shape = True

    def room(self, column: Sequence[Series]) -> Room:
        return Room(width=1.6)

    def draw(self, axes: Axes, series: Series) -> None:
        axes.vlines(self.at, 0, series.values, color=series.colour, lw=0.9)
        marks(axes, self.at, series)
        value_axis(axes)
        axes.margins(x=0.08, y=0.25)
        if not (series.values < 0).any():
            axes.set_ylim(bottom=0)
        for level in self._peaks(series.values):
            tip = (self.at[level], series.values[level])
            side = "bottom" if tip[1] > 0 else "top"
            name = f"{self.prefix}{tip[0]:.6g}"
            axes.text(*tip, name, ha="center", va=side, in_layout=False, **LITERAL)

    def _peaks(self, values: np.ndarray) -> list[int]:
        """The tallest sticks that stand far enough from any taller one to be named."""
        heights, reach = np.nan_to_num(np.abs(values)), np.ptp(self.at) / 4
        tallest = np.argsort(-heights)[:_MOST_PEAKS].tolist()
        return [
            level
            for k, level in enumerate(tallest)
            if heights[level] > 0.2 * heights.max()
            and np.all(np.abs(self.at[tallest[:k]] - self.at[level]) > reach)
        ]

    def label(self, axes: Axes, quantity: str) -> None:
        position_axis(axes, self.name, whole=not (self.at % 1).any())


@dataclass(frozen=True, eq=False)
class Profiles(Drawing):
    """PARAFAC2's own profile for each slice, in place of a column of F, which no one can read."""

    name: str
    projections: Sequence[Float[np.ndarray, "rows rank"]]
    rows: Sequence[Mode]  # each slice's own

    @property
    def key(self) -> str:
        shown, count = len(self._shown()), len(self.rows)
        which = "each slice" if shown == count else f"{shown} of the {count} slices"
        return f"Profiles: a line for {which}."

    def draw(self, axes: Axes, series: Series) -> None:
        shown = self._shown()
        alpha = np.full(len(shown), max(0.2, len(shown) ** -0.3))
        if series.scores is not None and series.scores.any():
            # A slice with next to none of a term has only noise for its profile.
            sizes = np.abs(series.scores[shown]) / np.abs(series.scores).max()
            alpha = np.maximum(2 * alpha * np.sqrt(sizes), _FAINTEST).clip(max=1)
        lines = [self._points(k, series.values) for k in shown]
        axes.add_collection(LineCollection(lines, color=series.colour, lw=0.7, alpha=alpha))
        axes.autoscale_view()
        value_axis(axes)

    def label(self, axes: Axes, quantity: str) -> None:
        position_axis(axes, self.name if self._is_axis else f"{self.name} (index)")

    @cached_property
    def _is_axis(self) -> bool:
        return all(mode.is_numeric for mode in self.rows)

    def _shown(self) -> list[int]:
        return np.unique(np.linspace(0, len(self.rows) - 1, _MOST_PROFILES).astype(int)).tolist()

    def _points(self, k: int, f: Float[np.ndarray, " rank"]) -> Float[np.ndarray, "points 2"]:
        observed = np.flatnonzero(self.projections[k].any(axis=1))
        at = np.array(self.rows[k].labels)[observed] if self._is_axis else observed
        return np.column_stack([at, self.projections[k][observed] @ f])[np.argsort(at)]
