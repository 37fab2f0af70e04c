"""The user's data as the solvers see them: padded, on the device, and on one scale.

On that scale the null model's objective is 1, and so is the size of a term as large as the data.
Weights have a mean of 1 over the observed entries, so the units of `noise` do not matter.
"""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._problem._constraints import FeasibleSet
from jaxfit.cp._problem._losses import Loss, Squares
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import Observations
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search._options import Options


@dataclass(frozen=True)
class Data:
    """Models are fitted in units of `norm`. `counts` has the observed entries in each slice."""

    observations: Observations
    norm: float
    counts: list[Int[np.ndarray, " levels"]]
    modes: tuple[Mode, ...]
    notices: tuple[str, ...]
    loss: Loss = Squares()
    subtracted: float = 0.0
    deadline: float = math.inf  # By `time.monotonic`.

    @property
    def shape(self) -> tuple[int, ...]:
        """The user's shape, without the padding."""
        return tuple(map(len, self.counts))

    @property
    def views(self) -> Views:
        return self.observations.views

    @property
    def observed_share(self) -> float:
        """Of the entries that are not in a wholly missing slice."""
        levels = [float(np.count_nonzero(counts)) for counts in self.counts]
        return self.counts[0].sum() / self.views.products(levels).sum()

    @property
    def has_gaps(self) -> bool:
        """Whether any entry is missing, apart from whole slices."""
        return has_gaps_in(self.counts, self.views)

    def parameters(self, options: Options) -> int:
        """How many numbers a fit is free to choose."""
        levels = [np.count_nonzero(counts) for counts in self.counts]
        free = sum(count - 1 for n, count in enumerate(levels) if n not in options.fixed)
        return options.rank * (len(self.views.reads) + int(free))

    def to_solver(self, models: Model) -> Model:
        """A model or a batch, from the user's levels to the solvers' coordinates."""
        return models

    def to_user(self, model: Model) -> Model:
        """The inverse of `to_solver`."""
        return model

    def screening_problem(self, options: Options) -> Problem:
        """One that is quicker to sweep, and whose solutions are good starts for the true one."""
        return self.problem(options)

    def problem(self, options: Options) -> Problem:
        return Problem(
            observations=self.observations,
            loss=self.loss,
            ridge=np.float64(options.ridge),
            constraints=FeasibleSet.of(options.constraints, self.views),
            energy=np.float64(1),
            norm=np.float64(1),
            present=np.concatenate(self.counts)[:, None] > 0,
            deadline=self.deadline,
            fully_observed=not self.has_gaps,
            subtracted=np.float64(self.subtracted),
        )


def checked_norm(peak: float, length: float) -> float:
    """‖x‖, from its largest entry and the length of x over that entry."""
    if math.isnan(peak):
        raise InputError("Every entry is missing, so there is nothing to fit. Check the data.")
    if not math.isfinite(peak * length):
        raise InputError(
            "The norm of the data is not finite. Set infinite entries to NaN, or if there are "
            "none, divide the data by a constant."
        )
    return peak * length


def has_gaps_in(counts: list[np.ndarray], views: Views | None = None) -> bool:
    levels = [float(np.count_nonzero(c)) for c in counts]
    cells = (views or Views.whole(len(counts))).products(levels).sum()
    return bool(counts[0].sum() < cells * (1 - 1e-13))  # A sparse tensor's counts are floats.
