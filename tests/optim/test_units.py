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
from jax.extend.core import Primitive
from jax.interpreters import mlir
from optax.contrib import reduce_on_plateau

from jaxfit import optim
from jaxfit._errors import InputError
from jaxfit.optim import _derive, _trial
from jaxfit.optim._dimensions import graph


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


def accumulated(clip=1.0, eps=1e-8):
    schedule = optax.warmup_cosine_decay_schedule(0.0, 1e-3, 10, 100)
    inner = optax.chain(optax.clip_by_global_norm(clip), optax.adam(schedule, eps=eps))
    return optax.MultiSteps(inner, 4)


def example(factory):
    """One leaf, which is a third as much to compile, unless the case is about the stand-ins."""
    return None if factory in ON_STAND_INS else ONE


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
    "accumulation in float32": (accumulated, {"clip": 1, "eps": 1}),
    "accumulation with the loss as input": (
        with_adam(lambda h, o: optax.MultiSteps(optax.chain(o, reduce_on_plateau(atol=h)), 2)),
        BOTH,
    ),
    "momentum in bfloat16": (rate(optax.adam, mu_dtype=jnp.bfloat16), ADAM),
    "lookahead": (with_adam(lambda h, o: optax.lookahead(o, 5, h)), {"eps": 1}),
    "partition": (
        with_adam(lambda h, o: optax.partition({0: o, 1: optax.sgd(h)}, {"w": 0, "b": 1})),
        {"h": -1, "eps": 1},
    ),
    "the loss as input": (
        with_adam(lambda h, o: optax.chain(o, reduce_on_plateau(atol=h))),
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
    "python choice": (
        lambda eps=1e-8: adam(eps) if eps < 1e-3 else optax.sgd(eps),
        "Python branch",
    ),
    "validation": (validated, "eps is too small"),
}


ONE = {"w": np.ones((4, 3))}
ON_STAND_INS = [RESTORED[name][0] for name in ("adamw", "partition", "lookahead", "eigh")]
ON_STAND_INS += [UNRESTORED["unmasked leaf"][0]]


@pytest.mark.parametrize(("factory", "exponents"), RESTORED.values(), ids=RESTORED)
def test_exponents(factory, exponents):
    found = optim.units(factory, params=example(factory))
    assert (found.verdict, found.exponents) == (
        "restorable" if exponents else "invariant",
        exponents,
    )


@pytest.mark.parametrize(("factory", "cause"), UNRESTORED.values(), ids=UNRESTORED)
def test_what_cannot_be_restored_is_blamed(factory, cause):
    found = optim.units(factory, params=example(factory))
    assert (found.verdict, found.exponents) == ("not_restorable", {})
    assert cause in found.causes[0]


def path(optimiser, c):
    def loss(w, target):
        return c * jnp.sum((jnp.tanh(w) - target) ** 2)

    targets = np.random.default_rng(0).normal(size=(200, 3))
    return jax.jit(lambda w: optim.run(optimiser, loss, w, targets).path)(np.zeros(3))


LINKS = [optax.clip, optax.add_decayed_weights, optax.trace, optax.clip_by_block_rms, optax.scale]
LINKS += [lambda h: optax.scale_by_rms(eps=h), lambda h: optax.scale_by_adam(eps=h)]


@settings(max_examples=4)
@given(st.lists(st.sampled_from(LINKS), min_size=2, max_size=3), st.sampled_from([-20, 20]))
def test_a_coscaled_random_chain_trains_the_same(links, k):
    def chain(rate, h):
        return optax.chain(*(link(x) for link, x in zip(links, h, strict=False)), optax.sgd(rate))

    keywords = {"rate": 0.05, "h": [0.3, 0.2, 0.1]}
    scaled = path(optim.coscale(chain, 2.0**k, params=np.ones(3), **keywords), 2.0**k)
    np.testing.assert_allclose(scaled, path(chain(**keywords), 1.0), rtol=0, atol=1e-12)


def test_coscale_takes_any_c_with_a_schedule_and_a_hyperparameter_named_c():
    schedule = optax.linear_schedule(0.1, 0.01, 100)
    scaled = optim.coscale(lambda c: optax.sgd(c), 1000, params=ONE, c=schedule)
    np.testing.assert_allclose(path(scaled, 1000), path(optax.sgd(schedule), 1), atol=1e-12)


def test_coscale_works_inside_jit_in_float32():
    @jax.jit
    def step(g):
        optimiser = optim.coscale(optax.sgd, 8.0, params=ONE, learning_rate=1.0)
        return optimiser.update(g, optimiser.init(g))[0]

    with jax.enable_x64(False):
        result = step(jnp.array(8.0))
    assert (result, result.dtype) == (-1, jnp.float32)


def test_coscale_names_the_cause():
    with pytest.raises(ValueError, match=r"1e-06.*transform.py:\d+ \(scale_by_yogi\)"):
        optim.coscale(optax.yogi, 2.0, params=ONE, learning_rate=0.1)


@pytest.mark.parametrize("c", [0, -1.0, math.nan, 1e200, "2"])
def test_coscale_refuses_a_bad_scale(c):
    with pytest.raises(InputError, match="^c "):
        optim.coscale(optax.sgd, c, learning_rate=0.1)


def test_a_wrong_derivation_does_not_survive_the_runs(monkeypatch):
    wrong = _derive.Proposal({"eps": 2}, [], [])
    monkeypatch.setattr(_derive.Derivation, "propose", lambda self, keep_guards: wrong)
    assert optim.units(adam, params=ONE, eps=1e-8).verdict == "not_restorable"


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


@pytest.mark.parametrize(
    ("factory", "gaps", "verdict"),
    [
        (accumulated, (3e-7, 0), "restorable"),
        (accumulated, (1e-2, 0), "undecided"),
        (rate(optax.sgd), (3e-7, 0), "undecided"),  # All in float64, it has no such rounding.
        (rate(optax.sgd), (0, 3e-8), "restorable"),
        (rate(optax.sgd), (0, 1e-3), "undecided"),
    ],
)
def test_a_gap_is_held_against_the_optimisers_own_rounding(factory, gaps, verdict, monkeypatch):
    monkeypatch.setattr(_trial, "compare", lambda *_: _trial.Trial(*gaps))
    found = optim.units(factory, params=ONE)
    assert (found.verdict, found.causes, found.difference) == (verdict, (), max(gaps))


def test_the_difference_counts_the_cases_with_extreme_gradients():
    """Only huge gradients on the largest loss reach this threshold."""
    factory = of(lambda g, v, t, h: jnp.sign(g) * (1 + 1e-8 * (abs(g) > 2.0**30)))
    assert optim.units(factory, params=ONE).difference == pytest.approx(1e-8, rel=0.01)


def test_the_range_of_float16_is_no_constant_or_branch():
    factory = rate(optax.sgd, momentum=0.9, accumulator_dtype=jnp.float16)
    with pytest.raises(InputError, match="(?s)^undecided.*float16"):
        optim.coscale(factory, 2.0, params=ONE)


novel = Primitive("novel")  # The identity, by a name that jaxfit has no rule for.
novel.def_abstract_eval(lambda x, **_: x)
mlir.register_lowering(novel, lambda _, x, **__: [x])


def through_a_mutable_array(g, v, t, h):
    cell = jax.new_ref(jnp.zeros_like(g))
    cell[...] = g
    return cell[...]


@pytest.mark.parametrize(
    "step",
    [
        lambda g, v, t, h: jnp.sign(novel.bind(g)),
        lambda g, v, t, h: novel.bind(h * g) + h,  # The contradiction falls elsewhere.
        lambda g, v, t, h: novel.bind(jnp.sign(g)),
        lambda g, v, t, h: novel.bind(g, jaxpr=jax.make_jaxpr(jnp.sign)(g)),  # No plain call.
        through_a_mutable_array,
    ],
)
def test_an_unknown_operation_on_the_gradients_gets_no_verdict(step):
    with pytest.raises(InputError, match=r"No verdict.*`(novel|swap)` at test_units.py"):
        optim.units(of(step), params=ONE)


def test_an_unknown_operation_that_no_gradient_reaches_is_harmless():
    factory = of(lambda g, v, t, h: h * g / novel.bind(1.0 + t))
    assert optim.units(factory, params=ONE).exponents == {"h": -1}


@pytest.mark.parametrize("version", ["0.9.2", "0.99.0", "1.0.0.dev20300101"])
def test_an_unknown_version_of_jax_gets_no_verdict(version, monkeypatch):
    monkeypatch.setattr(jax, "__version__", version)
    with pytest.raises(InputError, match=f"No verdict.*this is JAX {version}"):
        optim.units(optax.sgd, learning_rate=0.1)


def test_a_jaxpr_of_another_form_is_not_blamed_on_the_optimiser(monkeypatch):
    monkeypatch.setattr(graph, "_CALL_BODIES", ("renamed",))
    with pytest.raises(InputError, match="No verdict: jaxfit cannot read"):
        optim.units(optax.sgd, learning_rate=0.1)
