"""The ways out of a fit that has no optimum, each priced by a real fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import is_sparse
from jaxfit._precision import require_float64
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import Fitted
from jaxfit.cp._analysis._ragged._fitted import FittedSlices, fitted_either
from jaxfit.cp._analysis._tabular import Tabular, cell, in_words
from jaxfit.cp._fit import fit
from jaxfit.cp._parafac2 import parafac2_with
from jaxfit.cp._present._result import Result
from jaxfit.cp._search._bounded import RETURNED_SIZE

_BOUNDS = (RETURNED_SIZE, 1.0)
_RIDGES = (1e-5, 1e-3)
_MOST_NEGATIVE = 0.05  # Of the sum of squares. Noise about zero gives a little; centring, half.


@dataclass(frozen=True)
class Remedy:
    """One change to a fit, as a command-line `flag` and as a `keyword` of `fit`, and its outcome.

    `cost` is the rise in error, and `predicted` is the error that the law gives for a bound.
    """

    name: str
    flag: str
    keyword: str
    verdict: str
    error: float
    cost: float
    largest_size: float
    predicted: float | None


@dataclass(frozen=True)
class Remedies(Tabular):
    """The `rows`, and the `baseline` error that costs are measured from: the limit's, if any."""

    rows: tuple[Remedy, ...]
    baseline: float
    notes: tuple[str, ...]

    @property
    def table(self) -> Table:
        header = ("remedy", "flag", "verdict", "error", "cost", "law", "largest size")
        rows = [
            (
                row.name,
                row.flag,
                in_words(row.verdict),
                cell(row.error, ".6f"),
                cell(row.cost, "+z.6f"),
                cell(row.predicted, ".6f"),
                cell(row.largest_size, ".3g"),
            )
            for row in self.rows
        ]
        return Table(header, rows, self.notes)


class _Change(NamedTuple):
    """A new `value` for one `option` of `fit`."""

    name: str
    option: str
    value: Any

    @property
    def flag(self) -> str:
        if self.value is True:
            return f"--{self.option}"
        return f"--{self.option} {','.join(f'{v:g}' for v in np.atleast_1d(self.value))}"


def remedies(x: Any, result: Result, *, progress: bool = False) -> Remedies:
    """What each way out costs in error: a bound, orthogonality, non-negativity or another rank.

    Each row is a full `fit` with one option changed and the result's other options kept. A change
    that cannot combine with them is left out. For growth where data are missing and for separation,
    the ways out are a bound, a ridge and a lower rank.
    """
    require_float64("cp.remedies")
    original, rows = fitted_either(x, result, sparse=True), []
    if isinstance(original, FittedSlices):
        refit = partial(parafac2_with, original.data.slices)
    else:
        refit = partial(fit, original.tensor)
    for change in _changes(original):
        keywords = _keywords(result) | {change.option: change.value}
        try:
            changed = refit(**keywords, progress=progress)
        except InputError:  # `fit` knows which options combine, and refuses before it compiles.
            continue
        rows.append(_priced(change, changed, result))
    return Remedies(tuple(rows), _baseline(result), tuple(_notes(result, rows)))


def _keywords(result: Result) -> dict[str, Any]:
    """The arguments that make `fit` search afresh under this result's options."""
    options = result.options
    return vars(options) | {
        "starts": options.starts if options.starts > 1 else None,  # One is the default with `init`.
        "fixed": {n: result.factors[n] for n in options.fixed},
    }


def _changes(original: Fitted | FittedSlices) -> Iterator[_Change]:
    result, options = original.result, original.result.options
    for bound in _BOUNDS:
        if result.limit or bound < result.sizes.max() * (1 - 1e-6):
            yield _Change(f"terms no larger than {bound:g}", "bound", bound)
    grows = result.limit and result.limit.kind in ("unobserved", "separation")
    if grows or (options.loss_function.linked and result.verdict == "undecided"):
        yield from (_Change(f"ridge {ridge:g}", "ridge", ridge) for ridge in _RIDGES)
    if grows:  # Constraints do not stop such growth.
        yield _Change(f"rank {result.rank - 1}", "rank", result.rank - 1)
        return
    if options.orthogonal is None and result.rank > 1:
        for n, mode in enumerate(result.modes):
            yield _Change(f"orthogonal in {mode.name}", "orthogonal", n)
    yield from (
        _of_slices(original) if isinstance(original, FittedSlices) else _nonnegativity(original)
    )
    for rank in (result.rank - 1, result.rank + 1):
        yield _Change(f"rank {rank}", "rank", rank)


def _nonnegativity(original: Fitted) -> Iterator[_Change]:
    """In every mode that is free to be so, if the data have little below zero."""
    options, count = original.result.options, len(original.result.modes)
    free = set(range(count)) - {options.orthogonal, *options.fixed}
    weights = 1 if is_sparse(original.tensor) else original.weights
    negative = np.nansum(
        weights * np.minimum(original.tensor.values / (original.data.norm or 1), 0) ** 2
    )
    # The signs of the data say nothing of those of their logarithms or log-odds.
    negative += options.loss_function.linked
    if negative <= _MOST_NEGATIVE and not free <= set(options.nonnegative):
        modes = sorted({*free, *options.nonnegative})
        yield _Change("non-negative", "nonnegative", True if len(modes) == count else modes)


def _of_slices(original: FittedSlices) -> Iterator[_Change]:
    """Non-negative scores suit any data, and loadings those that have little below zero."""
    data, (slices, _, columns) = original.data, original.result.modes
    below = sum(np.nansum(np.minimum(x / (data.norm or 1), 0) ** 2) for x in data.slices.matrices)
    own = original.result.options.nonnegative
    if below <= _MOST_NEGATIVE and own != (0, 2):
        yield _Change(f"non-negative in {slices.name} and {columns.name}", "nonnegative", [0, 2])
    elif 0 not in own:
        yield _Change(f"non-negative in {slices.name}", "nonnegative", [0, *own])


def _priced(change: _Change, changed: Result, result: Result) -> Remedy:
    law = result.limit if change.option == "bound" else None
    return Remedy(
        name=change.name,
        flag=change.flag,
        keyword=f"{change.option}={change.value!r}",
        verdict=changed.verdict.value,
        error=changed.error,
        cost=changed.error - _baseline(result),
        largest_size=float(changed.sizes.max()),
        predicted=float(law.error_at(change.value)) if law and law.has_law else None,
    )


def _baseline(result: Result) -> float:
    return float(result.limit.distance if result.limit else result.error)


def _notes(result: Result, rows: list[Remedy]) -> Iterator[str]:
    what = "the limit that no finite model reaches" if result.limit else "that of the present fit"
    yield f"Cost is the rise in error above {_baseline(result):.6f}, {what}."
    if any(row.predicted is not None for row in rows):
        yield (
            "The law predicts the error under a bound without fitting, and is closest at large "
            "sizes. A bound stops the terms from growing, but they may still cancel."
        )
    if any(row.verdict == "no_optimum" for row in rows):
        yield f"A row with no optimum gives the error with terms no larger than {RETURNED_SIZE:g}."
