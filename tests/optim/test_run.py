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
    model = eqx.nn.MLP(2, "scalar", 3, 1, key=jax.random.key(0))
    optimiser, batches = optax.adam(0.1), np.random.default_rng(0).normal(size=(4, 2))

    def loss(model, x):
        return (model(x) - 1) ** 2

    @eqx.filter_jit
    def step(model, state, x):
        updates, state = optimiser.update(eqx.filter_grad(loss)(model, x), state)
        return eqx.apply_updates(model, updates), state

    result = optim.run(optimiser, loss, model, batches)
    state = optimiser.init(eqx.filter(model, eqx.is_array))
    for x in batches:
        model, state = step(model, state, x)
    assert eqx.tree_equal(result.params, model, rtol=1e-12)
    assert result.path.layers[0].weight.shape == (5, 3, 2)


def test_a_line_search_gets_the_loss():
    result = optim.run(optax.lbfgs(), distance, jnp.zeros(2), jnp.arange(3))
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
