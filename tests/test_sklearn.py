import inspect
import sys
from importlib import import_module

import jax
import numpy as np
import pytest
import xarray
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from jaxfit import InputError, cp, data
from jaxfit.sklearn import CP


@pytest.fixture(scope="module")
def study():
    """Two terms with gaps, and a response that only the weaker one predicts."""
    rng = np.random.default_rng(0)
    scores, second, third = (rng.normal(size=(n, 2)) for n in (16, 5, 4))
    x = np.einsum("ir,jr,kr->ijk", scores * [3, 1], second, third) + 5
    x += 0.01 * rng.normal(size=x.shape)
    x[rng.random(x.shape) < 0.05] = np.nan
    modes = (data.Mode("site"), data.Mode("ion", tuple("abcde")), data.Mode("month"))
    return data.Tensor(x, modes), scores[:, 1]


def test_it_takes_every_option_and_no_other():
    wanted = {*inspect.signature(cp.fit).parameters, *inspect.signature(data.preprocess).parameters}
    assert set(CP().get_params()) == wanted - {"x", "samples", "transform"} | {"transformation"}
    assert repr(clone(CP(3, center=[0]))) == "CP(center=[0], rank=3)"
    with pytest.raises(TypeError, match="no 'transform'.*transformation"):
        CP(transform="sqrt")


def test_a_search_finds_the_rank_and_keeps_the_labels(study):
    pipeline = make_pipeline(CP(center="site", scale="ion", starts=2), LinearRegression())
    search = GridSearchCV(pipeline, {"cp__rank": [1, 2]}, cv=2, error_score="raise").fit(*study)
    assert search.best_params_ == {"cp__rank": 2} and search.best_score_ > 0.95
    assert search.best_estimator_[0].result_.modes[1].labels == tuple("abcde")


def test_each_fold_learns_from_its_training_samples_alone(study):
    x = xarray.DataArray(study[0].values, dims=("site", "ion", "month"))
    pipeline = make_pipeline(CP(center="site", starts=2), LinearRegression())
    train, test = np.arange(8), np.arange(8, 16)
    found = cross_validate(pipeline, x, study[1], cv=[(train, test)], return_estimator=True)
    step = found["estimator"][0][0]
    means = np.nanmean(x.values[train], axis=0)
    np.testing.assert_allclose(step.preprocessing_.offsets[0][0], means)
    np.testing.assert_allclose(step.transform(x[train]), step.result_.factors[0], atol=1e-6)
    by_hand = cp.score(x.values[test] - means, step.result_).values
    np.testing.assert_allclose(step.transform(x[test]), by_hand)


def test_it_gives_a_data_frame_whatever_the_precision_of_jax(study):
    step = CP(center=0, transformation="sqrt", ridge=1e-3, starts=2)
    with jax.enable_x64(False):
        frame = step.set_output(transform="pandas").fit_transform(np.abs(study[0]))
    assert step.preprocessing_.transform is not None
    assert list(frame.columns) == ["term 0", "term 1"] and frame.shape == (16, 2)
    assert frame["term 1"].dtype == np.float64


def test_a_fit_with_no_optimum_warns():
    with pytest.warns(UserWarning, match="no optimum"):
        CP(starts=2).fit(np.dstack([np.eye(2), [[0, -1], [1, 0]]]))


@pytest.mark.parametrize("options", [{"exclude": {"site": [1]}}, {"fixed": {0: np.eye(16, 2)}}])
def test_options_about_particular_samples_are_refused(study, options):
    with pytest.raises(InputError, match="each fold has different"):
        CP(**options).fit(study[0])


def test_a_tensor_gives_only_levels_of_its_first_mode(study):
    assert study[0][2:4].modes[0].labels == ("2", "3")
    for key in (0, (slice(None), 1)):
        with pytest.raises(TypeError, match="index its values"):
            study[0][key]


def test_the_extra_is_named_where_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "jaxfit.sklearn")
    with pytest.raises(InputError, match=r"\[sklearn\]"):
        import_module("jaxfit.sklearn")


class OfMatrices(CP):
    """scikit-learn's checks make only matrices, so this gives each a third mode."""

    def fit(self, X, y=None):
        return super().fit(self._stacked(X), y)

    def transform(self, X):
        return super().transform(self._stacked(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags

    @staticmethod
    def _stacked(X):
        return np.stack([np.asarray(X)] * 2, axis=-1)


NOT_APPLICABLE = (
    *("n_features_in", "estimator_sparse"),  # a matrix's columns, and sparse matrices
    *("complex_data", "dtype_object", "empty_data_messages"),  # refused, but in our own words
    "fit2d_predict1d",  # One sample may come without its axis.
)


def applies(check):
    return not any(word in check.func.__name__ for word in NOT_APPLICABLE)


CHECKS = [c for _, c in estimator_checks.estimator_checks_generator(OfMatrices()) if applies(c)]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.func.__name__)
def test_scikit_learns_own_check(check):
    check(OfMatrices(rank=1, starts=1))
