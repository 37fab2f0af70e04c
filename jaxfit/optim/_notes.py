"""The sentences under an audit's table that say what is wrong, apart from the remedy."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import optax

from jaxfit.optim._decay import undecaying_dtypes
from jaxfit.optim._findings import Leaf, some
from jaxfit.optim._rehearsal import LONGEST_WAIT, Gradient, Outcome, Rehearsal
from jaxfit.optim._settings import Settings
from jaxfit.optim._trees import is_float_array, widened
from jaxfit.optim._units import Units


def on_gradients(
    gradients: dict[str, Gradient], ruled: list[str], underflowing: list[str]
) -> Iterator[str]:
    if ruled:
        yield f"* A constant, not the data, sets part of the step of {some(ruled)}."
    if underflowing:
        yield (
            f"Most squared gradients underflow in {some(underflowing)}: "
            "a smaller epsilon is no cure."
        )
    if noise := [name for name, gradient in gradients.items() if gradient.is_noise]:
        yield f"The gradient of {some(noise)} is only rounding error, which epsilon rightly damps."


def on_optimiser(units: Units, settings: Settings, leaves: dict[str, Leaf]) -> Iterator[str]:
    if units.causes:
        yield f"The optimiser is not restorable. {units.causes[0]}"
    if units.verdict == "undecided":
        yield from units.notes
    narrowest = max(
        (jnp.finfo(leaf.dtype) for leaf in leaves.values()), key=lambda f: float(f.tiny)
    )
    for name, value in settings.values().items():
        if isinstance(value, float) and 0 < value < float(narrowest.tiny):
            yield f"{name}={value:g} underflows in {narrowest.dtype}. Use a wider dtype."


def on_hyperparameters(settings: Settings, params: Any) -> Iterator[str]:
    """Those that the state holds in so coarse a dtype that they become 0 or 1."""
    optimiser, wide = settings.build(), widened(params)
    held, meant = (
        optax.tree.get_all_with_path(optimiser.init(p), "hyperparams") for p in (params, wide)
    )
    given = settings.values()
    for (_, coarse), (_, fine) in zip(held, meant, strict=True):
        for name, value in coarse.items():
            if not is_float_array(value) or value.ndim or float(value) not in (0, 1):
                continue
            # If hyperparam_dtype itself is coarse, only the keyword shows what was meant.
            true = given.get(name) if fine[name].dtype == value.dtype else float(fine[name])
            if isinstance(true, float) and true != float(value) and value.dtype.itemsize < 4:
                yield (
                    f"{name}={true:.6g} rounds to {float(value):g} in {value.dtype}. "
                    "Set hyperparam_dtype=jnp.float32 in optax.inject_hyperparams."
                )


def on_decay(settings: Settings, rehearsal: Rehearsal) -> Iterator[str]:
    """The harm comes long after a rehearsal's end, so it is sought in a trial of its own."""
    for dtype in undecaying_dtypes(settings.build(), rehearsal.start, len(rehearsal.arguments)):
        least_change = float(jnp.finfo(dtype).eps) / 2
        rates = [
            f"{name}={value:g}"
            for name, value in settings.values().items()
            if isinstance(value, float) and 0 < 1 - value < least_change
        ]
        yield (
            f"{' and '.join(rates) or 'The optimiser'} cannot decay a moment in {dtype}, where so "
            "small a change rounds away. It never forgets large gradients, so the steps shrink "
            "when the gradients do. Keep the parameters in float32, or use a decay rate of "
            f"{1 - 2 * least_change:.2g} or less."
        )


def on_lost_steps(outcome: Outcome, leaves: dict[str, Leaf], signals: list[str]) -> Iterator[str]:
    """Steps below half a parameter's last digit leave it where it was."""
    parts = dict(zip(leaves, outcome.lost, strict=True))
    if lost := [name for name in signals if parts[name] > 0.5]:
        dtypes = " and ".join(sorted({leaves[name].dtype for name in lost}))
        yield (
            f"The steps of {some(lost)} are lost to rounding: most are too small to change a "
            f"number in {dtypes}. Keep the parameters in a wider dtype, or take larger steps."
        )


def on_no_step(given: int, needed: int | None) -> str:
    if needed:
        return f"No step was taken in {given} batches: give {needed} batches or more."
    return (
        f"No step was taken, even in {LONGEST_WAIT} batches, so nothing can be said of epsilon. "
        "Check that the gradients and the learning rate are not zero."
    )
