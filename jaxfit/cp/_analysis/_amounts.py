"""Scores in the units that were measured: each term's peak in each sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import aligned
from jaxfit._labelled._sparse import is_sparse
from jaxfit._labelled._tensor import mode_index
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import check_result
from jaxfit.cp._analysis._score import NOT_AN_OPTIMUM, check_preprocessing, score
from jaxfit.cp._analysis._tabular import (
    Metadata,
    Numbers,
    Tabular,
    as_array,
    plain,
    plain_metadata,
    sample_table,
    term_names,
)
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._losses import LOSSES


@dataclass(frozen=True)
class Amounts(Tabular):
    """For each sample of `mode`, its label, its row of amounts and its `metadata`.

    `weights` are those of the model, by which a calibration knows its own amounts.
    """

    mode: str
    labels: tuple[str, ...]
    rows: tuple[Numbers, ...]
    metadata: Metadata
    weights: Numbers
    notes: tuple[str, ...]

    @property
    def values(self) -> np.ndarray:
        """The amounts, of shape (samples, rank). NaN for a sample that is wholly missing."""
        return as_array(self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return term_names(len(self.weights))

    @property
    def table(self) -> Table:
        return sample_table(self, self.columns, self.rows)


def amounts(
    result: Result, preprocessing: Any = None, mode: int | str = 0, *, new: Any = None
) -> Amounts:
    """Each term's peak in each sample (Fmax), with the scaling of every mode undone.

    The peak is the term's entry of largest magnitude in that sample, with its sign.

    Args:
        result: From `fit`.
        preprocessing: From `data.preprocess` or `data.load`, if the fitted data had any.
        mode: The mode of the samples.
        new: Samples as measured, to be scored in place of the fitted ones.
    """
    check_result(result)
    check_preprocessing(preprocessing, result)
    check_additive(result.options.loss_name)
    n = mode_index("mode", mode, result.modes)
    divisors = _divisors(preprocessing, result)
    loadings = [f * d[:, None] for f, d in zip(result.factors, divisors, strict=True)]
    tops = {m: _tops(factor) for m, factor in enumerate(loadings) if m != n}
    if new is None:
        samples = result.modes[n]
        labels = tuple(map(samples.label, range(result.shape[n])))
        unmeasured, notes = _unmeasured(result, n, labels)
        scores = np.where(unmeasured[:, None], np.nan, loadings[n])
        metadata = plain_metadata(samples)
        tensor = None if preprocessing is None else preprocessing.tensor
        x = None if tensor is None or is_sparse(tensor) else tensor.values
        notes += [] if result.verdict == "optimum" else [NOT_AN_OPTIMUM]
    else:
        # Scores are proportional to their sample, so one that is never scaled needs no undoing.
        new = new if preprocessing is None else _without_scaling(preprocessing, n).apply(new, n)
        new = aligned(new, result.modes, result.shape, free=n)
        found, x = score(new, result, n), new.values
        labels, scores, metadata, notes = found.labels, found.values, found.metadata, found.notes
    peaks = [loadings[m][levels, np.arange(result.rank)] for m, levels in tops.items()]
    return Amounts(
        mode=result.modes[n].name,
        labels=labels,
        rows=tuple(map(plain, scores * (result.weights * math.prod(peaks)))),
        metadata=metadata,
        weights=plain(result.weights),
        notes=(*_meaning(result, preprocessing, n), *notes, *_unseen(x, n, tops, result, labels)),
    )


def is_additive(loss: str | None) -> bool:
    """Whether the terms add up to the data's own values, under the loss of this name."""
    return not (loss in LOSSES and LOSSES[loss].linked)


def check_additive(loss: str | None) -> None:
    if not is_additive(loss):
        raise InputError(
            f"Under the loss {loss} the terms add up to logarithms or log-odds, so none has an "
            "amount in the measured units. Read the scores, or for counts use the loss poisson."
        )


def _divisors(preprocessing: Any, result: Result) -> list[np.ndarray]:
    """What each slice of each mode was divided by."""
    divisors = [np.ones(levels) for levels in result.shape]
    if preprocessing is not None:
        for n, divisor in zip(preprocessing.scale, preprocessing.scales, strict=True):
            divisors[n] = divisors[n] * divisor.ravel()
    return divisors


def _without_scaling(preprocessing: Any, n: int) -> Any:
    kept = [step for step, mode in enumerate(preprocessing.scale) if mode != n]
    return replace(
        preprocessing,
        scale=tuple(preprocessing.scale[step] for step in kept),
        scales=tuple(preprocessing.scales[step] for step in kept),
    )


def _tops(factor: np.ndarray) -> np.ndarray:
    """The level of each column's peak."""
    # Rounded, so that of two opposite peaks that are equal but for rounding, the first is taken.
    heights = np.abs(factor) / np.maximum(np.abs(factor).max(axis=0), np.finfo(float).tiny)
    return heights.round(9).argmax(axis=0)


def _unseen(
    x: np.ndarray | None,
    n: int,
    tops: dict[int, np.ndarray],
    result: Result,
    labels: tuple[str, ...],
) -> list[str]:
    """A note on the samples that lack the very entry where a term peaks, as saturated ones do."""
    if x is None:
        return []
    at_peaks = np.isnan(np.moveaxis(x, n, 0)[:, *tops.values()])[:, result.sizes > 0].any(axis=1)
    sentence = "A term peaks at an entry that is missing in {}, so that amount is extrapolated."
    return _about(labels, at_peaks & ~_wholly_missing(x, n), sentence)


def _unmeasured(result: Result, n: int, labels: tuple[str, ...]) -> tuple[np.ndarray, list[str]]:
    """Which samples are wholly missing. One saved by jaxfit 0.1.0 shows only loadings of zero."""
    if result.missing_levels:
        missing = np.isin(range(len(labels)), result.missing_levels[n])
        return missing, _about(labels, missing, "Wholly missing, and so with no amounts: {}.")
    is_fitted = result.weights.any() and n not in result.options.fixed
    zero = (np.count_nonzero(result.factors[n], axis=1) == 0) & is_fitted
    sentence = (
        "No amounts for {}: the loadings there are all zero, and without the data a blank cannot "
        "be told from a sample that is wholly missing."
    )
    return zero, _about(labels, zero, sentence)


def _wholly_missing(x: np.ndarray, n: int) -> np.ndarray:
    return np.asarray(np.isnan(x).all(axis=tuple(m for m in range(x.ndim) if m != n)))


def _about(labels: tuple[str, ...], marked: np.ndarray, sentence: str) -> list[str]:
    names = [labels[level] for level in np.flatnonzero(marked)]
    return [sentence.format(listed("sample", names))] if names else []


def _meaning(result: Result, preprocessing: Any, n: int) -> Iterator[str]:
    steps = preprocessing
    if steps is None:
        units = "in the units of the fitted data"
    elif steps.transform is not None:
        units = f"in the units of the {steps.transform.name} transform, which cannot be undone "
        units += "term by term"
    else:
        units = "in the measured units"
    undone = " The scaling has been undone." if steps is not None and steps.scale else ""
    yield f"Each amount is the term's peak in that sample, {units}.{undone}"
    if steps is not None and n in steps.center:
        yield (
            f"The data were centred across {result.modes[n].name}, so the amounts are differences "
            "from the mean sample."
        )
