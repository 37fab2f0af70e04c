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
    assert mixed.to_frame().loc["['fine']", "share"] == mixed.leaves["['fine']"].share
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
        (lambda w: (w.sum(), w), None, "pass has_aux=True"),
        (lambda w: w.sum(), [1.0], r"loss\(params, batch\)"),
        (lambda w: jnp.log(-w).sum(), None, "not finite"),
        (lambda w, b: w.sum(), [], "one batch a step"),
        (lambda w, b: w.sum(), {"x": 1.0}, "one batch a step"),
    ],
)
def test_bad_input_is_named(loss, batches, message):
    with pytest.raises(InputError, match=message):
        optim.audit(optax.adam, loss, jnp.ones(2), batches, learning_rate=0.1)


def own_rates(rate=0.01, eps=1e-8):
    return optax.partition({0: optax.adam(0.01, eps=eps), 1: optax.sgd(rate)}, {"a": 0, "s": 1})


def one_rate(rate=0.01, eps=1e-8):
    return optax.partition({0: optax.adam(rate, eps=eps), 1: optax.sgd(rate)}, {"a": 0, "s": 1})


# In the second, a loss large enough to free Adam's leaf would make SGD's diverge.
@pytest.mark.parametrize(("factory", "weight"), [(own_rates, 1e-10), (one_rate, 10.0)])
def test_adam_beside_sgd_gets_a_smaller_epsilon(factory, weight):
    def loss(p):
        return 1e-10 * p["a"] ** 2 + weight * p["s"] ** 2, {"unused": p}

    found = optim.audit(factory, loss, {"a": np.array(1.0), "s": np.array(1.0)}, has_aux=True)
    assert (found.settings, found.loss_scale) == ({"eps": 1e-12}, 1)
    assert "The step of ['s'] follows the scale of the loss by design" in str(found)


def test_a_hidden_clip_does_not_hide_the_remedy():
    def clipped(eps=1e-8):
        return optax.chain(optax.clip(1.0), optax.adam(0.01, eps=eps))

    assert optim.audit(clipped, bowl(1e-10), np.ones(2)).settings == {"eps": 1e-12}


def test_a_decay_that_rounds_to_one_is_named():
    factory, ones = optax.inject_hyperparams(optax.adam), np.ones(2, jnp.bfloat16)
    text = str(optim.audit(factory, bowl(1.0), ones, learning_rate=0.01))
    assert "b2=0.999 rounds to 1 in bfloat16. Set hyperparam_dtype" in text
    assert "learning rate" not in text and "b1" not in text and "eps_root" not in text


def test_steps_that_rounding_swallows_are_named():
    params = {"coarse": np.ones(2, jnp.bfloat16), "small": np.full(2, 1e-3, jnp.bfloat16)}
    found = optim.audit(optax.adam, optax.tree.sum, params, learning_rate=1e-5)
    assert "The steps of ['coarse'] are lost to rounding" in str(found)
    assert "nothing to set" not in str(found)


def test_too_few_batches_for_a_step_say_how_many_are_needed():
    def audit(batches):
        def accumulated(eps=1e-8):
            return optax.MultiSteps(optax.adam(0.01, eps=eps), 32)

        return optim.audit(accumulated, lambda w, *_: jnp.sum(w**2), np.ones(2), batches)

    found = audit([0.0] * 20)
    assert "No step was taken in 20 batches: give 32 batches or more." in str(found)
    assert "unchanged to" not in str(found) and "nothing to set" not in str(found)
    assert found.unchanged == (1, 1) and np.isnan(found.drift).all()
    assert not report.audit_figure(found).axes[1].lines[0].get_xdata().size
    assert audit(None).leaves["params"].share == pytest.approx(0, abs=1e-4)


def test_it_rehearses_where_the_units_cannot_be_read(monkeypatch):
    monkeypatch.setattr("jaxfit.optim._jax_version.KNOWN_VERSIONS", ((0, 1), (0, 2)))
    found = optim.audit(optax.adam, bowl(1e-10), np.ones(2), learning_rate=0.01)
    assert (found.units.verdict, found.ruled) == ("undecided", ("params",))
    assert found.loss_scale == 2.0**12 and "No verdict" in str(found)
