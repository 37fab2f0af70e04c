"""The figure of an optimiser's audit."""

import numpy as np
from matplotlib.axes import Axes

from jaxfit.optim import Audit
from jaxfit.optim._findings import RULED, UNCHANGED
from jaxfit.report._style import BLUE, LITERAL, RED, Figure, ink, styled

_MOST_LEAVES, _LONGEST_NAME = 30, 40
_FLOOR, _CEILING = 1e-8, 1e4
_CALM, _ALARM = BLUE, RED


def audit_figure(audit: Audit) -> Figure:
    """Epsilon's share for each leaf, beside the change in training at each scale of the loss.

    Of a model with more than 30 leaves, it shows those with the largest shares.
    """
    ranked = sorted(audit.leaves, key=lambda name: -np.nan_to_num(audit.leaves[name].share))
    names = [name for name in audit.leaves if name in ranked[:_MOST_LEAVES]]
    with styled():
        figure = Figure(figsize=(10, max(3.4, 1.2 + 0.22 * len(names))), layout="constrained")
        left, right = figure.subplots(1, 2)
        _draw_shares(left, audit, names)
        _draw_drift(right, audit)
    return figure


def _draw_shares(axes: Axes, audit: Audit, names: list[str]) -> None:
    shares = np.array([audit.leaves[name].share for name in names])
    colours = [_ALARM if name in audit.ruled else _CALM for name in names]
    bars = axes.barh(range(len(names)), np.clip(np.nan_to_num(shares), 0, 1), color=colours)
    axes.bar_label(bars, ["no step" if np.isnan(s) else f"{s:z.2f}" for s in shares], padding=3)
    labels = [n if len(n) <= _LONGEST_NAME else "…" + n[-_LONGEST_NAME:] for n in names]
    axes.set_yticks(range(len(names)), labels, **LITERAL)
    axes.axvline(RULED, color="grey", ls=":", zorder=0)
    axes.invert_yaxis()
    some = (
        f" ({len(names)} of {len(audit.leaves)} leaves)" if len(names) < len(audit.leaves) else ""
    )
    axes.set(xlim=(0, 1.15), title=f"Epsilon's share of the step{some}")
    axes.set_xlabel("0: adaptive, 1: plain gradient descent")


def _draw_drift(axes: Axes, audit: Audit) -> None:
    # Without a step there is nothing to compare, which is not the same as a large change.
    others = (audit.scales != 1) & ~np.isnan(audit.drift).all()
    drift = np.clip(np.nan_to_num(audit.drift[others], nan=_CEILING), _FLOOR, _CEILING)
    axes.set(xlim=(audit.scales[0] / 8, audit.scales[-1] * 8), ylim=(_FLOOR / 3, _CEILING * 3))
    axes.loglog(audit.scales[others], drift, "o", ms=4, color=_CALM)
    axes.axvspan(*audit.unchanged, color=_CALM, alpha=0.12, label="unchanged to 1%")
    axes.axhline(UNCHANGED, color="grey", ls=":")
    axes.axvline(1, color=ink(), lw=0.8, label="your loss")
    ticks = ["≤ 1e-8", "1e-6", "1e-4", "1%", "100%", "100×", "≥ 10,000×"]
    axes.set_yticks(np.geomspace(_FLOOR, _CEILING, len(ticks)), ticks)
    axes.set(title="Change in training", xlabel="scale of the loss, c")
    axes.set(ylabel="change in the summed steps")
    axes.legend()
