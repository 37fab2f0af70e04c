"""A refit's terms and blocks, in the order, signs and units of the fit that is resampled."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import nonzero
from jaxfit.cp._divergence._finding import Block, Finding, Verdict, blocks_of
from jaxfit.cp._families._study import Draw, taken
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import congruence
from jaxfit.cp._problem._views import Views


class Refit(NamedTuple):
    """A `finding` on a `draw` of one `mode`, with each mode's `observed` levels there.

    Its sizes are multiples of `norm`, which allows for a draw that has fewer slices than the data.
    """

    finding: Finding
    mode: int
    draw: Draw
    observed: Sequence[np.ndarray]
    norm: float


class Partners(NamedTuple):
    """The partner of each term: its norm, its unit columns, and how alike the two are."""

    norms: Float[np.ndarray, " rank"]
    factors: list[Float[np.ndarray, "levels rank"]]
    congruences: Float[np.ndarray, " rank"]


def partner_terms(refit: Refit, factors: Sequence[np.ndarray], views: Views) -> Partners:
    """For the unit `factors` of the fit. NaN stands for whatever the refit does not determine."""
    from scipy.optimize import linear_sum_assignment

    finding, own = refit.finding, views.unit_factors(refit.finding.model)
    cosines = np.abs(views.congruence(Model(factors), finding.model, but=[refit.mode]))
    terms, order = linear_sum_assignment(cosines, maximize=True)
    own, sizes = [factor[:, order] for factor in own], views.sizes(finding.model)[order]
    pairs = zip(_others(refit, own), _others(refit, factors), strict=True)
    overlaps = np.array([np.sum(a * b, axis=0) for a, b in pairs])
    signs = views.agreeing_signs(np.insert(overlaps, refit.mode, 0, axis=0))
    live = np.where(sizes > 0, 1, np.nan)
    columns = [_on_levels(refit, n, own[n] * signs[n], factors[n]) * live for n in range(len(own))]
    # A term that diverges, or may yet do so, still has a direction, but no size.
    growing = np.isin(order, finding.limit.terms if finding.limit else ())
    norms = np.where(growing | (finding.verdict == Verdict.UNDECIDED), np.nan, sizes * refit.norm)
    return Partners(norms, columns, np.minimum(cosines[terms, order], 1))


def partner_block(refit: Refit, block: Block) -> Block | None:
    """Of the refit's blocks that are as large, the one whose shared pattern is nearest."""

    def likeness(other: Block) -> float:
        modes = [n for n in block.modes if n != refit.mode]
        return abs(congruence(*([own.bases[n] for n in modes] for own in (block, other)))[0, 0])

    found = blocks_of(refit.finding.limit) if refit.finding.limit else ()
    alike = (b for b in found if (b.core.shape, b.modes) == (block.core.shape, block.modes))
    own = max(alike, key=likeness, default=None)
    if own is None:
        return None
    drawn = [taken(b, refit.draw) if n == refit.mode else b for n, b in enumerate(block.bases)]
    signs = [_signs(a, b) for a, b in zip(own.bases, drawn, strict=True)]
    bases = (_on_levels(refit, n, b * signs[n], block.bases[n]) for n, b in enumerate(own.bases))
    core = own.core * reduce(np.multiply.outer, signs) * refit.norm
    return Block(block.terms, tuple(bases), core)


def _others(refit: Refit, each_mode: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [part for n, part in enumerate(each_mode) if n != refit.mode]


def _signs(columns: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.where(np.sum(columns * like, axis=0) < 0, -1, 1)


def _on_levels(refit: Refit, n: int, columns: np.ndarray, like: np.ndarray) -> np.ndarray:
    """`columns` on the data's own levels, shortened as `like` is by those that they lack."""
    if n != refit.mode:
        seen = refit.observed[n]
        covered = np.linalg.norm(like[seen], axis=0) / nonzero(np.linalg.norm(like, axis=0))
        return np.where(seen[:, None], columns * covered, np.nan)
    filled, placed = refit.draw >= 0, np.full(like.shape, np.nan)
    lengths = np.linalg.norm(like[refit.draw[filled]], axis=0)
    own = columns[filled]
    placed[refit.draw[filled]] = own * lengths / nonzero(np.linalg.norm(own, axis=0))
    return placed
