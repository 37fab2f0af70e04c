"""The protocol's rules for saying whether a measurement bears out a claim."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest

from experiments.boundary.protocol import CONFIDENCE


@dataclass(frozen=True)
class Rate:
    """A count out of independent trials, with its Clopper-Pearson interval."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, flags: Any) -> "Rate":
        count, total = int(np.sum(flags)), int(np.size(flags))
        interval = binomtest(count, total).proportion_ci(CONFIDENCE) if total else (0, 1)
        return cls(count, total, *map(float, interval))

    def __str__(self) -> str:
        if not self.total:
            return "none"
        share = f"{self.count / self.total:.1%}; {self.low:.1%} to {self.high:.1%}"
        return f"{self.count:,} of {self.total:,} ({share})"


@dataclass(frozen=True)
class Finding:
    """Our figure, and whether the claim holds: yes, mostly, no, untested, or empty for neither."""

    ours: str
    holds: str = ""

    def __str__(self) -> str:
        return f"{self.ours}: **{self.holds}**" if self.holds else self.ours


def span(values: Any, style: str) -> str:
    values = _known(values)
    if not len(values):
        return "none"
    low, high = (f"{value:{style}}".replace("-", "−") for value in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"


def inside(values: Any, low: float, high: float) -> np.ndarray:
    return (low <= values) & (values <= high)


def in_range(values: Any, low: float, high: float, style: str) -> Finding:
    values = _known(values)
    if not len(values):
        return Finding("none", "untested")
    if inside(values, low, high).all():
        return Finding(span(values, style), "yes")
    median = np.median(values)
    ours = f"{span(values, style)}, median {span(median, style)}"
    return Finding(ours, "mostly" if low <= median <= high else "no")


def at_share(flags: Any, share: float) -> Finding:
    rate = Rate.of(flags)
    return Finding(str(rate), "yes" if rate.low <= share <= rate.high else "no")


def on_every(flags: Any) -> Finding:
    rate = Rate.of(flags)
    if not rate.total:
        return Finding("none", "untested")
    return Finding(str(rate), "yes" if rate.count == rate.total else "no")


def _known(values: Any) -> np.ndarray:
    values = np.ravel(values)
    return values[~np.isnan(values)]
