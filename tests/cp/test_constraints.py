"""Fits under constraints, where the verdict is about the constrained problem."""

import numpy as np
import pytest

from checks.compare.constraints import optimality
from checks.reference.limit import limit_term, plant
from jaxfit import InputError, cp
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._divergence._judge import must_have_optimum
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._search._options import Options

SHAPE = (6, 5, 4)
DEGENERATE = plant(SHAPE, (2,), offset=0.05).x


def positive_factors():
    rng = np.random.default_rng(0)
    return [rng.random((n, 2)) + 0.1 for n in SHAPE]


def build(factors):
    return np.einsum("ir,jr,kr->ijk", *factors)


@pytest.mark.parametrize(
    "options", [{"nonnegative": True}, {"orthogonal": 0}, {"bound": 2.0}, {"ridge": 1e-4}]
)
def test_each_remedy_gives_an_optimum_at_a_price(options):
    result = cp.fit(DEGENERATE, 2, **options)
    assert result.verdict == "optimum"
    assert result.error > cp.fit(DEGENERATE, 2).limit.distance
    assert optimality("", DEGENERATE, result).passed


def test_a_ridge_gives_the_size_that_the_law_predicts():
    limit = cp.fit(DEGENERATE, 2).limit
    result = cp.fit(DEGENERATE, 2, ridge=limit.distance * limit.constant / 12 ** (8 / 3))
    assert result.sizes.max() == pytest.approx(12, rel=0.05)


@pytest.mark.parametrize("lowest", [1.0, -0.3], ids=["signs slack", "signs bind"])
def test_one_nonnegative_mode_need_not_stop_divergence(lowest):
    rng = np.random.default_rng(1)
    group = [np.linalg.qr(rng.standard_normal((n, 2))).Q.T for n in SHAPE]
    group[0][0] = [0.5, 0.6, 0.4, 0.5, 0.3 * lowest, 0.4 * lowest]
    x = limit_term(group) + 0.02 * rng.standard_normal(SHAPE)
    x -= 0.2 * np.einsum("i,j,k->ijk", *(c[1] for c in group))
    result = cp.fit(x, 2, nonnegative=[0])
    assert result.verdict == "no_optimum"
    assert result.factors[0].min() >= 0
    assert result.limit.exponent == (2 if lowest > 0 else 1)
    far = cp.fit(x, 2, nonnegative=[0], bound=100, init=result)
    excess = result.limit.error_at(100) - result.limit.distance
    assert far.error - result.limit.distance == pytest.approx(excess, rel=0.1)


def test_a_nonnegative_term_that_dies_is_reported():
    x = -np.ones(SHAPE)
    x[0, 0, 0] = 5
    result = cp.fit(x, 2, nonnegative=True)
    assert result.weights == pytest.approx([5, 0])
    assert "Dead" in str(result)


def test_a_fixed_factor_comes_back_as_given():
    factors = positive_factors()
    known = factors[2] * [-0.01, 300]
    result = cp.fit(build(factors), 2, fixed={2: known})
    assert np.array_equal(result.factors[2], known)
    assert np.allclose(result.reconstruct(), build(factors))
    assert result.verdict == "optimum"
    assert result.weights.min() > 0


def test_a_warm_start_returns_to_its_solution():
    x = np.random.default_rng(3).standard_normal(SHAPE)
    first = cp.fit(x, 2, bound=1.0)
    for init in (first, (first.weights, first.factors), cp.Model(first.factors)):
        again = cp.fit(x, 2, bound=1.0, init=init)
        assert again.options.starts == 1
        assert again.error == pytest.approx(first.error, abs=1e-10)


def test_a_batch_of_models_supplies_every_start():
    rng = np.random.default_rng(0)
    starts = cp.Model(rng.standard_normal((32, n, 2)) for n in SHAPE)
    one, other = (cp.fit(DEGENERATE, 2, init=starts, seed=seed) for seed in (0, 1))
    assert one.options.starts == 32
    assert np.array_equal(one.factors[0], other.factors[0])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"orthogonal": 0, "nonnegative": True}, "both orthogonal and nonnegative"),
        ({"orthogonal": 2, "fixed": {2: np.ones((4, 2))}}, "both orthogonal and fixed"),
        ({"orthogonal": 2, "rank": 5}, "too few"),
        ({"nonnegative": True, "fixed": {2: -np.ones((4, 2))}}, "negative entries"),
        ({"fixed": dict(enumerate(positive_factors()))}, "every mode is fixed"),
    ],
)
def test_constraints_that_clash_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        cp.fit(DEGENERATE, **{"rank": 2, **options})


@pytest.mark.parametrize(
    ("known", "nonnegative", "certain"),
    [
        ([[1, 1], [2, 2], [0, 0], [1, 1]], (0, 1, 2), True),
        ([[1, 0], [2, -2], [0, 3], [1, 1]], (), True),
        ([[1, 1], [2, 2], [0, 0], [1, 1]], (0,), False),
        ([[1, -1], [2, -2], [0, 0], [1, -1]], (0, 1), False),
    ],
    ids=["no negative cosine", "independent", "parallel", "opposed"],
)
def test_a_fixed_factor_rules_out_divergence_only_if_no_terms_can_cancel(
    known, nonnegative, certain
):
    problem = prepare(as_tensor(DEGENERATE)).problem(
        Options(2, 1, nonnegative=nonnegative, fixed=(2,))
    )
    model = cp.Model([*positive_factors()[:2], np.array(known, float)])
    assert must_have_optimum(problem, model) == certain


def test_a_fixed_factor_is_not_fitted_to_its_missing_slice():
    factors = positive_factors()
    x = build(factors)
    x[:, :, 1] = np.nan
    assert np.allclose(cp.fit(x, 2, fixed={2: factors[2]}).reconstruct(), build(factors))


def test_init_takes_whatever_as_terms_does():
    pytest.importorskip("pyttb")
    first = cp.fit(DEGENERATE, 2, bound=1.0)
    shuffled = cp.to_xarray(first)[["factor_2", "weights", "factor_0", "factor_1"]]
    for model in (cp.to_pyttb(first), cp.to_tensorly(first), shuffled):
        assert cp.fit(DEGENERATE, 2, bound=1.0, init=model).error == pytest.approx(first.error)
    assert np.allclose(cp.as_terms(shuffled).factors[0], first.factors[0])
