"""Scores in the units that were measured: each term's peak or area in each sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import check_result
from jaxfit.cp._analysis._samples import samples_of
from jaxfit.cp._analysis._score import NOT_AN_OPTIMUM, check_preprocessing, score_notes, scored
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
from jaxfit.cp._families._table import family_for, family_of
from jaxfit.cp._present._caution_words import caution_notes, unsupported_notes
from jaxfit.cp._present._cautions import cautioned_mode
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._losses import LOSSES

_UNSEEN = "A term peaks at an entry that is missing in {}, so that amount is extrapolated."


@dataclass(frozen=True)
class Amounts(Tabular):
    """For each sample of `mode`, its label, its row of amounts and its `metadata`.

    `weights` are those of the model, by which a calibration knows its own amounts. `cautions`
    are those of its terms.
    """

    mode: str
    labels: tuple[str, ...]
    rows: tuple[Numbers, ...]
    metadata: Metadata
    weights: Numbers
    notes: tuple[str, ...]
    cautions: tuple[tuple[str, ...], ...] | None = None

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
    result: Result,
    preprocessing: Any = None,
    mode: int | str | None = None,
    *,
    samples: int | str | None = None,
    new: Any = None,
) -> Amounts:
    """How much of each term is in each sample, with the scaling of every mode undone.

    Under CP that is the term's peak (Fmax): its entry of largest magnitude in that sample, with its
    sign. Under PARAFAC2 it is the term's area: its sum over the slice's rows and columns.

    Args:
        result: From `fit` or `parafac2`.
        preprocessing: From `data.preprocess` or `data.load`, if the fitted data had any.
        mode: Another name for `samples`.
        samples: The mode of the samples, by default that of the fit.
        new: Samples as measured, to be scored in place of the fitted ones.
    """
    check_result(result)
    check_preprocessing(preprocessing, result)
    check_additive(result.options.loss_name)
    family = family_of(result)
    n = samples_of(result, samples, mode)
    meaning = list(_meaning(family.amount, result, preprocessing, n))
    if new is None:
        x = None if preprocessing is None else preprocessing.tensor
        study = None if x is None else family_for(result._model, x).of(x)
        unmeasured, notes = _unmeasured(result, n)
        notes += [] if result.verdict == "optimum" else [NOT_AN_OPTIMUM]
        notes += caution_notes(result)
        notes += unsupported_notes(result) if n == cautioned_mode(result) else []
    else:
        # Scores are proportional to their sample, so one that is never scaled needs no undoing.
        preprocessing = preprocessing and _without_scaling(preprocessing, n)
        cautions = list(caution_notes(result))
        study, (result, *_) = scored(new, result, n, preprocessing)
        unmeasured, notes = np.zeros(result.shape[n], bool), [*score_notes(result, n), *cautions]
    divisors = _divisors(preprocessing, result)
    values = np.where(unmeasured[:, None], np.nan, family.amounts(result, n, divisors))
    if study is not None:
        notes += _about(result.modes[n], study.extrapolated_amounts(result, n, divisors), _UNSEEN)
    return Amounts(
        mode=result.modes[n].name,
        labels=tuple(map(result.modes[n].label, range(len(values)))),
        rows=tuple(map(plain, values)),
        metadata=plain_metadata(result.modes[n]),
        weights=plain(result.weights),
        notes=(*meaning, *notes),
        cautions=result.cautions,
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
            # New slices may have other numbers of rows, which are then scaled as far as they go.
            own = divisor.ravel()[: len(divisors[n])]
            divisors[n][: len(own)] *= own
    return divisors


def _without_scaling(preprocessing: Any, n: int) -> Any:
    kept = [step for step, mode in enumerate(preprocessing.scale) if mode != n]
    return replace(
        preprocessing,
        scale=tuple(preprocessing.scale[step] for step in kept),
        scales=tuple(preprocessing.scales[step] for step in kept),
    )


def _unmeasured(result: Result, n: int) -> tuple[np.ndarray, list[str]]:
    """Which samples are wholly missing. One saved in format 1 shows only loadings of zero."""
    if result.missing_levels:
        missing = np.isin(range(result.shape[n]), result.missing_levels[n])
        return missing, _about(
            result.modes[n], missing, "Wholly missing, and so with no amounts: {}."
        )
    is_fitted = result.weights.any() and n not in result.options.fixed
    zero = (np.count_nonzero(result.factors[n], axis=1) == 0) & is_fitted
    sentence = (
        "No amounts for {}: the loadings there are all zero, and without the data a blank cannot "
        "be told from a sample that is wholly missing."
    )
    return zero, _about(result.modes[n], zero, sentence)


def _about(samples: Mode, marked: np.ndarray, sentence: str) -> list[str]:
    names = [samples.label(level) for level in np.flatnonzero(marked).tolist()]
    return [sentence.format(listed("sample", names))] if names else []


def _meaning(amount: str, result: Result, preprocessing: Any, n: int) -> Iterator[str]:
    steps = preprocessing
    if steps is None:
        units = "in the units of the fitted data"
    elif steps.transform is not None:
        units = f"in the units of the {steps.transform.name} transform, which cannot be undone "
        units += "term by term"
    else:
        units = "in the measured units"
    undone = " The scaling has been undone." if steps is not None and steps.scale else ""
    yield f"Each amount is the term's {amount} in that sample, {units}.{undone}"
    if steps is not None and n in steps.center:
        yield (
            f"The data were centred across {result.modes[n].name}, so the amounts are differences "
            "from the mean sample."
        )
