"""The audit's word against direct runs. `python -m checks.stalls` has every optimiser in optax."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from checks import stalls
from jaxfit import optim

DECAYING = {"learning_rate": 0.01, "weight_decay": 0.01}


@pytest.mark.parametrize(
    ("factory", "keywords", "scale", "remedy"),
    [
        (optax.contrib.schedule_free_adamw, DECAYING, 1e-12, "eps"),
        # Rounding swallows the gradient's part of each step.
        (optax.adamw, DECAYING, 1e-17, "eps"),
        # The decay is added to the gradient, and swamps it in the moments.
        (*stalls.with_decay(optax.adam, 0.01), 1e-6, "weight_decay"),
        # A lower epsilon frees each single step, and the run still stalls.
        (optax.contrib.cocob, {"weight_decay": 0.01}, 1e-12, "weight_decay"),
    ],
)
def test_weight_decay_hides_no_stall(factory, keywords, scale, remedy):
    case = stalls.Case(factory, keywords, "float32", scale)
    found = optim.audit(factory, lambda p: stalls.bowl(p, scale), case.start, **keywords)
    assert found.ruled == ("['b']", "['w']") and remedy in found.settings
    assert "nothing to set" not in str(found)
    assert stalls.least_left(case) > 0.9
    assert stalls.least_left(case._replace(keywords=keywords | found.settings)) < 0.01


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("eps", "share"), [(1e-8, 1), (1e-16, 0)])
def test_the_monitor_sees_through_a_schedule_free_optimiser(dtype, eps, share):
    watched = optim.monitor(optax.contrib.schedule_free_adamw(**DECAYING, eps=eps))
    run = optim.run(watched, stalls.bowl, np.ones(3, dtype), np.full(150, 1e-12, dtype))
    assert optim.shares(run.state)["params"] == pytest.approx(share, abs=0.01)


def test_the_monitor_gives_no_share_where_rounding_hides_the_nudge():
    watched, w = optim.monitor(optax.adamw(**DECAYING), every=1), np.ones(1, np.float32)
    _, state = watched.update(np.float32([3e-17]), watched.init(w), w)
    assert np.isnan(optim.shares(state)["params"])


@pytest.mark.parametrize(("b2", "forgets"), [(0.999, False), (0.99, True)])
def test_a_moment_that_cannot_decay_in_bfloat16_is_named(b2, forgets):
    gradients = np.r_[np.ones(500), np.full(5000, 0.01)].astype(jnp.bfloat16)
    start, optimiser = jnp.zeros((), jnp.bfloat16), optax.adam(1.0, b2=b2)
    state = optim.run(optimiser, jnp.multiply, start, gradients).state
    last_step, _ = optimiser.update(gradients[-1], state)
    assert (abs(last_step) > 0.5) == forgets

    text = str(optim.audit(optax.adam, jnp.multiply, start, gradients, learning_rate=1.0, b2=b2))
    assert ("b2=0.999 cannot decay a moment in bfloat16" in text) != forgets
    assert ("nothing to set" in text) == forgets


@pytest.mark.parametrize(("rate", "trains"), [(0.01, True), (1e-9, False), (-0.01, False)])
def test_an_all_clear_needs_a_loss_that_fell(rate, trains):
    found = optim.audit(
        optax.adam, lambda w: jnp.sum((w - 3) ** 2), np.zeros(2), learning_rate=rate
    )
    assert "In 20 steps the loss goes from 18 to" in str(found)
    assert ("nothing to set" in str(found)) == trains
    assert ("a cause that the audit cannot name" in str(found)) != trains


def test_a_fall_that_weight_decay_alone_causes_earns_no_all_clear():
    def decaying():
        return optax.chain(optax.adam(1e-9), optax.add_decayed_weights(-0.01))

    text = str(optim.audit(decaying, lambda w: jnp.sum(w**2), np.ones(2)))
    assert "from 2 to 1.338, and with no gradients to 1.338. The gradients make no headway" in text


def test_gradient_descent_on_a_tiny_loss_gets_a_scale_at_which_it_trains():
    case = stalls.Case(optax.sgd, {"learning_rate": 0.01}, "float32", 1e-12)
    said, left, left_with_advice = stalls.examine(case)
    assert said == "advice" and left > 0.9 and left_with_advice < 0.01


def test_of_a_flax_nnx_model_only_the_params_are_trained():
    # NNX uses private names of JAX, so it can lag behind the newest version.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    model = nnx.BatchNorm(2, use_running_average=True, rngs=nnx.Rngs(0))
    batches = np.random.default_rng(0).normal(size=(5, 4, 2)).astype(np.float32)

    def loss(model, x):
        return jnp.mean((model(x) - 3) ** 2)

    with jax.numpy_rank_promotion("allow"):
        found = optim.audit(optax.adam, loss, model, batches, learning_rate=0.1)
        trained = optim.run(optax.adam(0.1), loss, model, batches).params
    assert [name.split(".")[0] for name in found.leaves] == ["bias", "scale"]
    assert not trained.mean[...].any() and trained.bias[...].all()


def test_the_sweep_calls_an_all_clear_on_a_stalled_run_false():
    assert stalls.Finding("all clear", 0.99, None).fault
    assert stalls.Finding("advice", 0.99, 0.95).fault
    assert not stalls.Finding("unnamed stall", 0.99, None).fault
