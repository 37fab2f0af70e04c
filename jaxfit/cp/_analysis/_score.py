"""Scores for new samples, with the other modes' loadings held as fitted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import aligned
from jaxfit._labelled._tensor import mode_index
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import balanced_model, check_result, require_loss
from jaxfit.cp._analysis._loss_scores import best_row
from jaxfit.cp._analysis._ragged._fitted import require_slices
from jaxfit.cp._analysis._ragged._score import new_slices, slice_scores
from jaxfit.cp._analysis._sample_noise import entry_precisions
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
from jaxfit.cp._present._parafac2 import Parafac2Result
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import column_lengths
from jaxfit.cp._problem._contract import khatri_rao
from jaxfit.cp._problem._losses._refusals import check_entries

NOT_AN_OPTIMUM = "The model is not shown to be an optimum, so single terms may mean nothing."
_SCALED_SLICES = "Each slice was scaled by its own size, so its scores do not show that size."
_SCALED = (
    "Each sample was scaled by its own size, so a sample and ten times that sample get the same "
    "scores. For how much there is of each term, use cp.amounts (--amounts)."
)


@dataclass(frozen=True)
class Scores(Tabular):
    """For each new slice of `mode`, its label, its row of scores and its relative error."""

    mode: str
    labels: tuple[str, ...]
    rows: tuple[Numbers, ...]
    errors: Numbers
    notes: tuple[str, ...]
    metadata: Metadata = field(default_factory=dict, hash=False)

    @property
    def values(self) -> np.ndarray:
        """The scores, of shape (samples, rank). NaN where a sample does not determine them."""
        return as_array(self.rows)

    @property
    def table(self) -> Table:
        rows = [(*row, error) for row, error in zip(self.rows, self.errors, strict=True)]
        return sample_table(self, (*term_names(len(self.rows[0])), "error"), rows)


def score(new: Any, result: Result, mode: int | str = 0, *, preprocessing: Any = None) -> Scores:
    """New rows for `result.factors[mode]`, on its scale, that best fit the slices of `new`.

    The loss, missing entries, the noise, the ridge and non-negativity are respected, so the fitted
    data get their own scores.

    Args:
        new: Samples with the fitted data's other modes, which are lined up by name and label.
        result: From `fit`, or from `parafac2`, whose new slices may have any number of rows.
        mode: The mode of the samples.
        preprocessing: That of the fitted data, to apply to `new`. Without it, `new` must already
            be preprocessed as they were.
    """
    check_result(result, parafac2=True)
    require_loss(result)
    n = mode_index("mode", mode, result.modes)
    options, live = result.options, result.sizes > 0
    if not live.any():
        raise InputError("Every term of this model is zero, so there is nothing to score on.")
    check_preprocessing(preprocessing, result)
    if isinstance(result, Parafac2Result):
        return _score_slices(new, result, n, preprocessing)
    new = new if preprocessing is None else preprocessing.apply(new, n)
    tensor = aligned(new, result.modes, result.shape, free=n)
    balanced = [np.asarray(factor)[:, live] for factor in balanced_model(result).factors]
    basis = khatri_rao([f.T for m, f in enumerate(balanced) if m != n]).T
    ridge = 0.0 if n in options.fixed else options.ridge
    samples = np.moveaxis(tensor.values, n, 0).reshape(tensor.shape[n], -1)
    precisions = entry_precisions(result, n)
    if options.loss == "squares":
        basis = basis * precisions[:, None]
        solved = [_solve(basis, x * precisions, ridge, n in options.nonnegative) for x in samples]
    else:
        check_entries(options.loss_function, tensor.values, tensor.modes)
        solved = [best_row(basis, x, precisions**2, result, n) for x in samples]
    scores = np.zeros((len(samples), result.rank))
    scores[:, live] = np.array([row for row, _ in solved]) / _units(result, n, live, balanced[n])
    is_scaled = _have_unit_size(samples) if preprocessing is None else n in preprocessing.scale
    return Scores(
        mode=result.modes[n].name,
        labels=tuple(tensor.modes[n].label(i) for i in range(len(samples))),
        rows=tuple(map(plain, scores)),
        errors=plain(error for _, error in solved),
        notes=tuple(_notes(result, n, scores, is_scaled)),
        metadata=plain_metadata(tensor.modes[n]),
    )


def _score_slices(new: Any, result: Parafac2Result, n: int, preprocessing: Any) -> Scores:
    require_slices(result.modes, n)
    slices = new_slices(new, result, preprocessing)
    scores, errors = slice_scores(slices, result)
    is_scaled = preprocessing is not None and n in preprocessing.scale
    return Scores(
        mode=result.modes[n].name,
        labels=tuple(map(slices.modes[n].label, range(len(scores)))),
        rows=tuple(map(plain, scores)),
        errors=plain(errors),
        notes=(*[_SCALED_SLICES] * is_scaled, *_notes(result, n, scores, is_scaled=False)),
        metadata=plain_metadata(slices.modes[n]),
    )


def check_preprocessing(preprocessing: Any, result: Result) -> None:
    shape = getattr(getattr(preprocessing, "tensor", None), "shape", None)
    if preprocessing is not None and shape != result.shape:
        raise InputError(
            "preprocessing must be what data.preprocess or data.load gave for the fitted data, "
            f"which have shape {result.shape}."
        )


def _have_unit_size(samples: np.ndarray) -> bool:
    """Whether all but the empty samples have a root mean square of 1, as scaling leaves them."""
    lengths = np.hypot.reduce(np.nan_to_num(samples), axis=1, initial=0)
    counts = np.sum(~np.isnan(samples), axis=1)[lengths > 0]
    return bool(counts.size) and np.allclose(lengths[lengths > 0], np.sqrt(counts), 1e-9, 0)


def _solve(
    basis: np.ndarray, sample: np.ndarray, ridge: float, nonnegative: bool
) -> tuple[np.ndarray, float]:
    """The best coefficients on the observed entries, and their relative error."""
    from scipy.optimize import nnls

    observed, rank = ~np.isnan(sample), basis.shape[1]
    length = float(np.hypot.reduce(sample[observed], initial=0)) or 1
    matrix = np.vstack([basis[observed], math.sqrt(ridge) * np.eye(rank)])
    target = np.concatenate([sample[observed] / length, np.zeros(rank)])
    row, _, independent, _ = np.linalg.lstsq(matrix, target)
    if independent < rank or not observed.any():
        return np.full(rank, np.nan), math.nan
    row = nnls(matrix, target)[0] if nonnegative else row
    return row * length, float(np.linalg.norm((matrix @ row - target)[:-rank]))


def _units(result: Result, n: int, live: np.ndarray, balanced: np.ndarray) -> np.ndarray:
    """The coefficient, in the data's units, that a score of 1 stands for."""
    lengths = math.prod(column_lengths(f) for m, f in enumerate(result.factors) if m != n)
    return (result.weights * lengths)[live] * column_lengths(balanced) / result.sizes[live]


def _notes(result: Result, n: int, scores: np.ndarray, is_scaled: bool) -> Iterator[str]:
    if is_scaled:
        yield _SCALED
    if np.isnan(scores).any():
        yield "A sample has no scores where its observed entries do not determine them."
    if np.isnan(scores).any() and result.options.loss_function.linked:
        yield "Nor has it any where larger ones fit it better for ever. A fit with a ridge has."
    if result.verdict != "optimum":
        yield NOT_AN_OPTIMUM
    if n == result.options.orthogonal or result.options.bound is not None:
        kind = "Orthogonality" if n == result.options.orthogonal else "A bound"
        yield f"{kind} constrains the fitted samples together, so it is not applied to new ones."
