import io
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxfit import optim, report
from jaxfit._errors import InputError

ODD = r"<b>$\bad{$"


def bowl(scale):
    return lambda w: scale * jnp.sum(w**2)


@pytest.fixture(scope="module")
def mixed():
    """One healthy leaf, one in small units, one unused, and one that cancels but for rounding."""

    def loss(p, x):
        shifted = x + p["shift"]
        centred = jnp.sum(jnp.sin(shifted - shifted.mean()) * x)
        return jnp.sum((p["fine"] - x[0]) ** 2) + 1e-11 * jnp.sum(p[ODD] ** 2) + centred

    def chain(limit=1e3, eps=1e-8):
        return optax.chain(optax.clip(limit), optax.adam(0.01, eps=eps))

    params = {name: jnp.ones(2) for name in ("fine", ODD, "unused")} | {"shift": jnp.array(0.3)}
    return optim.audit(chain, loss, params, list(np.random.default_rng(1).normal(size=(5, 37))))


def test_it_names_the_leaf_and_lowers_only_what_is_needed(mixed):
    assert mixed.ruled == (f"[{ODD!r}]",)
    assert mixed.settings == {"eps": 1e-13}
    assert mixed.leaves["['fine']"].share == pytest.approx(0, abs=1e-4)
    assert np.isnan(mixed.leaves["['unused']"].share)
    assert "['shift'] is only rounding error" in str(mixed)


def test_names_stay_text_in_html_and_figures(mixed):
    assert "<b>" not in mixed._repr_html_() and "&lt;b&gt;" in mixed._repr_html_()
    figure = report.audit_figure(mixed)
    figure.savefig(io.BytesIO(), format="png")
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == list(mixed.leaves)


def test_the_range_ends_where_epsilon_takes_one_percent():
    """With a gradient of c, Adam's step is c / (c + 1e-8): 1% short at c = 1e-6."""
    endless = itertools.repeat(1.0)
    found = optim.audit(optax.adam, lambda w, x: x * w, jnp.array(0.0), endless, learning_rate=0.1)
    assert found.unchanged == (2.0**-16, 2.0**40)
    assert (found.ruled, found.settings, found.loss_scale) == ((), {}, 1)


def test_underflow_gets_a_larger_loss_and_not_a_smaller_epsilon():
    with jax.enable_x64(False):
        found = optim.audit(optax.adam, bowl(1e-24), jnp.ones(2), learning_rate=0.01)
    assert found.leaves["params"].underflow == 1
    assert found.settings == {} and 1e17 < found.loss_scale < 1e21


def test_a_hidden_epsilon_gets_a_larger_loss():
    found = optim.audit(lambda: optax.adam(0.01), bowl(1e-10), jnp.ones(2))
    assert found.settings == {} and found.loss_scale == 2.0**12
    assert "constant 1e-08" in str(found)


def test_gradient_descent_gets_no_setting():
    found = optim.audit(optax.sgd, bowl(1.0), jnp.ones(2), learning_rate=0.01)
    assert (found.settings, found.loss_scale, found.unchanged) == ({}, 1, (1, 1))
    assert "by design" in str(found)


def test_a_run_that_fails_is_not_given_a_clean_bill():
    found = optim.audit(optax.sign_sgd, lambda w: jnp.sqrt(w), jnp.array(0.0), learning_rate=0.1)
    assert "NaN or infinity" in str(found) and "nothing to set" not in str(found)


@pytest.mark.parametrize(
    ("loss", "batches", "message"),
    [
        (lambda w: w, None, "must return one number"),
        (lambda w: w.sum(), [1.0], r"loss\(params, batch\)"),
        (lambda w: jnp.log(-w).sum(), None, "not finite"),
        (lambda w, b: w.sum(), [], "one batch a step"),
        (lambda w, b: w.sum(), {"x": 1.0}, "one batch a step"),
    ],
)
def test_bad_input_is_named(loss, batches, message):
    with pytest.raises(InputError, match=message):
        optim.audit(optax.adam, loss, jnp.ones(2), batches, learning_rate=0.1)
