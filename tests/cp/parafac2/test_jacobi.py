import jax
import numpy as np
import pytest

from jaxfit import cp
from jaxfit.cp._families.parafac2 import _principal
from jaxfit.cp._families.parafac2._jacobi import jacobi_polar
from jaxfit.cp._families.parafac2._polar import polar
from jaxfit.cp._families.parafac2._study import Parafac2Study
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers import _batch
from jaxfit.cp._solvers._batch import sweep_batch


@pytest.mark.parametrize("inner", [4, 6, 8])
def test_jacobi_gives_the_polar_factors_of_the_svd(inner):
    rng = np.random.default_rng(inner)
    matrices = rng.standard_normal((200, 16, inner))
    matrices[:50] *= np.logspace(0, -3, inner)
    matrices[50:100, :, -1] = 0  # as in padding
    matrices[100] = 0
    matrices[101] = np.eye(16, inner)  # equal singular values
    assert np.allclose(jax.jit(jacobi_polar)(matrices), polar(matrices), rtol=0, atol=1e-10)


def test_columns_stay_orthonormal_where_the_rank_is_low_or_nearly_so():
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((200, n, 4))).Q for n in (16, 4))
    values = np.repeat([[1, 1e-3, 0, 0], [1, 1e-5, 1e-9, 1e-10]], 100, axis=0)
    found = np.linalg.svdvals(jax.jit(jacobi_polar)(left * values[:, None] @ right))
    assert np.allclose(found, values > 0, rtol=0, atol=1e-6)


def test_sweeps_of_the_principal_slices_are_those_of_slices_of_low_rank(monkeypatch):
    monkeypatch.setattr(_principal, "_LEAST_SIZE", 0)
    rng, options = np.random.default_rng(0), Options(2, 2)
    study = Parafac2Study.of(rng.standard_normal((8, 24, 5)) @ rng.standard_normal((5, 24)))
    data = study.load(options)
    problem, starts = data.problem(options), study.starts(data, options)
    small = problem.observations.screening_subspace(problem, 2).problem
    assert small.observations.x.shape == (8, 8, 24)
    assert sweep_batch(small, starts, 3)[1] == pytest.approx(sweep_batch(problem, starts, 3)[1])


def _planted(rank):
    """Slices of two terms in noise, with a score of the other sign in every third."""
    rng = np.random.default_rng(1)
    f, loadings = np.array([[1, 0.5], [0, 1]]), rng.standard_normal((24, 2))
    scores = rng.uniform(0.5, 1.5, (8, 2))
    scores[::3, 1] *= -1
    profiles = np.linalg.qr(rng.standard_normal((8, 24, 2))).Q @ f
    x = profiles * scores[:, None] @ loadings.T + 0.01 * rng.standard_normal((8, 24, 24))
    options = Options(rank, 2)
    return x, Parafac2Study.of(x).load(options).problem(options)


@pytest.mark.parametrize(("rank", "is_close"), [(2, True), (3, False)])
def test_principal_slices_are_close_unless_a_term_lies_in_the_noise(monkeypatch, rank, is_close):
    monkeypatch.setattr(_principal, "_LEAST_SIZE", 0)
    _, problem = _planted(rank)
    assert problem.observations.screening_subspace(problem, rank).is_close == is_close


def test_an_easy_fit_sweeps_only_the_principal_slices_and_ends_where_it_would_have(monkeypatch):
    x, _ = _planted(2)
    whole, rows, sweep = cp.parafac2(x, 2), set(), _batch._compiled[False]

    def spy(problem, *others):
        rows.add(problem.observations.x.shape[1])
        return sweep(problem, *others)

    monkeypatch.setattr(_principal, "_LEAST_SIZE", 0)
    monkeypatch.setitem(_batch._compiled, False, spy)
    screened = cp.parafac2(x, 2)
    assert rows == {8}
    assert (screened.verdict, screened.error) == ("optimum", pytest.approx(whole.error, rel=1e-9))
