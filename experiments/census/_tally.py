"""The census as a table: for each data set, for each rank, and for all the fits."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from experiments import markdown
from experiments.census._fits import SEEDS, Case, Outcome

_HEADER = ("Fits of", "Count", "No optimum", "Undecided", "Global", "Seeds disagree", "On verdict")
_HEADER += ("Optima with a caution",)
_SAME_ERROR = 1e-6


def table(outcomes: Mapping[Case, Outcome]) -> str:
    """Seeds disagree when their verdicts or their errors do. Those shares are of pairs of fits."""
    groups: dict[str, list[Case]] = {}
    for source in dict.fromkeys(case.source for case in outcomes):
        name = source if Path(source).name in groups else Path(source).name
        groups[name] = [case for case in outcomes if case.source == source]
    for name, centred in (("raw data", False), ("centred data", True)):
        groups[name] = [case for case in outcomes if case.centred == centred]
    for rank in sorted({case.rank for case in outcomes}):
        groups[f"rank {rank}"] = [case for case in outcomes if case.rank == rank]
    groups["**all**"] = list(outcomes)
    return markdown.table(_HEADER, (_row(name, cases, outcomes) for name, cases in groups.items()))


def _row(name: str, cases: list[Case], outcomes: Mapping[Case, Outcome]) -> list[str]:
    fits = [outcomes[case] for case in cases]
    optima = [fit for fit in fits if fit.verdict == "optimum" and fit.cautions is not None]
    first, second = SEEDS
    pairs = [(outcomes[c], outcomes[c._replace(seed=second)]) for c in cases if c.seed == first]
    return [
        name,
        str(len(fits)),
        _share(fit.verdict == "no_optimum" for fit in fits),
        _share(fit.verdict == "undecided" for fit in fits),
        _share(fit.scope == "global" for fit in fits),
        _share(not _agree(*pair) for pair in pairs),
        _share(one.verdict != other.verdict for one, other in pairs),
        _share(bool(fit.cautions) for fit in optima),
    ]


def _agree(one: Outcome, other: Outcome) -> bool:
    close = math.isclose(one.error, other.error, rel_tol=_SAME_ERROR, abs_tol=1e-9)
    return close and one.verdict == other.verdict


def _share(flags: Iterable[bool]) -> str:
    counted = list(flags)
    return f"{sum(counted) / len(counted):.1%}" if counted else "-"
