import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import optim
from jaxfit._errors import InputError


def shares_under(optimiser, gradients, steps=3):
    """The shares after some steps with constant gradients."""

    def loss(params, _):
        return optax.tree.vdot(params, gradients)

    @jax.jit
    def train():
        return optim.run(optimiser, loss, optax.tree.ones_like(gradients), np.arange(steps)).state

    return optim.shares(train())


@jax.jit
def adamw_share(g):
    return shares_under(optim.monitor(optax.adamw(0.1, weight_decay=0.1)), g)["params"]


@given(st.floats(-14, 0))
def test_the_share_is_epsilon_over_the_denominator_even_with_weight_decay(exponent):
    g = 10.0**exponent
    assert adamw_share(jnp.array([g, 0.0])) == pytest.approx(1e-8 / (g + 1e-8), abs=0.005)


@pytest.mark.parametrize("optimiser", [optax.adamw(0.1), optax.polyak_sgd()])
def test_no_step_changes(optimiser):
    def path(optimiser):
        def loss(w, target):
            return jnp.sum((jnp.sin(w) - target) ** 2)

        targets = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)
        train = jax.jit(
            lambda w: optim.run(optimiser, loss, w, targets).path,
            # Or XLA may fuse multiplications and additions differently in the two programs.
            compiler_options={"xla_backend_optimization_level": 0},
        )
        return train(jnp.zeros(5, jnp.float32))

    np.testing.assert_array_equal(path(optim.monitor(optimiser, every=4)), path(optimiser))


def test_each_leaf_has_its_own_share_through_accumulation_and_momentum():
    inner = optax.MultiSteps(optax.rmsprop(0.1, momentum=0.9), 4)
    gradients = {"dead": jnp.zeros(2), "large": jnp.ones(2), "small": jnp.full(2, 1e-9)}
    found = shares_under(optax.chain(optim.monitor(inner, every=4)), gradients, steps=12)
    np.testing.assert_allclose(list(found.values()), [np.nan, 0, 1], atol=1e-3)


def test_it_measures_once_in_every_few_steps_and_compiles_once():
    watched, traces, seen = optim.monitor(optax.adam(0.1, b1=0, b2=0), every=3), [], []

    @jax.jit
    def step(g, state):
        traces.append(g)
        return watched.update(g, state)[1]

    state = watched.init(np.ones(1))
    for g in (1.0, 1e-12, 1e-12, 1e-12):
        state = step(np.array([g]), state)
        seen.append(round(float(optim.shares(state)["params"])))
    assert (seen, len(traces)) == ([0, 0, 0, 1], 1)


def test_a_second_state_is_kept_only_where_a_constant_shapes_the_first():
    assert optim.monitor(optax.adam(0.1)).init(jnp.ones(2)).shadow is None
    # After three unit gradients the step is 1 / sqrt(3 + 3): the initial value has half a share.
    found = shares_under(optim.monitor(optax.adagrad(0.1, 3.0), every=1), jnp.ones(2))
    assert found["params"] == pytest.approx(0.5, abs=0.01)


def test_the_sample_of_a_large_leaf_reaches_any_column():
    g = jnp.zeros((256, 256)).at[:, 3].set(1e-12)
    assert shares_under(optim.monitor(optax.adam(0.1)), g)["params"] == pytest.approx(1, abs=0.01)


def test_misuse_is_named():
    with pytest.raises(InputError, match="not its factory"):
        optim.monitor(optax.adam)
    with pytest.raises(InputError, match="every"):
        optim.monitor(optax.adam(0.1), every=0)
    with pytest.raises(InputError, match="0 monitors"):
        optim.shares(optax.adam(0.1).init(jnp.ones(1)))
