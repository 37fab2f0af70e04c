"""Derivatives and standard errors: their cross-checks, planted faults, and refusals."""

import json
from dataclasses import asdict, replace

import jax
import numpy as np
import pytest

from checks.compare import derivatives as compare
from jaxfit import InputError, cp
from jaxfit.cp._analysis import _differentiable, _sensitivity

PLAIN, CONSTRAINED = compare.cases()
BOTH = [cp.differentiable, cp.standard_errors]


def test_every_comparison_holds():
    rows = list(compare.comparisons())
    assert len(rows) == 8
    assert [row for row in rows if not row.passed] == []


def test_the_constrained_case_makes_its_inequalities_bind():
    result = CONSTRAINED.fit(CONSTRAINED.draw(np.random.default_rng(1)))
    assert result.sizes.max() == pytest.approx(result.options.bound)
    assert (result.factors[1] == 0).any()


def test_a_slightly_wrong_movement_is_caught(monkeypatch):
    movement = _differentiable._movement

    def too_far(*arguments):
        return jax.tree.map(lambda step: 1.001 * step, movement(*arguments))

    monkeypatch.setattr(_differentiable, "_movement", too_far)
    assert [row.passed for row in compare.derivatives(PLAIN)] == [True, False, False]


def test_standard_errors_that_are_too_small_are_caught(monkeypatch):
    honest = cp.standard_errors

    def too_small(x, result):
        errors = honest(x, result)
        return replace(errors, weight_errors=tuple(0.7 * errors.weights))

    monkeypatch.setattr(cp, "standard_errors", too_small)
    assert not compare.simulation(PLAIN).passed


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_a_weight_is_homogeneous_in_the_data(noisy, scale):
    x = noisy.values * scale
    result = cp.fit(x, 2)
    refit = cp.differentiable(x, result)
    slope = np.asarray(jax.grad(lambda data: refit(data).weights[0])(x))
    assert np.vdot(slope, x) / result.weights[0] == pytest.approx(1)


def test_forward_mode_agrees_with_reverse_mode(noisy, result):
    refit = cp.differentiable(noisy, result)
    direction = np.random.default_rng(0).standard_normal(result.shape)
    forward = jax.jvp(refit, (noisy.values,), (direction,))[1].weights[0]
    reverse = jax.grad(lambda data: refit(data).weights[0])(noisy.values)
    assert float(forward) == pytest.approx(np.vdot(reverse, direction))


def test_a_compiled_refit_agrees_with_a_plain_one(noisy, result):
    refit = cp.differentiable(noisy, result)
    compiled, moved = jax.jit(refit), noisy.values + 0.01
    assert compiled(moved).factors[1] == pytest.approx(np.asarray(refit(moved).factors[1]))
    assert np.isnan(compiled(np.ones(result.shape)).weights).all()


def test_a_refit_that_proves_nothing_gives_nan(noisy, result):
    refit = cp.differentiable(noisy, result)
    rank_one = np.ones(result.shape)
    assert np.isnan(refit(rank_one).weights).all()
    assert np.isnan(jax.grad(lambda data: refit(data).weights[0])(rank_one)).all()
    with pytest.raises(InputError, match="ridge"):
        refit(noisy, -1.0)
    with pytest.raises(InputError, match="shape"):
        refit(rank_one[1:])


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_standard_errors_follow_the_units(noisy, result, scale):
    x = noisy.values * scale
    usual, scaled = cp.standard_errors(noisy, result), cp.standard_errors(x, cp.fit(x, 2))
    assert usual.noise == pytest.approx(0.002, rel=0.2)
    assert scaled.weights / scale == pytest.approx(usual.weights)
    assert scaled.factors[1] == pytest.approx(usual.factors[1])
    assert "emission" in str(usual)


def test_a_missing_slice_has_no_standard_error(gappy, gappy_result):
    errors = cp.standard_errors(gappy, gappy_result)
    assert np.isnan(errors.factors[0]).any(axis=1).tolist() == [i == 2 for i in range(6)]
    assert json.loads(json.dumps(asdict(errors), allow_nan=False))["noise"] == errors.noise


@pytest.mark.parametrize("call", BOTH)
def test_both_need_an_optimum(call, degenerate):
    with pytest.raises(InputError, match="no_optimum.*grow for ever"):
        call(*degenerate)


@pytest.mark.parametrize("call", BOTH)
def test_both_need_it_to_be_unique(call, signal):
    matrix = np.einsum("ij,k->ijk", signal[:, :, 0], [1.0, 2, 3, 4])  # Its terms can be rotated.
    for x, words in [(matrix, "equally well"), (np.ones(signal.shape), "weight zero")]:
        result = cp.fit(x, 2)
        assert result.verdict == "optimum"
        with pytest.raises(InputError, match=words):
            call(x, result)


@pytest.mark.parametrize("call", BOTH)
def test_both_state_their_size_limit(call, monkeypatch, noisy, result):
    monkeypatch.setattr(_sensitivity, "MOST_LOADINGS", 29)
    with pytest.raises(InputError, match="up to 29 loadings, and this one has 30"):
        call(noisy, result)
