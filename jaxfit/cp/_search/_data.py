"""The user's data as the solvers see them: padded, on the device, and on one scale.

On that scale the null model's objective is 1, and so is the size of a term as large as the data.
Weights have a mean of 1 over the observed entries, so the units of `noise` do not matter.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Bool, Int

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._arrays import nonzero
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._problem._constraints import FeasibleSet
from jaxfit.cp._problem._losses import Loss, Squares
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import Observations
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search._options import Options
from jaxfit.cp._smooth._limits import limit_at_levels
from jaxfit.cp._smooth._observations import Smoothed
from jaxfit.cp._smooth._splines import Basis, Splines


@dataclass(frozen=True)
class Data:
    """Models are fitted in units of `norm`. `counts` has the observed entries in each slice.

    In each smooth mode, the solvers fit the coefficients of one of the `bases`.
    """

    observations: Observations
    norm: float
    counts: list[Int[np.ndarray, " levels"]]
    modes: tuple[Mode, ...]
    notices: tuple[str, ...]
    loss: Loss = Squares()
    subtracted: float = 0.0
    deadline: float = math.inf  # By `time.monotonic`.
    bases: Mapping[int, Basis] = field(default_factory=dict)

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

    @property
    def covered(self) -> list[Bool[np.ndarray, " levels"]]:
        """The levels that a fit gives loadings: those with data, and all those of a smooth mode."""
        return [(counts > 0) | (n in self.bases) for n, counts in enumerate(self.counts)]

    @property
    def determined(self) -> list[Bool[np.ndarray, " levels"]]:
        """`covered`, for a part of the data, which may leave a stretch of its curves open."""
        levels = self.covered
        for n, basis in self.bases.items():
            if basis.splines.flaw(basis.observed):
                levels[n] = basis.observed
        return levels

    @property
    def fitted_rows(self) -> list[Bool[np.ndarray, " rows"]]:
        """`covered`, with a smooth mode's coefficients in place of its levels."""
        rows = enumerate(self.covered)
        return [np.ones(self.bases[n].count, bool) if n in self.bases else own for n, own in rows]

    def parameters(self, options: Options) -> int:
        """How many numbers a fit is free to choose."""
        levels = map(np.count_nonzero, self.fitted_rows)
        free = sum(count - 1 for n, count in enumerate(levels) if n not in options.fixed)
        return options.rank * (len(self.views.reads) + int(free))

    def to_solver(self, models: Model) -> Model:
        """A model or a batch, from the user's levels to the solvers' coordinates."""
        return self.on_splines(models)

    def to_user(self, model: Model) -> Model:
        """The inverse of `to_solver`."""
        return self.at_levels(model)

    def on_splines(self, models: Model) -> Model:
        """With the nearest coefficients in place of each smooth mode's loadings."""
        bases, factors = self.bases, enumerate(models.factors)
        return Model(bases[n].coefficients(f) if n in bases else f for n, f in factors)

    def at_levels(self, model: Model) -> Model:
        """With each smooth mode's loadings in place of its coefficients."""
        bases, factors = self.bases, enumerate(model.factors)
        return Model(bases[n].values @ f if n in bases else f for n, f in factors)

    def finding_at_levels(self, finding: Finding) -> Finding:
        """`at_levels`, for a finding's model and its limit."""
        model, limit = self.at_levels(finding.model), finding.limit
        if limit is not None and self.bases:
            shrinkages = self.views.sizes(model) / nonzero(self.views.sizes(finding.model))
            limit = limit_at_levels(limit, self.bases, shrinkages)
        return replace(finding, model=model, limit=limit)

    def smoothed(self, observations: Observations, padded: bool = True) -> Observations:
        """As a function of the coefficients, unless they are that already."""
        is_ready = observations.bases or not self.bases
        return observations if is_ready else Smoothed.of(observations, self.bases, padded)

    def screening_problem(self, options: Options) -> Problem:
        """One that is quicker to sweep, and whose solutions are good starts for the true one."""
        return self.problem(options)

    def problem(self, options: Options) -> Problem:
        observations = self.smoothed(self.observations)
        constraints = FeasibleSet.of(options.constraints, self.views)
        return Problem(
            observations=observations,
            loss=self.loss,
            ridge=np.float64(options.ridge),
            constraints=replace(constraints, metric=observations.metric),
            energy=np.float64(1),
            norm=np.float64(1),
            present=np.concatenate(self.fitted_rows)[:, None],
            deadline=self.deadline,
            fully_observed=not self.has_gaps,
            subtracted=np.float64(self.subtracted),
        )


def bases_for(
    modes: Sequence[Mode], counts: Sequence[np.ndarray], options: Options
) -> dict[int, Basis]:
    bases = {}
    for n, count in (options.smooth or {}).items():
        splines = Splines.along(modes[n], len(counts[n]), count)
        bases[n] = Basis.of(splines, counts[n] > 0, n in options.nonnegative)
    return bases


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
