"""The verdict on every optimiser that optax exports, each checked by training."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.markdown import table
from jaxfit import optim

Factory = Callable[..., Any]
STEPS, SCALES, TOLERANCE = 200, (2.0**-20, 2.0**20), 1e-12
# For arguments without a usable default. Wrappers get an invariant optimiser to wrap, so that
# their verdict is their own.
_ARGUMENTS: dict[str, Any] = {
    "learning_rate": 0.01,
    "key": 0,
    "freeze_mask": {"w": False, "b": True},
    "l2_norm_clip": 1.0,
    "noise_multiplier": 0.1,
    "sync_period": 5,
    "slow_step_size": 0.5,
}
_INNER = optax.sign_sgd(0.01)


class Row(NamedTuple):
    """`gap` is the largest difference in a parameter between training runs, if there were any."""

    name: str
    verdict: str
    detail: str
    gap: float | None = None


def optimisers() -> dict[str, Factory]:
    """The exported functions that take a learning rate or an optimiser, and return an optimiser."""
    exported = {name: value for name, value in vars(optax).items() if not name.startswith("_")}
    exported |= {f"contrib.{name}": value for name, value in vars(optax.contrib).items()}
    chosen = {name: value for name, value in exported.items() if _is_optimiser(name, value)}
    return dict(sorted(chosen.items(), key=lambda item: ("." in item[0], item[0])))


def _is_optimiser(name: str, value: Any) -> bool:
    if not inspect.isfunction(value) or "scale_by_" in name:
        return False
    signature = inspect.signature(value)
    steers = any(p.endswith(("learning_rate", "optimizer")) for p in signature.parameters)
    return steers and "GradientTransformation" in str(signature.return_annotation)


def arguments(factory: Factory) -> dict[str, Any]:
    given = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        if name.endswith("optimizer") and parameter.default is parameter.empty:
            given[name] = _INNER
        elif name in _ARGUMENTS and parameter.default in (parameter.empty, None):
            given[name] = _ARGUMENTS[name]
    return given


def judge(name: str, factory: Factory) -> Row:
    given = arguments(factory)
    try:
        found = optim.units(factory, **given)
    except ValueError as error:
        return Row(name, "cannot be run", str(error))
    if found.verdict == "not_restorable":
        return Row(name, found.verdict, found.causes[0])
    if found.verdict == "undecided":
        return Row(name, found.verdict, found.notes[0])
    detail = ", ".join(f"`{key}` {power:.3g}" for key, power in found.exponents.items())
    return Row(name, found.verdict, detail, training_gap(factory, given, found.exponents))


def training_gap(
    factory: Factory, given: dict[str, Any], exponents: dict[str, float]
) -> float | None:
    """Train a small network at each scale, with nothing shared between the runs.

    None if the optimiser needs more than `optim.run` gives it, such as per-example gradients.
    """
    values = {k: p.default for k, p in inspect.signature(factory).parameters.items()} | given

    def path(c: float) -> np.ndarray:
        scaled = {name: values[name] * c**power for name, power in exponents.items()}
        return _train(factory(**given | scaled), c, paired="fast_optimizer" in given)

    try:
        original = path(1.0)
    except (TypeError, ValueError):
        return None
    return float(np.max([np.abs(path(c) - original) for c in SCALES]))


def _train(optimiser: Any, c: float, paired: bool) -> np.ndarray:
    random = np.random.default_rng(0)
    x, start = random.normal(size=(STEPS, 8, 4)), random.normal(size=(4, 3)) / 2
    params: Any = {"w": start, "b": np.zeros(3)}
    params = optax.LookaheadParams(params, params) if paired else params

    def loss(p: Any, x: jax.Array) -> jax.Array:
        return c * jnp.mean((jnp.tanh(x @ p["w"] + p["b"][None]) - jnp.sin(x[:, :3])) ** 2)

    path = jax.jit(lambda p, x: optim.run(optimiser, loss, p, x).path)(params, x)
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(path)])


def markdown(rows: Iterable[Row]) -> str:
    cells = [
        [f"`{row.name}`", row.verdict, row.detail, "" if row.gap is None else f"{row.gap:.0e}"]
        for row in rows
    ]
    text = table(["Optimiser", "Verdict", "Exponents, or the cause", "Training gap"], cells)
    return text.replace("0e+00", "0")
