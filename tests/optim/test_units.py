import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from jaxfit import optim
from jaxfit._errors import InputError
from jaxfit.optim import _derive


def leafwise(step, initial=0.0):
    """A hand-written optimiser from step(gradient, mean square, count)."""

    def init(params):
        return 0, optax.tree.full_like(params, initial)

    def update(grads, state, params=None):
        squares = jax.tree.map(lambda v, g: 0.9 * v + 0.1 * g * g, state[1], grads)
        steps = jax.tree.map(lambda g, v: -0.01 * step(g, v, state[0]), grads, squares)
        return steps, (state[0] + 1, squares)

    return optax.GradientTransformation(init, update)


def of(step):
    """A factory whose one hyperparameter h is the last argument of step(g, v, t, h)."""
    return lambda h=0.1: leafwise(lambda g, v, t: step(g, v, t, h))


def adam(eps):
    return optax.adam(0.01, eps=eps)


def with_adam(build):
    return lambda h=0.5, eps=1e-8: build(h, adam(eps))


@jax.custom_jvp
def soft_sign(g, h):
    return g / (abs(g) + h)


soft_sign.defjvp(lambda primals, tangents: (soft_sign(*primals), tangents[0]))


def whiten(g, v, t, h):
    g2 = g.reshape(len(g), -1)
    values, vectors = jnp.linalg.eigh(g2 @ g2.T + h * jnp.eye(len(g)))
    return (vectors * values[None] ** -0.5 @ vectors.T @ g2).reshape(g.shape)


def newton(g, v, t, h):
    g2 = g.reshape(len(g), -1)
    return jnp.linalg.solve(g2 @ g2.T / h + h * jnp.eye(len(g)), g2).reshape(g.shape)


def lazy_state(eps=1e-8):
    def update(grads, total, params=None):
        total = jax.tree.map(lambda g, s: g * g + s, grads, total or optax.tree.zeros_like(grads))
        return jax.tree.map(lambda g, s: -g / jnp.sqrt(s + eps), grads, total), total

    return optax.GradientTransformation(lambda _: None, update)


def partly_adaptive(power=0.25, rate=1.0, eps=1e-8):
    return leafwise(lambda g, v, t: rate * g / (v**power + eps))


def validated(eps=1e-8):
    if eps < 1e-10:
        raise ValueError("eps is too small")
    return adam(eps)


def rate(factory, **more):
    return functools.partial(factory, learning_rate=0.01, **more)


ADAM, BOTH = {"eps": 1, "eps_root": 2}, {"h": 1, "eps": 1}
RESTORED = {
    "adamw": (rate(optax.adamw), ADAM),
    "adagrad": (rate(optax.adagrad), {"eps": 2, "initial_accumulator_value": 2}),
    "rmsprop": (rate(optax.rmsprop), {"eps": 2, "initial_scale": 2}),
    "rmsprop outside": (rate(optax.rmsprop, eps_in_sqrt=False), {"eps": 1, "initial_scale": 2}),
    "adadelta": (rate(optax.adadelta), {"eps": 2, "learning_rate": -1, "weight_decay": 1}),
    "lion": (rate(optax.lion), {}),
    "sign_sgd": (rate(optax.sign_sgd), {}),
    "no epsilon": (rate(optim.adagrad), {}),
    "clip before": (with_adam(lambda h, o: optax.chain(optax.clip_by_global_norm(h), o)), BOTH),
    "decay before": (with_adam(lambda h, o: optax.chain(optax.add_decayed_weights(h), o)), BOTH),
    "clip after": (with_adam(lambda h, o: optax.chain(o, optax.clip(h))), {"eps": 1}),
    "accumulation": (with_adam(lambda h, o: optax.MultiSteps(o, 3)), {"eps": 1}),
    "lookahead": (with_adam(lambda h, o: optax.lookahead(o, 5, h)), {"eps": 1}),
    "partition": (
        with_adam(lambda h, o: optax.partition({0: o, 1: optax.sgd(h)}, {"w": 0, "b": 1})),
        {"h": -1, "eps": 1},
    ),
    "the loss as input": (
        with_adam(lambda h, o: optax.chain(o, optax.contrib.reduce_on_plateau(atol=h))),
        BOTH,
    ),
    "a schedule": (
        functools.partial(optax.sgd, learning_rate=optax.cosine_decay_schedule(0.1, 50)),
        {"learning_rate": -1},
    ),
    "a schedule's ratio": (
        lambda a=0.1, b=0.003, n=9: optax.sgd(optax.warmup_cosine_decay_schedule(0, a, n, 99, b)),
        {"a": -1, "b": -1},
    ),
    "a schedule's tiny start": (
        lambda a=1e-9, b=0.1: optax.sgd(optax.linear_schedule(a, b, 50)),
        {"a": -1, "b": -1},
    ),
    "one cycle": (lambda a=1: optax.sgd(optax.cosine_onecycle_schedule(99, a)), {"a": -1}),
    "injected": (optax.inject_hyperparams(partly_adaptive), {"rate": -0.5, "eps": 0.5}),
    "python arithmetic": (
        lambda a=1e-16, b=3e-17: adam(math.sqrt(a) + math.sqrt(b)),
        {"a": 2, "b": 2},
    ),
    "python branch at zero": (
        lambda h=0: optax.chain(optax.add_decayed_weights(h), adam(1e-8)) if h else optax.scale(0),
        {},
    ),
    "a tuple": (lambda e=(1e-8, 1e-9): optax.adam(0.1, 0.9, 0.9, *e), {"e[0]": 1, "e[1]": 2}),
    "arrays": (rate(optax.adam, eps=jnp.float32(1e-8), eps_root=np.float32(1e-9)), ADAM),
    "a state that starts as None": (lazy_state, {"eps": 2}),
    "late cond": (
        of(lambda g, v, t, h: lax.cond(t < 5000, lambda: jnp.sign(g), lambda: h * g)),
        {"h": -1},
    ),
    "while": (
        of(lambda g, v, t, h: lax.while_loop(lambda x: abs(x).max() > h, lambda x: x / 2, g) / h),
        {"h": 1},
    ),
    "custom_jvp": (of(lambda g, v, t, h: jax.checkpoint(soft_sign)(g, h)), {"h": 1}),
    "tanh": (of(lambda g, v, t, h: jnp.tanh(g / h)), {"h": 1}),
    "logarithms": (of(lambda g, v, t, h: g * jnp.exp(-jnp.log(v + h) / 2)), {"h": 2}),
    "statistics": (of(lambda g, v, t, h: (g - jnp.median(g)) / (g.std() + h)), {"h": 1}),
    "eigh": (of(whiten), {"h": 2}),
    "solve": (of(newton), {"h": 1}),
    "harmless guard": (of(lambda g, v, t, h: g / jnp.sqrt(v + (v == 0))), {}),
    "guard that binds": (
        rate(optax.lars),
        {"learning_rate": -1, "weight_decay": 1, "trust_coefficient": 1, "eps": 1},
    ),
}
UNRESTORED = {
    "yogi": (rate(optax.yogi), "constant 1e-06"),
    "radam": (rate(optax.radam), "A branch"),
    "hidden epsilon": (lambda **keywords: optax.adam(0.1, **keywords), "constant 1e-08"),
    "distant clip": (with_adam(lambda h, o: optax.chain(optax.clip(1e15), o)), "1e+15"),
    "hidden start": (lambda h=1e-8: leafwise(lambda g, v, t: g / (v + h) ** 0.5, 3e-7), "3e-07"),
    "unmasked leaf": (
        with_adam(lambda h, o: optax.masked(o, {"w": True, "b": False})),
        "The step",
    ),
    "one very late step": (
        of(lambda g, v, t, h: jnp.where(t == 77_777, g, jnp.sign(g))),
        "A branch",
    ),
    "late guard": (
        of(lambda g, v, t, h: jnp.sign(jnp.where(t < 5000, g, g - jnp.where(g > 0, g / 2, -1)))),
        "A guard",
    ),
    "guard on a distant threshold": (
        of(lambda g, v, t, h: h * jnp.where(abs(g) * h > 1e12, 1.0, g)),
        "constant 1",
    ),
    "one epsilon, two units": (lambda e=1e-8: optax.adam(0.1, eps=e, eps_root=e), "made from e"),
    "a sum of two units": (
        lambda a=1e-3, e=1e-8: optax.adam(0.1, eps=a + e, eps_root=e),
        "a and e",
    ),
    "tanh": (of(lambda g, v, t, h: h * jnp.tanh(g)), "`tanh`"),
    "python floor": (lambda eps=1e-8: adam(max(eps, 1e-12)), "Python branch"),
    "validation": (validated, "eps is too small"),
}


@pytest.mark.parametrize(("factory", "exponents"), RESTORED.values(), ids=RESTORED)
def test_exponents(factory, exponents):
    found = optim.units(factory)
    assert (found.verdict, found.exponents) == (
        "restorable" if exponents else "invariant",
        exponents,
    )


@pytest.mark.parametrize(("factory", "cause"), UNRESTORED.values(), ids=UNRESTORED)
def test_what_cannot_be_restored_is_blamed(factory, cause):
    found = optim.units(factory)
    assert (found.verdict, found.exponents) == ("not_restorable", {})
    assert cause in found.causes[0]


def path(optimiser, c):
    def loss(w, target):
        return c * jnp.sum((jnp.tanh(w) - target) ** 2)

    targets = np.random.default_rng(0).normal(size=(200, 3))
    return optim.run(optimiser, loss, jnp.zeros(3), targets).path


LINKS = [optax.clip, optax.add_decayed_weights, optax.trace, optax.clip_by_block_rms, optax.scale]
LINKS += [lambda h: optax.scale_by_rms(eps=h), lambda h: optax.scale_by_adam(eps=h)]


@settings(max_examples=4)
@given(st.lists(st.sampled_from(LINKS), min_size=2, max_size=3), st.sampled_from([-20, 20]))
def test_a_coscaled_random_chain_trains_the_same(links, k):
    def chain(rate, h):
        return optax.chain(*(link(x) for link, x in zip(links, h, strict=False)), optax.sgd(rate))

    keywords = {"rate": 0.05, "h": [0.3, 0.2, 0.1]}
    scaled = path(optim.coscale(chain, 2.0**k, **keywords), 2.0**k)
    np.testing.assert_allclose(scaled, path(chain(**keywords), 1.0), rtol=0, atol=1e-12)


def test_coscale_takes_any_c_with_a_schedule_and_a_hyperparameter_named_c():
    schedule = optax.linear_schedule(0.1, 0.01, 100)
    scaled = optim.coscale(lambda c: optax.sgd(c), 1000, c=schedule)
    np.testing.assert_allclose(path(scaled, 1000), path(optax.sgd(schedule), 1), atol=1e-12)


def test_coscale_works_inside_jit_in_float32():
    @jax.jit
    def step(g):
        optimiser = optim.coscale(optax.sgd, 8.0, learning_rate=1.0)
        return optimiser.update(g, optimiser.init(g))[0]

    with jax.enable_x64(False):
        result = step(jnp.array(8.0))
    assert (result, result.dtype) == (-1, jnp.float32)


def test_coscale_names_the_cause():
    with pytest.raises(ValueError, match=r"1e-06.*transform.py:\d+ \(scale_by_yogi\)"):
        optim.coscale(optax.yogi, 2.0, learning_rate=0.1)


@pytest.mark.parametrize("c", [0, -1.0, math.nan, 1e200, "2"])
def test_coscale_refuses_a_bad_scale(c):
    with pytest.raises(InputError, match="^c "):
        optim.coscale(optax.sgd, c, learning_rate=0.1)


def test_a_wrong_derivation_does_not_survive_the_runs(monkeypatch):
    wrong = _derive.Proposal({"eps": 2}, [], [])
    monkeypatch.setattr(_derive.Derivation, "propose", lambda self, keep_guards: wrong)
    assert optim.units(adam, eps=1e-8).verdict == "not_restorable"


def test_the_users_parameters_reach_an_optimiser_that_goes_by_name():
    def by_name(h=0.1):
        def labels(params):
            return {name: name == "head" for name in params}

        return optax.partition({True: optax.sgd(h), False: optax.sign_sgd(0.1)}, labels)

    assert "No effect was seen from h" in str(optim.units(by_name))
    params = {"head": jnp.ones(2), "body": jnp.ones((9, 9))}
    assert optim.units(by_name, params=params).exponents == {"h": -1}


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (optax.adam(0.1), "Pass the function"),
        (optax.adam, "learning_rate"),
        (lambda: 3, "must return"),
        (of(lambda g, v, t, h: g if g.sum() > 0 else -g), "must work under jax.jit"),
        (of(lambda g, v, t, h: jax.pure_callback(np.sign, g, g)), "pure_callback"),
        (of(lambda g, v, t, h: g * math.nan), "NaN"),
    ],
)
def test_what_cannot_be_judged_gets_a_reason_and_no_verdict(factory, message):
    with pytest.raises(InputError, match=message):
        optim.units(factory)
