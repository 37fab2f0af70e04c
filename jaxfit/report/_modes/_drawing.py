"""The seam: what every way of drawing a mode supplies, and the marks that they share."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxfit.report._style import GREY, LITERAL, RED, colour, ink
from jaxfit.report._text import LINE, line_count, widest, wrapped

PLOT_WIDTH, PLOT_HEIGHT = 1.25, 0.85
NUMBERS_WIDTH = 0.5  # of the numbers on a vertical axis
_MOST_LARGE_CIRCLES = 60
_MOST_LARGE_CROSSES = 10
_NARROWEST = 0.85  # of a plot of a few named levels
_ALONE, _AMONG_OTHERS = 2.4, 1.4  # the widths that lying names may take in a column
_GAP = 0.08  # between names that stand side by side


class Series(NamedTuple):
    """A value for each level, or NaN. A `suspect` series is grey, and dashed, hatched or hollow.

    Attributes:
        band: The lower and the upper ends of the values' intervals.
        flagged: The levels to mark with a cross.
        others: Further estimates of the values, to draw faintly.
        scores: Where each slice has a line of its own, how much of it the slice holds.
        given: The values in a model from elsewhere, to draw in a second colour.
    """

    values: Float[np.ndarray, " levels"]
    suspect: bool = False
    band: Float[np.ndarray, "2 levels"] | None = None
    flagged: Sequence[int] = ()
    others: Sequence[Float[np.ndarray, " levels"]] = ()
    scores: Float[np.ndarray, " slices"] | None = None
    given: Float[np.ndarray, " levels"] | None = None

    @property
    def colour(self) -> Any:
        return GREY if self.suspect else colour(0)


class Room(NamedTuple):
    """The inches that one plot needs, and those for the labels to its `left` and `below` it."""

    width: float = PLOT_WIDTH
    height: float = PLOT_HEIGHT
    left: float = NUMBERS_WIDTH
    below: float = 2 * LINE


class Drawing(abc.ABC):
    """One way to draw a mode. A column of plots, one a series, shares its horizontal axis."""

    # Whether the values make a shape, such as a spectrum, which scaling would distort.
    is_shape = False
    # Whether the values run across, and the levels down.
    is_sideways = False

    @property
    def key(self) -> str:
        """A sentence for under the figure, if the marks need one."""
        return ""

    def room(self, column: Sequence[Series]) -> Room:
        return Room()

    @abc.abstractmethod
    def draw(self, axes: Axes, series: Series) -> None: ...

    @abc.abstractmethod
    def label(self, axes: Axes, quantity: str) -> None:
        """Label the horizontal axis of the lowest plot. `quantity` is what the values are."""


def value_axis(axes: Axes) -> None:
    """A vertical axis that reaches zero."""
    axes.axhline(0, color=GREY, lw=0.6, zorder=0.8)
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 3, 4, 5, 10]))


def position_axis(axes: Axes, name: str, whole: bool = False) -> None:
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole))
    axes.set_xlabel(wrapped(name, 22, 2), **LITERAL)


def marks(axes: Axes, at: np.ndarray, series: Series) -> None:
    """The whiskers, further estimates and crosses of values that stand apart from one another."""
    if series.band is not None:
        axes.vlines(at, *series.band, color=ink(), lw=0.8 if len(at) < 100 else 0.3)
    for other in series.others:
        axes.plot(at, other, ".", ms=2, color=ink(), alpha=0.35)
    if series.given is not None:
        circles(axes, at, series.given)
    crosses(axes, at, series.values, series.flagged)


def circles(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    size, edge = (5, 0.7) if len(x) <= _MOST_LARGE_CIRCLES else (1.6, 0.4)
    axes.plot(x, y, "o", ms=size, mew=edge, mfc="none", mec=RED, zorder=3)


def crosses(axes: Axes, x: np.ndarray, y: np.ndarray, which: Sequence[int]) -> None:
    if which := list(which):
        size = 6 if len(which) <= _MOST_LARGE_CROSSES else 3.5
        axes.plot(x[which], y[which], "x", ms=size, mew=size / 6, color=ink(), clip_on=False)


def bar_style(series: Series) -> dict[str, Any]:
    if series.suspect:
        return {"facecolor": "none", "edgecolor": series.colour, "hatch": "/////", "lw": 0.6}
    return {"color": series.colour, "lw": 0}


class NamedAxis:
    """A name under each level: lying if they fit side by side, and else standing.

    Attributes:
        at: Each level's position. A standing name of two lines takes two places.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        lines = np.array([line_count(name) for name in names])
        lying_width = (len(names) + 0.2) * (widest(names) + _GAP)
        self._lying_width = lying_width
        if lying_width <= _AMONG_OTHERS:
            self._places = np.ones(len(names))
            self.room = Room(max(_NARROWEST, lying_width), below=LINE * lines.max())
        else:
            self._places = lines
            self.room = Room(max(_NARROWEST, 0.88 * LINE * lines.sum()), below=widest(names))
        self.at = np.cumsum(self._places) - (self._places + 1) / 2

    def label(self, axes: Axes) -> None:
        is_alone = len({other.get_position().x0 for other in axes.figure.axes}) == 1
        rotation = 0 if self._lying_width <= (_ALONE if is_alone else _AMONG_OTHERS) else 90
        axes.set_xticks(self.at, self.names, rotation=rotation, linespacing=1.05, **LITERAL)
        axes.set_xlim(-0.6, self._places.sum() - 0.4)
