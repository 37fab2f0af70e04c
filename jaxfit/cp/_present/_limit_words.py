"""What is said of each kind of limit."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxfit.cp._divergence._finding import Growth, Limit
from jaxfit.cp._present._listed import listed
from jaxfit.cp._search._data import Data


class Words(NamedTuple):
    """The `reason` that there is no optimum, and `advice` on what to read."""

    reason: Callable[[Limit, Data], str]
    advice: Callable[[Limit], str]


def _cancelling_reason(limit: Limit, _: Data) -> str:
    return (
        f"{listed('Term', limit.terms)} grow for ever and cancel each other, while the error "
        "creeps down to a limit that no finite model reaches."
    )


def _cancelling_advice(limit: Limit) -> str:
    return (
        f"Do not interpret {listed('term', limit.terms)} (counting from 0) one by one. Read their "
        "sum, as a shared pattern and its contrasts."
    )


def _unobserved_reason(limit: Limit, data: Data) -> str:
    places = (f"Term {r.term} grows for ever at {_place(r, data)}." for r in limit.regions)
    return (
        f"{' '.join(places)} The data are missing there, so nothing holds it back, and the error "
        "creeps down to a limit that no finite model reaches."
    )


def _place(region: Growth, data: Data) -> str:
    """Modes in which the region has every level go without saying, as do other views'."""
    parts = []
    for mode, levels, counts in zip(data.modes, region.levels, data.counts, strict=True):
        if 0 < len(levels) < np.count_nonzero(counts):
            labels = [mode.label(level) for level in levels]
            if len(levels) > 2 and levels[-1] - levels[0] == len(levels) - 1:
                parts.append(f"levels {labels[0]} to {labels[-1]} of {mode.name}")
            else:
                parts.append(f"{listed('level', labels)} of {mode.name}")
    return ", by ".join(parts)


def _unobserved_advice(limit: Limit) -> str:
    return (
        f"Do not interpret {listed('term', limit.terms)} (counting from 0), or the model's values "
        "in that region."
    )


def _of_both(words: Callable[..., str], growing: Callable[..., str]) -> Callable[..., str]:
    """What is said of the terms that cancel, and then of those that grow on missing entries."""

    def both(limit: Limit, *rest: Data) -> str:
        lone = tuple(region.term for region in limit.regions)
        cancelling = tuple(r for r in limit.terms if r not in lone)
        first, second = (replace(limit, terms=terms) for terms in (cancelling, lone))
        return f"{words(first, *rest)} {growing(second, *rest)}"

    return both


def _separation_reason(limit: Limit, data: Data) -> str:
    places = " and in ".join(_place(region, data) or "every slice" for region in limit.regions)
    return (
        f"Separation: in {places}, entries that are all at one end of their range, such as zeros, "
        "are fitted better for ever as the model's values there run off to infinity. The other "
        "entries stay at their best fit."
    )


def _separation_advice(_: Limit) -> str:
    return "The loadings of those slices have a direction but no size, so do not interpret them."


# By `Limit.kind`.
LIMIT_WORDS = {
    "cancelling": Words(_cancelling_reason, _cancelling_advice),
    "unobserved": Words(_unobserved_reason, _unobserved_advice),
    "cancelling_and_unobserved": Words(
        _of_both(_cancelling_reason, _unobserved_reason),
        _of_both(_cancelling_advice, _unobserved_advice),
    ),
    "separation": Words(_separation_reason, _separation_advice),
}
