"""Calibration: a straight line from each analyte's known concentrations to one term's amounts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._table import Table
from jaxfit.cp._analysis._amounts import Amounts
from jaxfit.cp._analysis._known import FEWEST_STANDARDS, check_standards, lined_up
from jaxfit.cp._analysis._score import NOT_AN_OPTIMUM
from jaxfit.cp._analysis._tabular import (
    Metadata,
    Numbers,
    Tabular,
    as_array,
    cell,
    plain,
    sample_table,
)
from jaxfit.cp._present._caution_words import unreadable_opening
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import column_lengths

_POOR_FIT = 0.9  # an R² below which a note says that the term may not be the analyte
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Line:
    """The amount of `term` is `intercept` + `slope` × the concentration of `analyte`.

    `standards` are the labels of the samples that set the line, with their `known` concentrations
    and their `held_out` ones, each predicted from the others. `error` is the root mean square
    difference between the two (RMSECV), or `None` if some standard cannot be predicted.
    """

    analyte: str
    term: int
    slope: float
    intercept: float
    r_squared: float
    error: float | None
    standards: tuple[str, ...]
    known: Numbers
    held_out: Numbers


@dataclass(frozen=True)
class Concentrations(Tabular):
    """For each sample of `mode`, its label and its predicted concentration of each analyte."""

    mode: str
    labels: tuple[str, ...]
    columns: tuple[str, ...]
    rows: tuple[Numbers, ...]
    metadata: Metadata
    notes: tuple[str, ...]

    @property
    def values(self) -> np.ndarray:
        """The concentrations, of shape (samples, analytes)."""
        return as_array(self.rows)

    @property
    def table(self) -> Table:
        return sample_table(self, self.columns, self.rows)


@dataclass(frozen=True)
class Calibration(Tabular):
    """A line for each analyte, for the samples' `mode` of the model that has these `weights`."""

    mode: str
    lines: tuple[Line, ...]
    weights: Numbers
    notes: tuple[str, ...]

    @property
    def table(self) -> Table:
        header = ("analyte", "term", "standards", "slope", "intercept", "R²", "RMSECV")
        key = (
            "Amount = intercept + slope × concentration. RMSECV is the root mean square error of "
            "each standard's concentration, predicted by a line through the others."
        )
        return Table(header, [_cells(line) for line in self.lines], (*self.notes, key))

    def predict(self, amounts: Amounts) -> Concentrations:
        """The concentrations in any samples, from their `amounts` on the calibrated model."""
        _check_amounts(amounts)
        if (amounts.mode, amounts.weights) != (self.mode, self.weights):
            raise InputError(
                f"The calibration is for the samples in {self.mode} of one model, and these "
                "amounts are of another mode or model. Give that model's amounts, or calibrate "
                "again."
            )
        values = amounts.values
        found = [(values[:, line.term] - line.intercept) / line.slope for line in self.lines]
        return Concentrations(
            mode=amounts.mode,
            labels=amounts.labels,
            columns=tuple(line.analyte for line in self.lines),
            rows=tuple(map(plain, np.transpose(found))),
            metadata=amounts.metadata,
            notes=(
                *_cautions_of(self.lines, amounts),
                *_extrapolated(self.lines, found, amounts.labels),
            ),
        )

    def _check_model(self, result: Result) -> None:
        if self.weights != plain(result.weights):
            raise InputError("The calibration is of another fit. Calibrate this result's amounts.")


def calibrate(amounts: Amounts, known: Any) -> Calibration:
    """Regress, for each analyte, the amounts of the term that follows it best on its known values.

    Args:
        amounts: From `amounts`.
        known: The concentrations, with NaN where unknown: a data frame with a column an analyte,
            a mapping from each analyte to its values, or an array of shape (samples, analytes).
            Values that have labels are matched to the samples by label, and others by position.
    """
    _check_amounts(amounts)
    columns, strangers = lined_up(known, amounts.labels)
    lines = tuple(_line(analyte, column, amounts) for analyte, column in columns.items())
    notes = (
        [f"Not among the samples, and not used: {listed('label', strangers)}."] if strangers else []
    )
    notes += [NOT_AN_OPTIMUM] if NOT_AN_OPTIMUM in amounts.notes else []
    notes += _cautions_of(lines, amounts)
    return Calibration(amounts.mode, lines, amounts.weights, (*notes, *_doubts(lines)))


def _cautions_of(lines: Sequence[Line], amounts: Amounts) -> list[str]:
    """The amounts' notes on the terms that these lines use."""
    openings = tuple(unreadable_opening(line.term) for line in lines)
    return [note for note in amounts.notes if note.startswith(openings)]


def _check_amounts(amounts: Any) -> None:
    if not isinstance(amounts, Amounts):
        raise InputError(f"This needs what cp.amounts returns, not a {type(amounts).__name__}.")


def _line(analyte: str, concentrations: np.ndarray, amounts: Amounts) -> Line:
    values = amounts.values
    used = np.flatnonzero(~np.isnan(concentrations) & ~np.isnan(values).any(axis=1))
    known, values = concentrations[used], values[used]
    check_standards(analyte, known)
    term, slope, intercept, r_squared = _regress(known, values)
    if math.isnan(slope):
        raise InputError(f"No term's amount changes with {analyte}. Check its concentrations.")
    held_out = np.array([_held_out(known, values, term, i) for i in range(len(used))])
    error = np.hypot.reduce(held_out - known) / math.sqrt(len(used))
    standards = tuple(amounts.labels[i] for i in used)
    figures = (slope, intercept, r_squared, plain([error])[0])
    return Line(analyte, term, *figures, standards, plain(known), plain(held_out))


def _regress(
    known: np.ndarray, amounts: np.ndarray, term: int | None = None
) -> tuple[int, float, float, float]:
    """The best term, unless one is given, and its slope, intercept and R². NaN with no slope."""
    columns = np.column_stack([known, amounts])
    centred = columns - columns.mean(axis=0)
    spreads = column_lengths(centred)
    varies = spreads > _ROUNDING * column_lengths(columns)
    units = centred / np.where(varies, spreads, np.inf)
    correlations = units[:, 0] @ units[:, 1:]
    term = int(np.argmax(np.abs(correlations))) if term is None else term
    correlation = float(correlations[term])
    slope = correlation * spreads[term + 1] / spreads[0] if abs(correlation) > _ROUNDING else np.nan
    intercept = amounts[:, term].mean() - slope * known.mean()
    return term, float(slope), float(intercept), min(correlation**2, 1.0)


def _held_out(known: np.ndarray, amounts: np.ndarray, term: int, standard: int) -> float:
    """The term is chosen again too, or the choice would flatter the error. Two points cannot."""
    others = np.arange(len(known)) != standard
    kept = term if others.sum() < FEWEST_STANDARDS else None
    term, slope, intercept, _ = _regress(known[others], amounts[others], kept)
    return (amounts[standard, term] - intercept) / slope


def _doubts(lines: Sequence[Line]) -> Iterator[str]:
    for term in sorted({line.term for line in lines}):
        if len(sharing := [line.analyte for line in lines if line.term == term]) > 1:
            yield f"Term {term} stands for {listed('analyte', sharing)}: it cannot tell them apart."
    for line in lines:
        if line.r_squared < _POOR_FIT:
            yield f"No term follows {line.analyte} closely, so its predictions may mean little."
        if line.error is None:
            yield f"{line.analyte} has no RMSECV, since one standard alone sets its slope."


def _extrapolated(
    lines: Sequence[Line], found: Sequence[np.ndarray], labels: Sequence[str]
) -> Iterator[str]:
    for line, predicted in zip(lines, found, strict=True):
        known = as_array(line.known)
        low, high = known.min(), known.max()
        margin = max(2 * (line.error or 0), 1e-6 * (high - low))  # A blank scatters about zero.
        outside = np.flatnonzero((predicted < low - margin) | (predicted > high + margin))
        if outside.size:
            yield (
                f"{line.analyte} is outside its standards' range, {low:.4g} to {high:.4g}, in "
                f"{listed('sample', [labels[i] for i in outside.tolist()])}."
            )


def _cells(line: Line) -> tuple[str, ...]:
    return (
        line.analyte,
        str(line.term),
        str(len(line.standards)),
        cell(line.slope, ".4g"),
        cell(line.intercept, ".4g"),
        cell(line.r_squared, ".4f"),
        cell(line.error, ".3g"),
    )
