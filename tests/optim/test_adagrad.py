import doctest

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import optim
from jaxfit._errors import InputError

entries = st.just(0.0) | st.floats(1e-6, 1e3) | st.floats(-1e3, -1e-6)
sequences = st.lists(entries, min_size=6, max_size=6).map(np.array)
placements = st.sampled_from(["outside", "inside"])


@eqx.filter_jit
def steps(gradients, eps, placement):
    optimiser = optim.adagrad(0.5, eps, placement)
    return jnp.diff(optim.run(optimiser, lambda w, g: w * g, jnp.array(0.0), gradients).path)


JACOBIANS = [eqx.filter_jit(jacobian(steps, (0, 1))) for jacobian in (jax.jacfwd, jax.jacrev)]


@given(sequences, st.floats(1e-8, 1), placements)
def test_steps_follow_the_formula(g, eps, placement):
    squares = np.cumsum(g**2)
    root = np.sqrt(squares + eps) if placement == "inside" else np.sqrt(squares) + eps
    np.testing.assert_allclose(steps(g, np.array(eps), placement), -0.5 * g / root, atol=1e-14)


@given(sequences, st.integers(-40, 40), st.sampled_from([0.0, 0.01]), placements)
def test_an_epsilon_scaled_by_its_units_gives_the_same_steps(g, k, eps, placement):
    c, power = 2.0**k, 2 if placement == "inside" else 1
    scaled = steps(c * g, np.array(c**power * eps), placement)
    np.testing.assert_array_equal(scaled, steps(g, np.array(eps), placement))


@pytest.mark.parametrize("placement", ["outside", "inside"])
@pytest.mark.parametrize("eps", [0.0, 0.01])
def test_zero_gradients_give_a_zero_step_and_finite_derivatives(eps, placement):
    g, eps = jnp.array([0.0, 0.0, 2.0]), jnp.array(eps)
    assert steps(g, eps, placement)[:2].tolist() == [0, 0]
    for jacobian in JACOBIANS:
        assert all(np.isfinite(j).all() for j in jacobian(g, eps, placement))


def test_a_nan_gradient_is_not_hidden():
    assert np.isnan(steps(jnp.array([jnp.nan]), 0.0, "outside")).all()


def test_a_pytree_keeps_its_dtypes_under_a_schedule():
    g = {"a": jnp.ones(2, jnp.float32), "b": [jnp.array(3 + 4j)], "frozen": None}
    optimiser = optim.adagrad(optax.constant_schedule(2.0), jnp.array(0.0))
    updates, _ = jax.jit(lambda g: optimiser.update(g, optimiser.init(g)))(g)
    assert updates["a"].dtype == jnp.float32
    np.testing.assert_allclose(updates["b"][0], -1.2 - 1.6j)


@pytest.mark.parametrize(
    "bad", [{"eps": -1}, {"eps": np.nan}, {"placement": "in"}, {"learning_rate": "0.1"}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        optim.adagrad(**{"learning_rate": 0.1} | bad)


def test_least_squares_refuses_labels_that_would_broadcast():
    with pytest.raises(InputError, match="one row for each entry"):
        optim.least_squares(jnp.zeros(2), (jnp.ones((3, 2)), jnp.ones((3, 1))))


@pytest.mark.parametrize("name", [name for name in optim.__all__ if name.islower()])
def test_each_function_has_an_example(name):
    """tests/test_docs.py runs them."""
    (docstring,) = doctest.DocTestFinder().find(getattr(optim, name))
    assert docstring.examples
