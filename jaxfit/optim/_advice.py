"""The remedy for leaves that epsilon rules. Each is tried before it is given."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxfit.optim._dimensions.blame import power_of_c
from jaxfit.optim._findings import Leaf
from jaxfit.optim._rehearsal import Outcome, Rehearsal
from jaxfit.optim._settings import Settings
from jaxfit.optim._units import Units

CURED = 0.02  # No step of any leaf may have a larger share after the remedy.
_UNDERFLOWING = 0.01
_FACTORS = [2.0**k for k in (*range(2, 40, 2), *range(40, 121, 8))]


class Advice(NamedTuple):
    note: str
    settings: dict[str, Any]
    loss_scale: float = 1.0


class Adviser:
    """`leaves` are all the leaves, and `patients` the names of those to cure."""

    def __init__(
        self,
        rehearsal: Rehearsal,
        settings: Settings,
        train: Callable[[float], Outcome],
        leaves: dict[str, Leaf],
        patients: list[str],
    ) -> None:
        self._rehearsal, self._settings, self._train = rehearsal, settings, train
        self._columns = [k for k, name in enumerate(leaves) if name in patients]
        self._underflows = any(leaves[name].underflow > _UNDERFLOWING for name in patients)
        self._least = max(_clear_of_underflow(leaves[name]) for name in patients)
        self._before = rehearsal.mean_loss(train(1.0).params)

    def advise(self, units: Units) -> Advice:
        if any(p < 0 for p in units.exponents.values()):
            rules = ", ".join(f"{name} by {power_of_c(p)}" for name, p in units.exponents.items())
            return Advice(
                "This optimiser's step follows the scale of the loss by design, so a share of 1 "
                f"need not be a fault. If you multiply the loss by c, multiply {rules}.",
                {},
            )
        c, outcome = self._least_cure()
        if outcome and units.exponents and not self._underflows:
            advice = self._lower(units.exponents, 10.0 ** -math.ceil(math.log10(c)))
            if advice:
                return advice
        if outcome and not self._rehearsal.mean_loss(outcome.params) > self._before:
            reason = "the squared gradients underflow" if self._underflows else "no setting helps"
            note = f"As {reason}, multiply the loss by 2**{math.log2(c):g} ({c:.2g})."
            return Advice(f"{note} {self._effect(outcome)}", {}, c)
        return Advice("No setting or scale of the loss was found that helps.", {})

    def _least_cure(self) -> tuple[float, Outcome | None]:
        """The smallest factor on the loss that frees every patient."""
        for c in _FACTORS:
            if c >= self._least and self._is_cured(outcome := self._train(c)):
                return c, outcome
        return 1.0, None

    def _is_cured(self, outcome: Outcome) -> bool:
        worst = np.fmax.reduce(outcome.shares[:, self._columns], axis=0)
        return outcome.is_finite and bool(np.all(worst <= CURED))

    def _lower(self, exponents: dict[str, float], c: float) -> Advice | None:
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
        return Advice(f"Set {listed}. {self._effect(outcome)}", keywords)

    def _try(self, changes: dict[str, Any]) -> Outcome | None:
        try:
            outcome = self._rehearsal.trainer(self._settings.replace(changes))(1.0)
        except ValueError:  # optax refuses an epsilon that its dtype would flush to zero.
            return None
        return outcome if self._is_cured(outcome) else None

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
