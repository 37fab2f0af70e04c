"""`units` on drawn chains, wrappers and schedules, whose exponents are known by construction."""

import random

import jax
import numpy as np
import optax
import pytest

from jaxfit import optim

PARAMS = {"w": np.ones((2, 3))}
# A link, the power of its input's exponent that its number needs, and that which it hands on.
LINKS = [
    (optax.clip, 1, 1),
    (optax.clip_by_global_norm, 1, 1),
    (optax.clip_by_block_rms, 1, 1),
    (optax.add_decayed_weights, 1, 1),
    (optax.trace, 0, 1),
    (optax.ema, 0, 1),
    (lambda h: optax.scale_by_adam(eps=h), 1, 0),
    (lambda h: optax.scale_by_adamax(eps=h), 1, 0),
    (lambda h: optax.scale_by_rms(eps=h), 2, 0),
    (lambda h: optax.scale_by_lion(b1=h), 0, 0),
]
SCHEDULES = [
    lambda rate: rate,
    lambda rate: optax.warmup_cosine_decay_schedule(0.0, rate, 10, 100),
    lambda rate: optax.exponential_decay(rate, 20, 0.9),
    lambda rate: optax.linear_schedule(rate, rate / 7, 30),
    lambda rate: optax.piecewise_constant_schedule(rate, {15: 0.3}),
]
WRAPPERS = [
    lambda inner: optax.MultiSteps(inner, 3).gradient_transformation(),
    lambda inner: optax.apply_if_finite(inner, 2),
    lambda inner: optax.masked(inner, lambda tree: jax.tree.map(lambda _: True, tree)),
    lambda inner: optax.multi_transform(
        {"all": inner}, lambda tree: jax.tree.map(lambda _: "all", tree)
    ),
    lambda inner: optax.conditionally_mask(inner, lambda step: step % 2 == 0),
    lambda inner: optax.inject_hyperparams(lambda: inner)(),
    optax.flatten,
]


def draw(seed):
    """A factory, its keywords, and the exponent that each of them needs."""
    rng = random.Random(seed)
    links, schedule = rng.choices(LINKS, k=rng.randint(1, 3)), rng.choice(SCHEDULES)
    # The seeds take the wrappers in turn, so that a few of them reach all.
    outer, inner = WRAPPERS[seed % len(WRAPPERS)], rng.choice([*WRAPPERS[1:4], lambda link: link])
    injected = rng.random() < 0.3
    keywords, exponents, carried = {}, {}, 1
    for k, (_, needed, handed_on) in enumerate(links):
        keywords[f"h{k}"] = rng.randint(101, 899) / 1000
        exponents[f"h{k}"], carried = needed * carried, handed_on * carried

    def factory(rate, **numbers):
        first, *rest = (link(numbers[f"h{k}"]) for k, (link, _, _) in enumerate(links))
        sgd = optax.inject_hyperparams(optax.sgd) if injected else optax.sgd
        return outer(optax.chain(inner(first), *rest, sgd(schedule(rate))))

    exponents["rate"] = -carried
    return factory, keywords | {"rate": 0.01}, {k: p for k, p in exponents.items() if p}


@pytest.mark.parametrize("seed", range(7))
def test_a_composition_has_the_exponents_of_its_parts(seed):
    factory, keywords, exponents = draw(seed)
    found = optim.units(factory, params=PARAMS, **keywords)
    assert found.verdict == ("restorable" if exponents else "invariant")
    assert found.exponents == exponents


@pytest.mark.parametrize("seed", range(7, 11))
def test_a_hidden_number_with_units_gets_the_blame(seed):
    factory, keywords, exponents = draw(seed)
    name = next((name for name in exponents if name != "rate"), "h0")
    hidden = keywords.pop(name)
    found = optim.units(lambda **k: factory(**k, **{name: hidden}), params=PARAMS, **keywords)
    assert (found.verdict == "not_restorable") == (name in exponents)
    assert (f"{hidden:g}" in " ".join(found.causes)) == (name in exponents)
