"""The named losses: in `fit` and `solve`, with gaps, constraints and four modes."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checks.compare.losses import NAMES, SHAPE, draw
from checks.reference import losses as reference
from checks.reference.limit import plant
from jaxfit import InputError, cp, data
from jaxfit.data import Mode, Tensor

RNG = np.random.default_rng(0)
FACTORS = [RNG.standard_normal((n, 2)) for n in SHAPE]
SIGNAL = np.einsum("ir,jr,kr,lr->ijkl", *FACTORS)


@pytest.mark.parametrize("loss", NAMES)
def test_the_error_is_the_share_of_the_null_deviance_that_is_left(loss):
    x = draw(loss)
    result, seen = cp.fit(x, 2, loss=loss, starts=8), ~np.isnan(x)
    null = np.full(SHAPE, 0 if loss == "huber" else np.nanmean(x))
    left, whole = (
        reference.deviance(loss, x[seen], mean[seen], result.options.delta).sum()
        for mean in (result.predict(), null)
    )
    assert result.verdict == "optimum"
    assert result.error**2 == pytest.approx(left / whole)
    assert "of the deviance explained" in str(result)
    at = np.argwhere(~seen)
    assert result.predict(at) == pytest.approx(result.predict()[~seen])


@pytest.mark.parametrize("loss", NAMES)
@pytest.mark.parametrize("option", ["nonnegative", "orthogonal", "fixed", "bound", "ridge"])
def test_each_constraint_holds_under_each_loss(loss, option):
    x, known = draw(loss), np.abs(FACTORS[1]) + 0.2
    free = cp.fit(x, 2, loss=loss, starts=8)
    values = {"nonnegative": [0], "orthogonal": 2, "fixed": {1: known}, "ridge": 1e-2}
    asked = {option: values.get(option, 0.7 * free.sizes.max())}
    asked |= {"loss": loss, "delta": free.options.delta, "starts": 8}
    if (loss, option) == ("poisson", "orthogonal"):
        with pytest.raises(InputError, match="non-negative, so none can be orthogonal"):
            cp.fit(x, 2, **asked)
        return
    result = cp.fit(x, 2, **asked)
    # The true terms are signed, and one non-negative mode lets two terms cancel to reach them.
    assert result.verdict in ("optimum", "no_optimum" if option == "nonnegative" else "")
    assert result.error >= free.error - 1e-10
    assert {
        "nonnegative": result.factors[0].min() >= 0,
        "orthogonal": np.allclose(result.factors[2].T @ result.factors[2], np.eye(2)),
        "fixed": np.array_equal(result.factors[1], known),
        "bound": result.sizes.max() == pytest.approx(0.7 * free.sizes.max()),
        "ridge": result.sizes.sum() < free.sizes.sum(),
    }[option]


@pytest.mark.parametrize("loss", NAMES)
def test_solve_takes_each_under_jit_and_vmap(loss):
    x = draw(loss)[:, :, :, 0]
    starts = jax.vmap(lambda key: cp.Model.random(key, x.shape, 1))(
        jax.random.split(jax.random.key(0), 2)
    )

    def run(x, start):
        terms = {"mask": x == x, "loss": loss, "ridge": 0.5}
        found = cp.solve(x, start, cp.ALS(accelerate=True), max_steps=300, **terms)
        return found.value, jax.value_and_grad(cp.objective)(found.model, x, **terms)

    values, (again, slopes) = jax.jit(jax.vmap(run, (None, 0)))(x, starts)
    assert np.allclose(values, again)
    assert max(np.abs(part).max() for part in slopes.factors) < 1e-4


@pytest.mark.parametrize("loss", ["huber", "poisson_log", "bernoulli"])
@pytest.mark.parametrize("offset", [0.05, -0.05])
def test_cancelling_terms_are_told_from_a_swamp(loss, offset):
    m = 8 * plant(SHAPE, (2,), offset, missing=0.1).x
    x = {"huber": m, "poisson_log": np.exp(m), "bernoulli": 1 / (1 + np.exp(-m))}[loss]
    result = cp.fit(x, 2, loss=loss, starts=8)
    assert result.verdict == ("no_optimum" if offset > 0 else "optimum")
    assert offset < 0 or (result.limit.kind, result.limit.terms) == ("cancelling", (0, 1))


@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_huber_recovers_the_terms_and_lists_the_wrong_entries(noise, tmp_path):
    rng = np.random.default_rng(1)
    clean = SIGNAL + noise * rng.standard_normal(SHAPE)
    wrong = rng.random(SHAPE) < 0.03
    x = clean + wrong * rng.choice([-1, 1], SHAPE) * rng.uniform(10, 50, SHAPE)
    result = cp.fit(x, 2, loss="huber")
    assert min(m.congruence for m in cp.compare(result, (None, FACTORS)).matches) > 0.99
    assert sorted(result.outliers.tolist()) == np.argwhere(wrong).tolist()
    assert not noise or result.options.delta == pytest.approx(1.345 * noise, rel=0.2)
    loaded = data.load(data.save(tmp_path / "huber.npz", result)).result
    assert np.array_equal(loaded.outliers, result.outliers)
    assert loaded.options == result.options
    assert not len(cp.fit(clean, 2, loss="huber").outliers)


def test_huber_with_a_vast_delta_is_least_squares():
    x = draw("huber")
    robust, plain = cp.fit(x, 2, loss="huber", delta=1e6), cp.fit(x, 2)
    assert robust.weights == pytest.approx(plain.weights)


@pytest.mark.parametrize("loss", ["poisson", "poisson_log"])
def test_only_counts_that_vary_too_much_are_called_overdispersed(loss):
    def warned(counts):
        notices = cp.fit(counts, 1, loss=loss, starts=4).notices
        return any(notice.startswith("Overdispersed") for notice in notices)

    rng = np.random.default_rng(2)
    assert not warned(rng.poisson(30, SHAPE))
    assert warned(rng.negative_binomial(5, 1 / 7, SHAPE))


def test_constant_and_empty_counts_have_an_exact_fit():
    assert not cp.fit(np.zeros(SHAPE), 1, loss="poisson").weights.any()
    result = cp.fit(np.full(SHAPE, 3), 1, loss="poisson", starts=2)
    assert result.verdict == "optimum"
    assert np.allclose(result.predict(), 3)


@given(
    st.sampled_from([("poisson", -1), ("poisson_log", -0.5), ("bernoulli", 2), ("bernoulli", -1)]),
    st.tuples(*(st.integers(0, n - 1) for n in SHAPE)),
)
def test_an_entry_out_of_range_is_refused_with_its_position(case, at):
    (loss, value), x = case, np.zeros(SHAPE)
    x[at] = value
    start = cp.Model(FACTORS)
    modes = (Mode("site", tuple("abcdefgh"[: SHAPE[0]])), *(Mode(name) for name in "xyz"))
    for call in (
        lambda: cp.fit(Tensor(x, modes), 1, loss=loss),
        lambda: cp.solve(x, start, cp.ALS(), loss=loss),
        lambda: cp.objective(start, x, loss=loss),
    ):
        with pytest.raises(InputError) as refusal:
            call()
        assert str(at) in str(refusal.value)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"delta": 1.0}, 'setting of loss="huber"'),
        ({"loss": "huber", "delta": 0}, "delta must be a positive"),
        ({"loss": "huber", "delta": "wide"}, "delta must be a positive"),
        ({"loss": "huber", "noise": 2.0}, "cannot take noise"),
        ({"loss": "poisson", "fixed": {0: FACTORS[0]}}, "every factor to be non-negative"),
    ],
)
def test_options_that_do_not_suit_the_loss_are_refused(asked, words):
    with pytest.raises(InputError, match=words):
        cp.fit(np.ones(SHAPE), 2, **asked)
