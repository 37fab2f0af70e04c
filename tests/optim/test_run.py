import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxfit import optim
from jaxfit._errors import InputError


def distance(w, _):
    return jnp.sum((w - 2) ** 2)


def test_it_matches_a_python_loop_on_an_equinox_model():
    model = eqx.filter_jit(lambda: eqx.nn.MLP(2, "scalar", 3, 1, key=jax.random.key(0)))()
    optimiser, batches = optax.adam(0.1), np.random.default_rng(0).normal(size=(4, 2))

    def loss(model, x):
        return (model(x) - 1) ** 2

    @eqx.filter_jit
    def step(model, state, x):
        updates, state = optimiser.update(eqx.filter_grad(loss)(model, x), state)
        return eqx.apply_updates(model, updates), state

    result = optim.run(optimiser, loss, model, batches)
    state = jax.jit(optimiser.init)(eqx.filter(model, eqx.is_array))
    for x in batches:
        model, state = step(model, state, x)
    assert eqx.tree_equal(result.params, model, rtol=1e-12)
    assert result.path.layers[0].weight.shape == (5, 3, 2)


def test_a_line_search_gets_the_loss():
    result = jax.jit(lambda w: optim.run(optax.lbfgs(), distance, w, np.arange(3)))(np.zeros(2))
    np.testing.assert_allclose(result.params, 2)


def test_lookahead_trains_its_paired_parameters():
    params = optax.LookaheadParams.init_synced(jnp.zeros(2))
    result = optim.run(optax.lookahead(optax.sgd(0.5), 2, 0.5), distance, params, jnp.arange(2))
    np.testing.assert_allclose(result.params.slow, 1)


@pytest.mark.parametrize("batches", [None, 5, (jnp.ones(2), jnp.ones(3))])
def test_unstacked_batches_are_refused(batches):
    with pytest.raises(InputError, match="first axis"):
        optim.run(optax.sgd(0.1), distance, jnp.zeros(2), batches)


def test_parameters_with_nothing_to_train_are_refused():
    with pytest.raises(InputError, match="no floating-point array"):
        optim.run(optax.sgd(0.1), distance, jnp.arange(2), jnp.arange(2))


@pytest.mark.parametrize("optimiser", [optax.sgd(0.1), optax.lbfgs()], ids=["sgd", "lbfgs"])
def test_complex_parameters_descend(optimiser):
    def loss(z, _):
        return jnp.sum(jnp.real((z - (1 + 1j)) * jnp.conj(z - (1 + 1j))))

    train = jax.jit(lambda z: optim.run(optimiser, loss, z, np.arange(30)).params)
    np.testing.assert_allclose(train(np.zeros(1, complex)), 1 + 1j, atol=2e-3)


def test_accumulation_hands_the_loss_on():
    inner = optax.chain(optax.adam(0.1), optax.contrib.reduce_on_plateau())
    result = optim.run(optax.MultiSteps(inner, 2), distance, np.zeros(2), np.arange(2))
    assert optax.tree.get(result.state, "best_value") == 8


def test_a_wrapper_that_forwards_blindly_gets_no_extra_arguments():
    inner = optax.scale(-0.5)
    blind = optax.GradientTransformation(inner.init, lambda *a, **k: inner.update(*a, **k))
    assert optim.run(blind, distance, np.zeros(2), np.arange(2)).params.tolist() == [2, 2]


@pytest.mark.parametrize("steps", [1, 3])
def test_a_state_may_widen_its_dtype_in_the_first_step(steps):
    """Its momentum starts in the parameters' bfloat16, and meets a decay in float32."""
    optimiser = optax.inject_hyperparams(optax.sgd, hyperparam_dtype=jnp.float32)(0.5, 0.0)
    start = np.zeros(1, jnp.bfloat16)
    path = jax.jit(lambda w: optim.run(optimiser, distance, w, np.arange(steps)).path)(start)
    assert np.ravel(path).tolist() == [0] + [2] * steps


def test_auxiliary_output_is_stacked_by_step():
    def loss(w, _):
        return distance(w, _), {"seen": w[0]}

    result = optim.run(optax.sgd(0.25), loss, np.zeros(2), np.arange(2), has_aux=True)
    assert (result.aux["seen"].tolist(), result.params.tolist()) == ([0, 1], [1.5, 1.5])
    with pytest.raises(InputError, match="pass has_aux=True"):
        optim.run(optax.sgd(0.25), loss, np.zeros(2), np.arange(2))
    with pytest.raises(InputError, match="must return a pair"):
        optim.run(optax.sgd(0.25), distance, np.zeros(2), np.arange(2), has_aux=True)
