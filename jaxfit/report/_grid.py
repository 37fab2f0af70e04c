"""A panel with a row for each series, such as a term, and a column for each mode."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.figure import FigureBase

from jaxfit.report._modes._drawing import Drawing, Room, Series
from jaxfit.report._panels import Panel
from jaxfit.report._style import LITERAL
from jaxfit.report._text import LINE, line_count, widest, wrapped

_NARROWEST = 3.35  # a journal's column of 85 mm
_PADDING = 0.14  # around each plot
_LETTERS_PER_INCH = 12
_LONGEST_WORD = 18  # of a row's name. The row grows to hold it, and a longer one is broken.


class Column(NamedTuple):
    """A mode's `series`, one for each row.

    The `remark` stands under the `title`, and the `key` to its marks under the panel.
    """

    title: str
    drawing: Drawing
    series: Sequence[Series]
    remark: str = ""
    key: str = ""


def grid_panel(
    rows: Sequence[str],
    columns: Sequence[Column],
    *,
    title: str = "",
    key: str = "",
    one_quantity: bool = True,
) -> Panel:
    """`rows` has their names, and `key` says under the panel what its marks stand for.

    With `one_quantity` all the rows are loadings, and else each has a scale of its own.
    """
    rooms = [column.drawing.room(column.series) for column in columns]
    row_height = max(room.height for room in rooms)
    letters = max(_LONGEST_WORD, int(_LETTERS_PER_INCH * row_height))
    rows = ["\n".join(wrapped(line, letters, 3) for line in row.split("\n")) for row in rows]
    row_height = max(row_height, widest(rows))
    headings = [_heading(column) for column in columns]
    widths = [max(room.width, widest([h])) for room, h in zip(rooms, headings, strict=True)]
    margins = LINE * max(map(line_count, rows)) + sum(room.left + _PADDING for room in rooms)
    width = max(_NARROWEST, margins + sum(widths))
    keys = dict.fromkeys([*(c.drawing.key for c in columns), *(c.key for c in columns), key])
    key = wrapped(" ".join(keys), int(_LETTERS_PER_INCH * width), 4)
    lines = 2 * bool(title) + max(map(line_count, headings)) + len(key.splitlines())
    height = len(rows) * (row_height + _PADDING) + LINE * (lines + 1) + _below(rooms)
    draw = partial(_draw, rows, columns, headings, widths, key, one_quantity)
    description = f"{', '.join(rows)} along {', '.join(headings)}. {key}"
    return Panel(title, height, draw, width, " ".join(description.split()))


def _heading(column: Column) -> str:
    return f"{wrapped(column.title, 22, 2)}\n{column.remark}".strip()


def _below(rooms: Sequence[Room]) -> float:
    return max(room.below for room in rooms) + _PADDING


def _draw(
    rows: Sequence[str],
    columns: Sequence[Column],
    headings: Sequence[str],
    widths: Sequence[float],
    key: str,
    one_quantity: bool,
    place: FigureBase,
) -> None:
    grid = place.subplots(len(rows), len(columns), squeeze=False, width_ratios=widths)
    for plots, column, heading in zip(grid.T, columns, headings, strict=True):
        shares_axis = one_quantity or not column.drawing.is_sideways
        for axes in plots[:-1] if shares_axis else ():
            axes.sharex(plots[-1])
            axes.tick_params("x", which="both", labelbottom=False)
            axes.xaxis.offsetText.set_visible(False)
        for axes, series in zip(plots, column.series, strict=True):
            column.drawing.draw(axes, series)
        plots[0].set_title(heading, **LITERAL)
        column.drawing.label(plots[-1], "loading" if one_quantity else "value")
    for axes, name in zip(grid[:, 0], rows, strict=True):
        axes.set_ylabel(name, **LITERAL)
    place.align_ylabels(grid[:, 0])
    if key:
        place.supxlabel(key, x=0.01, ha="left", **LITERAL)
