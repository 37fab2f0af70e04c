"""The panels of a mode's loadings, coloured by its metadata."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode
from jaxfit.cp import Result
from jaxfit.report._levels import term_labels, term_series
from jaxfit.report._panels import COLOURS, GREY, Panel, wrapped
from jaxfit.report._profiles import MOST_NAMED, Series, profile

_MOST_COLUMNS = 3  # of one mode's metadata, unless one is asked for
_OTHERS, _PALE = "others or unknown", "#BBBBBB"


def check_color_by(name: str | None, modes: Sequence[Mode]) -> None:
    names = [repr(name) for mode in modes for name in mode.metadata]
    if name is not None and repr(name) not in names:
        held = ", ".join(names) or "none"
        raise InputError(f"There is no metadata {name!r} to colour by. The data have {held}.")


def group_panels(result: Result, color_by: str | None) -> list[Panel]:
    """One for the metadata named, or else for each mode's first few that tell levels apart."""
    panels = []
    for n, mode in enumerate(result.modes):
        varied = [name for name, values in mode.metadata.items() if len(_distinct(values)) > 1]
        asked = [name for name in mode.metadata if name == color_by]
        names = varied[:_MOST_COLUMNS] if color_by is None else asked
        panels += [_panel(result, n, name) for name in names]
    return panels


def _panel(result: Result, n: int, name: str) -> Panel:
    mode, loadings = result.modes[n], result.factors[n] * (result.weights != 0)
    values, title = mode.metadata[name], f"Loadings: {mode.name}, by {name}"
    is_text, is_few = isinstance(values[0], str), len(_distinct(values)) <= len(COLOURS)
    if is_text and not is_few and len(values) <= MOST_NAMED:
        return _renamed(title, mode, values, term_series(result, loadings))
    if is_text or is_few:
        draw = partial(_by_group, term_labels(result), loadings, _groups(values, loadings))
    else:
        draw = partial(_by_number, term_labels(result), loadings, name, np.array(values))
    return Panel(title, 1.4 + result.rank, draw)


def _renamed(title: str, mode: Mode, values: Sequence[Any], terms: list[Series]) -> Panel:
    """With more groups than colours, each level's bar is named by its group, and sorted by it."""
    order = sorted(range(len(values)), key=lambda level: (values[level] == "", values[level]))
    names = tuple(f"{values[level]} ({mode.label(level)})".strip() for level in order)
    series = [term._replace(values=term.values[order]) for term in terms]
    return profile(title, Mode(mode.name, names), series, one_scale=True)


def _distinct(values: Sequence[Any]) -> list[Any]:
    known = dict.fromkeys(v for v in values if (v != "" if isinstance(v, str) else not np.isnan(v)))
    return list(known) if isinstance(values[0], str) else sorted(known)


def _groups(values: Sequence[Any], loadings: np.ndarray) -> list[tuple[str, str, np.ndarray]]:
    """Each group's name, colour and levels. Of too many, those with the largest loadings."""
    column, squares = np.array(values), np.sum(loadings**2, axis=1)
    members = {value: np.flatnonzero(column == value) for value in _distinct(values)}
    largest = sorted(members, key=lambda value: -squares[members[value]].sum())[: len(COLOURS)]
    shown = [value for value in members if value in largest]
    groups = [
        (Mode("", (value,)).label(0), colour, members[value])
        for value, colour in zip(shown, COLOURS, strict=False)
    ]
    rest = np.flatnonzero(~np.isin(column, shown))
    return [*groups, (_OTHERS, _PALE, rest)] if rest.size else groups


def _by_group(
    names: list[str],
    loadings: np.ndarray,
    groups: list[tuple[str, str, np.ndarray]],
    place: FigureBase,
) -> None:
    """A column of dots for each group, with a bar at its median."""
    column = _strips(names, place)
    for axes, values in zip(column, loadings.T, strict=True):
        for at, (_, colour, levels) in enumerate(groups):
            spread = np.linspace(at - 0.3, at + 0.3, len(levels) + 2)[1:-1]
            size = 16 if len(loadings) < 100 else 6
            axes.scatter(spread, values[levels], s=size, color=colour, lw=0)
            axes.hlines(np.median(values[levels]), at - 0.35, at + 0.35, "k", lw=1, zorder=0.5)
    labels = [wrapped(name, 22, 1) for name, _, _ in groups]
    slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if len(groups) > 3 else {}
    column[-1].set_xticks(range(len(groups)), labels, parse_math=False, fontsize=9, **slant)


def _by_number(
    names: list[str], loadings: np.ndarray, name: str, numbers: np.ndarray, place: FigureBase
) -> None:
    column = _strips(names, place)
    for axes, values in zip(column, loadings.T, strict=True):
        axes.scatter(numbers, values, s=14, c=numbers, cmap="viridis", lw=0)
    column[-1].set_xlabel(wrapped(name, 60, 1), parse_math=False)


def _strips(names: list[str], place: FigureBase) -> list[Axes]:
    column = list(place.subplots(len(names), sharex=True, squeeze=False)[:, 0])
    for axes, name in zip(column, names, strict=True):
        axes.axhline(0, color=GREY, lw=0.6, zorder=0)
        axes.set_ylabel(name.replace(" (", "\n("), fontsize=9)
        axes.tick_params(labelsize=8.5)
    return column
