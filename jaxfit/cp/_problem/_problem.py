"""One minimisation: the observations, the loss, the penalty and the constraints."""

import math
import time
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._arrays import Array, Scalar, namespace, pytree
from jaxfit.cp._problem._constraints import FeasibleSet
from jaxfit.cp._problem._kernel import Kernel
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._losses._deviance import unscaled
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._objective import penalty, value_of
from jaxfit.cp._problem._observations import Costs, LossObservations, Observations
from jaxfit.cp._problem._views import Views
from jaxfit.cp._tolerances import EXACT, ROUNDINGS


@pytree
class Problem:
    """What a `Solver` and a stopping rule are given. `value` and `project` are all that they need.

    Attributes:
        ridge: The weight of the penalty.
        energy: The weighted sum of the squares of the data.
        norm: The norm of the data, which the sizes of terms are measured against.
    """

    observations: Observations
    loss: Loss
    ridge: Scalar
    constraints: FeasibleSet
    energy: Scalar
    norm: Scalar
    # For each level of each mode, whether it was observed at all.
    present: Bool[Array, "rows 1"]
    # Whether every entry in those levels was.
    fully_observed: bool = False
    # How much was subtracted from the loss to make its least value zero. Its rounding remains.
    subtracted: Scalar | float = 0.0
    # When the work must end, by `time.monotonic`, and the value that a run must beat to matter.
    deadline: float = math.inf
    cutoff: float = math.inf

    def value(self, model: Model) -> Scalar:
        """The objective, which `jax.grad` can differentiate."""
        return _value(self.observations, self.loss, self.ridge, model)

    def penalty(self, model: Model) -> Scalar:
        """The ridge's part of the objective."""
        return penalty(self.observations.metric.measured(model), self.ridge)

    def project(self, model: Model) -> Model:
        """A nearby model that satisfies the constraints, given that fixed factors are unchanged."""
        return self.constraints.project(model)

    @property
    def views(self) -> Views:
        return self.constraints.views

    def sizes(self, model: Model) -> Float[Array, "*batch rank"]:
        """The norm of each term. Unlike `Model.sizes`, it also holds for coupled views."""
        return self.views.sizes(model)

    @property
    def is_squares(self) -> bool:
        return self.loss.least_squares

    @property
    def takes_whole_steps(self) -> bool:
        """Whether a sweep needs no line search, and so ends within the constraints."""
        return self.is_squares or self.loss.has_majorant

    @property
    def costs(self) -> Costs:
        return self.observations.costs(self.loss)

    @property
    def entries(self) -> LossObservations:
        """The observations, for a step that only another loss than squares can reach."""
        assert isinstance(self.observations, LossObservations)
        return self.observations

    @property
    def is_multiplicative(self) -> bool:
        """Whether the model is a mean of counts, which a sweep updates by ratios."""
        return unscaled(self.loss).nonnegative

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def rounding(self, model: Model, value: Scalar) -> Scalar:
        """About how much of `value` is rounding error. It grows as the terms cancel."""
        return self._rounding(self.sizes(model).sum() / self.norm, value)

    @property
    def resolution(self) -> float:
        """The least error that can be told from zero: about 1e-7 where sums are subtracted."""
        return max(EXACT, math.sqrt(self._rounding(1.0, np.float64(0))))

    def _rounding(self, total_size: Scalar | float, value: Scalar) -> Scalar:
        xp, each = namespace(value), ROUNDINGS * np.finfo(value.dtype).eps
        entry = each * (total_size + 1) * xp.sqrt(self.energy)
        of_model = entry * (xp.sqrt(xp.abs(value)) + entry)
        if self.observations.by_difference:
            of_model += entry * entry / each
        return of_model if self.is_squares else of_model + each * (xp.abs(value) + self.subtracted)

    def likeness(self, one: Model, others: Model) -> np.ndarray:
        """How alike NumPy models are, whatever the symmetries of the objective."""
        return self.views.likeness(*map(self.observations.standardised, (one, others)))

    def bounded(self, bound: float) -> "Problem":
        return replace(self, constraints=replace(self.constraints, bound=np.float64(bound)))

    def specialised(self, codes: tuple[int, ...]) -> "Problem":
        """Inside `jit`, with the kinds of constraint known again, so that only those compile."""
        return replace(self, constraints=replace(self.constraints, codes=np.array(codes)))

    def unhurried(self) -> "Problem":
        """For a minimisation whose value means nothing unless it runs to its end."""
        return replace(self, deadline=math.inf, cutoff=math.inf)

    def unpenalised(self) -> "Problem":
        return replace(self, ridge=np.float64(0))


_value = Kernel(value_of)
