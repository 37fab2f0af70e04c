"""The ways out of a fit whose terms cannot all be read, each priced by a real fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jaxfit._errors import InputError
from jaxfit._precision import require_float64
from jaxfit._table import Table
from jaxfit.cp._analysis._deadline import Deadline
from jaxfit.cp._analysis._fitted import Fitted, fitted
from jaxfit.cp._analysis._tabular import Tabular, cell, in_words
from jaxfit.cp._arguments import Request
from jaxfit.cp._pipeline import fit_study
from jaxfit.cp._present._caution_words import known_cautions
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._search._bounded import RETURNED_SIZE

_BOUNDS = (RETURNED_SIZE, 1.0)
_RIDGES = (1e-5, 1e-3)


@dataclass(frozen=True)
class Remedy:
    """One change to a fit, as a command-line `flag` and as a `keyword` of `fit`, and its outcome.

    `cost` is the rise in error, and `predicted` is the error that the law gives for a bound.
    `readable` says whether every term of the new fit is.
    """

    name: str
    flag: str
    keyword: str
    verdict: str
    error: float
    cost: float
    largest_size: float
    predicted: float | None
    readable: bool | None = None


@dataclass(frozen=True)
class Remedies(Tabular):
    """The `rows`, and the `baseline` error that costs are measured from: the limit's, if any."""

    rows: tuple[Remedy, ...]
    baseline: float
    notes: tuple[str, ...]

    @property
    def table(self) -> Table:
        header = (
            "remedy",
            "flag",
            "verdict",
            "all readable",
            "error",
            "cost",
            "law",
            "largest size",
        )
        rows = [
            (
                row.name,
                row.flag,
                in_words(row.verdict),
                {True: "yes", False: "no", None: "-"}[row.readable],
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
        if isinstance(self.value, str):
            return f"--{self.option} {self.value}"
        return f"--{self.option} {','.join(f'{v:g}' for v in np.atleast_1d(self.value))}"


def remedies(
    x: Any, result: Result, *, progress: bool = False, time_limit: float | None = None
) -> Remedies:
    """What each way out costs in error, and whether it leaves every term readable.

    The ways are a ridge that the data choose, a bound, orthogonality, non-negativity and the next
    ranks.

    Each row is a full `fit` with one option changed and the result's other options kept. A change
    that cannot combine with them is left out, with a note. For growth where data are missing and
    for separation, the ways out are a bound, a ridge and a lower rank. `time_limit` is the
    number of seconds for all the rows together.
    """
    require_float64("cp.remedies")
    deadline, original = Deadline(time_limit), fitted(x, result)
    rows, refused, unreached = [], [], []
    for change in _changes(original):
        asked = replace(same_request(result), progress=progress, **{change.option: change.value})
        left = deadline.left
        if left <= 0:
            unreached.append(change.flag)
            continue
        if time_limit is not None:
            asked = replace(asked, time_limit=min(left, asked.time_limit or left))
        try:
            changed = fit_study(original.study, asked)
        except InputError as error:  # The pipeline knows which options combine.
            refused.append(f"No row for {change.name}. {error}")
            continue
        if deadline.has_passed:  # A fit that was cut short would misprice its remedy.
            unreached.append(change.flag)
        else:
            rows.append(_priced(change, changed, result))
    if unreached:
        refused.append(f"The time limit left out {listed('row', unreached)}.")
    return Remedies(tuple(rows), _baseline(result), (*_notes(result, rows), *refused))


def same_request(result: Result) -> Request:
    """The arguments that search afresh under this result's options."""
    options = result.options
    return replace(
        Request(**vars(options)),
        starts=options.starts if options.starts > 1 else None,  # One is the default with `init`.
        fixed={n: result.factors[n] for n in options.fixed},
    )


def _changes(original: Fitted) -> Iterator[_Change]:
    result, options = original.result, original.result.options
    is_sound = result.verdict == "optimum" and not any(known_cautions(result))
    if not is_sound and result.ridge_path is None:
        yield _Change("a ridge chosen on held-out data", "ridge", "auto")
    for bound in _BOUNDS:
        if bound != options.bound and (result.limit or bound < result.sizes.max() * (1 - 1e-6)):
            yield _Change(f"terms no larger than {bound:g}", "bound", bound)
    grows = result.limit and result.limit.kind != "cancelling"
    if grows or (options.loss_function.linked and result.verdict == "undecided"):
        ridges = [ridge for ridge in _RIDGES if ridge > options.ridge]
        yield from (_Change(f"ridge {ridge:g}", "ridge", ridge) for ridge in ridges)
    if not grows:  # Constraints do not stop such growth.
        yield from _orthogonality(original)
        yield from _nonnegativity(original)
    if result.rank > 1:
        yield _Change(f"rank {result.rank - 1}", "rank", result.rank - 1)
    if not grows and result.rank < original.study.most_terms(options):
        yield _Change(f"rank {result.rank + 1}", "rank", result.rank + 1)


def _orthogonality(original: Fitted) -> Iterator[_Change]:
    """In each mode that is free of other constraints, and long enough."""
    result, options = original.result, original.result.options
    if options.orthogonal is not None or result.rank == 1 or "orthogonal" in original.study.lacks:
        return
    for n, mode in enumerate(result.modes):
        if n not in (*options.nonnegative, *options.fixed) and result.shape[n] >= result.rank:
            yield _Change(f"orthogonal in {mode.name}", "orthogonal", n)


def _nonnegativity(original: Fitted) -> Iterator[_Change]:
    result, options = original.result, original.result.options
    able = original.study.could_be_nonnegative(original.data, options)
    if able <= set(options.nonnegative):
        return
    modes = sorted({*able, *options.nonnegative})
    if len(modes) == len(result.modes):
        yield _Change("non-negative", "nonnegative", True)
    else:
        names = " and ".join(result.modes[n].name for n in modes)
        yield _Change(f"non-negative in {names}", "nonnegative", modes)


def _priced(change: _Change, changed: Result, result: Result) -> Remedy:
    law = result.limit if change.option == "bound" else None
    holds = law is not None and law.has_law and change.value >= law.holds_from
    chosen = f" ({changed.options.ridge:g})" if changed.ridge_path else ""
    return Remedy(
        name=change.name + chosen,
        flag=change.flag,
        keyword=f"{change.option}={change.value!r}",
        verdict=changed.verdict.value,
        error=changed.error,
        cost=changed.error - _baseline(result),
        largest_size=float(changed.sizes.max()),
        predicted=float(law.error_at(change.value)) if law and holds else None,
        readable=not any(known_cautions(changed)),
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
