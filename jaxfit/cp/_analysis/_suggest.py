"""The rule that turns the evidence on several ranks into one suggestion, with its reasons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxfit.cp._analysis._tabular import in_words
from jaxfit.cp._present._listed import listed

# Our own, and below the 0.85 at which Lorenzo-Seva and ten Berge (2006) call one mode's loadings
# fairly similar, since this congruence is a product over modes.
SAME_TERM = 0.8  # The least congruence at which a term counts as found again.
# Any two smooth spectra are somewhat alike, so fluorescence has a stricter bar. It is that of
# drEEM's split-half validation, on the emission and on the excitation of each term.
SAME_SPECTRUM = 0.95
_MATERIAL = 1e-3  # Of the sum of squares, for each added term.
_ROUNDING = 1e-12
_VERDICTS = ("no_optimum", "undecided", "optimum")  # From the worst.
_SAYS = {
    "diverges": ("diverges", "diverge"),
    "dead": ("is dead", "are dead"),
    "cancels": ("cancels", "cancel"),
    "extrapolated": ("is extrapolated", "are extrapolated"),
    "one_sample": ("rests on one sample", "each rest on one sample"),
}


@dataclass(frozen=True)
class RankRow:
    """The evidence on one rank. `explained` and `core_consistency` are percentages.

    `splits` has the split-half similarity from each split, and `split_half` is their median.
    `least_congruence` is the least between two of its terms. For each term, `cautions` are as in
    the result, and `replication` is its median congruence between the halves. `unreplicated` lists
    the terms that are not found again.
    """

    rank: int
    verdict: str
    error: float
    explained: float
    core_consistency: float | None
    agreeing: int
    starts: int
    split_half: float
    held_out: float
    dead_terms: int
    splits: tuple[float, ...] = ()
    least_congruence: float | None = None
    cautions: tuple[tuple[str, ...], ...] = ()
    replication: tuple[float, ...] = ()
    unreplicated: tuple[int, ...] = ()

    @property
    def usable(self) -> list[int]:
        """The terms that are readable and replicate."""
        return [r for r, own in enumerate(self.cautions) if not own and r not in self.unreplicated]


def suggest(
    rows: Sequence[RankRow],
    misses: Mapping[int, np.ndarray],
    *,
    halves_are_samples: bool = False,
    chose_ridge: bool = False,
) -> tuple[int | None, tuple[str, ...]]:
    """The lowest sound rank that predicts as well as any other sound rank, and the reasons.

    `misses` has each rank's squared errors on the same held-out entries.
    """
    faults = {row.rank: list(_faults(row)) for row in rows}
    sound = [row for row in rows if not faults[row.rank]]
    if not sound:
        best = best_supported(rows)
        reasons = [_unsound(rank, found) for rank, found in faults.items()]
        opening = f"{_best_of_none(best)} {_what_to_try(best, rows, chose_ridge)}"
        return None, (opening, *reasons)
    best = min(sound, key=lambda row: row.held_out)

    def is_beaten(row: RankRow) -> bool:
        gains = misses[row.rank] - misses[best.rank]
        matters = halves_are_samples or _is_material(gains, misses[row.rank], best.rank - row.rank)
        return matters and gains.sum() > gains.std() * np.sqrt(gains.size) + _ROUNDING

    chosen = next(row for row in sound if not is_beaten(row))
    reasons = [
        _unsound(row.rank, faults[row.rank]) if faults[row.rank] else _passed_over(row, chosen)
        for row in rows
        if row is not chosen
    ]
    return chosen.rank, (_support(chosen), *reasons, *_caveats(chosen, rows))


def best_supported(rows: Sequence[RankRow]) -> RankRow:
    """Of ranks that are not sound."""
    return max(rows, key=_standing)


def _faults(row: RankRow) -> Iterator[str]:
    if row.verdict != "optimum":
        yield f"its verdict is {in_words(row.verdict)}"
    for name, verbs in _SAYS.items():
        if terms := [r for r, own in enumerate(row.cautions) if name in own]:
            yield f"{listed('term', terms)} {verbs[len(terms) > 1]}"
    if row.unreplicated:
        yield f"the halves disagree on {listed('term', row.unreplicated)}"


def _is_material(gains: np.ndarray, misses: np.ndarray, added: int) -> bool:
    """Whether each of the `added` terms gains a share of the data, or half of what was left.

    Measurements have small systematic artefacts, which one more term can nearly always fit. Halves
    of a spectrum share them, so there a term that is found twice may still be nothing.
    """
    return gains.sum() > min(added * _MATERIAL, misses.sum() * (1 - 0.5**added))


def _standing(row: RankRow) -> tuple[float, ...]:
    """An optimum comes first. Then a term counts for a rank if it is usable, and else against."""
    usable = len(row.usable)
    return _VERDICTS.index(row.verdict), usable - (row.rank - usable), -row.rank


def _best_of_none(best: RankRow) -> str:
    opening = f"No rank tried is sound. Rank {best.rank} is the best supported"
    if not best.usable:
        return f"{opening}, though none of its terms is both readable and found in both halves."
    verb = "is readable and replicates" if len(best.usable) == 1 else "are readable and replicate"
    return f"{opening}: its {listed('term', best.usable)} {verb}."


def _what_to_try(best: RankRow, rows: Sequence[RankRow], chose_ridge: bool) -> str:
    found = {name for own in best.cautions for name in own}
    needs_ridge = best.verdict != "optimum" or found & {"diverges", "cancels", "extrapolated"}
    if needs_ridge and not chose_ridge:
        return 'Try again with ridge="auto" (--ridge auto).'
    if untried := sorted(set(range(1, best.rank)) - {row.rank for row in rows}):
        return f"Try {listed('rank', untried)}, and look for outlying samples."
    return "Look for outlying samples. If there are none, it will take more samples."


def _support(row: RankRow) -> str:
    return (
        f"Rank {row.rank} is suggested: every term is readable and replicates (split-half "
        f"similarity {row.split_half:.2f}), and no other sound rank predicts held-out entries "
        "clearly better."
    )


def _unsound(rank: int, faults: Sequence[str]) -> str:
    return f"Rank {rank} is not sound: {'; '.join(faults)}."


def _passed_over(row: RankRow, chosen: RankRow) -> str:
    errors = f"(error {row.held_out:.3g} against {chosen.held_out:.3g})"
    if row.rank < chosen.rank or row.held_out >= chosen.held_out:
        how = "less well" if row.held_out > 1.001 * chosen.held_out else "no better"
        return f"Rank {row.rank} is sound, but predicts held-out entries {how} {errors}."
    total = "sum of squares" if row.core_consistency is not None else "loss"
    return (
        f"Rank {row.rank} is sound, but gains only {chosen.held_out**2 - row.held_out**2:.3%} of "
        f"the held-out {total} {errors}. If you expect a faint term, look at its loadings."
    )


def _caveats(chosen: RankRow, rows: Sequence[RankRow]) -> Iterator[str]:
    if all(row.rank != chosen.rank + 1 for row in rows):
        yield f"Rank {chosen.rank + 1} was not tried, and may be better."
    if failed := sum(similarity < SAME_TERM for similarity in chosen.splits):
        yield (
            f"At rank {chosen.rank}, a term differs between the halves in {failed} of "
            f"{len(chosen.splits)} splits. It may rest on a few samples."
        )
    if chosen.held_out >= 1:
        null = "the null model" if chosen.core_consistency is None else "zero"
        yield f"It predicts held-out entries no better than {null} does: the data may be all noise."
