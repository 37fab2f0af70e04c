"""Numbers along one mode: lines on a numeric axis, and bars on categories."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from jaxfit._labelled._tensor import Mode
from jaxfit.report._panels import GREY, RED, Panel, wrapped

MOST_NAMED = 40  # categories that each get a labelled bar
_MOST_MARKED = 25  # points on a line that each get a marker
_MOST_TICKS = 12
_MOST_ACROSS = 4
_MOST_OVERLAID = 8
_FAINT = {"color": "#333333", "alpha": 0.35}


class Series(NamedTuple):
    """A value for each level. A `suspect` series is dashed or hatched; `flagged` levels are red.

    Its `band` has a row of lower ends and one of upper ends. Each row of `others` is drawn faintly.
    """

    name: str
    values: np.ndarray
    colour: str
    suspect: bool = False
    band: np.ndarray | None = None
    flagged: Sequence[int] = ()
    others: Any = ()


def profile(title: str, mode: Mode, series: Sequence[Series], *, one_scale: bool) -> Panel:
    """The panel that suits the mode's labels. With `one_scale` the series share their axis."""
    levels = len(series[0].values)
    if not _is_axis(mode, levels) and levels <= MOST_NAMED:
        names = [wrapped(mode.label(level), 28, 2) for level in range(levels)]
        row = 0.3 if any("\n" in name for name in names) else 0.19
        height = 0.3 + math.ceil(len(series) / _MOST_ACROSS) * (0.9 + row * levels)
        return Panel(title, height, partial(_bars, names, series, one_scale))
    crowded = len(series) > _MOST_OVERLAID or any(map(_needs_room, series))
    if _is_axis(mode, levels) and one_scale and not crowded:
        return Panel(title, 3.4, partial(_overlaid, mode, series))
    return Panel(title, 1.2 + len(series), partial(_strips, mode, series, one_scale))


def _needs_room(one: Series) -> bool:
    """Whether what is drawn around a line would bury the other lines."""
    if one.band is None:
        return len(one.others) > 0
    return bool(np.mean(one.band[1] - one.band[0] > np.abs(one.values).max() / 4) > 0.5)


def _is_axis(mode: Mode, levels: int) -> bool:
    return levels > 1 and (mode.is_numeric or (mode.labels is None and levels > MOST_NAMED))


def _bars(names: list[str], series: Sequence[Series], one_scale: bool, place: FigureBase) -> None:
    rows = math.ceil(len(series) / _MOST_ACROSS)
    grid = place.subplots(rows, math.ceil(len(series) / rows), sharex=one_scale, squeeze=False)
    for axes, one in zip(grid.flat, series, strict=False):
        colours = [RED if level in one.flagged else one.colour for level in range(len(names))]
        hatch = {"hatch": "///", "edgecolor": "white", "lw": 0} if one.suspect else {}
        axes.barh(range(len(names)), one.values, color=colours, **hatch)
        if one.band is not None:
            axes.hlines(range(len(names)), *one.band, color="black", lw=1)
        for other in one.others:
            axes.plot(other, range(len(names)), ".", ms=3, **_FAINT)
        axes.axvline(0, color=GREY, lw=0.8)
        axes.set(ylim=(len(names) - 0.4, -0.6), yticks=[])
        axes.set_title(one.name.replace(" (", "\n("), fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5]))
        axes.tick_params(labelsize=8.5)
        axes.spines["left"].set_visible(False)
    for axes in grid[:, 0]:
        axes.set_yticks(range(len(names)), names, parse_math=False, fontsize=9, linespacing=0.95)
    for axes in grid.flat[len(series) :]:
        axes.set_axis_off()


def _overlaid(mode: Mode, series: Sequence[Series], place: FigureBase) -> None:
    axes = place.subplots()
    for one in series:
        _line(axes, mode, one)
    above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "frameon": False}
    axes.legend(fontsize=9, ncols=3 if any(one.suspect for one in series) else 4, **above)
    _label_axis(axes, mode)


def _strips(mode: Mode, series: Sequence[Series], one_scale: bool, place: FigureBase) -> None:
    column = place.subplots(len(series), sharex=True, sharey=one_scale, squeeze=False)[:, 0]
    is_axis = _is_axis(mode, len(series[0].values))
    for axes, one in zip(column, series, strict=True):
        (_line if is_axis else _thin_bars)(axes, mode, one)
        axes.set_ylabel(one.name.replace(" (", "\n("), fontsize=9)
        axes.tick_params(labelsize=8.5)
    (_label_axis if is_axis else _label_categories)(column[-1], mode)


def _line(axes: Axes, mode: Mode, one: Series) -> None:
    at = np.arange(len(one.values)) if mode.labels is None else np.array(mode.labels)
    order = np.argsort(at, kind="stable")
    style = ("o" if len(at) <= _MOST_MARKED else "") + ("--" if one.suspect else "-")
    width = 0.8 if mode.labels is None else 1.4
    axes.plot(at[order], one.values[order], style, c=one.colour, label=one.name, lw=width, ms=4)
    axes.plot(at[list(one.flagged)], one.values[list(one.flagged)], "o", color=RED, ms=4)
    axes.axhline(0, color=GREY, lw=0.6, zorder=0)
    if one.band is not None:
        axes.fill_between(at[order], *one.band[:, order], color=one.colour, alpha=0.25, lw=0)
    for other in one.others:
        axes.plot(at[order], other[order], lw=0.5, zorder=1, **_FAINT)


def _thin_bars(axes: Axes, mode: Mode, one: Series) -> None:
    """Bars too many to be drawn apart, with every other run of one label shaded."""
    edges = np.arange(len(one.values) + 1) - 0.5
    axes.stairs(np.nan_to_num(one.values), edges, fill=True, facecolor=one.colour)
    axes.plot(list(one.flagged), one.values[list(one.flagged)], "o", color=RED, ms=3)
    if one.band is not None:
        axes.vlines(edges[1:] - 0.5, *one.band, color="black", lw=0.3)
    for other in one.others:
        axes.plot(other, ".", ms=1, **_FAINT)
    groups = _groups(mode)
    for group in groups[1::2] if len(groups) <= _MOST_TICKS else ():
        axes.axvspan(group[0] - 0.5, group[-1] + 0.5, color="#ebebeb", lw=0, zorder=0)
    axes.set_xlim(edges[0], edges[-1])


def _label_axis(axes: Axes, mode: Mode) -> None:
    name = f"{mode.name} (index)" if mode.labels is None else mode.name
    axes.set_xlabel(wrapped(name, 60, 1), parse_math=False)
    at = np.array(mode.labels or [0], dtype=float)
    # A series of dilutions would crowd against zero on a linear axis.
    if at.min() > 0 and at.max() > 100 * at.min() and np.median(at) < at.max() / 10:
        axes.set_xscale("log")


def _label_categories(axes: Axes, mode: Mode) -> None:
    """Name each run of one label if they are few, and otherwise evenly spaced levels."""
    groups, levels = _groups(mode), range(len(mode.labels or ()))
    if len(groups) <= _MOST_TICKS:
        ticks = [group[len(group) // 2] for group in groups]
    else:
        ticks = levels[:: math.ceil(len(levels) / _MOST_TICKS)]
    names = [wrapped(mode.label(level), 18, 1) for level in ticks]
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(ticks, names, parse_math=False, fontsize=9, **slant)


def _groups(mode: Mode) -> list[list[int]]:
    return [list(run) for _, run in itertools.groupby(range(len(mode.labels or ())), mode.label)]
