"""New samples' residuals and distances, and the limits on them."""

import numpy as np
import pytest

from jaxfit import InputError, cp, data

RNG = np.random.default_rng(0)
LOADINGS = [RNG.standard_normal((levels, 2)) for levels in (8, 7)]


def draw(count, seed):
    rng = np.random.default_rng(seed)
    scores = 3 + rng.standard_normal((count, 2))
    return np.einsum("ir,jr,kr->ijk", scores, *LOADINGS) + 0.1 * rng.standard_normal((count, 8, 7))


X = draw(100, 1)


@pytest.fixture(scope="module")
def fit():
    result = cp.fit(X, 2, starts=4)
    return result, cp.score_limits(X, result)


def test_the_residual_is_the_sum_of_squares_and_the_distance_is_hotellings(fit):
    result, _ = fit
    scores = cp.score(X, result)
    assert scores.residuals == pytest.approx(np.sum((X - result.reconstruct()) ** 2, axis=(1, 2)))
    centred = result.factors[0] - result.factors[0].mean(axis=0)
    expected = np.sum(centred @ np.linalg.inv(np.cov(centred.T)) * centred, axis=1)
    assert scores.distances == pytest.approx(expected, rel=1e-6)
    assert (scores.limits, scores.beyond) == (None, ())


def test_about_one_ordinary_sample_in_twenty_passes_each_limit(fit):
    result, limits = fit
    scores = cp.score(draw(1000, 2), result, limits=limits)
    for name in ("residual", "distance"):
        assert 0.01 < np.mean([name in own for own in scores.beyond]) < 0.12
    assert limits.residual > np.sort(cp.score(X, result).residuals)[95]  # Those were seen.


def test_a_foreign_pattern_shows_in_the_residual_and_a_strange_mixture_in_the_distance(fit):
    result, limits = fit
    new = np.einsum("ir,jr,kr->ijk", [[3, 3], [3, 3], [12, 3]], *LOADINGS)
    new[1, 0, 0] += 3
    scores = cp.score(new, result, limits=limits)
    assert scores.beyond == ((), ("residual",), ("distance",))
    assert scores.notes[0].startswith("Beyond a limit: 2 of 3 (samples 1 and 2).")


def test_limits_are_saved_and_exported(fit, tmp_path):
    result, limits = fit
    assert data.load(data.save(tmp_path / "fit.npz", result, limits=limits)).limits == limits
    data.export(tmp_path / "new.csv", cp.score(10 * X[:1], result, limits=limits))
    header, row = (tmp_path / "new.csv").read_text().splitlines()
    assert header.endswith("error,residual,distance,beyond limit")
    assert row.endswith("residual and distance")


def test_limits_of_too_few_samples_or_of_another_fit_are_refused(fit):
    few = cp.fit(X[:9], 2, starts=4)
    with pytest.raises(InputError, match="need 10 samples"):
        cp.score_limits(X[:9], few)
    with pytest.raises(InputError, match="another fit"):
        cp.score(X, few, limits=fit[1])
