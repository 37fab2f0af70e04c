"""Resampling, against plain fits to the same draws."""

from dataclasses import replace

import numpy as np
import pytest

from checks.compare import resampling as checks
from jaxfit import InputError, cp
from jaxfit.cp._analysis._resampling import _resample
from jaxfit.cp._analysis._resampling._draws import draws, spread
from jaxfit.cp._divergence import _together
from jaxfit.cp._divergence._chart_sweeps import swept_curves

SHAPE = (8, 6, 5)


def planted(seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    factors = [rng.random((n, 2)) ** 2 + 0.05 for n in SHAPE]
    return np.einsum("ir,jr,kr->ijk", *factors) * 10 + noise * rng.standard_normal(SHAPE), factors


def like(result, refit, n, mode=0):
    return cp.compare(result, refit, ignore=mode).aligned.factors[n]


X, TRUTH = planted()
NOISE = np.random.default_rng(1).uniform(0.5, 2, SHAPE)
GAPS = np.where(np.random.default_rng(2).random(SHAPE) < 0.1, np.nan, X)
OPTIONS = {
    "plain": (X, {}),
    "non-negative, masked": (GAPS, {"nonnegative": True}),
    "orthogonal samples, ridge": (X, {"orthogonal": 0, "ridge": 1e-3}),
    "noise, bound": (GAPS, {"noise": NOISE, "bound": 0.5}),
    "fixed samples": (X, {"fixed": {0: TRUTH[0]}}),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_a_bootstrap_is_the_spread_of_plain_fits_to_its_draws(name):
    x, options = OPTIONS[name]
    result = cp.fit(x, 2, starts=4, **options)
    found, refits = cp.resample(x, result, count=5, seed=3), []
    for draw in draws("bootstrap", np.ones(8, bool), 5, np.random.default_rng(3)):
        own = {"noise": NOISE[draw], "fixed": {0: TRUTH[0][draw]}}
        refits.append(
            cp.fit(x[draw], 2, starts=4, **{k: own.get(k, v) for k, v in options.items()})
        )
    assert found.verdicts == tuple(refit.verdict for refit in refits) == ("optimum",) * 5
    for n in (1, 2):
        expected = np.std([like(result, refit, n) for refit in refits], axis=0, ddof=1)
        np.testing.assert_allclose(found.errors[n], expected, atol=1e-6)
    assert [e.shape for e in found.errors] == [f.shape for f in result.factors]


def test_the_jackknife_leaves_out_each_observed_slice_of_any_mode():
    x = GAPS.copy()
    x[:, 2] = np.nan
    result = cp.fit(x, 2, starts=4)
    found = cp.resample(x, result, 1, "jackknife")
    refits = [cp.fit(np.delete(x, j, 1), 2, starts=4) for j in (0, 1, 3, 4, 5)]
    errors = 2 * np.std([like(result, refit, 2, mode=1) for refit in refits], axis=0)
    np.testing.assert_allclose(found.errors[2], errors, atol=1e-6)
    np.testing.assert_allclose(found.low[2], result.factors[2] - 2.776445 * errors, atol=1e-5)
    weights = [cp.compare(result, refit, ignore=1).aligned.weights for refit in refits]
    assert found.weights.errors == pytest.approx(2 * np.std(weights, axis=0) * np.sqrt(5 / 4))
    assert np.isnan(found.errors[1]).any(axis=1).tolist() == [j == 2 for j in range(6)]


def test_exact_data_give_every_loading_back_whatever_the_units():
    x = planted(noise=0)[0] * 1e200
    result = cp.fit(x, 2, starts=4)
    found = cp.resample(x, result, count=12)
    for low, high, factor in zip(found.low, found.high, result.factors, strict=True):
        np.testing.assert_allclose([low, high], [factor, factor], atol=1e-8)
    assert (found.lost, found.no_optimum) == (0, 0)
    assert np.isfinite(found.weights.errors).all()


def test_a_term_that_one_sample_holds_is_lost_without_it():
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((n, 2)) for n in SHAPE]
    factors[0][:, 1] = np.arange(8) == 3
    x = np.einsum("ir,jr,kr->ijk", *factors) + 0.01 * rng.standard_normal(SHAPE)
    found = cp.resample(x, cp.fit(x, 2, starts=2), method="jackknife")
    assert np.argwhere(found.congruences < 0.8).tolist() == [[3, 1]]
    assert found.lost == 1 / 8
    assert "7 of 8" in str(found)


def test_a_limit_has_intervals_for_its_block_and_none_for_its_terms():
    case = checks.cases()[-1]
    x = case.draw(np.random.default_rng(0))[:8]
    result = cp.fit(x, 2, starts=2)
    found = cp.resample(x, result, method="jackknife")
    refits = [cp.fit(np.delete(x, i, 0), 2, starts=2) for i in range(8)]
    assert found.verdicts == tuple(refit.verdict for refit in refits) == ("no_optimum",) * 8
    assert found.no_optimum == 1
    assert all(np.isnan(errors).all() for errors in found.errors)
    (block,), (own,) = result.limit.blocks, found.blocks
    bases = [refit.limit.blocks[0].bases[1] for refit in refits]
    bases = [basis * np.sign(np.sum(basis * block.bases[1], axis=0)) for basis in bases]
    np.testing.assert_allclose(own.bases[1].errors, np.sqrt(7) * np.std(bases, axis=0), atol=1e-6)
    sizes = [abs(refit.limit.blocks[0].core[0, 1, 0]) for refit in refits]
    assert own.core.errors[0, 1, 0] == pytest.approx(np.sqrt(8) * np.std(sizes), rel=1e-4)
    assert "sum of terms 0 and 1  8 of 8" in str(found)


def test_sweeps_in_the_chart_change_no_verdict_and_no_interval(monkeypatch):
    rng = np.random.default_rng(0)
    # Scores on a pattern and its derivative: near the edge, so that draws fall on both sides.
    (a, da), (b, db), (c, dc) = (rng.standard_normal((2, n)) for n in SHAPE)
    x = sum(np.einsum("i,j,k", *term) for term in [(da, b, c), (a, db, c), (a, b, dc)])
    x += 0.1 * rng.standard_normal(SHAPE)
    result, ends = cp.fit(x, 2, starts=2), []

    def noted(cases):
        ends.extend(swept := swept_curves(cases))
        return swept

    monkeypatch.setattr(_together, "swept_curves", noted)
    quick = cp.resample(x, result, count=24)
    assert sum(end.at_rest for end in ends) > 16
    monkeypatch.setattr(_together, "swept_curves", lambda cases: [None] * len(cases))
    plain = cp.resample(x, result, count=24)
    assert quick.verdicts == plain.verdicts
    assert set(quick.verdicts) == {"optimum", "no_optimum"}
    (ours,), (theirs,) = quick.blocks, plain.blocks
    np.testing.assert_allclose(ours.core.errors, theirs.core.errors, atol=1e-5)
    np.testing.assert_allclose(ours.bases[1].errors, theirs.bases[1].errors, atol=1e-5)


def test_a_draw_of_blanks_alone_loses_every_term():
    x = np.zeros(SHAPE)
    x[0] = X[0]
    found = cp.resample(x, cp.fit(x, 1, starts=2), method="jackknife")
    assert found.congruences[:, 0] == pytest.approx([0] + [1] * 7)


def test_counts_are_resampled_under_their_own_loss():
    x = np.random.default_rng(0).poisson(20 * np.abs(X) + 5).astype(float)
    options = {"loss": "poisson", "nonnegative": True, "starts": 2}
    result = cp.fit(x, 2, **options)
    found = cp.resample(x, result, method="jackknife")
    refits = [cp.fit(np.delete(x, i, 0), 2, **options) for i in range(8)]
    assert found.verdicts == tuple(refit.verdict for refit in refits)
    expected = np.sqrt(7) * np.std([like(result, refit, 1) for refit in refits], axis=0)
    np.testing.assert_allclose(found.errors[1], expected, atol=1e-6)


def test_the_seed_decides():
    result = cp.fit(X, 2, starts=2)
    one, same, other = (cp.resample(X, result, count=3, seed=s).errors[1] for s in (1, 1, 2))
    assert (one == same).all()
    assert (one != other).all()


def test_an_entry_that_fewer_than_two_refits_give_has_no_interval():
    refits = np.array([[1.0, np.nan], [3.0, 2.0]])
    assert np.isnan(spread("bootstrap", 9, np.ones(2), refits).low).tolist() == [False, True]
    assert np.isnan(spread("bootstrap", 9, np.ones(2), refits[:0]).errors).all()


def test_the_ends_of_a_bootstrap_interval_are_the_kth_of_n_refits_at_k_over_n_plus_one():
    found = spread("bootstrap", 10**9, np.ones(1), np.arange(1.0, 200)[:, None])
    assert (found.low[0], found.high[0]) == pytest.approx((5, 195))


def test_the_intervals_cover_and_narrower_ones_are_caught(monkeypatch):
    case = checks.cases()[0]._replace(method="jackknife")
    monkeypatch.setattr(_resample, "_RANDOM_STARTS", 1)
    assert checks.coverage(case, studies=3).passed

    def narrow(method, samples, estimate, refits):
        honest = spread(method, samples, estimate, refits)
        return replace(honest, low=(honest.low + 2 * estimate) / 3)

    monkeypatch.setattr(_resample, "spread", narrow)
    assert not checks.coverage(case, studies=3).passed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"mode": "nowhere"}, "no mode"),
        ({"method": "boot"}, "'bootstrap' or 'jackknife'"),
        ({"count": 1}, "count must be"),
        ({"count": 10**9}, "lower count"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_arguments_are_refused(noisy, result, arguments, words):
    with pytest.raises(InputError, match=words):
        cp.resample(noisy, result, **arguments)


def test_other_data_and_too_few_samples_are_refused():
    with pytest.raises(InputError, match="not the data"):
        cp.resample(X + 1, cp.fit(X, 2, starts=2))
    with pytest.raises(InputError, match="has 2 observed slices"):
        cp.resample(X[:2], cp.fit(X[:2], 1, starts=2))
