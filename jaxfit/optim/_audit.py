"""The audit of an optimiser on the user's own loss, parameters and batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxfit.optim._advice import Advice, Adviser
from jaxfit.optim._findings import RULED, UNCHANGED, Audit, Leaf
from jaxfit.optim._rehearsal import Gradient, Outcome, Rehearsal
from jaxfit.optim._run import named_leaves
from jaxfit.optim._settings import Factory, Settings, checked
from jaxfit.optim._units import Units, analyse

# Powers of two, so that rounding alone changes nothing.
_SCALES = 2.0 ** np.r_[-40:-12:4, -12:12:2, 12:41:4]


def audit(
    factory: Factory,
    loss: Callable[..., Any],
    params: Any,
    /,
    batches: Iterable[Any] | None = None,
    **hyperparameters: Any,
) -> Audit:
    """Rehearse training at many scales of the loss, and say where epsilon sets the step.

    `factory(**hyperparameters)` makes the optimiser, as for `units`. `params` is any pytree,
    Equinox models included, and stays as it is. Each run takes a step on `loss(params, batch)`
    for each of the first 100 `batches`, or without them 20 steps on `loss(params)`, in the
    dtypes of `params`.

    >>> import optax
    >>> found = audit(optax.adam, lambda w: 1e-10 * jnp.sum(w**2), jnp.ones(3), learning_rate=0.01)
    >>> found.ruled, found.settings
    (('params',), {'eps': 1e-12})
    """
    settings, rehearsal = checked(factory, hyperparameters), Rehearsal(loss, params, batches)
    units, train = analyse(settings, rehearsal.start), rehearsal.trainer(settings)
    actual = train(1.0)
    gradients = rehearsal.gradients(rehearsal.start, actual.params)
    drifts = np.array([_drifts(actual, train(c)) for c in _SCALES])
    leaves = _leaves(rehearsal.start, actual, gradients, drifts[:, 1:])
    signals = [name for name, g in gradients.items() if g.size and not g.is_noise]
    ruled = [name for name in signals if leaves[name].share > RULED]
    lost = [name for name in signals if leaves[name].underflow > 0.5]
    advice = Advice("Epsilon rules no leaf: there is nothing to set.", {})
    if ruled or lost:
        advice = Adviser(rehearsal, settings, train, leaves, ruled + lost).advise(units)
    elif not actual.is_finite or np.isnan(actual.shares).all():
        advice = Advice("The run took no usable step, so nothing can be said of epsilon.", {})
    return Audit(
        units=units,
        leaves=leaves,
        ruled=tuple(ruled),
        settings=advice.settings,
        loss_scale=advice.loss_scale,
        unchanged=_unchanged(drifts[:, 0]),
        scales=_SCALES.copy(),
        drift=drifts[:, 0],
        notes=(
            *_run_notes(actual, gradients, ruled, lost),
            *_optimiser_notes(units, settings, leaves),
            advice.note,
        ),
    )


def _drifts(actual: Outcome, scaled: Outcome) -> np.ndarray:
    """The relative change in the summed steps: of all leaves together, then of each."""
    pairs = [(a.astype(complex), b) for a, b in zip(actual.travel, scaled.travel, strict=True)]
    with np.errstate(all="ignore"):
        norms = np.array([[np.linalg.norm(b - a), np.linalg.norm(a)] for a, b in pairs])
        changes, sizes = np.vstack([np.linalg.norm(norms, axis=0), norms]).T
        return np.where(changes == 0, 0, changes / sizes)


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


def _run_notes(
    actual: Outcome, gradients: dict[str, Gradient], ruled: list[str], lost: list[str]
) -> Iterator[str]:
    if not actual.is_finite:
        yield "Training reached NaN or infinity. Lower the learning rate, or use a wider dtype."
    if ruled:
        yield f"* A constant, not the data, sets part of the step of {_some(ruled)}."
    if lost:
        yield f"Most squared gradients underflow in {_some(lost)}: a smaller epsilon is no cure."
    if noise := [name for name, gradient in gradients.items() if gradient.is_noise]:
        yield f"The gradient of {_some(noise)} is only rounding error, which epsilon rightly damps."


def _optimiser_notes(units: Units, settings: Settings, leaves: dict[str, Leaf]) -> Iterator[str]:
    if units.causes:
        yield f"The optimiser is not restorable. {units.causes[0]}"
    narrowest = max(
        (jnp.finfo(leaf.dtype) for leaf in leaves.values()), key=lambda f: float(f.tiny)
    )
    for name, value in settings.values().items():
        if isinstance(value, float) and 0 < value < float(narrowest.tiny):
            yield f"{name}={value:g} underflows in {narrowest.dtype}. Use a wider dtype."


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
