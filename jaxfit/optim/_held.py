"""Stalls that whole runs show and single steps hide.

One step tells nothing if weight decay swamps the gradient inside the optimiser's state, or if
rounding swallows the gradient's part of the step.
"""

from typing import NamedTuple

import numpy as np

from jaxfit.optim._rehearsal import Outcome, Rehearsal
from jaxfit.optim._trees import named_leaves

_HELD = 0.1  # The part of its travel on a larger loss, below which a leaf is held back.


class Held(NamedTuple):
    """A leaf that the gradients move `far` on a larger loss, and only `near` on this one.

    Both are distances from `idle`, the sum of its steps with no gradients.
    """

    idle: np.ndarray
    near: float
    far: float

    @property
    def share(self) -> float:
        """For a step of g / (g + eps), this is eps / (g + eps), as the share of one step is."""
        return 1 - self.near / self.far

    @property
    def is_swamped(self) -> bool:
        """Whether it moves much as it would with no gradients."""
        return self.near < _HELD * float(np.linalg.norm(self.idle))

    def is_freed(self, travel: np.ndarray) -> bool:
        return _distance(travel, self.idle) > self.far / 2


class Reach:
    """How far the gradients move each leaf, here and at best on a larger loss.

    `losses` has the loss that is reached on c times the loss, for each c that mattered.
    """

    def __init__(self, rehearsal: Rehearsal, actual: Outcome, idle: Outcome) -> None:
        self._rehearsal = rehearsal
        self.losses = {
            0.0: rehearsal.mean_loss(idle.params),
            1.0: rehearsal.mean_loss(actual.params),
        }
        self._idle = [np.where(np.isfinite(leaf), leaf, 0) for leaf in idle.travel]
        self._near = self._distances(actual)
        self._far = np.zeros_like(self._near)

    def include(self, c: float, larger: Outcome) -> None:
        """Count this run on c times the loss, unless it goes further only because it diverges."""
        distances = self._distances(larger)
        if np.any(self._near < _HELD * distances):
            self.losses[c] = self._rehearsal.mean_loss(larger.params)
            if self.losses[c] <= self.losses[1]:
                self._far = np.fmax(self._far, distances)

    def held(self) -> dict[str, Held]:
        """The leaves that are held back, by name."""
        each = map(Held, self._idle, self._near.tolist(), self._far.tolist())
        named = zip(named_leaves(self._rehearsal.start), each, strict=True)
        return {name: leaf for name, leaf in named if leaf.near < _HELD * leaf.far}

    def _distances(self, outcome: Outcome) -> np.ndarray:
        return np.array(list(map(_distance, outcome.travel, self._idle)))


def _distance(travel: np.ndarray, idle: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(travel.astype(complex) - idle))
