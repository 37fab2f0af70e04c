"""What a fit was asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxfit.cp._problem._constraints import Constraints
from jaxfit.cp._problem._losses import LOSSES, Loss, as_loss

# What a loaded result has in place of a user's own loss.
UNSAVED_LOSS = "function"


@dataclass(frozen=True)
class Options:
    """The arguments of a fit, with modes as indices. `fixed` lists the modes that were given."""

    rank: int
    starts: int
    seed: int = 0
    ridge: float = 0.0
    bound: float | None = None
    nonnegative: tuple[int, ...] = ()
    orthogonal: int | None = None
    fixed: tuple[int, ...] = ()
    loss: str | Callable[[Any, Any], Any] = "squares"
    noise: np.ndarray | None = field(default=None, compare=False, repr=False)
    delta: float | None = None
    time_limit: float | None = None
    samples: int | None = None
    # The number of splines in each smooth mode.
    smooth: dict[int, int] | None = field(default=None, hash=False)

    @property
    def loss_name(self) -> str:
        return self.loss if isinstance(self.loss, str) else UNSAVED_LOSS

    @property
    def loss_kind(self) -> type[Loss]:
        """What is known of the loss without its settings, or a function that was not saved."""
        return LOSSES.get(self.loss_name, Loss)

    @property
    def loss_function(self) -> Loss:
        return as_loss(self.loss, self.delta)

    @property
    def constraints(self) -> Constraints:
        return Constraints(
            nonnegative=self.nonnegative,
            orthogonal=self.orthogonal,
            fixed=self.fixed,
            bound=None if self.bound is None else np.float64(self.bound),
        )
