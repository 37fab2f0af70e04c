"""`choose_rank`: the evidence on each of several ranks, and a suggestion."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import InitVar, dataclass, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError, whole_number
from jaxfit._precision import require_float64
from jaxfit._table import Table
from jaxfit._tensor import as_tensor, mode_index
from jaxfit.cp._analysis._core import core_consistency
from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._analysis._suggest import RankRow, suggest
from jaxfit.cp._analysis._tabular import Tabular, cell, in_words
from jaxfit.cp._analysis._validation import HELD_OUT, Parts, draw_parts
from jaxfit.cp._fit import fit, fit_from, load
from jaxfit.cp._present._result import Result
from jaxfit.cp._search._data import Data, prepare
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._starts import draw_starts


@dataclass(frozen=True)
class RankChoice(Tabular):
    """The evidence in `rows`, the `suggested` rank (None if none is sound) and the `reasons`.

    `results` has the fit at each rank. It is not a field, so `dataclasses.asdict` leaves it out.
    """

    rows: tuple[RankRow, ...]
    suggested: int | None
    reasons: tuple[str, ...]
    split: str
    fits: InitVar[Mapping[int, Result]]

    def __post_init__(self, fits: Mapping[int, Result]) -> None:
        vars(self)["_fits"] = dict(fits)

    @property
    def results(self) -> dict[int, Result]:
        return vars(self)["_fits"]

    @property
    def table(self) -> Table:
        header = ("rank", "verdict", "explained", "core", "agreeing", "split-half", "held-out")
        key = (
            f"Core is core consistency. Split-half is the similarity of the least alike term in "
            f"two halves of {self.split}. Held-out is the error on {HELD_OUT:.0%} of the entries, "
            "hidden from a fit."
        )
        return Table(header, [_cells(row) for row in self.rows], (*self.reasons, key))


def choose_rank(
    x: Any, ranks: Iterable[int], *, split: int | str | None = None, **fit_options: Any
) -> RankChoice:
    """Fit each rank, test it, and suggest one.

    A rank is sound if it has an optimum, uses all its terms, has a core consistency of 50 or more,
    and finds each term in both halves of the data. The suggestion is the lowest sound rank that the
    best sound rank does not clearly beat on held-out entries.

    Args:
        x: The data, as for `fit`.
        ranks: The ranks to try, such as `range(1, 7)`. Each takes four fits.
        split: The mode to cut in halves. By default it is the longest, but a numeric axis gives way
            to any other mode whose halves have as many slices as the highest rank.
        fit_options: Keywords of `fit`, such as `nonnegative`, `seed` and `progress`.
    """
    require_float64("cp.choose_rank")
    tensor, ranks = as_tensor(x), _checked_ranks(ranks)
    data = prepare(tensor)
    _check(data, fit_options)
    mode = _split_mode(split, data, ranks[-1])
    # Highest first: if `fit` refuses any of the ranks, it refuses that one.
    highest, progress = fit(tensor, ranks[-1], **fit_options), bool(fit_options.get("progress"))
    spread = load(tensor, fit_options.get("mesh"), highest.options.noise, highest.options.loss)
    results = {}
    for rank in ranks[:-1]:
        options = replace(highest.options, rank=rank)
        results[rank] = fit_from(draw_starts(spread, options), spread, options, {}, progress)
    results[highest.rank] = highest
    parts = draw_parts(tensor, data, mode, np.random.default_rng(highest.options.seed))
    rows, misses = [], {}
    for rank, result in results.items():
        row, misses[rank] = _examine(tensor, result, parts, progress)
        rows.append(row)
    return RankChoice(tuple(rows), *suggest(rows, misses), tensor.modes[mode].name, results)


def _examine(x: Any, result: Result, parts: Parts, progress: bool) -> tuple[RankRow, np.ndarray]:
    bar = Progress(progress, f"rank {result.rank}, on part of the data")
    misses = parts.squared_misses(result.options, bar)
    row = RankRow(
        rank=result.rank,
        verdict=result.verdict.value,
        error=result.error,
        explained=100 * (1 - result.error**2),
        core_consistency=core_consistency(fitted(x, result)),
        agreeing=result.agreeing,
        starts=result.options.starts,
        split_half=parts.split_half(result.options, bar),
        held_out=math.sqrt(misses.sum()),
        dead_terms=int(np.sum(result.sizes == 0)),
    )
    return row, misses


def _checked_ranks(ranks: Any) -> list[int]:
    listed = list(ranks) if isinstance(ranks, Iterable) and not isinstance(ranks, str) else []
    if not listed:
        raise InputError(f"ranks must list the ranks to try, such as range(1, 7), not {ranks!r}.")
    return sorted({whole_number("Each of ranks", rank, 1) for rank in listed})


def _check(data: Data, fit_options: Mapping[str, Any]) -> None:
    for name in ("rank", "fixed", "init"):
        if fit_options.get(name) is not None:
            raise InputError(f"{name} belongs to one rank, and this tries several. Leave it out.")
    if fit_options.get("loss", "squares") != "squares":
        raise InputError("cp.choose_rank compares ranks by least squares. Leave out loss.")
    if data.norm == 0:
        raise InputError("The data are all zeros, so there is no rank to choose. Check the data.")


def _split_mode(asked: Any, data: Data, highest: int) -> int:
    lengths = [np.count_nonzero(counts) for counts in data.counts]
    samples = [
        n for n, m in enumerate(data.modes) if not m.is_numeric and lengths[n] >= 2 * highest
    ]
    default = max(samples or range(len(lengths)), key=lambda n: lengths[n])
    mode = default if asked is None else mode_index("split", asked, data.modes)
    if lengths[mode] < 2:
        raise InputError(
            f"split: {data.modes[mode].name} has one observed slice, so it has no halves. "
            "Choose a longer mode."
        )
    return mode


def _cells(row: RankRow) -> tuple[str, ...]:
    core = row.core_consistency
    return (
        str(row.rank),
        in_words(row.verdict),
        f"{row.explained:.2f}%",
        "below 0" if core is not None and core < 0 else cell(core, ".1f"),
        f"{row.agreeing} of {row.starts}",
        cell(row.split_half, ".3f"),
        cell(row.held_out, ".4g"),
    )
