"""Panels: drawings that stand alone on a page, and one above another in a figure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.figure import FigureBase

from jaxfit.report._style import LITERAL, Figure, magnification, styled
from jaxfit.report._text import LINE, wrapped

# Shrunk to a journal's column of 85 mm, a figure this wide has text of 6.4 points.
WIDTH = 5.2
_LETTERS_PER_INCH = 11


class Panel(NamedTuple):
    """A `title`, which may be empty, a `height` in inches, and the function that draws it.

    The `description` is for a reader who cannot see it.
    """

    title: str
    height: float
    draw: Callable[[FigureBase], None]
    width: float = WIDTH
    description: str = ""


def figure_of(panels: Sequence[Panel], title: str = "") -> Figure:
    width = max(panel.width for panel in panels)
    letters = int(_LETTERS_PER_INCH * width)
    title = wrapped(title, letters, 3)
    heights = [panel.height for panel in panels]
    height = sum(heights) + 1.3 * LINE * len(title.splitlines())
    with styled():
        figure = Figure((width * magnification(), height * magnification()), layout="constrained")
        if title:
            figure.suptitle(title, fontweight="bold", **LITERAL)
        places = figure.subfigures(len(panels), squeeze=False, height_ratios=heights, hspace=0)
        for place, panel in zip(places.flat, panels, strict=True):
            if panel.title:
                place.suptitle(wrapped(panel.title, letters, 2), x=0.01, ha="left", **LITERAL)
            panel.draw(place)
    return figure
