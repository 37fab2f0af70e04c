"""Answers that were once false, and the last examination that every result passes through."""

import warnings
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.sparse import coo_array

from checks.reference.limit import plant
from jaxfit import InputError, cp, data
from jaxfit.cp import _pipeline
from jaxfit.cp._divergence._finding import blocks_of
from jaxfit.cp._families.dense import _delta
from jaxfit.cp._families.sparse import _data as sparse_data
from jaxfit.cp._problem._losses import _compiled

SHAPE = (6, 5, 4)
PAIR = plant(SHAPE, (2,), offset=0.05)


@pytest.fixture
def shared_input(shared_data):
    return lambda name: np.load(shared_data.parent / "inputs" / name)


def outer(a, b, c):
    return np.einsum("i,j,k", a, b, c)


def falsify(monkeypatch, change):
    """Let `change` alter the best finding on its way to the examination."""
    examined = _pipeline.examined
    monkeypatch.setattr(
        _pipeline,
        "examined",
        lambda problem, found: examined(problem, replace(found, best=change(found.best))),
    )


def with_limit(finding, **changes):
    limit = replace(finding.limit, blocks=blocks_of(finding.limit), **changes)
    return replace(finding, limit=limit)


# False claims, planted


@pytest.mark.parametrize("change", [{"constant": 4 * PAIR.constant}, {"exponent": 1}])
def test_a_false_law_is_dropped(monkeypatch, change):
    falsify(monkeypatch, lambda best: with_limit(best, **change))
    result = cp.fit(PAIR.x, 2, starts=2)
    assert (result.verdict, result.limit.has_law) == ("no_optimum", False)
    assert result.limit.distance == pytest.approx(PAIR.distance)
    assert len(result.limit.blocks) == 1
    assert "nan" not in str(result)


def test_the_search_goes_on_from_a_model_that_beats_the_limit(monkeypatch):
    falsify(monkeypatch, lambda best: replace(with_limit(best, distance=0.2), value=0.04))
    limit = cp.fit(PAIR.x, 2, starts=2).limit
    assert (limit.distance, limit.constant) == pytest.approx((PAIR.distance, PAIR.constant))


def test_a_negative_distance_is_withdrawn(monkeypatch):
    falsify(monkeypatch, lambda best: with_limit(best, distance=-1e-8))
    result = cp.fit(PAIR.x, 2, starts=2)
    assert (result.verdict, result.limit) == ("undecided", None)


@pytest.mark.parametrize("family", ["dense", "sparse", "parafac2"])
def test_an_optimum_that_lacks_its_value_is_withdrawn_in_every_family(monkeypatch, family):
    monkeypatch.setattr(sparse_data, "TINY", 0)  # Or else it would be fitted as an array.
    x = np.random.default_rng(0).random(SHAPE)
    fit = cp.parafac2 if family == "parafac2" else cp.fit
    x = coo_array(x) if family == "sparse" else x
    sound = fit(x, 1, starts=1)
    falsify(monkeypatch, lambda best: replace(best, value=0.999 * best.value))
    result = fit(x, 1, starts=1)
    assert (sound.verdict, result.verdict) == ("optimum", "undecided")
    assert result.error == pytest.approx(sound.error)


# False claims, met


def test_a_weak_limit_that_has_grown_until_it_fits_is_no_optimum():
    rng = np.random.default_rng(2)
    p, q, b = (
        [rng.random(n) * (np.arange(n) % 3 == rng.integers(3)) for n in (30, 28, 26)]
        for _ in range(3)
    )
    w = outer(q[0], p[1], p[2]) + outer(p[0], q[1], p[2]) + outer(p[0], p[1], q[2])
    result = cp.fit(outer(*b) + 1e-3 * w, 3, seed=3)
    assert result.verdict == "no_optimum"
    assert (result.limit.distance, result.limit.exponent) == (0, 2)


def test_a_proof_uses_only_the_levels_that_are_present():
    y, distance, constant = plant((4, 4, 4), (2,), offset=0.05)
    x = np.stack([y, np.full_like(y, np.nan)], axis=-1)
    result = cp.fit(x, 2, fixed={3: [[1, 1], [1, -1]]}, starts=4)
    assert (result.verdict, result.scope) == ("no_optimum", "local")
    # Half of each term's square lies in the missing slice, and its size counts that too.
    assert (result.limit.distance, result.limit.constant) == pytest.approx((distance, 2 * constant))


def expanded_square(x, m):
    """Its least value is not zero, so the deviance is a difference that rounds either way."""
    return m * m - 2 * x * m


@pytest.mark.parametrize(
    ("loss", "exponent", "at_30"), [("poisson", 0.5, 0.145), (expanded_square, 1, 0.4 / 30)]
)
def test_growth_where_missing_has_a_law_at_distance_zero_under_any_loss(loss, exponent, at_30):
    x = np.array([[10, np.nan], [0, 20]])[..., None]
    limit = cp.fit(x, 1, loss=loss, starts=4).limit
    assert (limit.distance, limit.exponent) == (0, exponent)
    assert limit.error_at(30) == pytest.approx(at_30, rel=0.02)


def refit_near_triple(monkeypatch, x, *by_term):
    """The distance that the search reaches from these terms, and the one that is returned.

    Few random starts lead to these limits, so the fit starts beside them.
    """
    reached = []
    falsify(monkeypatch, lambda best: reached.append(best.error) or best)
    result = cp.fit(x, 3, nonnegative=[0, 1], init=[np.array(rows).T for rows in by_term])
    return *reached, result.limit.distance


def test_a_limit_that_the_model_returned_beats_is_left_behind(monkeypatch):
    rng = np.random.default_rng(17)
    x = np.einsum("ir,jr,kr->ijk", *[rng.random((n, 2)) ** 2 for n in SHAPE])
    distances = refit_near_triple(
        monkeypatch,
        x * (rng.random(SHAPE) < 0.5),
        [
            [0.6966, 0.3896, 0.1626, 0.0, 0.5875, 0.0],
            [0.692, 0.3946, 0.163, 0.0228, 0.5852, 0.0208],
            [0.6872, 0.4002, 0.1634, 0.0453, 0.5826, 0.0416],
        ],
        [
            [0.9615, 0.192, 0.0092, 0.0297, 0.2005],
            [0.9598, 0.1913, 0.0327, 0.0298, 0.2022],
            [0.9579, 0.1914, 0.0565, 0.0298, 0.2039],
        ],
        [
            [32.4318, -13.3112, 14.218, 101.6662],
            [-66.585, 14.9765, -28.7742, -204.4895],
            [34.1856, -1.5783, 14.5679, 102.9003],
        ],
    )
    assert distances == pytest.approx((0.345394, 0.328014), abs=1e-6)


def test_a_limit_that_bounded_fits_pass_is_left_behind(monkeypatch, shared_input):
    distances = refit_near_triple(
        monkeypatch,
        shared_input("13-limit-beaten.npy"),
        [
            [0.1158, 0.2103, 0.1704, 0.3113, 0.9372, 0.0024],
            [0.1341, 0.2326, 0.1617, 0.295, 0.9328, 0.0012],
            [0.1531, 0.2534, 0.1518, 0.2763, 0.9298, 0.0],
        ],
        [
            [0.1329, 0.0644, 0.9127, 0.2008, 0.4123],
            [0.1274, 0.0341, 0.9061, 0.2178, 0.4108],
            [0.1228, 0.0, 0.9017, 0.2342, 0.4058],
        ],
        [
            [115.0261, -155.8829, -1.9842, 70.6551],
            [-206.716, 311.4175, 4.0961, -140.4876],
            [94.0418, -154.9084, -2.1058, 70.9311],
        ],
    )
    assert distances == pytest.approx((0.038753, 0.038691), abs=1e-6)


def test_a_law_that_is_slow_to_take_hold_says_so_and_no_warning_leaks(shared_input, tmp_path):
    x = shared_input("14-overflow-warnings.npy")
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        result = cp.fit(x, 2, nonnegative=True, starts=8)
    limit = result.limit
    assert limit.holds_from > 30
    assert f"only from a size of {limit.holds_from:g} on" in str(result)
    assert {row[-1] for row in cp.size_curve(x, result).table.rows} == {"-"}
    data.save(tmp_path / "fit.npz", result)
    assert data.load(tmp_path / "fit.npz").result.limit == limit


def test_the_size_curve_follows_the_limit_when_a_rival_is_returned(shared_input, tmp_path):
    x = shared_input("15-flat-size-curve.npy")
    data.save(tmp_path / "fit.npz", cp.fit(x, 2, nonnegative=True))
    result = data.load(tmp_path / "fit.npz").result
    curve = cp.size_curve(x, result)
    assert curve.errors[curve.sizes.index(3)] == pytest.approx(result.error)
    assert curve.errors[-1] == pytest.approx(curve.predicted[-1], abs=0.005)
    assert curve.errors[-1] == pytest.approx(0.204, abs=0.005)


# Losses


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, m: (x - m.mean()) ** 2,
        lambda x, m: (x - m) ** 2 / x.var(),
        lambda x, m: (x - m) ** 2 + (m - m[::-1]) ** 2,
    ],
)
def test_a_loss_that_is_not_entry_by_entry_is_refused(loss):
    with pytest.raises(InputError, match="entry by entry"):
        cp.fit(PAIR.x, 2, loss=loss)


def test_what_was_compiled_for_old_losses_is_let_go(monkeypatch):
    doubled = jax.jit(lambda value: 2 * value)
    monkeypatch.setattr(_compiled, "_jitted", [doubled])  # The others serve other tests.
    monkeypatch.setattr(_compiled, "_functions", [])
    doubled(1.0)
    for _ in range(10):
        _compiled.make_room_for(abs)
    assert doubled._cache_size() == 1
    for power in range(4):
        _compiled.make_room_for(lambda x, m, power=power: (x - m) ** power)
    assert doubled._cache_size() == 0


def test_huber_estimates_delta_within_the_time_limit(monkeypatch):
    rounds, estimate = [], _delta.robust_noise
    monkeypatch.setattr(_delta, "robust_noise", lambda *args: rounds.append(1) or estimate(*args))
    result = cp.fit(PAIR.x, 2, loss="huber", starts=4, time_limit=1e-9)
    assert len(rounds) == 1
    assert any("estimate of delta" in notice for notice in result.notices)
    cp.fit(PAIR.x, 2, loss="huber", starts=4)
    assert len(rounds) > 3


def test_eight_random_starts_end_at_the_limits_that_nothing_beats(shared_input):
    rng = np.random.default_rng(17)
    x = np.einsum("ir,jr,kr->ijk", *[rng.random((n, 2)) ** 2 for n in SHAPE])
    tensors = x * (rng.random(SHAPE) < 0.5), shared_input("13-limit-beaten.npy")
    results = [cp.fit(x, 3, nonnegative=[0, 1], starts=8) for x in tensors]
    distances = [result.limit and result.limit.distance for result in results]
    assert distances == pytest.approx([0.328014, 0.038691], abs=1e-6)
