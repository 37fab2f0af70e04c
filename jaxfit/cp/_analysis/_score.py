"""Scores for new samples, with the other modes' loadings held as fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import check_result, require_loss
from jaxfit.cp._analysis._samples import check_independent, samples_of
from jaxfit.cp._analysis._score_limits import ScoreLimits, distances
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
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._families._study import Scored, Study
from jaxfit.cp._families._table import family_for
from jaxfit.cp._present._caution_words import caution_notes
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result

NOT_AN_OPTIMUM = "The model is not shown to be an optimum, so single terms may mean nothing."
_KEY = (
    "Residual is the sum of squared residuals (Q) or the deviance, and shows what the model lacks. "
    "Distance is Hotelling's T² from the fitted scores, and shows an unusual mixture of its terms."
)
_FOR_LIMITS = " With ten fitted samples or more, cp.score_limits (jaxfit fit --out) sets limits."
_SCALED = (
    "Each sample was scaled by its own size, so a sample and ten times that sample get the same "
    "scores. For how much there is of each term, use cp.amounts (--amounts)."
)


@dataclass(frozen=True)
class Scores(Tabular):
    """For each new slice of `mode`, its label, its row of scores and its relative error.

    Attributes:
        residuals: Each one's sum of squared residuals (Q), or its deviance.
        distances: Its scores' Hotelling T² from the fitted samples', if those are enough for one.
        limits: Those that were given, or None.
        beyond: With limits, which each sample passes: "residual", "distance", both or neither.
    """

    mode: str
    labels: tuple[str, ...]
    rows: tuple[Numbers, ...]
    errors: Numbers
    notes: tuple[str, ...]
    metadata: Metadata = field(default_factory=dict, hash=False)
    residuals: Numbers = ()
    distances: Numbers = ()
    limits: ScoreLimits | None = None
    beyond: tuple[tuple[str, ...], ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"metadata": {}} | state)  # The first release pickled none.

    @property
    def values(self) -> np.ndarray:
        """The scores, of shape (samples, rank). NaN where a sample does not determine them."""
        return as_array(self.rows)

    @property
    def table(self) -> Table:
        figures = {"error": self.errors, "residual": self.residuals, "distance": self.distances}
        figures = {name: column for name, column in figures.items() if column}
        rows = [(*row, *rest) for row, *rest in zip(self.rows, *figures.values(), strict=True)]
        columns = (*term_names(len(self.rows[0])), *figures)
        key = [_KEY + _FOR_LIMITS * (self.limits is None)] if self.residuals else []
        shown = replace(self, metadata=self._words | {**self.metadata}, notes=(*self.notes, *key))
        return sample_table(shown, columns, rows)

    @property
    def _words(self) -> dict[str, tuple[str, ...]]:
        """The column that marks samples, if there are limits."""
        return {"beyond limit": tuple(map(" and ".join, self.beyond))} if self.beyond else {}


def score(
    new: Any,
    result: Result,
    mode: int | str | None = None,
    *,
    samples: int | str | None = None,
    preprocessing: Any = None,
    limits: ScoreLimits | None = None,
) -> Scores:
    """New rows for `result.factors[samples]`, on its scale, that best fit the slices of `new`.

    The loss, missing entries, the noise, the ridge and non-negativity are respected, so the fitted
    data get their own scores.

    Args:
        new: Samples with the fitted data's other modes, which are lined up by name and label.
            In a smooth mode they may have levels of their own, within the fitted range.
        result: From `fit`, or from `parafac2`, whose new slices may have any number of rows.
        mode: Another name for `samples`.
        samples: The mode of the samples, by default that of the fit.
        preprocessing: That of the fitted data, to apply to `new`. Without it, `new` must already
            be preprocessed as they were.
        limits: From `score_limits`, to mark the samples that are unlike the fitted ones.
    """
    check_result(result)
    check_preprocessing(preprocessing, result)
    n = samples_of(result, samples, mode)
    _check_limits(limits, result, n)
    study, (rescored, errors, residuals) = scored(new, result, n, preprocessing)
    scores = rescored.factors[n]
    labels = tuple(map(rescored.modes[n].label, range(len(scores))))
    away = distances(scores, result, n)
    beyond = () if limits is None else tuple(map(partial(_beyond, limits), residuals, away))
    is_scaled = study.is_scaled(n) if preprocessing is None else n in preprocessing.scale
    return Scores(
        mode=result.modes[n].name,
        labels=labels,
        rows=tuple(map(plain, scores)),
        errors=plain(errors),
        notes=(
            *_about_limits(limits, labels, beyond),
            *[_SCALED] * is_scaled,
            *score_notes(rescored, n),
            *caution_notes(result),
        ),
        residuals=plain(residuals),
        distances=plain(away),
        limits=limits,
        beyond=beyond,
        metadata=plain_metadata(rescored.modes[n]),
    )


def _check_limits(limits: Any, result: Result, n: int) -> None:
    if limits is None:
        return
    if not isinstance(limits, ScoreLimits):
        raise InputError(f"limits must be from cp.score_limits, not a {type(limits).__name__}.")
    limits._check_model(result)
    if limits.mode != result.modes[n].name:
        raise InputError(
            f"The limits are for {limits.mode}, and these samples are of {result.modes[n].name}. "
            "Give cp.score_limits the same samples."
        )


def _beyond(limits: ScoreLimits, residual: float, distance: float) -> tuple[str, ...]:
    passes = {"residual": residual > limits.residual, "distance": distance > limits.distance}
    return tuple(name for name, is_beyond in passes.items() if is_beyond)


def _about_limits(
    limits: ScoreLimits | None, labels: Sequence[str], beyond: Sequence[tuple[str, ...]]
) -> Iterator[str]:
    if limits is not None:
        marked = [label for label, own in zip(labels, beyond, strict=True) if own]
        which = f" ({listed('sample', marked)})" if marked else ""
        yield f"Beyond a limit: {len(marked)} of {len(labels)}{which}. {limits}"


@own_devices()
def scored(new: Any, result: Result, n: int, preprocessing: Any) -> tuple[Study, Scored]:
    """The new samples as they were scored, and their scores."""
    require_loss(result)
    check_independent(result.options.smooth, result.modes, n)
    if not result.sizes.any():
        raise InputError("Every term of this model is zero, so there is nothing to score on.")
    study = family_for(result._model, new).of_new(new, result, n, preprocessing)
    return study, study.scored(result, n)


def check_preprocessing(preprocessing: Any, result: Result) -> None:
    shape = getattr(getattr(preprocessing, "tensor", None), "shape", None)
    if preprocessing is not None and shape != result.shape:
        raise InputError(
            "preprocessing must be what data.preprocess or data.load gave for the fitted data, "
            f"which have shape {result.shape}."
        )


def score_notes(result: Result, n: int) -> Iterator[str]:
    """On a `result` that holds new samples' scores in mode n."""
    scores = result.factors[n]
    if np.isnan(scores).any():
        yield "A sample has no scores where its observed entries do not determine them."
    if np.isnan(scores).any() and result.options.loss_function.linked:
        yield "Nor has it any where larger ones fit it better for ever. A fit with a ridge has."
    if result.verdict != "optimum":
        yield NOT_AN_OPTIMUM
    if n == result.options.orthogonal or result.options.bound is not None:
        kind = "Orthogonality" if n == result.options.orthogonal else "A bound"
        yield f"{kind} constrains the fitted samples together, so it is not applied to new ones."
