"""The panels of error against term size: the picture of whether a best fit exists."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import LogLocator

from jaxfit.cp import Limit, Result, SizeCurve
from jaxfit.report._panels import Panel
from jaxfit.report._style import GREY, colour, ink

_HEIGHT = 3.2


def size_panels(result: Result, curve: SizeCurve) -> list[Panel]:
    """With a limit, a second panel shows the gap to it, where the law is a straight line."""
    if result.limit is None:
        return [Panel("Error against term size", _HEIGHT, partial(_errors, result, curve))]
    return [
        Panel("The error falls as the terms grow", _HEIGHT, partial(_errors, result, curve)),
        Panel("It never reaches its limit", _HEIGHT, partial(_gaps, result.limit, curve)),
    ]


def _errors(result: Result, curve: SizeCurve, place: FigureBase) -> None:
    limit = result.limit
    has_law = limit is not None and _has_law_within(limit, curve)
    axes = _measured(place, curve, np.array(curve.errors), joined=not has_law)
    if limit and has_law:
        power = "s" if limit.exponent == 1 else f"s$^{{{limit.exponent:.3g}}}$"
        _law(axes, limit, curve, 0, f"law: d + {limit.constant:.3g} / {power}")
    if limit:
        axes.axhline(limit.distance, color=GREY, ls=":", label=f"limit: d = {limit.distance:.8g}")
    ring = {"ms": 12, "mfc": "none", "mec": ink(), "label": "the model returned"}
    axes.plot(result.sizes.max(), result.error, "o", **ring)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_ylabel("relative error")
    axes.legend()


def _gaps(limit: Limit, curve: SizeCurve, place: FigureBase) -> None:
    has_law = _has_law_within(limit, curve)
    axes = _measured(place, curve, np.array(curve.errors) - limit.distance, joined=not has_law)
    if has_law:
        _law(axes, limit, curve, limit.distance, f"law: slope −{limit.exponent:.3g}")
    axes.set_yscale("log", nonpositive="mask")
    axes.set_ylabel("error above the limit")
    axes.legend()


def _measured(place: FigureBase, curve: SizeCurve, values: np.ndarray, joined: bool) -> Axes:
    axes = place.subplots()
    style = "o-" if joined else "o"
    axes.semilogx(curve.sizes, values, style, color=colour(0), zorder=3, label="fits with a bound")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params("x", which="minor", labelbottom=False)
    axes.set_xlabel("largest term size allowed, s (the data have size 1)")
    return axes


def _has_law_within(limit: Limit, curve: SizeCurve) -> bool:
    return limit.has_law and limit.holds_from < max(curve.sizes)


def _law(axes: Axes, limit: Limit, curve: SizeCurve, less: float, label: str) -> None:
    sizes = np.geomspace(max(min(curve.sizes), limit.holds_from), max(curve.sizes), 200)
    axes.plot(sizes, limit.error_at(sizes) - less, color=colour(1), label=label)
