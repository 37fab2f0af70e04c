"""A ridge that the data choose."""

import numpy as np
import pytest

from jaxfit import InputError, cp, data, report
from jaxfit.cp._families.dense._hidden import hidden_cells, visit_modes
from jaxfit.cp._present._ridge_path import RidgePath, RidgeStep

SHAPE = (12, 8, 7)


@pytest.fixture(scope="module")
def swamp():
    """A limit of rank 2, in noise."""
    rng = np.random.default_rng(0)
    shared, contrasts = ([rng.standard_normal(n) for n in SHAPE] for _ in range(2))
    x = sum(np.einsum("i,j,k", *shared[:n], contrasts[n], *shared[n + 1 :]) for n in range(3))
    x = x + 0.05 * x.std() * rng.standard_normal(SHAPE)
    return x, cp.fit(x, 2, ridge="auto")


def test_it_makes_cancelling_terms_readable(swamp):
    x, result = swamp
    plain = cp.fit(x, 2)
    assert not any(plain.readable)
    assert 'ridge="auto"' in str(plain)
    assert (result.verdict, result.readable) == ("optimum", (True, True))
    assert 'ridge="auto"' not in str(result)


def test_its_number_gives_the_same_fit(swamp):
    x, result = swamp
    assert result.options.ridge == result.ridge_path.chosen.ridge > 0
    assert cp.fit(x, 2, ridge=result.options.ridge).error == result.error


def test_the_path_is_saved_and_reported(swamp, tmp_path):
    _, result = swamp
    assert data.load(data.save(tmp_path / "fit.npz", result)).result.ridge_path == result.ridge_path
    assert "Choice of ridge" in report.Report(result).html()


def path(*rows):
    return RidgePath(tuple(RidgeStep(mu, 0, miss, 0.01, 1, n, 0) for mu, miss, n in rows), "")


def test_the_choice_is_the_strongest_within_one_standard_error_that_keeps_its_terms():
    steps = (0, 0.6, 2), (1e-3, 0.5, 2), (1e-2, 0.509, 2), (3e-2, 0.511, 2)
    assert path(*steps).chosen.ridge == 1e-2
    assert path(*steps[:3], (0.1, 0.505, 1)).chosen.ridge == 1e-2
    assert path(*steps[:3], (0.1, 0.4, 1)).chosen.ridge == 0.1
    assert path((0, 0.0, 2), (1e-6, 0.1, 2)).chosen.ridge == 1e-6
    assert path((0, 0.0, 2), (1e-6, 0.1, 1)).chosen.ridge == 0


def test_noise_is_said_to_predict_no_better_than_zero():
    x = np.random.default_rng(0).standard_normal(SHAPE)
    assert "no better than zero" in str(cp.fit(x, 2, ridge="auto"))


def test_whole_visits_are_hidden_only_where_visits_are_missing():
    rng = np.random.default_rng(0)
    visits = np.broadcast_to(rng.random((12, 1, 7)) > 0.3, SHAPE)
    assert visit_modes(visits, 0) == (0, 2)
    hidden, cells = hidden_cells(visits, (0, 2), rng)
    assert (hidden.any(axis=1) == hidden.all(axis=1)).all()
    assert not (hidden & ~visits).any()
    assert set(np.bincount(cells)) == {8}
    masked = np.broadcast_to(rng.random((1, 8, 7)) > 0.3, SHAPE)
    for observed in (masked, rng.random(SHAPE) > 0.3, np.ones(SHAPE, bool)):
        assert visit_modes(observed, 0) == (0, 1, 2)


def test_a_path_that_runs_out_of_time_keeps_only_its_first_ridge(swamp):
    result = cp.fit(swamp[0], 2, ridge="auto", time_limit=1e-6)
    assert [step.ridge for step in result.ridge_path.steps] == [result.options.ridge] == [1e-3]
    assert "only 1 of the ridges" in str(result)


def test_zeros_need_no_ridge_and_other_words_are_refused():
    assert cp.fit(np.zeros(SHAPE), 1, ridge="auto").options.ridge == 0
    with pytest.raises(InputError, match='or "auto"'):
        cp.fit(np.ones(SHAPE), 1, ridge="best")
