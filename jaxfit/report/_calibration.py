"""The panel of a calibration: each standard's held-out prediction against its known value."""

import math
from collections.abc import Sequence
from functools import partial

from matplotlib.figure import FigureBase

from jaxfit.cp import Calibration
from jaxfit.cp._exports import Line, as_array, cell
from jaxfit.report._panels import Panel
from jaxfit.report._style import GREY, LITERAL, colour
from jaxfit.report._text import wrapped

_ACROSS = 2


def calibration_panels(calibration: Calibration, names: Sequence[str]) -> list[Panel]:
    """Two analytes to a panel. `names` are the terms'."""
    lines, title = calibration.lines, "Each standard, predicted from the others"
    return [
        Panel(title, 3.2, partial(_predictions, lines[_ACROSS * k :][:_ACROSS], names))
        for k in range(math.ceil(len(lines) / _ACROSS))
    ]


def _predictions(lines: tuple[Line, ...], names: Sequence[str], place: FigureBase) -> None:
    row = place.subplots(1, _ACROSS)
    for axes, line in zip(row, lines, strict=False):
        known = as_array(line.known)
        axes.plot(*[[known.min(), known.max()]] * 2, color=GREY, lw=0.8)
        axes.plot(known, as_array(line.held_out), "o", color=colour(0))
        title = f"{wrapped(line.analyte, 22, 1)}\n({wrapped(names[line.term], 20, 1)})"
        axes.set_title(title, **LITERAL)
        error = f"RMSECV {cell(line.error, '.3g')}"
        axes.text(1, 0.03, error, transform=axes.transAxes, ha="right", in_layout=False)
        axes.set(xlabel="known", ylabel="predicted")
    for axes in row[len(lines) :]:
        axes.set_axis_off()
