"""The panel of a ridge that the data chose."""

from functools import partial

import numpy as np
from matplotlib.figure import FigureBase

from jaxfit.cp._exports import RidgePath
from jaxfit.report._panels import Panel
from jaxfit.report._style import GREY, colour

_HEIGHT = 3.0
_WORST_SHOWN = 1.5  # Above 1 is worse than no model, and it can be far above.


def ridge_panel(path: RidgePath) -> Panel:
    return Panel("Error at each ridge", _HEIGHT, partial(_errors, path))


def _errors(path: RidgePath, place: FigureBase) -> None:
    axes, steps = place.subplots(), path.steps
    ridges = [step.ridge for step in steps]
    fitted, held_out, bars = np.transpose([(s.error, s.held_out, s.standard_error) for s in steps])
    axes.plot(ridges, fitted, "o-", color=colour(0), label="fitted data")
    axes.errorbar(ridges, held_out, bars, fmt="s--", color=colour(1), label="hidden data")
    axes.axvline(path.chosen.ridge, color=GREY, ls=":", label="chosen")
    # Linear up to the weakest ridge, so that a ridge of zero has a place.
    weakest = min(filter(None, ridges))
    axes.set_xscale("symlog", linthresh=weakest, linscale=1)
    axes.set_xlim(-weakest / 3, 2 * ridges[-1])
    if held_out.max() > _WORST_SHOWN:
        axes.set_ylim(0, _WORST_SHOWN)
    axes.set(xlabel="ridge", ylabel="relative error")
    axes.legend()
