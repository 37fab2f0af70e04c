"""`choose_rank`: the evidence on each of several ranks, and a suggestion."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from html import escape
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jaxfit._errors import InputError, whole_number
from jaxfit._labelled._roles import called_samples, fluorescence_modes
from jaxfit._precision import require_float64
from jaxfit._table import Cell, Table
from jaxfit.cp._analysis._samples import samples_mode
from jaxfit.cp._analysis._suggest import SAME_SPECTRUM, SAME_TERM, RankRow, best_supported, suggest
from jaxfit.cp._analysis._tabular import Tabular, cell, in_words
from jaxfit.cp._analysis._validation import Parts, draw_parts
from jaxfit.cp._arguments import Request
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._families._deviances import HELD_OUT
from jaxfit.cp._families._study import Study
from jaxfit.cp._pipeline import checked, fit_study, study_for
from jaxfit.cp._present._caution_words import known_cautions
from jaxfit.cp._present._cautions import FEWEST_SAMPLES
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import Terms
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._progress import Progress

# Each split costs two fits a rank, so past so many entries there are fewer by default.
_SPLITS, _FEWER_SPLITS, _MANY_ENTRIES = 10, 5, 1 << 15
_MOST_SPLITS = 1000


@dataclass(frozen=True)
class RankChoice(Tabular):
    """The evidence in `rows`, the `suggested` rank (None if none is sound) and the `reasons`.

    `best_supported` is the suggested rank, or with none, the one that comes nearest to sound.
    `results` has the fit at each rank, and `halves` the fits to its halves, in the order and signs
    of its terms. They are not fields, so `dataclasses.asdict` leaves them out.
    """

    rows: tuple[RankRow, ...]
    suggested: int | None
    reasons: tuple[str, ...]
    split: str
    fits: InitVar[Mapping[int, Result]]
    half_fits: InitVar[Mapping[int, tuple[Terms, ...]] | None] = None
    best_supported: int | None = field(default=None, init=False)

    def __post_init__(
        self, fits: Mapping[int, Result], half_fits: Mapping[int, tuple[Terms, ...]] | None
    ) -> None:
        vars(self).update(_fits=dict(fits), _halves=dict(half_fits or {}))
        vars(self)["best_supported"] = self.suggested or best_supported(self.rows).rank

    @property
    def halves(self) -> dict[int, tuple[Terms, ...]]:
        return vars(self).get("_halves", {})  # The first release pickled none.

    @property
    def results(self) -> dict[int, Result]:
        return vars(self)["_fits"]

    def __str__(self) -> str:
        return f"{self.reasons[0]}\n\n{self._evidence}"

    def _repr_html_(self) -> str:
        return f"<p><strong>{escape(self.reasons[0])}</strong></p>{self._evidence._repr_html_()}"

    @property
    def _evidence(self) -> Table:
        """The table, to stand under the first of the reasons."""
        return replace(self.table, notes=self.table.notes[1:])

    @property
    def table(self) -> Table:
        header = ("rank", "verdict", "explained", "core", "agreeing", "split-half", "held-out")
        header += ("least congruence", "readable", "not replicated")
        splits = len(self.rows[0].splits)
        spread = f": its median and range over {splits} splits" if splits > 1 else ""
        key = (
            f"Split-half is the similarity of the least alike term in two halves of {self.split}"
            f"{spread}. Held-out is the error on {HELD_OUT:.0%} of the data, hidden from a fit. "
            "Least congruence is between two terms, and near −1 they cancel."
        )
        rows = [_cells(row) for row in self.rows]
        if any(not result.options.loss_kind.least_squares for result in self.results.values()):
            header, *rows = (row[:3] + row[4:] for row in (header, *rows))
            key += " An error is the root of the share of the null deviance that is left."
        elif all(row.core_consistency is None for row in self.rows):
            header, *rows = (row[:3] + row[4:] for row in (header, *rows))
        else:
            key = f"Core is core consistency, which has no veto. {key}"
        return Table(header, rows, (*self.reasons, key))


@own_devices()
def choose_rank(
    x: Any,
    ranks: Iterable[int],
    *,
    samples: int | str | None = None,
    splits: int | None = None,
    model: str = "cp",
    split: int | str | None = None,
    **fit_options: Any,
) -> RankChoice:
    """Fit each rank, test it, and suggest one.

    A rank is sound if it has an optimum, every term is readable, and each is found in both halves
    of the median split. The suggestion is the lowest sound rank that the best sound rank does not
    clearly beat on held-out data. Under a loss other than squares those are measured by their
    deviance, and there is no core consistency.

    Args:
        x: The data, as for `fit`.
        ranks: The ranks to try, such as `range(1, 7)`.
        samples: The mode of the samples, to cut in halves. By default it is the first, unless that
            is a numeric axis or too short.
        splits: How many times to cut it: 10, or 5 for large data. Each takes two fits a rank.
        model: "cp", "parafac2" or "coupled". `x` and `fit_options` are as for that function.
        split: Another name for `samples`.
        fit_options: Keywords of `fit`, such as `nonnegative`, `seed` and `progress`.
    """
    require_float64("cp.choose_rank")
    ranks = _checked_ranks(ranks)
    for name in ("rank", "fixed", "init"):
        if fit_options.pop(name, None) is not None:
            raise InputError(f"{name} belongs to one rank, and this tries several. Leave it out.")
    asked = Request(ranks[-1], **fit_options)
    study = study_for(model, x, asked)
    options, _, _ = checked(study, asked)
    data = study.load(options)
    if data.norm == 0:
        raise InputError("The data are all zeros, so there is no rank to choose. Check the data.")
    n = _split_mode(study, ranks[-1], samples, split)
    is_stated = samples is not None or split is not None
    are_samples = _are_samples(study, n, is_stated)
    asked = replace(asked, samples=n if is_stated else None)
    splits = _checked_splits(splits, data.observations.size)
    del data  # Each fit makes its own copy.

    highest = fit_study(study, asked)
    asked = replace(asked, delta=highest.options.delta)  # One for all, so that ranks compare.
    results = {rank: fit_study(study, replace(asked, rank=rank)) for rank in ranks[:-1]}
    results[highest.rank] = highest

    parts = draw_parts(study, n, np.random.default_rng(options.seed), splits)
    rows, misses, halves = [], {}, {}
    for rank, result in results.items():
        row, misses[rank], halves[rank] = _examine(result, parts, asked.progress)
        rows.append(row)
    suggested, reasons = suggest(
        rows, misses, halves_are_samples=are_samples, chose_ridge=asked.chooses_ridge
    )
    return RankChoice(tuple(rows), suggested, reasons, study.modes[n].name, results, halves)


def _examine(
    result: Result, parts: Parts, progress: bool
) -> tuple[RankRow, np.ndarray, tuple[Terms, ...]]:
    study, options = parts.study, result.options
    bar = Progress(progress, f"rank {result.rank}, on part of the data")
    misses = parts.misses(options, bar)
    pairs = parts.fitted_halves(options, bar)
    similarities = tuple(_least_congruence(parts, *pair) for pair in pairs)
    whole = study.terms(result)
    halves = tuple(_in_order_of(whole, half, parts) for pair in pairs for half in pair)
    by_term = np.array([_found_again(parts, whole, *pair) for pair in pairs])
    unreplicated = {
        *_unreplicated(by_term, similarities, result.sizes > 0),
        *_unlike_spectra(result, halves, parts.samples),
    }
    between = [own.congruence for own in result.grounds or () if own.congruence is not None]
    core = None
    if options.loss_kind.least_squares:
        core = study.core_consistency(study.load(options), result)
    row = RankRow(
        rank=result.rank,
        verdict=result.verdict.value,
        error=result.error,
        explained=100 * (1 - result.error**2),
        core_consistency=core,
        agreeing=result.agreeing,
        starts=result.options.starts,
        split_half=float(np.median(similarities)),
        held_out=math.sqrt(misses.sum()),
        dead_terms=int(np.sum(result.sizes == 0)),
        splits=similarities,
        least_congruence=min(between, default=None),
        cautions=known_cautions(result),
        replication=tuple(np.median(by_term, axis=0).tolist()),
        unreplicated=tuple(sorted(unreplicated)),
    )
    return row, misses, halves


def _in_order_of(whole: Terms, half: Terms, parts: Parts) -> Terms:
    weights, factors = parts.compared(whole, half).aligned
    own = np.s_[..., : len(whole.weights)]  # Without the terms that have no partner.
    return Terms(weights[own], tuple(factor[own] for factor in factors))


def _found_again(
    parts: Parts, whole: Terms, one: Terms, other: Terms
) -> Float[np.ndarray, " rank"]:
    """For each term of the whole, the least congruence among it and its partners in two halves."""
    models = [whole, _in_order_of(whole, one, parts), _in_order_of(whole, other, parts)]
    live = [Model(factor * (weights > 0) for factor in factors) for weights, factors in models]
    pairs = combinations(live, 2)
    cosines = [parts.study.views.congruence(*pair, but=parts.own_modes) for pair in pairs]
    return np.min([np.abs(own.diagonal()) for own in cosines], axis=0)


def _unreplicated(
    by_term: Float[np.ndarray, "splits rank"],
    similarities: Sequence[float],
    live: Bool[np.ndarray, " rank"],
) -> tuple[int, ...]:
    failing = (np.median(by_term, axis=0) < SAME_TERM) & live
    if not failing.any() and live.all() and np.median(similarities) < SAME_TERM:
        # Most splits lose a term, and not always the same one.
        failures = np.sum(by_term < SAME_TERM, axis=0)
        failing = failures == failures.max()
    return tuple(np.flatnonzero(failing).tolist())


def _unlike_spectra(result: Result, halves: Sequence[Terms], samples: int) -> list[int]:
    """In a fluorescence model, the terms whose emission or excitation differs between halves."""
    failing = np.zeros(result.rank, bool)
    for n in set(fluorescence_modes(result.modes) or ()) - {samples}:
        pairs = zip(halves[::2], halves[1::2], strict=True)
        cosines = [
            np.abs(np.sum(one.factors[n] * other.factors[n], axis=0)) for one, other in pairs
        ]
        failing |= np.median(cosines, axis=0) < SAME_SPECTRUM
    return np.flatnonzero(failing & (result.sizes > 0)).tolist()


def _are_samples(study: Study, n: int, is_stated: bool) -> bool:
    """Whether the halves of mode n are independent samples, and not parts of the same ones."""
    return n in called_samples(study.modes) or (
        not study.modes[n].is_numeric and (is_stated or n == 0)
    )


def _least_congruence(parts: Parts, one: Terms, other: Terms) -> float:
    """Between partner terms of two halves. Zero if a term has none."""
    matches = parts.compared(one, other).matches
    return min(m.congruence for m in matches) if len(matches) == len(one.weights) else 0.0


def _checked_splits(splits: Any, entries: int) -> int:
    if splits is None:
        return _SPLITS if entries <= _MANY_ENTRIES else _FEWER_SPLITS
    if whole_number("splits", splits, 1) > _MOST_SPLITS:
        raise InputError(f"splits may be up to {_MOST_SPLITS}, not {splits}. Ten or so will do.")
    return int(splits)


def _checked_ranks(ranks: Any) -> list[int]:
    listed = list(ranks) if isinstance(ranks, Iterable) and not isinstance(ranks, str) else []
    if not listed:
        raise InputError(f"ranks must list the ranks to try, such as range(1, 7), not {ranks!r}.")
    return sorted({whole_number("Each of ranks", rank, 1) for rank in listed})


def _split_mode(study: Study, highest: int, samples: Any, split: Any) -> int:
    lengths = [np.count_nonzero(observed) for observed in study.observed_levels()]
    if samples is None and split is None:
        samples = study.default_samples()
    if samples is None and split is None:
        enough = min(2 * highest, FEWEST_SAMPLES)
        # Neighbouring wavelengths share their artefacts, so halves of an axis agree too readily.
        able = [n for n, m in enumerate(study.modes) if not m.is_numeric and lengths[n] >= enough]
        called = [n for n in called_samples(study.modes) if lengths[n] >= enough]
        longest = max(able or range(len(lengths)), key=lambda n: lengths[n])
        samples = called[0] if called else 0 if 0 in able else longest
    n = samples_mode(type(study), study.modes, samples, split=split)
    if lengths[n] < 2:
        raise InputError(
            f"{study.modes[n].name} has one observed slice, so it has no halves. "
            "Give a longer mode as the samples."
        )
    return n


def _cells(row: RankRow) -> tuple[str, ...]:
    core = row.core_consistency
    spread = f" ({min(row.splits):.2f} to {max(row.splits):.2f})" if len(row.splits) > 1 else ""
    return (
        str(row.rank),
        in_words(row.verdict),
        Cell(f"{row.explained:.2f}%", row.explained),
        Cell("below 0", core) if core is not None and core < 0 else cell(core, ".1f"),
        f"{row.agreeing} of {row.starts}",
        Cell(cell(row.split_half, ".3f") + spread, row.split_half),
        cell(row.held_out, ".4g"),
        cell(row.least_congruence, "z.2f"),
        f"{sum(not own for own in row.cautions)} of {row.rank}" if row.cautions else "-",
        ", ".join(map(str, row.unreplicated)) or "-",
    )
