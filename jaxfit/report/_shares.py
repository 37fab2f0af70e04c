"""The panel of each term's share of each of several views."""

from functools import partial
from typing import cast

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jaxfit.cp import CoupledResult
from jaxfit.report._panels import WIDTH, Panel
from jaxfit.report._plotter import Plotter
from jaxfit.report._style import LITERAL, colour
from jaxfit.report._text import wrapped

_KEY = "Share of the view's sum of squares. Hollow: within its noise."
_HATCHED = "\nHatched: terms that cancel, which may be far longer than the axis."


def share_panels(plotter: Plotter) -> list[Panel]:
    """A row a term and a column a view, if there are views."""
    result = plotter.result
    if not isinstance(result, CoupledResult):
        return []
    width = max(WIDTH, 1.2 + 1.4 * len(result.records))
    title = "Each term's share of each view"
    return [Panel(title, 1.4 + 0.38 * result.rank, partial(_bars, plotter), width)]


def _bars(plotter: Plotter, place: FigureBase) -> None:
    result = cast(CoupledResult, plotter.result)
    # A term that cancels can be many times the view, and would flatten the bars that can be read.
    cancels = np.array([bool({"diverges", "cancels"} & set(own)) for own in plotter.cautions])
    row = place.subplots(1, len(result.records), sharey=True, squeeze=False)[0]
    for axes, (name, view) in zip(row, result.views.items(), strict=True):
        explained = max(1 - view.error**2, 0)
        end = 1.1 * max(view.shares[~cancels].max(initial=0), explained, 0.01)
        for r, share in enumerate(view.shares):
            is_solid = view.found[r] and not cancels[r]
            style = {"edgecolor": colour(0), "hatch": "///" if cancels[r] else None}
            axes.barh(r, share, 0.6, facecolor=colour(0) if is_solid else "none", **style)
        axes.set_title(f"{wrapped(name, 20, 1)}\n{explained:.0%} explained", **LITERAL)
        axes.set_xlim(0, end)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    labels = [wrapped(label.replace("\n", " "), 18, 2) for label in plotter.labels]
    row[0].set_yticks(range(result.rank), labels, **LITERAL)
    row[0].set_ylim(result.rank - 0.5, -0.5)
    place.supxlabel(_KEY + _HATCHED * bool(cancels.any()), fontsize="small")
