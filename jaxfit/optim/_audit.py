"""The audit of an optimiser on the user's own loss, parameters and batches."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxfit.optim import _headway, _notes
from jaxfit.optim._advice import Advice, Adviser, by_design
from jaxfit.optim._derive import Derivation
from jaxfit.optim._findings import RULED, UNCHANGED, Audit, Leaf
from jaxfit.optim._held import Held, Reach
from jaxfit.optim._jax_version import Unreadable
from jaxfit.optim._rehearsal import Gradient, Outcome, Rehearsal, Trainer
from jaxfit.optim._settings import Factory, Settings, checked
from jaxfit.optim._trees import named_leaves
from jaxfit.optim._units import Units, analyse

# Powers of two, so that rounding alone changes nothing.
_SCALES = 2.0 ** np.r_[-40:-12:4, -12:12:2, 12:41:4]
_ACCUMULATED_STEPS = 3  # To rehearse, where the usual number of batches gives none.


def audit(
    factory: Factory,
    loss: Callable[..., Any],
    params: Any,
    /,
    batches: Iterable[Any] | None = None,
    *,
    has_aux: bool = False,
    **hyperparameters: Any,
) -> Audit:
    """Rehearse training at many scales of the loss, and say where epsilon sets the step.

    `factory(**hyperparameters)` makes the optimiser, as for `units`. `params` is any pytree,
    Equinox and Flax NNX models included, and stays as it is.

    Each run takes a step on `loss(params, batch)` for each of the first 100 `batches`, or without
    them 20 steps on `loss(params)`, in the dtypes of `params`. It takes more if the optimiser
    accumulates for longer than that. With `has_aux`, the loss returns `(loss, aux)`.

    >>> import jax.numpy as jnp, optax
    >>> found = audit(optax.adam, lambda w: 1e-10 * jnp.sum(w**2), jnp.ones(3), learning_rate=0.01)
    >>> found.ruled, found.settings
    (('params',), {'eps': 1e-12})
    """
    settings = checked(factory, hyperparameters)
    rehearsal = Rehearsal(loss, params, batches, has_aux)
    (units, derivation), train = _analyse(settings, rehearsal.start), Trainer(rehearsal, settings)
    actual, needed = train(1.0), None
    if actual.is_idle and (needed := train.batches_for_a_step()):
        rehearsal.extend(_ACCUMULATED_STEPS * needed)
        actual = train(1.0)
    gradients = rehearsal.gradients(rehearsal.start, actual.params)
    drifts, reach = _at_every_scale(rehearsal, train, actual)
    suspects = reach.held()
    leaves = _leaves(rehearsal.start, actual, gradients, drifts[:, 1:])
    signals = [name for name, g in gradients.items() if g.size and not g.is_noise]
    held = _held(suspects, leaves, signals)
    leaves |= {name: leaves[name]._replace(share=leaf.share) for name, leaf in held.items()}
    ruled = [name for name in signals if leaves[name].share > RULED]
    underflowing = [name for name in signals if leaves[name].underflow > 0.5]

    # An optimiser may treat its leaves differently, so each leaf is asked for its own exponents.
    is_waiting = actual.is_idle and needed and not held
    flagged = [] if is_waiting else list(dict.fromkeys(ruled + underflowing))
    asked = _exponents_by_leaf(units, derivation, list(leaves), flagged)
    following = [name for name in flagged if asked[name] is None]
    patients = [name for name in flagged if asked[name] is not None]
    advice = Advice("", {})
    if patients:
        exponents = {key: p for name in patients for key, p in asked[name].items() if p > 0}
        # Beside leaves that follow the loss, a patient may owe its longer travel to theirs.
        goals = {k: v for k, v in (held if following else suspects).items() if k in patients}
        adviser = Adviser(rehearsal, settings, train, leaves, patients, following, goals)
        advice = adviser.advise(exponents)

    faults = list(_notes.on_hyperparameters(settings, rehearsal.start))
    hazards = [] if faults else list(_notes.on_decay(settings, rehearsal))
    if not actual.is_finite:
        remedy = "" if faults else " Lower the learning rate, or use a wider dtype."
        faults.insert(0, f"Training reached NaN or infinity.{remedy}")
    elif actual.is_idle and not patients and not held:
        faults.append(_notes.on_no_step(len(rehearsal.arguments), needed))
    lost = list(_notes.on_lost_steps(advice.outcome or actual, leaves, signals))
    if not patients and not faults:
        is_clear = not (flagged or lost or hazards)
        advice = _headway.judge(rehearsal, reach.losses, is_clear, has_cause=bool(lost))
    notes = [
        *_notes.on_gradients(gradients, ruled, underflowing),
        *_notes.on_optimiser(units, settings, leaves),
        by_design(units, following, whole=not patients) if following else "",
        advice.note,
        *faults,
        *lost,
        *hazards,
    ]
    return Audit(
        units=units,
        leaves=leaves,
        ruled=tuple(ruled),
        settings=advice.settings,
        loss_scale=advice.loss_scale,
        unchanged=_unchanged(drifts[:, 0]),
        scales=_SCALES.copy(),
        drift=drifts[:, 0],
        notes=tuple(filter(None, notes)),
    )


def _analyse(settings: Settings, params: Any) -> tuple[Units, Derivation | None]:
    """The rehearsal needs no jaxpr, so it goes ahead where the units cannot be read."""
    try:
        return analyse(settings, params)
    except Unreadable as error:
        return Units("undecided", {}, (), math.nan, (str(error),)), None


def _exponents_by_leaf(
    units: Units, derivation: Derivation | None, leaves: list[str], names: list[str]
) -> dict[str, Any]:
    """The exponents that bear on each named leaf, or None if it follows the loss by design."""
    adaptive = units.verdict == "restorable" and min(units.exponents.values()) > 0
    if adaptive or derivation is None:
        return dict.fromkeys(names, units.exponents)
    return {name: derivation.of_leaf(leaves.index(name)) for name in names}


def _at_every_scale(
    rehearsal: Rehearsal, train: Trainer, actual: Outcome
) -> tuple[np.ndarray, Reach]:
    """The drifts by scale, and how far the larger losses move each leaf."""
    drifts, reach = [], Reach(rehearsal, actual, train(0.0))
    for c in _SCALES:
        outcome = train(c)  # One at a time, as each is twice the size of the model.
        drifts.append(_drifts(actual, outcome))
        if c > 1:
            reach.include(c, outcome)
    return np.array(drifts), reach


def _held(
    suspects: dict[str, Held], leaves: dict[str, Leaf], signals: list[str]
) -> dict[str, Held]:
    """The suspects whose single steps show nothing wrong, but for those that have an excuse.

    Beside a ruled leaf, one that responds to its gradient may only be waiting for that one to move.
    """
    unruled = [name for name in signals if not leaves[name].share > RULED]
    any_ruled = unruled != signals
    return {
        name: suspect
        for name, suspect in suspects.items()
        if name in unruled
        and (not any_ruled or suspect.is_swamped or math.isnan(leaves[name].share))
    }


def _drifts(actual: Outcome, scaled: Outcome) -> np.ndarray:
    """The relative change in the summed steps: of all leaves together, then of each."""
    pairs = [(a.astype(complex), b) for a, b in zip(actual.travel, scaled.travel, strict=True)]
    with np.errstate(all="ignore"):
        norms = np.array([[np.linalg.norm(b - a), np.linalg.norm(a)] for a, b in pairs])
        changes, sizes = np.vstack([np.linalg.norm(norms, axis=0), norms]).T
        # Two runs that took no step say nothing of each other.
        return np.where(changes == 0, np.nan if actual.is_idle else 0, changes / sizes)


def _unchanged(drift: np.ndarray) -> tuple[float, float]:
    """The unbroken range of scales around 1 in which the drift is small."""
    changed = _SCALES[~(drift <= UNCHANGED) & (_SCALES != 1)]
    below, above = changed[changed < 1].max(initial=0), changed[changed > 1].min(initial=np.inf)
    inside = _SCALES[(below < _SCALES) & (above > _SCALES)]
    return float(inside[0]), float(inside[-1])


def _leaves(
    params: Any, actual: Outcome, gradients: dict[str, Gradient], drifts: np.ndarray
) -> dict[str, Leaf]:
    shares = np.ma.median(np.ma.masked_invalid(actual.shares), axis=0).filled(np.nan)
    columns = zip(named_leaves(params).items(), gradients.values(), shares, drifts.T, strict=True)
    return {
        name: Leaf(str(array.dtype), float(share), g.size, g.underflow, _unchanged(drift))
        for (name, array), g, share, drift in columns
    }
