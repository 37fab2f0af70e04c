"""Each analysis of many fits stops when it is told to, and says what it left out."""

import itertools

import numpy as np
import pytest

from jaxfit import InputError, cp
from jaxfit.cp._analysis._deadline import Deadline

X = np.random.default_rng(0).random((6, 5, 4))


@pytest.fixture(scope="module")
def result():
    return cp.fit(X, 1, starts=2)


def passes_after(monkeypatch, looks):
    count = itertools.count(1)
    monkeypatch.setattr(Deadline, "has_passed", property(lambda _: next(count) >= looks))


def test_a_bootstrap_makes_do_with_the_refits_so_far(result, monkeypatch):
    passes_after(monkeypatch, 40)
    found = cp.resample(X, result, count=200, time_limit=1e6)
    assert len(found.verdicts) == 40 and "after 40 of 200 refits" in str(found)


@pytest.mark.parametrize("method", ["bootstrap", "jackknife"])
def test_too_few_refits_give_no_intervals(result, method):
    with pytest.raises(InputError, match="after 1 of .* refits, too few"):
        cp.resample(X, result, method=method, time_limit=1e-9)


def test_remedies_name_the_rows_that_they_leave_out(result):
    late = cp.remedies(X, result, time_limit=1e-9)
    assert not late.rows and "The time limit left out rows --nonnegative and --rank 2" in str(late)


def test_remedies_give_the_reason_for_a_row_that_is_refused():
    slices = list(X[:, :1])
    assert "No row for rank 2. " in str(cp.remedies(slices, cp.parafac2(slices, 1, starts=2)))


def test_a_size_curve_has_only_the_bounds_that_were_reached(result):
    assert cp.size_curve(X, result, time_limit=1e-9).sizes == ()
