"""The short cuts that large tensors take lead where the plain way does."""

import numpy as np
import pytest

from checks.reference.cp import sweep
from checks.reference.limit import plant
from jaxfit import cp
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._families.dense._principal import principal_core
from jaxfit.cp._search import _screen
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._screen import screen
from jaxfit.cp._search._starts import draw_starts, pick
from jaxfit.cp._solvers._batch import sweep_batch, sweep_one

SMALL, LARGE = (6, 5, 4), (110, 120, 90)


def of_rank_three(weights, noise=0.0):
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((levels, 3)) for levels in LARGE]
    x = np.einsum("r,ir,jr,kr->ijk", weights, *factors, optimize=True)
    return x + noise * rng.standard_normal(LARGE)


def test_a_large_tensor_gets_the_verdict_of_the_small_one_inside_it():
    rng = np.random.default_rng(0)
    bases = [np.linalg.qr(rng.standard_normal(size)).Q for size in zip(LARGE, SMALL, strict=True)]
    outside, inside = (
        cp.fit(np.einsum("abc,ia,jb,kc->ijk", x, *bases, optimize=True), 3, starts=8)
        for x in (plant(SMALL, (2, 1), offset).x for offset in (1e-4, -1e-4))
    )
    assert (outside.verdict, inside.verdict) == ("no_optimum", "optimum")
    _, distance, constant = plant(SMALL, (2, 1), 1e-4)
    assert (outside.limit.distance, outside.limit.constant) == pytest.approx((distance, constant))


def test_the_principal_core_keeps_a_weak_term_and_a_missing_slice():
    x = of_rank_three((1, 1, 1e-6))
    x[7] = np.nan
    result = cp.fit(x, 3, starts=8)
    assert (result.verdict, result.error < 1e-12) == ("optimum", True)
    assert 1e-7 < result.weights[2] / result.weights[0] < 1e-5
    assert not np.nan_to_num(result.factors[0][7]).any()


def test_screening_on_the_core_gives_the_whole_tensors_values():
    data, options = prepare(as_tensor(of_rank_three((1, 1, 1), noise=5))), Options(3, 8)
    problem = data.problem(options)
    assert principal_core(problem, 3).problem.observations.shape == (9, 9, 9)
    starts, values, lowest = screen(problem, draw_starts(data, options), Progress(False, ""))
    measured = [float(problem.value(pick(starts, n))) for n in range(8)]
    assert values == pytest.approx(measured, abs=1e-12)
    assert (lowest <= values).all()


def test_a_lone_start_is_screened_on_the_core_unless_it_was_given(monkeypatch):
    x, shapes = of_rank_three((1, 1, 1), noise=5), []

    def recorded(problem, starts, sweeps):
        shapes.append(problem.observations.shape)
        return sweep_batch(problem, starts, sweeps)

    monkeypatch.setattr(_screen, "sweep_batch", recorded)
    drawn = cp.fit(x, 3, starts=1)
    assert shapes[0] == (9, 9, 9)
    shapes.clear()
    given = cp.fit(x, 3, init=drawn, starts=1)
    assert (9, 9, 9) not in shapes
    assert (drawn.verdict, given.error) == ("optimum", pytest.approx(drawn.error, rel=1e-10))


@pytest.mark.parametrize("asked", [{"nonnegative": (0,)}, {"fixed": (1,)}])
def test_a_constraint_that_a_rotation_would_change_is_not_compressed(asked):
    data = prepare(as_tensor(np.ones(LARGE)))
    assert principal_core(data.problem(Options(3, 8, **asked)), 3) is None


def test_a_long_mode_is_swept_first_and_each_mode_keeps_its_constraint():
    rng = np.random.default_rng(0)
    x = rng.random((8, 256, 8))
    start = [rng.random((levels, 2)) for levels in x.shape]
    data = prepare(as_tensor(x / np.linalg.norm(x)))
    swept = sweep_one(data.problem(Options(2, 1)), cp.Model(start), sweeps=1)
    second, first, third = sweep(
        x.swapaxes(0, 1) / np.linalg.norm(x), [start[1], start[0], start[2]], 0
    )
    assert np.allclose(swept.reconstruct(), np.einsum("ir,jr,kr->ijk", first, second, third))
    held = sweep_one(data.problem(Options(2, 1, fixed=(0,))), cp.Model(start), sweeps=1)
    assert np.array_equal(held.factors[0], start[0])
    assert not np.allclose(held.factors[1], start[1])
