"""Which terms can be read. A caution never changes the verdict, and is never evidence for one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._roles import called_samples
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._divergence._finding import Verdict
from jaxfit.cp._search._bounded import RETURNED_SIZE
from jaxfit.cp._search._options import Options

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result

# These are conventions, and not laws.

# The usual bar for degeneracy, here on the triple cosine. CMTFtoolbox puts it on one mode's cosine.
CANCELLING = -0.85
# Our own: a real peak that is masked or saturated can be a few times what is seen of it.
PEAK_RATIO = 5
# Our own: one score is twice as large as all the others together, in root sum of squares. The usual
# bars of regression, from 0.2 to 0.5, would catch any term whose amounts are skewed.
LEVERAGE = 0.8
# Enough to halve. Of eight normal scores, one passes that bar by chance in one term in 100.
FEWEST_SAMPLES = 8
# Our own: a sample shows under a tenth as much of a term as the mean sample does.
LEAST_SEEN = 0.1


class Support(NamedTuple):
    """How well the observed entries cover each term. A family works this out.

    Attributes:
        peak_ratios: Each term's largest missing entry, over its largest observed one.
        seen: The share of each term's squares in each sample that lies on observed entries.
        weighed: The same, with each entry weighted as it is in the objective.
        groups: Sets of terms that cancel in a part of the data, if not in the whole.
    """

    peak_ratios: Float[np.ndarray, " rank"]
    seen: Float[np.ndarray, "samples rank"]
    weighed: Float[np.ndarray, "samples rank"]
    groups: Sequence[tuple[int, ...]] = ()

    @classmethod
    def complete(cls, samples: int, rank: int) -> "Support":
        return cls(np.zeros(rank), np.ones((samples, rank)), np.ones((samples, rank)))


def peak_ratios(
    missing: Float[np.ndarray, " rank"], observed: Float[np.ndarray, " rank"]
) -> Float[np.ndarray, " rank"]:
    """From the peaks of terms of unit norm. Finite, even for one that has no observed entry."""
    return missing / np.maximum(observed, np.finfo(float).eps)


@dataclass(frozen=True)
class Grounds:
    """The figures behind one term's cautions.

    Attributes:
        congruence: Its least congruence with another live term, or None if there is none.
        group: The terms that it cancels with, itself included. Empty if it does not cancel.
        peak_ratio: Its largest missing entry over its largest observed one, or 0 with no gaps.
        sample: The index of the sample that has most leverage on it.
        leverage: That sample's share of the sum of squares of the term, over the observed entries.
        unsupported: The indices of the samples whose scores on it rest on next to no data.
    """

    congruence: float | None
    group: tuple[int, ...]
    peak_ratio: float
    sample: int
    leverage: float
    unsupported: tuple[int, ...]


def cautioned_mode(result: "Result") -> int:
    """The mode that was given as the samples, or else the first that is called so, or else 0."""
    return samples_among(result.modes, result.options)


def samples_among(modes: Sequence[Mode], options: Options) -> int:
    if options.samples is not None:
        return options.samples
    likely = [*called_samples(modes), *range(len(modes))]
    return next((n for n in likely if n not in (options.smooth or ())), 0)


def with_cautions(
    result: "Result", n: int, cosines: Float[np.ndarray, "rank rank"], support: Support
) -> "Result":
    """For samples in mode n, and terms that have these `cosines` with each other."""
    present = ~np.isin(range(len(support.seen)), result.missing_levels[n])
    groups = cancelling_groups(cosines, result.sizes, support.groups)
    live = result.sizes > 0
    grounds = []
    for r in range(result.rank):
        others = cosines[r, live & (np.arange(result.rank) != r)]
        squares = _relative(result.factors[n][:, r]) ** 2 * support.weighed[:, r] * present
        seen = support.seen[:, r]
        is_unsupported = present & live[r] & (seen < LEAST_SEEN * seen[present].mean())
        grounds.append(
            Grounds(
                congruence=float(others.min()) if live[r] and others.size else None,
                group=next((group for group in groups if r in group), ()),
                peak_ratio=float(support.peak_ratios[r]) if live[r] else 0.0,
                sample=int(np.argmax(squares)),
                leverage=float(squares.max() / (squares.sum() or 1)),
                unsupported=tuple(np.flatnonzero(is_unsupported).tolist()),
            )
        )
    # In a short mode, a term may well be all in one sample: that is what a pure standard is.
    is_long = present.sum() >= max(FEWEST_SAMPLES, 2 * result.rank)
    has_scores = n not in result.options.fixed
    diverging = _diverging(result, groups)
    cautions = (
        tuple(_cautions(own, r in diverging, is_long and has_scores)) if live[r] else ("dead",)
        for r, own in enumerate(grounds)
    )
    return replace(result, cautions=tuple(cautions), grounds=tuple(grounds))


def cancelling_groups(
    cosines: Float[np.ndarray, "rank rank"],
    sizes: Float[np.ndarray, " rank"],
    known: Sequence[tuple[int, ...]] = (),
) -> list[tuple[int, ...]]:
    """Sets of live terms that mostly cancel, or are `known` to. No two sets share a term."""
    live = np.flatnonzero(sizes).tolist()
    products = cosines * np.outer(sizes, sizes)
    found = [{r, s} for r in live for s in live if r < s and cosines[r, s] < CANCELLING]
    found += [_smallest_group(products, r, live) for r in live] + list(map(set, known))
    merged: list[set[int]] = []
    for group in filter(None, found):
        touching = [other for other in merged if other & group]
        merged = [other for other in merged if not other & group] + [group.union(*touching)]
    return sorted(tuple(sorted(group)) for group in merged)


def _smallest_group(
    products: Float[np.ndarray, "rank rank"], first: int, live: list[int]
) -> set[int]:
    """Terms whose sum keeps as little of their squares as a pair at CANCELLING does, or none.

    Three terms at 120° add up to nothing, though no two of them cancel.
    """

    def kept(terms: set[int]) -> float:
        own = products[np.ix_(list(terms), list(terms))]
        return own.sum() / own.trace()

    most, group = 1 + CANCELLING, {first}
    while kept(group) >= most:
        larger = min((group | {r} for r in live), key=kept)
        if larger == group:
            return set()
        group = larger
    # A small term beside a large pair that cancels is no part of the cancelling.
    for r in sorted(group, key=lambda r: products[r, r]):
        if kept(group - {r}) < most:
            group = group - {r}
    return group


def _diverging(result: "Result", groups: list[tuple[int, ...]]) -> set[int]:
    if result.limit is not None:
        return set(result.limit.terms)
    if result.verdict != Verdict.UNDECIDED:
        return set()
    grown = set(np.flatnonzero(result.sizes > RETURNED_SIZE).tolist())
    return grown.union(*(group for group in groups if grown.intersection(group)))


def _cautions(grounds: Grounds, diverges: bool, has_samples: bool) -> Iterator[str]:
    if diverges:
        yield "diverges"
    elif grounds.group:
        yield "cancels"
    if grounds.peak_ratio > PEAK_RATIO:
        yield "extrapolated"
    if has_samples and grounds.leverage > LEVERAGE:
        yield "one_sample"


def _relative(scores: Float[np.ndarray, " samples"]) -> Float[np.ndarray, " samples"]:
    """A fixed factor is in the user's units, whose squares may overflow."""
    return scores / (np.abs(scores).max() or 1)
