"""The study's figures."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from experiments.boundary import _law
from experiments.boundary._claims import Results
from experiments.boundary.protocol import FAILED_STOP, SAME_ERROR, SIZE, STRENGTHS

_BLUE, _ORANGE, _GREEN = "#0072B2", "#D55E00", "#009E73"
_SOLVERS: dict[str, dict[str, Any]] = {
    "als": {"label": "penalised, ALS", "color": _ORANGE, "marker": "o", "mfc": "none", "ls": ""},
    "newton": {"label": "penalised, Newton", "color": _BLUE, "marker": ".", "ls": ""},
}
_LAW: dict[str, Any] = {"color": "black", "lw": 1, "ls": "--"}
_SIZE, _EXCESS = "size of the largest term, s", "error − d"


def collapse(results: Results) -> Figure:
    essay = results["essay"]
    figure, (left, right) = _panels(2, xscale="log", xlabel=_SIZE)
    for solver, style in _SOLVERS.items():
        size = essay[solver]["size"]
        scaled = (essay[solver]["error"] - essay["distance"][:, None]) / essay["constant"][:, None]
        left.plot(size.ravel(), scaled.ravel(), **style)
        right.plot(size.ravel(), (scaled * size**2).ravel(), **style)
    ends = np.array(left.get_xlim())
    left.plot(ends, ends**-2, label="1 / s²", **_LAW)
    right.axhline(1, **_LAW)
    left.set(yscale="log", ylabel="(error − d) / C", title="Every penalised fit on one curve")
    right.set(ylabel="(error − d) s² / C", title="The same, divided by the law")
    _plain_ticks(left.yaxis, [0.05, 0.1, 0.2])
    for axes in (left, right):
        _plain_ticks(axes.xaxis, [2, 3, 4, 5])
    left.legend()
    return figure


def paths(results: Results) -> Figure:
    essay = results["essay"]
    figure, panels = _panels(3, xscale="log", yscale="log", xlabel=_SIZE)
    order = np.argsort(-essay["distance"])
    chosen = {"Far": order[0], "Middling": order[len(order) // 2], "Near": order[-1]}
    for axes, (name, i) in zip(panels, chosen.items(), strict=True):
        distance, sizes = essay["distance"][i], np.array([1, 8])
        styles = {"path": {"label": "unbounded ALS", "color": "grey", "lw": 2.5}} | _SOLVERS
        for run, style in styles.items():
            axes.plot(essay[run]["size"][i], essay[run]["error"][i] - distance, **style)
        axes.plot(sizes, essay["constant"][i] / sizes**2, label="C / s²", **_LAW)
        axes.set_title(f"{name}: d = {distance:.3f}")
        _plain_ticks(axes.xaxis, [1, 2, 3, 5, 8])
    panels[0].set_ylabel(_EXCESS)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def cost(results: Results) -> Figure:
    essay = results["essay"]
    figure, (left, right) = _panels(2, xscale="log", yscale="log")
    ridges = np.tile(STRENGTHS, len(essay["distance"]))
    for solver, style in _SOLVERS.items():
        left.plot(ridges, essay[solver]["steps"].ravel(), **style)
    left.axhline(results["protocol"]["scale"]["sweeps"], color="grey", ls=":", label="cap")
    left.set(xlabel="μ / μ₃", ylabel="sweeps, or Newton steps", title="The cost of settling")
    _plain_ticks(left.xaxis, STRENGTHS)
    many = results["population"]
    stops = [
        (many, "size_stop", {"label": "size stop, many tensors", "color": "silver", "s": 4}),
        (essay, "size_stop", {"label": "size stop", "color": _ORANGE, "marker": "x"}),
        (essay, "error_stop", {"label": "error stop", "color": _GREEN, "marker": "+"}),
    ]
    for part, stop, style in stops:
        excess = part[stop]["error"] - part["distance"]
        right.scatter(part[stop]["steps"], excess / _law.priced(0, part["constant"]), **style)
    right.axhline(FAILED_STOP, color="grey", ls=":", label="fails above")
    right.set(xlabel="sweeps", ylabel="(error − d) / (C/9)", title="The two stops")
    left.legend()
    right.legend(loc="upper right", fontsize="small")
    return figure


def predictions(results: Results) -> Figure:
    figure, (left, right) = _panels(2, xscale="log", yscale="log")
    _random_starts(left, results["population"])
    _three_slices(right, results["three_slices"])
    return figure


def _random_starts(axes: Axes, part: Results) -> None:
    errors = np.column_stack(
        [part["random_newton"]["error"], part["newton"]["error"][:, _law.BALANCED]]
    )
    ratio, two = errors.max(axis=1) / errors.min(axis=1), part["two_minima"]
    for chosen, label, colour in ((~two, "one minimum in θ", _BLUE), (two, "two", _ORANGE)):
        axes.scatter(part["distance"][chosen], ratio[chosen], s=8, color=colour, label=label)
    axes.axhline(1 + SAME_ERROR, label="5% apart", **_LAW)
    axes.set(xlabel="d", ylabel="largest error / least", title="One: fits at μ₃, from every start")
    _plain_ticks(axes.yaxis, [1, 3, 10, 30, 100])
    axes.legend()


def _three_slices(axes: Axes, part: Results) -> None:
    for terms, colour in ((3, _ORANGE), (2, _BLUE)):
        chosen = part["diverging"] == terms
        excess = part["curve"]["error"][chosen] - part["distance"][chosen, None]
        axes.plot(part["curve"]["size"][chosen].T, excess.T, color=colour, lw=0.5, alpha=0.3)
        axes.plot([], [], color=colour, label=f"{terms} diverging terms")
    axes.axvline(SIZE, color="grey", ls=":", label="size 3")
    axes.set(xlabel=_SIZE, ylabel=_EXCESS, title="Two: penalised fits to 3 × 3 × 2 tensors")
    axes.legend(loc="upper right")


def _panels(count: int, **style: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, 3.8), dpi=90, layout="constrained")
    return figure, figure.subplots(1, count, subplot_kw=style)


def _plain_ticks(axis: Any, ticks: Any) -> None:
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_minor_formatter(NullFormatter())


FIGURES: dict[str, Callable[[Results], Figure]] = {
    f"penalty-{draw.__name__}": draw for draw in (collapse, paths, cost, predictions)
}
