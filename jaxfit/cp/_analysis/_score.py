"""Scores for new samples, with the other modes' loadings held as fitted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._table import Table
from jaxfit._tensor import Tensor, as_tensor, mode_index
from jaxfit.cp._analysis._compare import check_labels
from jaxfit.cp._analysis._fitted import balanced_model, check_result
from jaxfit.cp._analysis._tabular import Numbers, Tabular, as_array, cell, plain
from jaxfit.cp._analysis._terms import column_lengths
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._contract import khatri_rao


@dataclass(frozen=True)
class Scores(Tabular):
    """For each new slice of `mode`, its label, its row of scores and its relative error."""

    mode: str
    labels: tuple[str, ...]
    rows: tuple[Numbers, ...]
    errors: Numbers
    notes: tuple[str, ...]

    @property
    def values(self) -> np.ndarray:
        """The scores, of shape (samples, rank). NaN where a sample does not determine them."""
        return as_array(self.rows)

    @property
    def table(self) -> Table:
        header = (self.mode, *(f"term {r}" for r in range(len(self.rows[0]))), "error")
        rows = [
            (label, *(cell(value, ".4g") for value in (*row, error)))
            for label, row, error in zip(self.labels, self.rows, self.errors, strict=True)
        ]
        return Table(header, rows, self.notes)


def score(new: Any, result: Result, mode: int | str = 0) -> Scores:
    """New rows for `result.factors[mode]`, on its scale, that best fit the slices of `new`.

    `new` is preprocessed as the fitted data were, and has their shape apart from `mode`. Missing
    entries, the ridge and non-negativity are respected, so the fitted data get their own scores.
    """
    check_result(result)
    n = mode_index("mode", mode, result.modes)
    tensor, options, live = _checked(new, result, n), result.options, result.sizes > 0
    balanced = [np.asarray(factor)[:, live] for factor in balanced_model(result).factors]
    basis = khatri_rao([f.T for m, f in enumerate(balanced) if m != n]).T
    ridge = 0.0 if n in options.fixed else options.ridge
    samples = np.moveaxis(tensor.values, n, 0).reshape(tensor.shape[n], -1)
    solved = [_solve(basis, sample, ridge, n in options.nonnegative) for sample in samples]
    scores = np.zeros((len(samples), result.rank))
    scores[:, live] = np.array([row for row, _ in solved]) / _units(result, n, live, balanced[n])
    return Scores(
        mode=result.modes[n].name,
        labels=tuple(tensor.modes[n].label(i) for i in range(len(samples))),
        rows=tuple(map(plain, scores)),
        errors=plain(error for _, error in solved),
        notes=tuple(_notes(result, n, scores)),
    )


def _checked(new: Any, result: Result, n: int) -> Tensor:
    if not result.sizes.any():
        raise InputError("Every term of this model is zero, so there is nothing to score on.")
    is_one_sample = getattr(new, "ndim", None) == len(result.shape) - 1
    tensor = as_tensor(_with_axis(new, result.modes[n].name, n) if is_one_sample else new)
    wanted = ["any" if m == n else levels for m, levels in enumerate(result.shape)]
    if ["any" if m == n else levels for m, levels in enumerate(tensor.shape)] != wanted:
        raise InputError(
            f"The new data have shape {np.shape(new)}, and need ({', '.join(map(str, wanted))}). "
            "Check which mode holds the samples, and pad unmeasured entries with NaN."
        )
    for m, (own, other) in enumerate(zip(result.modes, tensor.modes, strict=True)):
        if m != n:
            check_labels(own, other)
    return tensor


def _with_axis(sample: Any, name: str, n: int) -> Any:
    return sample.expand_dims(name, n) if hasattr(sample, "coords") else np.expand_dims(sample, n)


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


def _notes(result: Result, n: int, scores: np.ndarray) -> Iterator[str]:
    if np.isnan(scores).any():
        yield "A sample has no scores where its observed entries do not determine them."
    if result.verdict != "optimum":
        yield "The model is not shown to be an optimum, so single terms' scores may mean nothing."
    if n == result.options.orthogonal or result.options.bound is not None:
        kind = "Orthogonality" if n == result.options.orthogonal else "A bound"
        yield f"{kind} constrains the fitted samples together, so it is not applied to new ones."
