"""Analyses of a fit whose entries have unequal noise, or another loss."""

import numpy as np
import pytest

from jaxfit import InputError, cp
from jaxfit.cp._analysis._fitted import fitted

SHAPE = (7, 6, 5)


def measured(noise):
    rng = np.random.default_rng(0)
    truth = [rng.standard_normal((levels, 2)) for levels in SHAPE]
    return np.einsum("ir,jr,kr->ijk", *truth) + noise * rng.standard_normal(SHAPE)


def by_level(mode):
    return np.geomspace(0.01, 0.3, SHAPE[mode]).reshape([-1 if n == mode else 1 for n in range(3)])


@pytest.mark.parametrize(
    ("noise", "ridge"), [(by_level(1), 0), (by_level(1), 1e-3), (by_level(0) * by_level(2), 0)]
)
def test_the_fitted_samples_get_their_own_scores(noise, ridge):
    x = measured(noise)
    result = cp.fit(x, 2, starts=4, noise=noise, ridge=ridge)
    np.testing.assert_allclose(cp.score(x[:3], result).values, result.factors[0][:3], atol=1e-7)
    amounts = cp.amounts(result, new=x[:3]).values
    np.testing.assert_allclose(amounts, cp.amounts(result).values[:3], atol=1e-6)


def test_scores_are_refused_where_each_sample_had_its_own_pattern_of_noise():
    noise = np.random.default_rng(1).uniform(0.01, 0.1, SHAPE)
    x = measured(noise)
    with pytest.raises(InputError, match="noise differs along"):
        cp.score(x[:3], cp.fit(x, 2, starts=4, noise=noise))


def test_noise_by_slice_is_diagnosed_as_the_data_divided_by_it():
    noise = by_level(0)
    x = measured(noise)
    weighted, divided = cp.fit(x, 2, starts=4, noise=noise), cp.fit(x / noise, 2, starts=4)
    one, other = cp.diagnose(x, weighted), cp.diagnose(x / noise, divided)
    for n in range(3):
        np.testing.assert_allclose(one.leverage[n], other.leverage[n], atol=1e-6)
        ratios = one.residuals[n] / other.residuals[n]
        np.testing.assert_allclose(ratios, np.mean(noise**-2.0) ** -0.5, rtol=1e-6)


def test_the_core_is_fitted_with_the_weights():
    noise = by_level(0)
    x = measured(noise)
    result = cp.fit(x, 2, starts=4, noise=noise)
    factors = [factor * np.cbrt(result.weights) for factor in result.factors]
    design = np.einsum("ip,jq,kr,iab->ijkpqr", *factors, 1 / noise).reshape(x.size, 8)
    core = np.linalg.lstsq(design, (x / noise).ravel())[0]
    expected = 100 * (1 - np.sum((core - [1, 0, 0, 0, 0, 0, 0, 1]) ** 2) / 2)
    fit = fitted(x, result)
    assert 100 - fit.study.core_consistency(fit.data, result) == pytest.approx(
        100 - expected, rel=1e-4
    )
