"""Which hyperparameters carry the units of the loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import optax

from jaxfit._errors import InputError, finite_number
from jaxfit._table import Table
from jaxfit.optim import _probe, _trial
from jaxfit.optim._derive import Derivation, Proposal
from jaxfit.optim._dimensions.blame import power_of_c
from jaxfit.optim._settings import Factory, Settings, brief, checked, is_number

_MEANINGS = {
    "invariant": "the steps do not depend on the scale of the loss",
    "restorable": "on c times the loss, multiplying these restores the steps",
    "not_restorable": "on c times the loss, no scaling of the hyperparameters restores the steps",
    "undecided": "there is no evidence for a verdict",
}


@dataclass(frozen=True)
class Units:
    """How an optimiser responds when the loss is multiplied by c.

    `exponents` maps each hyperparameter that must change to its power of c, and is empty unless
    the verdict is "restorable". `causes` names the constant or branch behind "not_restorable".
    "undecided" means that there is none, yet the runs differ by more than rounding.
    `difference` is the largest relative difference between steps in any case of the confirming
    runs, and `notes` holds what else the reader should know.
    """

    verdict: Literal["invariant", "restorable", "not_restorable", "undecided"]
    exponents: dict[str, float]
    causes: tuple[str, ...]
    difference: float
    notes: tuple[str, ...]

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {_MEANINGS[self.verdict]}."]
        if self.exponents:
            rows = [[name, power_of_c(p)] for name, p in self.exponents.items()]
            lines += ["", str(Table(["hyperparameter", "multiply by"], rows)), ""]
        return "\n".join([*lines, *(f"- {cause}" for cause in self.causes), *self.notes])


def units(factory: Factory, /, *, params: Any = None, **hyperparameters: Any) -> Units:
    """Find the power of c that each hyperparameter needs when the loss is multiplied by c.

    `factory(**hyperparameters)` makes the optimiser, and its defaults count as hyperparameters
    too. The exponents come from dimensional analysis of `init` and `update`, and stand only if
    runs at c = 2**-20 and 2**20 confirm them. Pass `params` if the optimiser treats parameters
    by name or needs a certain structure; only their shapes are used.

    >>> units(optax.adam, learning_rate=1e-3).exponents
    {'eps': 1, 'eps_root': 2}
    """
    return analyse(checked(factory, hyperparameters), params)[0]


def coscale(
    factory: Factory, c: float, /, *, params: Any = None, **hyperparameters: Any
) -> optax.GradientTransformation:
    """The optimiser that takes, on c times the loss, the steps that the original takes on it.

    The other arguments are those of `units`. Raises ValueError, naming the cause, if no scaling
    of the hyperparameters does that. The steps are equal to the last bit only if c is a power
    of two.

    >>> optimiser = coscale(optax.sgd, 4.0, learning_rate=1.0)
    >>> float(optimiser.update(4.0 * 3.0, optimiser.init(0.0))[0])
    -3.0
    """
    c = finite_number("c", np.asarray(c).item() if is_number(c) and np.ndim(c) == 0 else c)
    if not 1e-100 <= c <= 1e100:
        raise InputError(f"c = {c:g} would overflow or underflow. Keep it within 1e-100 to 1e100.")
    settings, nearest = checked(factory, hyperparameters), 2.0 ** round(math.log2(c))
    low, high = _trial.SCALES
    found, _ = analyse(settings, params, (min(low, nearest), max(high, nearest)))
    if found.verdict not in ("invariant", "restorable"):
        raise InputError(str(found))
    return factory(**hyperparameters | settings.scaled(found.exponents, c).changed_keywords())


def analyse(
    settings: Settings, params: Any, scales: Sequence[float] = _trial.SCALES
) -> tuple[Units, Derivation]:
    """The verdict, and the equations behind it."""
    with _probe.laboratory():
        probe = _probe.find(settings, params)
        derivation = Derivation(probe, settings)
        return _judge(probe, settings, derivation, scales), derivation


def _judge(
    probe: _probe.Probe, settings: Settings, derivation: Derivation, scales: Sequence[float]
) -> Units:
    """The runs can confirm a scaling. Only a named constant or branch can rule all of them out."""
    strict, bits = derivation.propose(keep_guards=True), 8 * derivation.coarsest.itemsize
    trial, refusal = _confirm(probe, settings, strict, scales)
    if strict.conflicts:
        return _unrestored(strict.conflicts, trial, bits, scales)
    # A small constant that fails to scale can hide within the allowance for rounding.
    branches = (
        [] if trial.agrees(64) else derivation.python_branches(strict.exponents, scales, True)
    )
    if trial.agrees(bits) and not branches:
        return _restored(derivation, strict, trial.difference, scales)
    loose = derivation.propose(keep_guards=False)
    if loose.exponents != strict.exponents:
        second, _ = _confirm(probe, settings, loose, scales)
        if second.agrees(bits) and not derivation.python_branches(loose.exponents, scales, False):
            return _restored(derivation, loose, second.difference, scales)
    if causes := refusal or branches or strict.guards:
        return _unrestored(causes, trial, bits, scales)
    return _undecided(strict, trial, derivation.coarsest, scales)


def _confirm(
    probe: _probe.Probe, settings: Settings, proposal: Proposal, scales: Sequence[float]
) -> tuple[_trial.Trial, list[str]]:
    """The difference between the runs, and the error if a scaled optimiser did not run."""
    try:
        return _trial.compare(probe, settings, proposal.exponents, scales), []
    except InputError:
        raise
    except Exception as error:
        try:
            _trial.compare(probe, settings, {}, scales[:1])
        except Exception:
            raise InputError(f"The optimiser cannot be run ({brief(error)}).") from error
        refusal = f"The optimiser refuses the scaled hyperparameters ({brief(error)})."
        return _trial.Trial(math.inf, math.inf), [refusal]


def _restored(
    derivation: Derivation, proposal: Proposal, difference: float, scales: Sequence[float]
) -> Units:
    notes = [f"Confirmed: {_runs(scales)} differ from the original by {difference:.1e}."]
    if unused := derivation.unused():
        notes.append(
            f"No effect was seen from {', '.join(unused)}. If the optimiser treats parameters "
            "by name or shape, pass yours as params=."
        )
    if not proposal.exponents:
        return Units("invariant", {}, (), difference, tuple(notes))
    exponents = derivation.with_zeros(proposal.exponents)
    plain = {name: int(p) if p.denominator == 1 else float(p) for name, p in exponents.items()}
    return Units("restorable", plain, (), difference, tuple(notes))


def _unrestored(
    causes: list[str], trial: _trial.Trial, bits: int, scales: Sequence[float]
) -> Units:
    seen = f"At best, {_runs(scales)} differ from the original by {trial.difference:.1e}."
    if trial.agrees(bits):
        seen = f"This did not show in {_runs(scales)}: it needs other gradients or a longer run."
    remedy = "A constant can be scaled once it is a keyword of the function that you pass."
    notes = (seen, remedy) if any("constant" in cause for cause in causes[:3]) else (seen,)
    return Units("not_restorable", {}, tuple(causes[:3]), trial.difference, notes)


def _undecided(
    proposal: Proposal, trial: _trial.Trial, coarsest: Any, scales: Sequence[float]
) -> Units:
    needs = ", ".join(f"{name} times {power_of_c(p)}" for name, p in proposal.exponents.items())
    seen = (
        f"The units agree ({needs or 'nothing need change'}), and no constant or branch is "
        f"against them, but {_runs(scales)} differ from the original by {trial.difference:.1e}."
    )
    hint = f"Part of the optimiser works in {coarsest}, which may overflow or underflow there."
    return Units("undecided", {}, (), trial.difference, (seen, hint))


def _runs(scales: Sequence[float]) -> str:
    return f"{_trial.STEPS} steps at c = " + " and ".join(f"2^{math.log2(c):g}" for c in scales)
