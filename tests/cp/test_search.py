"""The starts: those that are not random, how many there are, and how long they may take."""

import itertools
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checks.reference.limit import plant
from jaxfit import InputError, _memory, cp, data
from jaxfit.cp._families import _tensor_study
from jaxfit.cp._search import _schedule

SHAPE = (8, 7, 6)


def with_weights(weights, seed, draw="standard_normal"):
    rng = np.random.default_rng(seed)
    factors = [getattr(rng, draw)((n, len(weights))) for n in SHAPE]
    return np.einsum("r,ir,jr,kr->ijk", weights, *factors)


def assert_finds_every_term(result):
    assert result.verdict == "optimum"
    assert result.error < 1e-12
    assert result.weights.min() > 0
    assert "enough to fit" not in str(result)


@given(st.integers(0, 1000), st.sampled_from([(1, 1, 1e-3), (1, 1, 1e-6), (1, 1, 1e-3, 1e-6)]))
def test_weak_terms_are_found(seed, weights):
    assert_finds_every_term(cp.fit(with_weights(weights, seed), len(weights)))


@pytest.mark.parametrize("weak", [1e-3, 1e-6])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("nonnegative", [False, True])
def test_weak_terms_are_found_among_missing_entries_which_have_no_pencil(seed, weak, nonnegative):
    x = with_weights((1, 1, weak), seed, "random" if nonnegative else "standard_normal")
    x[np.random.default_rng(seed).random(SHAPE) < 0.1] = np.nan
    assert_finds_every_term(cp.fit(x, 3, starts=8, nonnegative=nonnegative))


@pytest.mark.parametrize("shape", [SHAPE, (4, 3, 5, 3)])
def test_the_pencil_alone_gives_the_terms(monkeypatch, shape):
    rng, found, pencil = np.random.default_rng(0), [], _tensor_study.pencil_start
    truth = cp.Model(rng.standard_normal((n, 3)) * [1, 1, 0.05] for n in shape)
    monkeypatch.setattr(_tensor_study, "pencil_start", lambda *args: found.append(pencil(*args)))
    cp.fit(np.asarray(truth.reconstruct()), 3, starts=2)
    pairs = zip(found[0].factors, cp.as_terms(truth).factors, strict=True)
    assert np.abs(np.prod([a.T @ b for a, b in pairs], axis=0)).max(axis=0) == pytest.approx(
        [1] * 3
    )


def test_starts_are_drawn_until_enough_agree_and_within_a_budget(monkeypatch):
    x = with_weights((1, 1), 0) + 0.01 * np.random.default_rng(1).standard_normal(SHAPE)
    assert cp.fit(x, 2).options.starts == 32
    monkeypatch.setattr(_schedule, "ENOUGH_AGREEING", 40)
    one, other = cp.fit(x, 2), cp.fit(x, 2)
    assert one.options.starts == 64 >= one.agreeing >= 40
    assert np.array_equal(one.factors[0], other.factors[0])
    assert cp.fit(x, 2, starts=32).options.starts == 32
    monkeypatch.setattr(_schedule, "ENOUGH_AGREEING", 1000)
    assert cp.fit(x, 2).options.starts == 128


@pytest.mark.parametrize(("starts", "doubted"), [(2, True), (8, False)])
def test_a_solution_that_few_starts_found_is_doubted(starts, doubted):
    x = with_weights((1,), 0) + 0.01 * np.random.default_rng(1).standard_normal(SHAPE)
    assert ("a better one may exist" in str(cp.fit(x, 1, starts=starts))) == doubted


@pytest.mark.parametrize("offset", [0.01, -0.01])
def test_whenever_the_time_runs_out_the_verdict_is_right_or_undecided(
    monkeypatch, tmp_path, offset
):
    x, distance, constant = plant((6, 5, 4), (2, 1), offset)
    # A clock that ticks each time it is read.
    monkeypatch.setattr(time, "monotonic", itertools.count().__next__)
    verdicts = []
    for limit in (1, 4, 8, 12, 16, 20, 25, 30, 40, 1000):
        result = cp.fit(x, 3, starts=8, time_limit=limit)
        verdicts.append(result.verdict)
        assert result.error == pytest.approx(
            np.linalg.norm(x - result.reconstruct()) / np.linalg.norm(x)
        )
        if result.limit:
            assert (result.limit.distance, result.limit.constant) == pytest.approx(
                (distance, constant)
            )
        if limit == 1000 or result.verdict == "undecided":
            assert ("time limit" in str(result)) == (limit < 1000)
    right = "no_optimum" if offset > 0 else "optimum"
    assert verdicts[-1] == right
    assert set(verdicts) - {"undecided"} == {right}
    assert verdicts[0] == "undecided" or result.error < 1e-12  # The pencil finds an exact fit.
    assert data.load(data.save(tmp_path / "result.npz", result)).result.options.time_limit == 1000


def test_a_vast_rank_and_no_time_are_refused_before_any_work(compilations):
    with pytest.raises(InputError, match="rank 5000 is too large"):
        cp.fit(np.ones((12, 10, 8)), 5000)
    with pytest.raises(InputError, match="time_limit"):
        cp.fit(np.ones((12, 10, 8)), 2, time_limit=0)
    assert compilations == []


def test_more_parameters_than_entries_are_noted_before_the_work(monkeypatch, caplog):
    x = np.random.default_rng(0).standard_normal((2, 2, 2))
    assert "free parameters" not in str(cp.fit(x, 2)) + caplog.text
    assert "12 free parameters, and the data have 8" in str(cp.fit(x, 3))
    caplog.clear()
    monkeypatch.setattr(_tensor_study, "search", lambda *_, **__: sys.exit(caplog.text))
    with pytest.raises(SystemExit, match="12 free parameters"):
        cp.fit(x, 3)


def test_a_fit_that_the_address_space_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "address_space_left", lambda: 1e8)
    with pytest.raises(InputError, match=r"ulimit -v\) leaves 0.1 GB"):
        cp.fit(np.ones(SHAPE), 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_address_space_left_is_the_limit_less_what_is_mapped():
    script = (
        "import mmap, resource; from jaxfit._memory import address_space_left as left\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))\n"
        "before = left(); block = mmap.mmap(-1, 2**30); print(before, left())"
    )
    before, after = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert before < 2**31
    assert before - after == pytest.approx(2**30, rel=0.01)
