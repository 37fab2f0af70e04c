"""The panel of a calibration: each standard's held-out prediction against its known value."""

import math
from functools import partial

from matplotlib.figure import FigureBase

from jaxfit.cp import Calibration
from jaxfit.cp._exports import Line, as_array, cell
from jaxfit.report._panels import COLOURS, GREY, Panel, wrapped

_ACROSS = 2


def calibration_panels(calibration: Calibration) -> list[Panel]:
    """Two analytes to a panel."""
    lines, title = calibration.lines, "Each standard, predicted from the others"
    return [
        Panel(title, 3.2, partial(_predictions, lines[_ACROSS * k :][:_ACROSS]))
        for k in range(math.ceil(len(lines) / _ACROSS))
    ]


def _predictions(lines: tuple[Line, ...], place: FigureBase) -> None:
    row = place.subplots(1, _ACROSS)
    for axes, line in zip(row, lines, strict=False):
        known = as_array(line.known)
        axes.plot(*[[known.min(), known.max()]] * 2, color=GREY, lw=0.8)
        axes.plot(known, as_array(line.held_out), "o", ms=4, c=COLOURS[line.term % len(COLOURS)])
        about = f"term {line.term}, RMSECV {cell(line.error, '.3g')}"
        axes.set_title(f"{wrapped(line.analyte, 28, 1)}\n{about}", fontsize=10, parse_math=False)
        axes.set(xlabel="known", ylabel="predicted")
        axes.tick_params(labelsize=8.5)
    for axes in row[len(lines) :]:
        axes.set_axis_off()
