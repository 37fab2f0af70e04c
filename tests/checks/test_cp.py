"""The CP checks hold, and each fails when a sign or a factor of two is planted."""

import dataclasses

import jax
import numpy as np
import pytest

from checks.__main__ import main
from checks.compare import Comparison, constraints, gradients, hessians, limits, linear, sparse
from checks.compare._cases import SHAPES, draw
from checks.reference import cp as reference
from jaxfit import cp
from jaxfit.cp._divergence import _chart, _chart_sweeps, _curves, _limit
from jaxfit.cp._divergence._unobserved._landscape import ScaledHessian
from jaxfit.cp._families.dense import _complete, _difference, _tucker
from jaxfit.cp._families.sparse import _runs
from jaxfit.cp._problem import _hessian
from jaxfit.cp._problem._autodiff import expand_by_entries
from jaxfit.cp._solvers import _updates
from jaxfit.cp._solvers._newton import _factorise

CASE = draw(SHAPES[0], masked=True, ridge=0.3)
faults = pytest.mark.parametrize("fault", [-1.0, 2.0], ids=["sign", "two"])


def plant(monkeypatch, owner, name, fault):
    """Multiply what a function returns by `fault`."""
    right = getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *args: jax.tree.map(lambda leaf: fault * leaf, right(*args))
    )


@pytest.mark.parametrize(
    "group", ["gradients", "hessians", "linear", "constraints", "limits", "sparse", "coupled"]
)
def test_every_check_holds(group, capsys):
    assert main(["--only", group]) == 0, capsys.readouterr().out


@pytest.mark.parametrize("measured", [1.0, np.nan])
def test_the_command_exits_1_when_a_check_fails(monkeypatch, capsys, measured):
    monkeypatch.setattr(gradients, "comparisons", lambda: [Comparison("planted", measured, 0.1)])
    assert main(["--only", "gradients"]) == 1
    assert "FAILED" in capsys.readouterr().out


@faults
def test_wrong_normal_equations_are_caught(monkeypatch, fault):
    right = reference.normal_equations
    monkeypatch.setattr(
        reference, "normal_equations", lambda x, f, n, mu: right(x, f, n, fault * mu)
    )
    assert not gradients.normal_equations(CASE).passed


@faults
def test_a_wrong_gradient_is_caught(monkeypatch, fault):
    plant(monkeypatch, gradients, "autodiff_gradient", fault)
    assert not gradients.finite_differences(CASE).passed
    assert not gradients.normal_equations(CASE).passed


@faults
def test_a_wrong_als_update_is_caught(monkeypatch, fault):
    plant(monkeypatch, _updates, "small_inverse", fault)
    swept = gradients.swept(CASE, gradients.compiled_sweep())
    assert not any(row.passed for row in gradients.als_updates(CASE, *swept))


@faults
@pytest.mark.parametrize("part", [(_hessian, "between"), (_complete, "product_except")])
def test_a_wrong_hessian_is_caught(monkeypatch, part, fault):
    case = draw(SHAPES[0], masked=False, ridge=0.3)
    assert hessians.hessian("sound", case, _complete.expand_complete).passed
    plant(monkeypatch, *part, fault)
    assert not hessians.hessian("planted", case, _complete.expand_complete).passed


def test_wrong_derivatives_by_difference_are_caught(monkeypatch):
    plant(monkeypatch, _difference, "_differences", 2.0)
    case = draw(SHAPES[0], masked=False, ridge=0.3)
    assert not hessians.hessian("planted", case, _difference.expand_by_difference).passed


@pytest.mark.parametrize("method", ["product", "coupling"])
def test_a_wrong_hessian_in_scaled_loadings_is_caught(monkeypatch, method):
    plant(monkeypatch, ScaledHessian, method, 2.0)
    assert not hessians.scaled("planted", CASE, expand_by_entries).passed


def test_a_wrong_sparse_contraction_is_caught(monkeypatch):
    plant(monkeypatch, _runs.Runs, "rows", 2.0)
    assert not any(row.passed for row in sparse.rows(sparse.counts()))


@faults
def test_a_wrong_elimination_is_caught(monkeypatch, fault):
    plant(monkeypatch, _factorise, "restricted", fault)
    assert not next(linear.elimination("free")).passed


@faults
def test_a_wrong_compression_is_caught(monkeypatch, fault):
    plant(monkeypatch, _tucker, "_core", fault)
    assert not hessians.compressed(draw(SHAPES[0], masked=False, ridge=0.3)).passed


@faults
def test_a_wrong_chart_is_caught(monkeypatch, fault):
    plant(monkeypatch, _curves, "slopes", fault)
    assert not all(row.passed for row in limits.chart_coordinates(2))
    plant(monkeypatch, _chart, "_weight_derivatives", fault)
    assert not limits.chart_hessian().passed


def test_wrong_sweeps_in_the_chart_are_caught(monkeypatch):
    right = _chart_sweeps._lift
    monkeypatch.setattr(
        _chart_sweeps, "_lift", lambda curves: right(curves)._replace(bends=-right(curves).bends)
    )
    assert not all(row.passed for row in limits.chart_sweeps())


@faults
def test_a_wrong_constant_is_caught(monkeypatch, fault):
    plant(monkeypatch, _limit, "_unit_spread", fault)
    assert not next(limits.planted()).passed
    rows = limits.closed_forms()
    assert not (next(rows).passed and next(rows).passed)


@faults
def test_a_point_that_is_not_optimal_is_caught(fault):
    x = draw(SHAPES[0], masked=False, ridge=0.0).x
    result = cp.fit(x, 2, bound=0.25)
    assert not constraints.optimality("planted", fault * x / 2 + (fault > 0), result).passed
    loosened = dataclasses.replace(result.options, bound=0.5)
    assert not constraints.optimality("", x, dataclasses.replace(result, options=loosened)).passed
