"""`smooth={mode: "auto"}`: fits with more and more splines, each tested on hidden data."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxfit.cp._families._study import HeldOut, PartFit, Study
from jaxfit.cp._present._cautions import samples_among
from jaxfit.cp._ridge import Starts, part_fit, part_model
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._smooth._splines import Basis

# Each has about half as many intervals again as the last, and they fill up multiples of eight.
_COUNTS = (4, 5, 6, 8, 11, 16, 23, 32, 47, 64)
_PATIENCE = 2  # Counts in a row that do not predict better, before the rest are passed over.


class _Trial(NamedTuple):
    """The `misses` on the hidden data, with so many `splines`."""

    splines: int
    misses: np.ndarray

    @property
    def error(self) -> float:
        return math.sqrt(self.misses.sum())


def spline_counts(
    study: Study,
    data: Data,
    options: Options,
    modes: Sequence[int],
    starts: Starts,
    progress: Progress,
) -> tuple[dict[int, int], list[str]]:
    """`options.smooth`, with a number chosen for each of these modes in turn, and notices."""
    # A stream of its own, so that a ridge or a rank is not then tested on the same hidden data.
    rng = np.random.default_rng([options.seed, 0, 2])
    held_out = study.held_out(samples_among(study.modes, options), rng)
    candidates = {n: _candidates(data.bases[n]) for n in modes}
    # While one mode is chosen, a stiff curve in a later one would hide what its splines add.
    counts = dict(options.smooth or {}) | {n: own[len(own) // 2] for n, own in candidates.items()}
    notices = []
    for n in modes:
        trials: list[_Trial] = []
        for count in progress.track(candidates[n], f"choosing splines in {data.modes[n].name}"):
            own = replace(options, smooth=counts | {n: count})
            fits = [_fitted(part, own, starts, data.deadline) for part in held_out.studies]
            trials.append(_Trial(count, held_out.misses(fits, own)))
            behind = len(trials) - 1 - int(np.argmin([trial.error for trial in trials]))
            if behind >= _PATIENCE or time.monotonic() > data.deadline:
                break
        counts[n] = _chosen(trials).splines
        notices.append(_notice(data.modes[n].name, trials, held_out))
    return counts, notices


def _fitted(part: Study, options: Options, starts: Starts, deadline: float) -> PartFit:
    data, few = (
        replace(part.load(options), deadline=deadline),
        replace(options, starts=part.part_starts),
    )
    return part_fit(data, few, part_model(part, data, few, starts))


def _candidates(basis: Basis) -> list[int]:
    """The counts that the data determine, from the fewest, which the `basis` has."""
    fewest, observed = basis.splines, basis.observed
    most = len(np.unique(fewest.positions[observed]))
    more = (replace(fewest, count=count) for count in _COUNTS if fewest.count < count <= most)
    return [fewest.count, *(splines.count for splines in more if not splines.flaw(observed))]


def _chosen(trials: Sequence[_Trial]) -> _Trial:
    """The fewest that the best does not beat by a standard error of their difference."""
    best = min(trials, key=lambda trial: trial.error)

    def is_close(trial: _Trial) -> bool:
        excess = trial.misses - best.misses
        return bool(excess.sum() <= excess.std() * math.sqrt(excess.size))

    return next(filter(is_close, trials), best)


def _notice(name: str, trials: Sequence[_Trial], held_out: HeldOut) -> str:
    errors = ", ".join(f"{trial.error:.4g} with {trial.splines}" for trial in trials)
    return (
        f"{_chosen(trials).splines} splines in {name} were chosen on hidden {held_out.hidden}, as "
        f"the fewest that predict them about as well as any. The error on those is {errors}."
    )
