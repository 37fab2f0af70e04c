"""Hold the audit's word against direct runs, for every optimiser in optax; exit 1 if it is false.

Each optimiser descends a bowl at its natural scale and at 1e-12 of it, which plants a stall, with
and without weight decay, in float32 and bfloat16. The direct runs use nothing of jaxfit's.
"""

import argparse
import collections
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.optimisers.table import arguments, optimisers
from jaxfit import InputError, optim

STEPS, REHEARSED = 2000, 20
STALLED = 0.9  # A direct run that never brings the loss below this part of its start.
DECAY, SCALES, DTYPES = 0.01, (1.0, 1e-12), ("float32", "bfloat16")


class Case(NamedTuple):
    factory: Callable[..., Any]
    keywords: dict[str, Any]
    dtype: str
    scale: float

    @property
    def start(self) -> Any:
        entries = jnp.linspace(-1, 1, 9).astype(self.dtype)
        params: Any = {"w": entries[:6].reshape(3, 2), "b": entries[6:]}
        is_paired = "fast_optimizer" in self.keywords
        return optax.LookaheadParams(params, params) if is_paired else params


class Finding(NamedTuple):
    """What the audit `said`, and the least part of the loss `left` by direct runs."""

    said: str
    left: float
    left_with_advice: float | None

    @property
    def fault(self) -> str | None:
        if self.said == "all clear" and self.left > STALLED:
            return "FALSE ALL-CLEAR"
        if self.left_with_advice is not None and self.left_with_advice > STALLED:
            return "ADVICE STALLS"
        return None


def bowl(params: Any, scale: Any) -> jax.Array:
    entries = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params)])
    return scale * jnp.sum((entries.astype(jnp.float32) - 3) ** 2)


def least_left(case: Case) -> float:
    """Train directly. Returns the least loss on the way, as a part of the first."""
    optimiser = optax.with_extra_args_support(case.factory(**case.keywords))

    def loss(params: Any) -> jax.Array:
        return bowl(params, np.float32(case.scale))

    @jax.jit
    def step(params: Any, state: Any) -> Any:
        value, grad = jax.value_and_grad(loss)(getattr(params, "fast", params))
        extras = {"value": value, "grad": grad, "value_fn": loss}
        updates, state = optimiser.update(grad, state, params, **extras)
        return optax.apply_updates(params, updates), state, value

    params, state, values = case.start, optimiser.init(case.start), []
    for _ in range(STEPS):
        params, state, value = step(params, state)
        values.append(float(value))
    return float(np.nanmin(values) / values[0])


def examine(case: Case) -> Finding:
    batches = np.full((REHEARSED, 1), case.scale, np.float32)
    found = optim.audit(
        case.factory, lambda p, scale: bowl(p, scale[0]), case.start, batches, **case.keywords
    )
    if found.settings or found.loss_scale != 1:
        keywords, scale = case.keywords | found.settings, case.scale * found.loss_scale
        advised = case._replace(keywords=keywords, scale=scale)
        return Finding("advice", least_left(case), least_left(advised))
    phrases = {"nothing to set": "all clear", "cannot name": "unnamed stall"}
    said = next((word for phrase, word in phrases.items() if phrase in str(found)), "other notes")
    return Finding(said, least_left(case), None)


def with_decay(factory: Callable[..., Any], decay: float) -> tuple[Callable[..., Any], Any]:
    """By the optimiser's own keyword, or else added to the gradient as PyTorch's Adam does."""
    keywords, signature = arguments(factory), inspect.signature(factory)
    if "weight_decay" in signature.parameters:
        return factory, keywords | {"weight_decay": decay}
    if not decay:
        return factory, keywords
    if wrapped := next((name for name in keywords if name.endswith("optimizer")), None):
        inner = optax.chain(optax.add_decayed_weights(decay), keywords[wrapped])
        return factory, keywords | {wrapped: inner}

    def coupled(weight_decay: float, **others: Any) -> optax.GradientTransformation:
        return optax.chain(optax.add_decayed_weights(weight_decay), factory(**others))

    defaults = {k: p.default for k, p in signature.parameters.items() if type(p.default) is float}
    return coupled, defaults | keywords | {"weight_decay": decay}


def cases(name: str) -> Iterator[tuple[str, Case]]:
    for decay, dtype, scale in itertools.product((0.0, DECAY), DTYPES, SCALES):
        label = f"{name:<30} decay {decay:<4} {dtype:<8} scale {scale:<5}"
        yield label, Case(*with_decay(optimisers()[name], decay), dtype, scale)


def main(argv: list[str] | None = None) -> int:
    names = list(optimisers())
    parser = argparse.ArgumentParser(prog="python -m checks.stalls", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="OPTIMISER")
    tally, faults = collections.Counter(), 0
    for name in parser.parse_args(argv).only:
        for label, case in cases(name):
            try:
                finding = examine(case)
            except InputError as error:
                tally["refused"] += 1
                print(f"{label} refused: {str(error)[:80]}", flush=True)
                continue
            said, left, advised = finding
            tally[f"{'stalls' if left > STALLED else 'trains'}, {said}"] += 1
            faults += bool(finding.fault)
            then = "" if advised is None else f", then {advised:.2g}"
            print(f"{label} {said}: {left:.2g} left{then} {finding.fault or ''}", flush=True)
        jax.clear_caches()
    for outcome, count in sorted(tally.items()):
        print(f"{count:>4} {outcome}")
    print(f"{faults} of {tally.total()} audits are false")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
