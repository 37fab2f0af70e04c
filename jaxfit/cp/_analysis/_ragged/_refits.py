"""Refits to slices that were drawn again, in the signs and the rotation of the fit itself."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import tee

import numpy as np

from jaxfit.cp._analysis._fitted import balanced_model
from jaxfit.cp._analysis._ragged._fitted import FittedSlices
from jaxfit.cp._analysis._resampling._aligned import Refit
from jaxfit.cp._analysis._resampling._draws import Draw
from jaxfit.cp._analysis._resampling._refits import Case, findings
from jaxfit.cp._divergence._finding import Block, Finding, Verdict, blocks_of
from jaxfit.cp._parafac2 import load_slices
from jaxfit.cp._present._parafac2 import realigned
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._ragged._gauge import SLICES
from jaxfit.cp._search._ragged import RaggedData
from jaxfit.cp._search._ragged_search import draw_ragged_starts
from jaxfit.cp._search._starts import pick
from jaxfit.cp._solvers._driver import Status


def slice_refits(
    fit: FittedSlices, drawn: np.ndarray, random: int, rng: np.random.Generator
) -> Iterator[Refit]:
    """Each starts from the result, and from so many `random` starts."""
    options, (scores, *others) = fit.result.options, balanced_model(fit.result).factors

    def own(draw: Draw) -> Model:
        return Model([scores[draw[draw >= 0]], *others])

    def case(draw: Draw, data: RaggedData) -> Case:
        growth = np.cbrt(fit.data.norm / data.norm)
        warm = data.narrowed(Model(factor * growth for factor in own(draw).factors))
        seed = int(rng.integers(1 << 62))
        fresh = draw_ragged_starts(data, replace(options, starts=random, seed=seed))
        return data.problem(options), [warm, *(pick(fresh, s) for s in range(random))]

    loaded = (
        load_slices(fit.data.slices.take(draw[draw >= 0].tolist()), options) for draw in drawn
    )
    each, again = tee(zip(drawn, loaded, strict=True))
    found = findings(case(draw, data) for draw, data in again if data.norm)
    for draw, data in each:
        if data.norm:
            finding = realigned(next(found), data, own(draw))
        else:  # A draw of blank slices alone is fitted exactly, by the zero model.
            nothing = Model(0 * factor for factor in own(draw).factors)
            finding = Finding(nothing, 0, Status.FLAT, Verdict.OPTIMUM)
        observed = [draw >= 0, *(counts > 0 for counts in data.counts[1:])]
        norm = data.norm / math.sqrt(np.mean(draw >= 0))
        yield Refit(_with_empty_levels(finding, draw), SLICES, draw, observed, norm)


def _with_empty_levels(finding: Finding, draw: Draw) -> Finding:
    """With a row of zeros for the slice that a jackknife leaves out."""

    def spread(first: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.insert(first, np.flatnonzero(draw < 0), 0, axis=0), *others

    limit = finding.limit
    if limit is not None:
        blocks = (Block(b.terms, spread(*b.bases), b.core) for b in blocks_of(limit))
        limit = replace(limit, blocks=tuple(blocks))
    return replace(finding, model=Model(spread(*finding.model.factors)), limit=limit)
