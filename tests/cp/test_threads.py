"""Batches of starts are swept side by side, and the number of cores changes no result."""

import jax
import numpy as np
import pytest

from jaxfit import cp
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._search import _starts
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers import _batch, _threads
from jaxfit.cp._solvers._lanes import in_lanes
from jaxfit.cp._solvers._threads import side_by_side

X = np.random.default_rng(0).standard_normal((8, 7, 6))


def test_any_number_of_threads_gives_the_same_fit(monkeypatch):
    fits = []
    for threads in (1, 2, 3):
        monkeypatch.setattr(_threads, "THREADS", threads)
        fits.append(cp.fit(X, 3, starts=27))  # The last batch has idle lanes.
    for fit in fits[1:]:
        assert (fit.verdict, fit.error) == (fits[0].verdict, fits[0].error)
        np.testing.assert_array_equal(np.vstack(fit.factors), np.vstack(fits[0].factors))


@pytest.mark.parametrize(("orthogonal", "threads"), [((), 3), ((1,), 1)])
def test_sweeps_that_take_an_svd_run_one_at_a_time(monkeypatch, orthogonal, threads):
    monkeypatch.setattr(_threads, "THREADS", 3)
    problem = prepare(as_tensor(X)).problem(Options(2, 8, orthogonal=orthogonal))
    assert _batch.batches_at_once(problem) == threads


def test_the_threads_take_the_precision_of_their_caller():
    with jax.enable_x64(False):
        assert side_by_side([lambda: jax.config.jax_enable_x64] * 2, 2) == [False, False]


def test_newton_compiles_for_the_precision_and_device_of_the_caller(monkeypatch):
    seen, config, device = [], jax.config, jax.devices()[0]

    def note_settings(*_, **__):
        seen.append((config.jax_enable_x64, config.jax_default_device))

    monkeypatch.setattr(_starts, "_compiled", set())
    monkeypatch.setattr(_starts, "expand", note_settings)
    monkeypatch.setattr(_starts, "sweep_batch", note_settings)
    data, options = prepare(as_tensor(X)), Options(2, 8)
    problem, starts = data.problem(options), _starts.draw_starts(data, options)
    monkeypatch.setattr(type(problem), "value", note_settings)
    with jax.enable_x64(False), jax.default_device(device):
        _starts.compile_kernels(problem, starts)
    assert seen == [(False, device)] * 3


def test_each_case_gets_its_own_lane_back_whatever_the_shapes_and_width():
    rng = np.random.default_rng(0)
    for width in (1, 3, 8):
        cases = [{"x": rng.random(size)} for size in rng.integers(1, 4, 11)]
        seen = []

        def run(batch, seen=seen):
            seen.append(len(batch["x"]))
            return batch["x"].sum(axis=1)

        assert in_lanes(run, cases, width) == [case["x"].sum() for case in cases]
        assert set(seen) == {width}


def test_a_job_in_a_thread_starts_no_more_threads(monkeypatch):
    monkeypatch.setattr(_threads, "THREADS", 3)
    assert side_by_side([_threads.spare_threads] * 2, 2) == [1, 1]
    assert _threads.spare_threads() == 3
