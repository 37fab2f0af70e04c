"""PARAFAC2's panels: in place of F, which no one can read, each slice's own profiles."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import FigureBase

from jaxfit._labelled._slices import own_rows
from jaxfit.cp import Parafac2Result
from jaxfit.cp._exports import blocks_of, listed, vector_names
from jaxfit.report._levels import term_labels
from jaxfit.report._panels import COLOURS, GREY, Panel, wrapped

_MOST_DRAWN = 100  # slices


def with_profiles(result: Parafac2Result, panels: dict[str, list[Panel]]) -> dict[str, list[Panel]]:
    """From the `panels` of the inner CP model, which have one for each mode in turn."""
    name, (_, f, _) = result.modes[1].name, result.factors
    panels = {figure: list(group) for figure, group in panels.items()}
    live = f * (result.weights != 0)
    panels["loadings"][1] = _panel(f"Profiles: {name}", result, live, term_labels(result), COLOURS)
    for b, block in enumerate(blocks_of(result)):
        title, names = f"The sum of {listed('term', block.terms)}: {name}", vector_names(block)
        panels["limit"][3 * b + 1] = _panel(title, result, block.bases[1], names, (GREY, *COLOURS))
    if "halves" in panels:
        panels["halves"] = panels["halves"][-1:]
    return panels


def _panel(
    title: str,
    result: Parafac2Result,
    basis: np.ndarray,
    names: Sequence[str],
    colours: Sequence[str],
) -> Panel:
    count = len(result.projections)
    shown = np.unique(np.linspace(0, count - 1, _MOST_DRAWN).astype(int))
    which = "each slice" if len(shown) == count else f"{len(shown)} of the {count} slices"
    draw = partial(_draw, result, shown.tolist(), basis, names, colours)
    return Panel(f"{title}, with a line for {which}", 1.2 + basis.shape[1], draw)


def _draw(
    result: Parafac2Result,
    shown: Sequence[int],
    basis: np.ndarray,
    names: Sequence[str],
    colours: Sequence[str],
    place: FigureBase,
) -> None:
    modes = [own_rows(result.modes, k) for k in shown]
    is_axis, curves = all(mode.is_numeric for mode in modes), []
    for k, mode in zip(shown, modes, strict=True):
        rows = np.flatnonzero(result.projections[k].any(axis=1))
        at = np.array(mode.labels)[rows] if is_axis else rows
        curves.append(np.column_stack([at, result.projections[k][rows] @ basis])[np.argsort(at)])
    column = place.subplots(basis.shape[1], sharex=True, sharey=True, squeeze=False)[:, 0]
    style = {"lw": 0.7, "alpha": max(0.2, len(shown) ** -0.3)}
    for r, axes in enumerate(column):
        lines = [curve[:, [0, r + 1]] for curve in curves]
        axes.add_collection(LineCollection(lines, colors=colours[r % len(colours)], **style))
        axes.axhline(0, color=GREY, lw=0.6, zorder=0)
        axes.autoscale_view()
        axes.set_ylabel(names[r].replace(" (", "\n("), fontsize=9)
        axes.tick_params(labelsize=8.5)
    name = result.modes[1].name + ("" if is_axis else " (position)")
    column[-1].set_xlabel(wrapped(name, 60, 1), parse_math=False)
