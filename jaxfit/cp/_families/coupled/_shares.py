"""How much of each view each term holds, and what follows for a term that lies in few of them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._coupled import Coupled
from jaxfit.cp._families.coupled._data import norm_of
from jaxfit.cp._families.coupled._result import CoupledResult, ViewRecord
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


def view_records(x: Coupled, scales: Sequence[float], result: Result) -> Iterator[ViewRecord]:
    measured = [
        _measure(x, name, scale, result) for name, scale in zip(x.views, scales, strict=True)
    ]
    found = np.array([own.adds > own.free_noise for own in measured])
    # A term that stands out where it is largest has its scores from there. They are then not free
    # to follow another view's noise, so less will do in that view.
    largest = np.argmax(Views(x.reads).part_sizes(Model(result.factors)), axis=0)
    is_anchored = found[largest, np.arange(result.rank)]
    found |= is_anchored & np.array([own.adds > own.held_noise for own in measured])
    each = zip(x.views.items(), x.reads, scales, measured, found.tolist(), strict=True)
    for (name, view), read, scale, own, is_found in each:
        shares = tuple(own.shares.tolist())
        yield ViewRecord(name, view.axes, read, scale, own.error, shares, tuple(is_found))


def view_notices(result: CoupledResult, rotates: bool) -> Iterator[str]:
    records, live = result.records, np.flatnonzero(result.sizes).tolist()
    finite = [r for r in live if result.limit is None or r not in result.limit.terms]
    nowhere = [r for r in finite if not any(own.found[r] for own in records)]
    if nowhere and result.error**2 > _NEGLIGIBLE:
        yield (
            f"In every view, noise alone could explain {listed('term', nowhere)}, given the other "
            "terms: the rank may be too high."
        )
    if len(live) < 2:
        return
    is_held = bool(result.options.nonnegative) or result.options.orthogonal is not None
    are = "need not be" if is_held else "are not"
    tensors = [own for own in records if len(own.reads) > 2]
    if not tensors:
        axes = " Those given are the principal axes." * rotates
        yield f"The views are all matrices, whose terms can rotate, so they {are} unique.{axes}"
        return
    loose = [r for r in finite if r not in nowhere and not any(own.found[r] for own in tensors)]
    if loose:
        names = [own.name for own in records if any(own.found[r] for r in loose)]
        rotate = ", and they can rotate among themselves" * (len(loose) > 1)
        yield (
            f"No tensor holds {listed('term', loose)}, found in {listed('view', names)}. The "
            f"private terms of a matrix {are} unique: their scores can take up any other "
            f"term's{rotate}, and the other terms' loadings in that matrix change to match."
        )


class _Measures(NamedTuple):
    """Of the terms in one view. Sums of squares are shares of the view's.

    Attributes:
        adds: What dropping each term would cost.
        free_noise: What the best term would add if the view were noise, as large as its residual.
        held_noise: The same for a term whose scores are set elsewhere, and seldom any more.
    """

    error: float
    shares: Float[np.ndarray, " rank"]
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
    return _Measures(math.sqrt(squares), np.diag(products), _own_squares(products), *noises)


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
