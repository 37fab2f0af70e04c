"""The panels of the evidence on each rank."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from jaxfit.cp import RankChoice
from jaxfit.report._panels import Panel
from jaxfit.report._style import GREY, colour

_HEIGHT = 2.8


def rank_panels(choice: RankChoice) -> list[Panel]:
    return [
        Panel("Error at each rank", _HEIGHT, partial(_errors, choice)),
        Panel("How far each rank's terms hold up", _HEIGHT, partial(_stability, choice)),
    ]


def _errors(choice: RankChoice, place: FigureBase) -> None:
    errors = {
        "all entries": [row.error for row in choice.rows],
        "held-out entries": [row.held_out for row in choice.rows],
    }
    axes = _by_rank(place, choice, errors)
    highest = np.nanmax(np.minimum(list(errors.values()), 1.5))  # Above 1 is worse than no model.
    axes.set(ylabel="relative error", ylim=(0, 1.1 * highest or 1))


def _stability(choice: RankChoice, place: FigureBase) -> None:
    core = np.array([row.core_consistency for row in choice.rows], dtype=float)
    scores = {
        "core consistency (0 if below)": np.maximum(core, 0).tolist(),
        "split-half similarity (median)": [100 * row.split_half for row in choice.rows],
    }
    axes = _by_rank(place, choice, scores)
    for row in choice.rows:
        each = 100 * np.array(row.splits)
        axes.plot(np.full_like(each, row.rank), each, "_", color=colour(1), alpha=0.5, ms=12)
    axes.set(ylabel="per cent", ylim=(-5, 105))


def _by_rank(place: FigureBase, choice: RankChoice, lines: dict[str, list[float]]) -> Axes:
    axes, ranks = place.subplots(), [row.rank for row in choice.rows]
    for k, (name, values) in enumerate(lines.items()):
        if not np.isnan(values).all():
            axes.plot(ranks, values, ("o-", "s--")[k], color=colour(k), label=name)
    if choice.suggested is not None:
        axes.axvline(choice.suggested, color=GREY, ls=":", label="suggested")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("rank")
    axes.legend()
    return axes
