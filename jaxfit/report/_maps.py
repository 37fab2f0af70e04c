"""The panels over two numeric modes: each term's map, and the samples that fit worst."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from jaxfit._labelled._tensor import Mode
from jaxfit.cp import Result
from jaxfit.report._levels import term_labels
from jaxfit.report._panels import Panel, wrapped

_FEWEST_LEVELS = 3  # of an axis of a map
_MOST_ACROSS = 3
_WORST_SHOWN = 4
_MISSING = "#CCCCCC"


def map_modes(result: Result, samples: int) -> list[int]:
    """The two numeric modes, or none. Of more than two, the longest that are not the samples."""
    numeric = [
        n
        for n, mode in enumerate(result.modes)
        if mode.is_numeric and len(set(mode.labels or ())) == result.shape[n] >= _FEWEST_LEVELS
    ]
    best = sorted(numeric, key=lambda n: (n == samples, -result.shape[n]))[:2]
    return sorted(best) if len(best) == 2 else []


def term_map_panel(result: Result, pair: Sequence[int]) -> Panel:
    rows = math.ceil(result.rank / _MOST_ACROSS)
    return Panel(
        "Each term's map, with a peak of 1", 0.8 + 1.9 * rows, partial(_terms, result, pair)
    )


def worst_panels(result: Result, pair: Sequence[int], x: np.ndarray) -> list[Panel]:
    """The maps of `x` with the largest root mean square residual, beside the model's."""
    others = [n for n in range(x.ndim) if n not in pair]
    x, model = (np.moveaxis(values, pair, (-2, -1)) for values in (x, result.reconstruct()))
    counts = np.sum(~np.isnan(x), axis=(-2, -1))
    residuals = np.nan_to_num(x - model).reshape(*counts.shape, -1)
    misfit = np.hypot.reduce(residuals, axis=-1) / np.sqrt(np.maximum(counts, 1))
    worst = sorted(zip(*np.nonzero(counts), strict=True), key=lambda at: -misfit[at])
    panels, modes = [], [result.modes[n] for n in pair]
    for at in worst[:_WORST_SHOWN]:
        levels = [(result.modes[n], int(level)) for n, level in zip(others, at, strict=True)]
        name = ", ".join(f"{mode.name} {mode.label(level)}" for mode, level in levels)
        title = f"{name}: residual {misfit[at]:.3g}"
        panels.append(Panel(title, 2.9, partial(_sample, modes, x[at], model[at])))
    return panels


def _terms(result: Result, pair: Sequence[int], place: FigureBase) -> None:
    rows = math.ceil(result.rank / _MOST_ACROSS)
    grid = place.subplots(rows, math.ceil(result.rank / rows), squeeze=False)
    first, second = (result.factors[n].T for n in pair)
    maps = np.einsum("ri,rj->rij", first, second) * (result.weights != 0)[:, None, None]
    maps /= np.maximum(np.abs(maps).max(axis=(1, 2), keepdims=True), np.finfo(float).tiny)
    modes, colours = [result.modes[n] for n in pair], _colours(maps)
    meshes = [
        _map(axes, modes, values, name, colours)
        for axes, values, name in zip(grid.flat, maps, term_labels(result), strict=False)
    ]
    for axes in grid.flat[result.rank :]:
        axes.set_axis_off()
    place.colorbar(meshes[0], ax=grid, aspect=20 * rows).ax.tick_params(labelsize=8)
    _name_axes(grid, modes)


def _sample(modes: Sequence[Mode], x: np.ndarray, model: np.ndarray, place: FigureBase) -> None:
    grid = place.subplots(1, 3, sharey=True, squeeze=False)
    left, middle, right = grid[0]
    # The model where nothing was measured does not set the scale, or a spike would hide the rest.
    colours = _colours(np.array([x, model])[:, ~np.isnan(x)])
    data = _map(left, modes, x, "data", colours)
    _map(middle, modes, model, "model", colours)
    residual = _map(right, modes, x - model, "residual", _colours(x - model, signed=True))
    for mesh, axes, aspect in ((data, [left, middle], 36), (residual, [right], 18)):
        place.colorbar(mesh, ax=axes, location="bottom", aspect=aspect).ax.tick_params(labelsize=8)
    _name_axes(grid, modes)


def _colours(values: np.ndarray, signed: bool = False) -> dict[str, Any]:
    """From zero up, or to each side of zero where negative values are more than noise."""
    peak = float(np.nanmax(np.abs(values))) or 1.0
    signed = signed or np.nanmin(values) < -0.1 * peak
    palette = colormaps["RdBu_r" if signed else "viridis"].with_extremes(bad=_MISSING)
    return {"cmap": palette, "vmin": -peak if signed else 0, "vmax": peak}


def _map(axes: Axes, modes: Sequence[Mode], values: np.ndarray, title: str, colours: Any) -> Any:
    across, up = (np.array(mode.labels, float) for mode in modes)
    ordered = values[np.ix_(np.argsort(across), np.argsort(up))].T
    axes.set_title(title, fontsize=10)
    axes.tick_params(labelsize=8)
    return axes.pcolormesh(np.sort(across), np.sort(up), ordered, rasterized=True, **colours)


def _name_axes(grid: np.ndarray, modes: Sequence[Mode]) -> None:
    for axes in grid[-1]:
        axes.set_xlabel(wrapped(modes[0].name, 22, 1), parse_math=False, fontsize=9)
    for axes in grid[:, 0]:
        axes.set_ylabel(wrapped(modes[1].name, 22, 1), parse_math=False, fontsize=9)
