"""The rule that turns the evidence on several ranks into one suggestion, with its reasons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxfit.cp._analysis._tabular import in_words

_LEAST_CORE = 50
SAME_TERM = 0.8  # The least congruence at which a term counts as found again.
_MATERIAL = 1e-3  # Of the sum of squares.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class RankRow:
    """The evidence on one rank. `explained` and `core_consistency` are percentages.

    `splits` has the split-half similarity from each split, and `split_half` is their median.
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


def suggest(
    rows: Sequence[RankRow], misses: Mapping[int, np.ndarray]
) -> tuple[int | None, tuple[str, ...]]:
    """The lowest sound rank that predicts as well as any other sound rank, and the reasons.

    `misses` has each rank's squared errors on the same held-out entries.
    """
    faults = {row.rank: list(_faults(row)) for row in rows}
    sound = [row for row in rows if not faults[row.rank]]
    if not sound:
        reasons = [_unsound(rank, found) for rank, found in faults.items()]
        return None, ("No rank tried is sound. Try lower ranks, or a constraint.", *reasons)
    best = min(sound, key=lambda row: row.held_out)
    chosen = next(row for row in sound if not _beats(misses[best.rank], misses[row.rank]))
    reasons = [
        _unsound(row.rank, faults[row.rank]) if faults[row.rank] else _passed_over(row, chosen)
        for row in rows
        if row is not chosen
    ]
    return chosen.rank, (_support(chosen), *reasons, *_caveats(chosen, rows))


def _faults(row: RankRow) -> Iterator[str]:
    if row.verdict != "optimum":
        yield f"its verdict is {in_words(row.verdict)}"
    if row.dead_terms:
        yield f"it uses only {row.rank - row.dead_terms} of its terms"
    if row.core_consistency is not None and row.core_consistency < _LEAST_CORE:
        yield f"its core consistency is below {_LEAST_CORE}"
    if row.split_half < SAME_TERM:
        yield f"a term differs between the halves (median similarity below {SAME_TERM:g})"


def _beats(misses: np.ndarray, others: np.ndarray) -> bool:
    """Whether the gain on held-out entries is both beyond chance and large enough to matter.

    Measurements have small systematic artefacts, so with enough entries one more term nearly always
    gains beyond chance. A gain matters if it is a share of the data, or most of what was left.
    """
    gains = others - misses
    chance = gains.std() * np.sqrt(gains.size) + _ROUNDING
    return gains.sum() > max(chance, min(_MATERIAL, others.sum() / 2))


def _support(row: RankRow) -> str:
    core = "" if row.core_consistency is None else f", core consistency {row.core_consistency:.0f}"
    return (
        f"Rank {row.rank} is suggested: it has an optimum{core} "
        f"and split-half similarity {row.split_half:.2f}, and no other "
        "sound rank predicts held-out entries clearly better."
    )


def _unsound(rank: int, faults: Sequence[str]) -> str:
    return f"Rank {rank} is not sound: {'; '.join(faults)}."


def _passed_over(row: RankRow, chosen: RankRow) -> str:
    errors = f"(error {row.held_out:.3g} against {chosen.held_out:.3g})"
    if row.rank < chosen.rank or row.held_out >= chosen.held_out:
        how = "less well" if row.held_out > 1.001 * chosen.held_out else "no better"
        return f"Rank {row.rank} is sound, but predicts held-out entries {how} {errors}."
    total = "deviance" if row.core_consistency is None else "sum of squares"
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
