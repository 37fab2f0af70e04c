"""The panels over two numeric modes: each term's map, and the samples that fit worst."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from jaxfit._labelled._tensor import Mode
from jaxfit.report._loadings import Intervals
from jaxfit.report._modes._drawing import Series, value_axis
from jaxfit.report._modes._lines import Line, is_dilution
from jaxfit.report._panels import Panel
from jaxfit.report._plotter import Plotter
from jaxfit.report._style import GREY, LITERAL, colour
from jaxfit.report._text import wrapped

_FEWEST_LEVELS = 3  # of an axis of a map
_MOST_ACROSS = 3
_WORST_SHOWN = 4
_CONTOURS = 10  # from zero to the peak
_NOISE = 0.1  # Negative values count as noise, up to this share of the whole.
_MISSING = "#CCCCCC"


def map_modes(plotter: Plotter) -> list[int]:
    """The modes that run across and up, or none. Of more than two, the longest but the samples."""
    if plotter.rotating or plotter.result._views.are_several:
        return []
    sizes = plotter.result.shape
    numeric = [
        n
        for n, mode in enumerate(plotter.modes)
        if mode.is_numeric and len(set(mode.labels or ())) == sizes[n] >= _FEWEST_LEVELS
    ]
    if plotter.wavelengths and set(plotter.wavelengths) <= set(numeric):
        return list(plotter.wavelengths[::-1])
    longest = sorted(numeric, key=lambda n: (n in plotter.samples, -sizes[n]))[:2]
    return sorted(longest) if len(longest) == 2 else []


def term_map_panel(plotter: Plotter, pair: Sequence[int], intervals: Intervals) -> Panel:
    """For fluorescence, each term's two spectra stand beside its map."""
    columns = [plotter.terms(n, intervals.bands[n]) for n in pair]
    spectra = [[_with_unit_peak(series) for series in column.series] for column in columns]
    remarks = [f"{column.title} {column.remark}" for column in columns if column.remark]
    key = "; ".join(["Each has a peak of 1", *remarks]) + "."
    if set(pair) == set(plotter.wavelengths or ()):
        key += f" Maxima are at excitation/emission. {intervals.key}"
        draw = partial(_fluorophores, plotter, pair, spectra, key)
        return Panel("", 1.3 + 1.25 * plotter.result.rank, draw, description="Spectra and maps")
    rows = math.ceil(plotter.result.rank / _MOST_ACROSS)
    draw = partial(_terms, plotter, pair, spectra, key)
    return Panel("", 1.0 + 1.7 * rows, draw, description="Each term's map")


def worst_panels(plotter: Plotter, pair: Sequence[int], x: np.ndarray) -> list[Panel]:
    """The maps of `x` with the largest root mean square residual, beside the model's."""
    result = plotter.result
    others = [n for n in range(x.ndim) if n not in pair]
    x, model = (np.moveaxis(values, pair, (-2, -1)) for values in (x, result.reconstruct()))
    counts = np.sum(~np.isnan(x), axis=(-2, -1))
    residuals = np.nan_to_num(x - model).reshape(*counts.shape, -1)
    misfit = np.hypot.reduce(residuals, axis=-1) / np.sqrt(np.maximum(counts, 1))
    worst = sorted(zip(*np.nonzero(counts), strict=True), key=lambda at: -misfit[at])
    panels, modes = [], [plotter.modes[n] for n in pair]
    for at in worst[:_WORST_SHOWN]:
        levels = [(result.modes[n], int(level)) for n, level in zip(others, at, strict=True)]
        name = ", ".join(f"{mode.name} {mode.label(level)}" for mode, level in levels)
        title = f"{name}: residual {misfit[at]:.3g}"
        panels.append(Panel(title, 2.7, partial(_sample, modes, x[at], model[at])))
    return panels


def _with_unit_peak(series: Series) -> Series:
    peak = np.abs(np.nan_to_num(series.values)).max() or 1.0
    band = None if series.band is None else series.band / peak
    return series._replace(values=series.values / peak, band=band)


def _term_maps(spectra: Sequence[Sequence[Series]]) -> np.ndarray:
    return np.array([np.outer(a.values, b.values) for a, b in zip(*spectra, strict=True)])


def _fluorophores(
    plotter: Plotter,
    pair: Sequence[int],
    spectra: Sequence[Sequence[Series]],
    key: str,
    place: FigureBase,
) -> None:
    grid = place.subplots(plotter.result.rank, 2, sharex="col", squeeze=False, width_ratios=(5, 3))
    modes, maps = [plotter.modes[n] for n in pair], _term_maps(spectra)
    lines = [Line(mode.name, np.array(mode.labels, float)) for mode in modes]
    contours = []
    for r, (left, right) in enumerate(grid):
        peaks = []
        for k, (line, dashes) in enumerate(zip(lines, ("--", "-"), strict=True)):
            series, role = spectra[k][r], plotter.title(pair[k])
            line.trace(left, series, GREY if series.suspect else colour(k), ls=dashes, label=role)
            peaks.append(line.at[np.argmax(np.nan_to_num(np.abs(series.values)))])
        value_axis(left)
        left.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 5, 10]))
        where = f": {peaks[0]:.0f}/{peaks[1]:.0f} nm" if plotter.result.weights[r] else ""
        left.set_title(wrapped(plotter.labels[r] + where, 38, 2), loc="left", **LITERAL)
        left.set_ylabel("loading")
        contours.append(_contours(right, modes, maps[r], _term_colours(maps)))
        right.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        right.set_ylabel(modes[1].name.replace(" ", "\n"))
    grid[-1, 0].set_xlabel("wavelength (nm)")
    grid[-1, 1].set_xlabel(modes[0].name)
    place.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
    _colour_bar(place, contours[0], grid[:, 1])
    place.supxlabel(wrapped(key, 66, 4), x=0.01, ha="left", **LITERAL)


def _terms(
    plotter: Plotter,
    pair: Sequence[int],
    spectra: Sequence[Sequence[Series]],
    key: str,
    place: FigureBase,
) -> None:
    rank = plotter.result.rank
    rows = math.ceil(rank / _MOST_ACROSS)
    grid = place.subplots(rows, math.ceil(rank / rows), squeeze=False, sharey=True)
    modes, maps = [plotter.modes[n] for n in pair], _term_maps(spectra)
    contours = []
    for axes, values, label in zip(grid.flat, maps, plotter.labels, strict=False):
        contours.append(_contours(axes, modes, values, _term_colours(maps)))
        axes.set_title(wrapped(label, 16, 3), **LITERAL)
    for axes in grid.flat[rank:]:
        axes.set_axis_off()
    _colour_bar(place, contours[0], grid)
    _name_axes(grid, modes)
    place.supxlabel(wrapped(key, 66, 4), x=0.01, ha="left", **LITERAL)


def _sample(modes: Sequence[Mode], x: np.ndarray, model: np.ndarray, place: FigureBase) -> None:
    grid = place.subplots(1, 3, sharey=True, squeeze=False)
    left, middle, right = grid[0]
    # The model where nothing was measured does not set the scale, or a spike would hide the rest.
    seen = np.array([x, model])[:, ~np.isnan(x)]
    is_signed = bool(np.mean(np.minimum(seen, 0)) < -_NOISE * np.mean(np.abs(seen)))
    colours = _colours(seen, is_signed)
    data = _cells(left, modes, x, "data", colours)
    _cells(middle, modes, model, "model", colours)
    residual = _cells(right, modes, x - model, "residual", _colours(x - model, signed=True))
    for mesh, axes, aspect in ((data, [left, middle], 36), (residual, [right], 18)):
        place.colorbar(mesh, ax=axes, location="bottom", aspect=aspect)
    _name_axes(grid, modes)


def _term_colours(maps: np.ndarray) -> dict[str, Any]:
    return _colours(maps, signed=np.nanmin(maps) < -_NOISE)


def _colours(values: np.ndarray, signed: bool) -> dict[str, Any]:
    """From zero up, or to each side of zero."""
    peak = float(np.nanmax(np.abs(values))) or 1.0
    palette = colormaps["RdBu_r" if signed else rcParams["image.cmap"]].with_extremes(bad=_MISSING)
    return {"cmap": palette, "vmin": -peak if signed else 0, "vmax": peak}


def _laid_out(axes: Axes, modes: Sequence[Mode], values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The positions across and up, and the values, all in order. It sets the axes' scales."""
    across, up = (np.array(mode.labels, float) for mode in modes)
    for at, set_scale in ((across, axes.set_xscale), (up, axes.set_yscale)):
        if is_dilution(at):
            set_scale("log")
    return np.sort(across), np.sort(up), values[np.ix_(np.argsort(across), np.argsort(up))].T


def _contours(axes: Axes, modes: Sequence[Mode], values: np.ndarray, colours: Any) -> Any:
    """A term is smooth, and contours stay lines in a vector file."""
    low, high = colours["vmin"], colours["vmax"]
    levels = np.linspace(low, high, _CONTOURS * (2 if low else 1) + 1)
    grid = _laid_out(axes, modes, np.clip(values, low, high))
    return axes.contourf(*grid, levels=levels, cmap=colours["cmap"])


def _cells(axes: Axes, modes: Sequence[Mode], values: np.ndarray, title: str, colours: Any) -> Any:
    """Measurements are shown as they are, with their gaps."""
    axes.set_title(title)
    return axes.pcolormesh(*_laid_out(axes, modes, values), rasterized=True, **colours)


def _colour_bar(place: FigureBase, contours: Any, grid: np.ndarray) -> None:
    shrink = min(1, 2 / len(grid))
    place.colorbar(contours, ax=grid, shrink=shrink, ticks=MaxNLocator(2), fraction=0.08)


def _name_axes(grid: np.ndarray, modes: Sequence[Mode]) -> None:
    for axes in grid[-1]:
        axes.set_xlabel(wrapped(modes[0].name, 18, 2), **LITERAL)
    for axes in grid[:, 0]:
        axes.set_ylabel(wrapped(modes[1].name, 18, 2), **LITERAL)
