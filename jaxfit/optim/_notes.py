"""The sentences under an audit's table that say what is wrong, apart from the remedy."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxfit.optim._findings import Leaf, some
from jaxfit.optim._rehearsal import LONGEST_WAIT, Gradient, Outcome
from jaxfit.optim._settings import Settings
from jaxfit.optim._trees import is_float_array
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
    optimiser = settings.build()
    wide = jax.tree.map(lambda p: p.astype(jnp.promote_types(p.dtype, jnp.float32)), params)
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
