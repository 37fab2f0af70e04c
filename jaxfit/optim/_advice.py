"""The remedy for leaves that epsilon rules. Each is tried before it is given."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxfit.optim._dimensions.blame import power_of_c
from jaxfit.optim._findings import Leaf, some
from jaxfit.optim._held import Held
from jaxfit.optim._rehearsal import Outcome, Rehearsal, Trainer
from jaxfit.optim._settings import Settings
from jaxfit.optim._units import Units

CURED = 0.02  # No step of any leaf may have a larger share after the remedy.
_UNDERFLOWING = 0.01
_FACTORS = [2.0**k for k in (*range(2, 40, 2), *range(40, 121, 8))]


class Advice(NamedTuple):
    note: str
    settings: dict[str, Any]
    loss_scale: float = 1.0
    outcome: Outcome | None = None  # The run with the remedy.


def by_design(units: Units, names: list[str], whole: bool) -> str:
    """What to say of leaves under SGD and its like, which may be the `whole` of those ruled."""
    subject = "This optimiser's step" if whole else f"The step of {some(names)}"
    note = (
        f"{subject} follows the scale of the loss by design, so a share of 1 need not be a fault."
    )
    rules = ", ".join(f"{name} by {power_of_c(p)}" for name, p in units.exponents.items())
    return f"{note} If you multiply the loss by c, multiply {rules}." if rules else note


class Adviser:
    """`leaves` are all the leaves, and `patients` the names of those to cure.

    The steps of the leaves in `following` follow the scale of the loss by design. Those in
    `held` are cured only once they travel as they do when freed.
    """

    def __init__(
        self,
        rehearsal: Rehearsal,
        settings: Settings,
        train: Trainer,
        leaves: dict[str, Leaf],
        patients: list[str],
        following: list[str],
        held: dict[str, Held],
    ) -> None:
        self._rehearsal, self._settings, self._train = rehearsal, settings, train
        self._columns = [k for k, name in enumerate(leaves) if name in patients]
        self._following = [k for k, name in enumerate(leaves) if name in following]
        self._held = {k: held[name] for k, name in enumerate(leaves) if name in held}
        self._underflows = any(leaves[name].underflow > _UNDERFLOWING for name in patients)
        self._least = max(_clear_of_underflow(leaves[name]) for name in patients)
        self._actual = train(1.0)
        self._before = rehearsal.mean_loss(self._actual.params)

    def advise(self, exponents: Mapping[str, Any]) -> Advice:
        """`exponents` are those of the hyperparameters that bear on the patients' steps."""
        c = self._least_cure()
        if c and exponents and not self._underflows:
            advice = self._lower(exponents, 10.0 ** -math.ceil(math.log10(c)))
            if advice:
                return advice
        advice = self._scale_loss(c) if c else None
        return advice or Advice("No setting or scale of the loss was found that helps.", {})

    def _scale_loss(self, c: float) -> Advice | None:
        outcome = self._train(c)
        if not self._is_cured(outcome) or self._rehearsal.mean_loss(outcome.params) > self._before:
            return None
        reason = "the squared gradients underflow" if self._underflows else "no setting helps"
        note = f"As {reason}, multiply the loss by 2**{math.log2(c):g} ({c:.2g})."
        return Advice(f"{note} {self._effect(outcome)}", {}, c, outcome)

    def _least_cure(self) -> float | None:
        """The smallest factor on the loss that frees every patient.

        The steps that follow the loss are held at their size, or they would wreck the search.
        """
        factors = (c for c in _FACTORS if c >= self._least)
        return next((c for c in factors if self._is_cured(self._train(c, self._following))), None)

    def _is_cured(self, outcome: Outcome) -> bool:
        worst = np.fmax.reduce(outcome.shares[:, self._columns], axis=0)
        is_free = all(held.is_freed(outcome.travel[k]) for k, held in self._held.items())
        return outcome.is_finite and is_free and bool(np.all(worst <= CURED))

    def _lower(self, exponents: Mapping[str, Any], c: float) -> Advice | None:
        """Lower every hyperparameter that has units, then put back those that can stay."""
        values = self._settings.values()
        changes = self._settings.scaled(exponents, c).changes
        changes = {name: _tidy(new) for name, new in changes.items() if np.any(values[name])}
        if not (outcome := self._try(changes)):
            return None
        for name in list(changes):
            fewer = {key: value for key, value in changes.items() if key != name}
            if fewer and (simpler := self._try(fewer)):
                changes, outcome = fewer, simpler
        keywords = self._settings.replace(changes).changed_keywords()
        listed = ", ".join(f"{name}={value}" for name, value in keywords.items())
        return Advice(f"Set {listed}. {self._effect(outcome)}", keywords, 1.0, outcome)

    def _try(self, changes: dict[str, Any]) -> Outcome | None:
        try:
            outcome = Trainer(self._rehearsal, self._settings.replace(changes))(1.0)
        except ValueError:  # optax refuses an epsilon that its dtype would flush to zero.
            return None
        # A clip so low that it always binds also has a share of 0, but it shortens the steps.
        shorter = self._distance(outcome) < self._distance(self._actual) / 2
        return outcome if self._is_cured(outcome) and not shorter else None

    def _distance(self, outcome: Outcome) -> float:
        return sum(float(np.abs(outcome.travel[k]).sum()) for k in self._columns)

    def _effect(self, outcome: Outcome) -> str:
        start, after = map(self._rehearsal.mean_loss, (self._rehearsal.start, outcome.params))
        return (
            f"In {len(outcome.shares)} steps the loss then goes from {start:.3g} to {after:.3g}, "
            f"where now it goes to {self._before:.3g}."
        )


def _clear_of_underflow(leaf: Leaf) -> float:
    """The factor on the loss that lifts a typical squared gradient well above underflow."""
    return 64 * math.sqrt(jnp.finfo(leaf.dtype).tiny) / leaf.gradient if leaf.underflow > 0.5 else 1


def _tidy(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value
