"""A loop that uses optax's wrappers, state utilities and checkpoints runs as it does unwatched."""

import pickle

import flax.serialization
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint
import pytest

from jaxfit import optim
from jaxfit.optim._jax_version import quick_compilation

# Flax's LayerNorm has a "scale", and so has the state of reduce_on_plateau.
PARAMS = {"scale": np.array([1.0, 2.0]), "w": np.array([0.5, -1.0])}
ADAM = optax.adam(0.1)
PLATEAU = optax.contrib.reduce_on_plateau(patience=1, rtol=0.9)
STEPS = 4


def loss(params):
    return jnp.sum(params["scale"] ** 4) + 1e-12 * jnp.sum(params["w"] ** 2)


def jit(function):
    # Unoptimised, XLA cannot fuse the arithmetic of the two loops differently.
    options = quick_compilation() | {"xla_backend_optimization_level": 0}
    return jax.jit(function, compiler_options=options)


def stepper(optimiser, *extras):
    """A user's training step. A `factor` of NaN spoils the gradient."""

    @jit
    def step(params, state, factor=1.0):
        point = getattr(params, "fast", params)
        if "value_fn" in extras:
            value, grad = optax.value_and_grad_from_state(loss)(point, state=state)
        else:
            value, grad = jax.value_and_grad(loss, allow_int=True)(point)
        grad["w"] *= factor
        offered = {"value": value, "grad": grad, "value_fn": loss}
        updates, state = optimiser.update(grad, state, params, **{k: offered[k] for k in extras})
        return optax.apply_updates(params, updates), state

    return step


def train(optimiser, params, *extras, factors=(1.0,) * STEPS):
    step, state = stepper(optimiser, *extras), jit(optimiser.init)(params)
    for factor in factors:
        params, state = step(params, state, factor)
    return params, state


def assert_same(tree, other):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-14), tree, other)


def assert_ruled(state, *names):
    """Epsilon rules "w", whose gradient is about 1e-12, and not "scale"."""
    found = optim.shares(state)
    for name in names or found:
        assert found[name] == pytest.approx(float("'w'" in name), abs=0.01)


def injected(clip=1e3):
    def chain(learning_rate, clip, eps):
        return optax.chain(optax.clip_by_global_norm(clip), optax.adam(learning_rate, eps=eps))

    return optax.inject_hyperparams(chain)(0.1, clip, 1e-8)


WRAPPERS = {
    "MultiSteps": lambda inner: optax.MultiSteps(inner, 2),
    "inject_hyperparams": lambda inner: optax.inject_hyperparams(
        lambda h: optax.chain(optax.clip(h), inner)
    )(1e3),
    "masked": lambda inner: optax.masked(inner, {"scale": False, "w": True}),
    "multi_transform": lambda inner: optax.multi_transform(
        {0: inner, 1: inner}, {"scale": 0, "w": 1}
    ),
    "apply_if_finite": lambda inner: optax.apply_if_finite(inner, 3),
    "lookahead": lambda inner: optax.lookahead(inner, 3, 0.5),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_inside_or_outside_the_monitor_changes_no_step(name):
    wrap = WRAPPERS[name]
    params = optax.LookaheadParams(PARAMS, PARAMS) if name == "lookahead" else PARAMS
    factors = [1.0, np.nan if name == "apply_if_finite" else 1.0, 1.0, 1.0]
    plain, plain_state = train(wrap(ADAM), params, factors=factors)
    for watched in (wrap(optim.monitor(ADAM, every=2)), optim.monitor(wrap(ADAM), every=2)):
        moved, state = train(watched, params, factors=factors)
        assert_same(moved, plain)
        assert_ruled(state, next(name for name in optim.shares(state) if "'w'" in name))
    assert_same(state.inner, plain_state)


def test_lbfgs_finds_its_value_and_gradient_in_the_state():
    extras = ("value", "grad", "value_fn")
    backtracking = optax.scale_by_backtracking_linesearch(5, store_grad=True)
    lbfgs = optax.lbfgs(memory_size=2, linesearch=backtracking)
    plain, watched = (train(o, PARAMS, *extras) for o in (lbfgs, optim.monitor(lbfgs, every=1)))
    assert_same((watched[0], watched[1].inner), plain)
    assert loss(plain[0]) < loss(PARAMS) / 10


def test_accumulation_keeps_its_extra_arguments_and_its_methods():
    inner = optax.MultiSteps(optax.chain(optax.sgd(1e-3), PLATEAU), 2)
    watched = optim.monitor(inner)
    (plain, plain_state), (moved, state) = (train(o, PARAMS, "value") for o in (inner, watched))
    assert_same(moved, plain)
    assert optax.tree.get(plain_state.inner_opt_state, "scale") < 1
    assert_same(
        *([v for _, v in optax.tree.get_all_with_path(s, "scale")] for s in (state, plain_state))
    )
    assert watched.has_updated(state) and state.gradient_step == 2


def test_an_integer_leaf_is_left_alone():
    labels = {"scale": "train", "w": "train", "seen": "freeze"}
    count = optax.stateless(lambda g, params: jax.tree.map(jnp.ones_like, params))
    inner = optax.multi_transform({"train": ADAM, "freeze": count}, labels)
    params = PARAMS | {"seen": np.array(0)}
    moved, state = train(optim.monitor(inner), params)
    assert_same(moved, train(inner, params)[0])
    assert moved["seen"] == STEPS and np.isnan(optim.shares(state)["['seen']"])
    assert_ruled(state, "['scale']", "['w']")


@pytest.fixture(scope="module")
def loops():
    """The optimiser, step and state after two steps: unwatched, then watched."""

    def begin(optimiser):
        step = stepper(optimiser)
        return optimiser, step, step(*step(PARAMS, jit(optimiser.init)(PARAMS)))[1]

    return begin(injected()), begin(optim.monitor(injected(), every=1))


def assign(state, **numbers):
    state = jax.tree.map(lambda leaf: leaf, state)  # A copy, as the fixture is shared.
    state.hyperparams.update(numbers)
    return state


def replace(state, **numbers):
    return state._replace(hyperparams=state.hyperparams | numbers)


@pytest.mark.parametrize("setter", [optax.tree.set, assign, replace])
@pytest.mark.parametrize(("name", "value", "share"), [("learning_rate", 1.0, 1), ("eps", 1e-20, 0)])
def test_a_number_set_in_the_state_is_the_one_that_is_measured(loops, setter, name, value, share):
    (_, plain_step, plain), (_, step, state) = loops
    plain, state = (setter(s, **{name: np.array(value)}) for s in (plain, state))
    moved, state = step(PARAMS, state)
    assert_same(moved, plain_step(PARAMS, plain)[0])
    assert optax.tree.get(state, name) == value
    np.testing.assert_allclose(list(optim.shares(state).values()), [0, share], atol=0.01)


def test_code_that_goes_through_inner_still_works(loops):
    _, step, state = loops[1]
    state = state._replace(inner=replace(state.inner, learning_rate=np.array(1.0)))
    assert_ruled(step(PARAMS, state)[1])


def test_moments_that_are_reset_leave_the_share_true(loops):
    _, step, state = loops[1]
    zeros = jax.tree.map(np.zeros_like, PARAMS)
    assert_ruled(step(PARAMS, optax.tree.set(state, mu=zeros, nu=zeros))[1])


def test_a_decay_that_may_be_switched_on_later_needs_the_second_state():
    inner = optax.inject_hyperparams(
        lambda decay: optax.chain(optax.add_decayed_weights(decay), optax.trace(0.9))
    )(0.0)
    assert optim.monitor(inner).init(np.ones(1)).shadow is not None


def test_tree_map_params_visits_the_optimisers_own_leaves(loops):
    (plain, _, plain_state), (watched, _, state) = loops
    specs = {"scale": "by rows", "w": "by columns"}

    def layout(optimiser, state):
        return optax.tree_map_params(
            optimiser, lambda _, spec: spec, state, specs, transform_non_params=lambda _: "whole"
        )

    found = layout(watched, state)
    assert found.inner == layout(plain, plain_state)
    assert jax.tree.structure(found) == jax.tree.structure(state)
    assert set(jax.tree.leaves(found._replace(inner=None))) == {"whole"}
    # A monitor that has made no state yet maps one too.
    doubled = optax.tree_map_params(optim.monitor(injected()), lambda leaf: 2 * leaf, state)
    assert_same(doubled.inner, optax.tree_map_params(plain, lambda leaf: 2 * leaf, plain_state))
    assert_same(doubled._replace(inner=None), state._replace(inner=None))


def by_flax(state, blank, _):
    return flax.serialization.from_bytes(blank, flax.serialization.to_bytes(state))


def by_orbax(state, blank, folder):
    with orbax.checkpoint.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder, state)
        checkpointer.wait_until_finished()
        return checkpointer.restore(folder, blank)


def by_pickle(state, *_):
    return pickle.loads(pickle.dumps(state))


@pytest.mark.parametrize("through", [by_flax, by_orbax, by_pickle])
def test_training_resumes_from_a_checkpoint(loops, through, tmp_path):
    _, step, state = loops[1]
    restored = through(state, optim.monitor(injected(), every=1).init(PARAMS), tmp_path / "a")
    assert_same(step(PARAMS, restored), step(PARAMS, state))
    assert_ruled(restored)
    for k, inner in enumerate([ADAM, optax.sgd(0.1)]):  # With exponents, and with no state at all.
        state = optim.monitor(inner).init(PARAMS)
        assert_same(through(state, state, tmp_path / str(k)), state)


def test_the_state_holds_no_nan_and_has_one_form_inside_jit_and_out():
    watched = optax.inject_hyperparams(lambda b1: optim.monitor(optax.adam(0.1, b1)))(0.9)
    with jax.debug_nans(True):
        state = watched.init(PARAMS)
    assert jax.tree.structure(jax.eval_shape(watched.init, PARAMS)) == jax.tree.structure(state)


def test_a_derivative_through_training_is_unchanged():
    def slope(wrap):
        def last_loss(rate):
            optimiser = wrap(optax.chain(optax.clip(1e3), optax.sgd(rate, momentum=0.9)))
            return loss(optim.run(optimiser, lambda p, _: loss(p), PARAMS, np.arange(3)).params)

        return float(jit(jax.grad(last_loss))(1e-3))

    assert slope(optim.monitor) == pytest.approx(slope(lambda optimiser: optimiser), rel=1e-12)


def test_the_shares_can_be_read_from_an_optimiser_of_flax_nnx():
    # NNX uses private names of JAX, so it can lag behind the newest version.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Model(nnx.Module):
        def __init__(self):
            self.w = nnx.Param(jnp.asarray(PARAMS["w"]))

    @nnx.jit
    def step(model, optimiser):
        optimiser.update(model, nnx.grad(lambda m: 1e-12 * m.w[...].sum())(model))

    model = Model()
    optimiser = nnx.Optimizer(model, optim.monitor(ADAM), wrt=nnx.Param)
    step(model, optimiser)
    (share,) = optim.shares(optimiser.opt_state).values()
    assert share == pytest.approx(1, abs=0.01)


def test_a_state_that_forms_at_the_first_step_is_measured():
    def update(g, total, params=None):
        total = g * g + (0 if total is None else total)
        return -g / jnp.sqrt(total + 1e-8), total

    watched = optim.monitor(optax.GradientTransformation(lambda _: None, update), every=1)
    result = optim.run(watched, lambda w, _: 1e-9 * w, np.array(1.0), np.arange(3))
    assert optim.shares(result.state)["params"] == pytest.approx(1, abs=0.01)
