"""Gaps that have a pattern are held more cheaply, and give the answers of the full array."""

from functools import partial

import jax
import numpy as np
import pytest

from checks.compare import patterns
from checks.compare._cases import difference, log_cosh
from jaxfit import cp
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._divergence._unobserved import _tiles
from jaxfit.cp._families.dense import _study
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._families.dense._difference import expand_by_difference
from jaxfit.cp._families.dense._fibres import Fibres
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._problem._losses import as_loss
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers import _threads


def planted(shape, rank, seed=0):
    rng = np.random.default_rng(seed)
    x = np.einsum("ir,jr,kr->ijk", *(rng.random((n, rank)) ** 2 for n in shape))
    return x + 0.01 * rng.standard_normal(shape)


def with_scatter(x):
    _, rows, columns = x.shape
    return np.where(abs(np.arange(rows)[:, None] - np.arange(columns)) < 4, np.nan, x)


def observations(x, **keywords):
    return prepare(as_tensor(x), **keywords).observations


def test_a_mask_that_all_samples_share_is_held_once():
    x = with_scatter(planted((30, 32, 24), 2))
    assert observations(x).weights.shape == (1, 32, 24)
    x[4] = np.nan
    assert observations(x).weights.shape == (1, 32, 24)
    # A given factor need not be zero at the missing sample, so that must keep its zero weights.
    assert observations(x, fixed=True).weights.shape == (32, 32, 24)
    x[5, 20, 3] = np.nan
    assert observations(x).weights.shape == (32, 32, 24)


def test_growth_is_probed_alike_under_a_mask_that_is_held_once():
    x, rng = with_scatter(planted((30, 32, 24), 2)), np.random.default_rng(0)
    model = cp.Model(rng.random((n, 2)) for n in x.shape)
    bands = {n: rng.random((levels, 1)) for n, levels in enumerate(x.shape)}
    shared, full = (
        _tiles._probe(prepare(as_tensor(x), plain=plain).problem(Options(2, 1)), model, bands)
        for plain in (False, True)
    )
    np.testing.assert_allclose(shared, full, rtol=1e-10)


def test_missing_visits_cost_nothing_and_change_no_answer(monkeypatch):
    x = planted((24, 60, 16), 2) + 0 * patterns.gappy((24, 60, 16), [1], 0.6)
    x[3], x[:, 7] = np.nan, np.nan
    held = observations(x)
    assert isinstance(held, Fibres)
    assert held.size < 1.2 * np.sum(~np.isnan(x))
    listed = cp.fit(x, 2, starts=4)
    doubled = cp.differentiable(x, listed)(2 * x)
    np.testing.assert_allclose(doubled.weights, 2 * listed.weights, rtol=1e-8)
    monkeypatch.setattr(_study, "prepare", partial(prepare, plain=True))
    full = cp.fit(x, 2, starts=4)
    assert listed.verdict == full.verdict == "optimum"
    assert listed.error == pytest.approx(full.error, rel=1e-10)
    for ours, theirs in zip(listed.factors, full.factors, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize(("hidden", "projects"), [(0, True), (0.1, True), (0.4, False)])
def test_a_projection_keeps_the_objective_if_few_entries_must_be_filled_in(hidden, projects):
    rng, shape = np.random.default_rng(1), (64, 56, 40)
    x = with_scatter(planted(shape, 4))
    x[rng.random(shape) < hidden] = np.nan
    problem = prepare(as_tensor(x)).problem(Options(4, 1, nonnegative=(0, 1, 2)))
    subspace = problem.observations.screening_subspace(problem, 4)
    assert (subspace is not None) == projects
    if subspace is not None:
        model = cp.Model(rng.random((n, 4)) / n**0.5 for n in shape)
        assert subspace.problem.value(model) == pytest.approx(problem.value(model), rel=0.01)


@pytest.mark.parametrize(("outlying", "projects"), [(False, True), (True, False)])
def test_a_projection_does_not_rest_on_guesses_for_an_outlying_sample(outlying, projects):
    rng, x = np.random.default_rng(1), planted((64, 56, 40), 4)
    x[:4] += 5 * outlying * rng.standard_normal((4, 56, 1)) * rng.standard_normal((4, 1, 40))
    x = with_scatter(x)
    x[:4][rng.random(x[:4].shape) < 0.1] = np.nan
    problem = prepare(as_tensor(x)).problem(Options(4, 1, nonnegative=(0, 1, 2)))
    assert (problem.observations.screening_subspace(problem, 4) is not None) == projects


def test_a_projection_and_threads_change_no_answer(monkeypatch):
    x = with_scatter(planted((64, 56, 40), 4))
    result = cp.fit(x, 4, nonnegative=True, starts=4)

    def spread():
        return cp.resample(x, result, count=3).weights.errors

    monkeypatch.setattr(_threads, "THREADS", 2)
    in_threads = spread()
    monkeypatch.setattr(_threads, "THREADS", 1)
    np.testing.assert_array_equal(spread(), in_threads)
    monkeypatch.setattr(Dense, "screening_subspace", lambda *_: None)
    whole = cp.fit(x, 4, nonnegative=True, starts=4)
    assert result.verdict == whole.verdict == "optimum"
    assert result.error == pytest.approx(whole.error, rel=1e-10)
    np.testing.assert_allclose(spread(), in_threads, rtol=1e-6)


def test_the_factored_border_is_the_one_written_out():
    for comparison in patterns.factored_border():
        assert comparison.difference < comparison.tolerance, comparison.name


def test_a_fit_that_is_nearly_exact_has_its_residual_formed():
    rng, shape = np.random.default_rng(0), (30, 32, 24)
    truth = [rng.random((n, 2)) for n in shape]
    data = prepare(as_tensor(with_scatter(cp.Model(truth).reconstruct())))
    problem = data.problem(Options(2, 1))
    near, far = (cp.Model([truth[0] * (1 + miss) / data.norm, *truth[1:]]) for miss in (1e-5, 0.1))
    assert expand_by_difference(problem, near) is None
    assert expand_by_difference(problem, far) is not None


def test_missing_visits_under_a_loss_are_swept_as_the_full_array_is():
    x, rng = patterns.gappy((64, 32, 12), [0], 0.7), np.random.default_rng(0)
    listed, full = (observations(x, loss=log_cosh, plain=plain) for plain in (False, True))
    model = cp.Model(3 * rng.standard_normal((n, 2)) for n in full.shape)
    quadratics = jax.jit(lambda held: held.row_quadratics(as_loss(log_cosh), model, 1))
    assert isinstance(listed, Fibres)
    assert difference(quadratics(listed), quadratics(full)) < 1e-12
