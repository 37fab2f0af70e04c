"""How much of each view each term holds, and what follows for a term that lies in few of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._coupled import Coupled
from jaxfit.cp._arrays import nonzero
from jaxfit.cp._families.coupled._data import norm_of
from jaxfit.cp._families.coupled._result import CoupledResult, ViewRecord
from jaxfit.cp._present._cautions import cancelling_groups
from jaxfit.cp._present._explain import NOT_UNIQUE, WITHIN_NOISE
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._contract import khatri_rao, slice_sums
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import full_tensor
from jaxfit.cp._problem._views import Views

# Of a view's sum of squares. An exact fit has no noise to measure a term against.
_NEGLIGIBLE = 1e-12
# In standard deviations of the noise. The norm of white noise passes its mean by this once in 400.
_MARGIN = 2
# Parts that hold less than this share of a view may cancel there, and mislead no one.
_SLIGHT = 0.01


def with_views(x: Coupled, scales: Sequence[float], result: Result, rotates: bool) -> CoupledResult:
    """With each view's record, and what is to be said of the terms that few views hold."""
    measured = [
        _measure(x, name, scale, result) for name, scale in zip(x.views, scales, strict=True)
    ]
    given = {each.name: getattr(result, each.name) for each in fields(result)}
    coupled = CoupledResult(**given, records=tuple(_records(x, scales, result, measured)))
    notices = tuple(_notices(coupled, _directions(coupled, measured), rotates))
    if any(NOT_UNIQUE in notice for notice in notices):  # These say why.
        coupled = replace(coupled, notices=tuple(n for n in result.notices if NOT_UNIQUE not in n))
    return replace(coupled, notices=(*coupled.notices, *notices))


def cancelling_in_views(
    x: Coupled, scales: Sequence[float], result: Result
) -> list[tuple[int, ...]]:
    """The sets of terms that cancel on the observed entries of some view."""
    groups = []
    for name, scale in zip(x.views, scales, strict=True):
        products = _measure(x, name, scale, result).products
        sizes = np.sqrt(np.diag(products))
        cosines = products / nonzero(np.outer(sizes, sizes))
        groups += cancelling_groups(cosines, sizes * (sizes**2 > _SLIGHT))
    return groups


def _records(
    x: Coupled, scales: Sequence[float], result: Result, measured: Sequence["_Measures"]
) -> Iterator[ViewRecord]:
    found = np.array([own.adds > own.free_noise for own in measured])
    # A term that stands out where it is largest has its scores from there. They are then not free
    # to follow another view's noise, so less will do in that view.
    largest = np.argmax(Views(x.reads).part_sizes(Model(result.factors)), axis=0)
    is_anchored = found[largest, np.arange(result.rank)]
    found |= is_anchored & np.array([own.adds > own.held_noise for own in measured])
    each = zip(x.views.items(), x.reads, scales, measured, found.tolist(), strict=True)
    for (name, view), read, scale, own, is_found in each:
        shares = tuple(np.diag(own.products).tolist())
        yield ViewRecord(name, view.axes, read, scale, own.error, shares, tuple(is_found))


def _notices(result: CoupledResult, directions: int, rotates: bool) -> Iterator[str]:
    records, live = result.records, np.flatnonzero(result.sizes).tolist()
    finite = [r for r in live if result.limit is None or r not in result.limit.terms]
    nowhere = [r for r in finite if not any(own.found[r] for own in records)]
    if nowhere and result.error**2 > _NEGLIGIBLE:
        yield f"{WITHIN_NOISE} {listed('term', nowhere)}, in every view: the rank may be too high."
    is_held = bool(result.options.nonnegative) or result.options.orthogonal is not None
    are = "need not be" if is_held else "are not"
    if len(live) > 1 and all(len(own.reads) == 2 for own in records):
        axes = " Those given are the principal axes." * rotates
        yield (
            f"The views are all matrices, whose terms can rotate, so they {are} unique.{axes} "
            f"{NOT_UNIQUE}."
        )
    elif loose := result._loose_terms():
        names = [own.name for own in records if any(own.found[r] for r in loose)]
        rotate = ", and they can rotate among themselves" * (len(loose) > 1)
        yield (
            f"No tensor holds {listed('term', loose)}, found in {listed('view', names)}. The "
            f"private terms of a matrix {are} unique: their scores can take up any other "
            f"term's{rotate}. The other terms' loadings in that matrix change to match, and their "
            f"parts in the tensors stay as they are. {NOT_UNIQUE}."
        )
    elif directions < len(live) - len(nowhere) and any(len(own.reads) == 2 for own in records):
        yield (
            f"Above their noise, the tensors tell apart the scores of only {directions} of the "
            f"{len(live)} terms. The rest is private to a matrix, and the private terms of a "
            f"matrix {are} unique. {NOT_UNIQUE}, and here the private part may be "
            "spread over several terms. A ridge tends to set it apart."
        )


def _directions(result: CoupledResult, measured: Sequence["_Measures"]) -> int:
    """The dimension of the scores that the tensors hold above their noise."""
    tensors = (
        own for own, record in zip(measured, result.records, strict=True) if len(record.reads) > 2
    )
    patterns = sum((own.patterns / own.free_noise for own in tensors), np.zeros((result.rank,) * 2))
    upper = np.linalg.qr(result.factors[0]).R
    # Fewer samples than terms cannot span them all, and that is no sign of a private term.
    spare = result.rank - len(upper)
    return int(np.sum(np.linalg.eigvalsh(upper @ patterns @ upper.T) > 1)) + spare


class _Measures(NamedTuple):
    """Of the terms in one view. Sums of squares are shares of the view's.

    Attributes:
        products: The terms' inner products, over the observed entries.
        patterns: Those in all modes but the samples.
        adds: What dropping each term would cost.
        free_noise: What the best term would add if the view were noise, as large as its residual.
        held_noise: The same for a term whose scores are set elsewhere, and seldom any more.
    """

    error: float
    products: Float[np.ndarray, "rank rank"]
    patterns: Float[np.ndarray, "rank rank"]
    adds: Float[np.ndarray, " rank"]
    free_noise: float
    held_noise: float


def _measure(x: Coupled, name: str, scale: float, result: Result) -> _Measures:
    values, read = x.in_order(name), x.reads[list(x.views).index(name)]
    norm, observed = norm_of(values) or 1, ~np.isnan(values)
    first, *others = (result.factors[n] for n in read)
    factors = [first * (result.weights / scale / norm), *others]
    squares = float(np.nansum((values / norm - full_tensor(factors)) ** 2))
    products = _observed_products(factors, observed)

    levels = np.array([np.count_nonzero(counts) for counts in slice_sums(observed)])
    entries = np.count_nonzero(observed)
    # Where that leaves few entries, the other views have fitted the scores, and this one has not.
    variance = squares / max(entries - result.rank * np.sum(levels - 1), entries / 2)
    of_samples, *of_others = np.sqrt(levels - 1)
    # Scores that are set elsewhere can still be mixed with the other terms'.
    held = min(math.sqrt(result.rank - 1) + _MARGIN, of_samples)
    noises = (
        max(variance * (own + sum(of_others)) ** 2, _NEGLIGIBLE) for own in (of_samples, held)
    )
    weights = result.weights / scale / norm
    patterns = math.prod(f.T @ f for f in others) * np.outer(weights, weights) * observed.mean()
    return _Measures(math.sqrt(squares), products, patterns, _own_squares(products), *noises)


def _observed_products(
    factors: Sequence[np.ndarray], observed: np.ndarray
) -> Float[np.ndarray, "rank rank"]:
    """The terms' inner products, over the observed entries."""
    first, *others = factors
    patterns = khatri_rao([factor.T for factor in others])
    seen = observed.reshape(len(first), -1) * 1.0
    rows = (
        np.sum(scores[:, None] * first * (seen @ (pattern * patterns).T), axis=0)
        for scores, pattern in zip(first.T, patterns, strict=True)
    )
    return np.array(list(rows))


def _own_squares(products: Float[np.ndarray, "rank rank"]) -> Float[np.ndarray, " rank"]:
    """What dropping each term costs, if only the other terms' weights may change."""
    squares = np.diag(products)
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    cosines = products / np.outer(lengths, lengths)
    np.fill_diagonal(cosines, 1 + 1e-14)
    return squares / np.abs(np.diag(np.linalg.inv(cosines)))
