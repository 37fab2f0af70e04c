"""The study's figure, and that of the dense sweep."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from checks.reference import adagrad as reference
from experiments.loss_scaling import _summary

# Hollow markers of falling size keep the variants that coincide visible.
STYLES: dict[str, dict[str, Any]] = {
    name: {"label": label, "color": colour, "marker": marker, "ms": size, "mfc": "none"}
    for name, label, colour, marker, size in [
        ("ideal", "no ε", "#000000", "o", 12),
        ("outside_fixed", "outside, 0.01", "#D55E00", "s", 9),
        ("inside_matched_fixed", "inside, 0.0001", "#E69F00", "D", 5),
        ("inside_same_numeric_fixed", "inside, 0.01", "#CC79A7", "v", 6),
        ("outside_coscaled", "outside, 0.01 c", "#0072B2", "+", 9),
        ("inside_matched_coscaled", "inside, 0.0001 c²", "#009E73", "x", 6),
    ]
}


def study(results: reference.Record) -> Figure:
    figure, (left, right) = _panels()
    scales = np.array(reference.SCALES)
    for name, losses in _summary.final_losses(results).items():
        _band(left, scales, losses.min(0), np.median(losses, 0), losses.max(0), STYLES[name])
    for name, gaps in _summary.gaps(results).items():
        right.plot(scales[scales != 1], np.median(gaps, 0)[scales != 1], ls="", **STYLES[name])
    right.axhline(reference.SAME, color="grey", ls=":", label="tolerance")
    left.set(title="Loss left after 500 steps", ylabel="final / initial objective", xticks=scales)
    right.set(title="Distance from the baseline at c = 1", xticks=scales[scales != 1])
    right.set_ylabel("largest difference in any weight, at any step")
    return _finish(figure, right, "Medians of five seeds; bands span their minima and maxima")


def beyond(sweep: dict[str, Any]) -> Figure:
    figure, panels = _panels(sharey=True)
    for axes, (dtype, variants) in zip(panels, sweep["precisions"].items(), strict=True):
        for name, spread in variants.items():
            # Exact zeros have no place on a logarithmic axis.
            middle, high = (np.ma.masked_equal(spread[key], 0) for key in ("median", "max"))
            style = STYLES[name] | {"markevery": 6}
            _band(axes, sweep["scales"], middle, middle, high, style)
        axes.axhline(sweep["threshold"], color="grey", ls=":", label="starts to matter")
        axes.set_title(dtype)
    panels[0].set_ylabel("largest difference in a final weight")
    title = f"Medians of {sweep['seeds']:,} seeds; bands reach up to the worst seed"
    return _finish(figure, panels[0], title)


def _panels(sharey: bool = False) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, 4.8), dpi=100, layout="constrained")
    style = {"xscale": "log", "yscale": "log", "xlabel": "scale of the loss, c"}
    return figure, figure.subplots(1, 2, sharey=sharey, subplot_kw=style)


def _band(axes: Axes, x: Any, low: Any, middle: Any, high: Any, style: dict[str, Any]) -> None:
    axes.fill_between(x, low, high, color=style["color"], alpha=0.12, lw=0)
    axes.plot(x, middle, lw=1.2, **style)


def _finish(figure: Figure, labelled: Axes, title: str) -> Figure:
    handles, labels = labelled.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=7, frameon=False, fontsize=8.5)
    figure.suptitle(title, fontsize=10)
    return figure
