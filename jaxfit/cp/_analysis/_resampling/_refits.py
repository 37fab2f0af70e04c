"""Many problems of one shape, each fitted from a few starts.

A fit batches many starts over one set of observations. Here, on small data, each lane of a batch
has its own. Larger data are swept one at a time, in a subspace where they have one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxfit._errors import InputError
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._divergence._together import decide_each
from jaxfit.cp._problem._compress import Subspace
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search import _schedule as schedule
from jaxfit.cp._search._starts import batched, pick
from jaxfit.cp._solvers._batch import sweep_batch, sweep_each

_MOST_PROBLEMS, _MOST_ENTRIES = 50, 5 << 18  # Held at once, by each thread.

# A problem, and the starts to try on it.
Case = tuple[Problem, Sequence[Model]]


@dataclass
class _Start:
    """With what its last round of sweeps gained."""

    model: Model
    value: float = math.inf
    gain: float = math.inf


class _Refit:
    """One problem's starts, which are swept in a subspace if the problem has one."""

    def __init__(self, problem: Problem, models: Sequence[Model]) -> None:
        subspace = problem.observations.screening_subspace(problem, models[0].rank)
        self.problem, self.subspace = problem, subspace or Subspace(problem, bases=None)
        if not problem.is_squares:  # Or else the first sweep brings them inside the constraints.
            models = [problem.project(model) for model in models]
        self.starts = [_Start(self.subspace.narrowed(model)) for model in models]
        self.pace = schedule.REFIT_PACE_IN_SUBSPACE if subspace else schedule.REFIT_PACE

    def moving(self) -> list[_Start]:
        return [start for start in self.starts if start.gain >= self.pace.least_gain * start.value]

    def end_round(self) -> None:
        """Keep the best start, and then those that could still overtake it by another way."""
        best, *others = sorted(self.starts, key=lambda start: start.value)
        if not math.isfinite(best.value):
            raise InputError(
                "The loss is not finite at any start, on a part of the data. Check it."
            )
        self.starts = [best] + [
            start
            for start in others
            if start.value - self.pace.rounds_ahead * start.gain < best.value
            and self.subspace.problem.likeness(best.model, start.model) < schedule.SAME_START
        ]

    def best(self) -> Model:
        """The best start, on the whole data."""
        if self.subspace.problem is self.problem:
            return self.starts[0].model
        models = self.subspace.widened(batched([start.model for start in self.starts]))
        models, values = sweep_batch(self.problem, models, schedule.REFIT_WIDENING_SWEEPS)
        return pick(models, int(np.argmin(values)))


def refits_at_once(problem: Problem) -> int:
    """How many cases to give `findings` at a time."""
    return max(1, min(_MOST_PROBLEMS, _MOST_ENTRIES // problem.observations.size))


def findings(cases: Sequence[Case]) -> list[Finding]:
    """For each case, where its best start leads. The evidence is that of any other fit."""
    refits = [_Refit(*case) for case in cases]
    found: dict[_Refit, Finding] = {}
    for pace in {refit.pace for refit in refits}:
        own = [refit for refit in refits if refit.pace is pace]
        _sweep_rounds(own, pace)
        decided = decide_each([(refit.problem, refit.best()) for refit in own], pace.damping)
        found |= zip(own, decided, strict=True)
    return [found[refit] for refit in refits]


def _sweep_rounds(refits: Sequence[_Refit], pace: schedule.RefitPace) -> None:
    """Until the rounds run out, or no start is moving."""
    for _ in range(pace.rounds):
        lanes = [(refit.subspace.problem, start) for refit in refits for start in refit.moving()]
        if not lanes:
            return
        swept = sweep_each([(problem, start.model) for problem, start in lanes], pace.sweeps)
        for (_, start), (model, value) in zip(lanes, swept, strict=True):
            start.model = model
            if math.isfinite(value):
                start.gain, start.value = start.value - value, value
            else:
                start.gain, start.value = 0.0, math.inf
        for refit in refits:
            refit.end_round()
