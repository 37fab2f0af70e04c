"""Panels: drawings of one width, which stand alone on a page and together in a figure."""

import io
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure, FigureBase

WIDTH = 6.0  # inches; narrow enough to be read on a phone
BLUE, RED, GREY = "#0072B2", "#D55E00", "#666666"
# Okabe and Ito's palette, which readers with colour blindness can tell apart, and a brown.
COLOURS = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C510A")
_DOTS_PER_INCH = 160


class Panel(NamedTuple):
    """A `title`, a `height` in inches, and the function that draws it."""

    title: str
    height: float
    draw: Callable[[FigureBase], None]


def figure_of(panels: Sequence[Panel], title: str = "", *, across: bool = False) -> Figure:
    """The panels one above another, or side by side."""
    heights = [panel.height for panel in panels]
    width, height = (WIDTH * len(panels), max(heights)) if across else (WIDTH, sum(heights))
    title = wrapped(title, int(10 * width), 3)
    figure = Figure((width, height + 0.3 * len(title.splitlines())), layout="constrained")
    if title:
        figure.suptitle(title, fontweight="bold", parse_math=False)
    if across:
        places = figure.subfigures(1, len(panels), squeeze=False)
    else:
        places = figure.subfigures(len(panels), squeeze=False, height_ratios=heights, hspace=0)
    for place, panel in zip(places.flat, panels, strict=True):
        place.suptitle(wrapped(panel.title, 60, 2), x=0.01, ha="left", parse_math=False)
        panel.draw(place)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=_DOTS_PER_INCH)
    return file.getvalue()


def wrapped(text: str, width: int, lines: int) -> str:
    """`text` on at most this many lines. If it is too long it loses its middle, not its end."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    parts = textwrap.wrap(text, width)
    if len(parts) <= lines:
        return "\n".join(parts)
    half = (width * lines - 1) // 2
    text = text if len(text) <= width * lines else f"{text[:half]}…{text[-half:]}"
    return "\n".join(text[start : start + width] for start in range(0, len(text), width))
