"""`scope` is "global" only with a proof, and each proof has a twin that it must refuse."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checks.reference.limit import plant
from jaxfit import cp, data
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._exact._certificate import has_separated_pencil
from jaxfit.cp._exact._shapes import has_complex_pencil
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._search._options import Options

SHAPE = (6, 5, 4)


def noisy(level, rank=3, shape=SHAPE):
    rng = np.random.default_rng(0)
    factors = [np.linalg.qr(rng.standard_normal((n, rank))).Q for n in shape]
    x, noise = np.asarray(cp.Model(factors).reconstruct()), rng.standard_normal(shape)
    return x / np.linalg.norm(x) + level * noise / np.linalg.norm(noise)


def posed(x, rank):
    return prepare(as_tensor(x)).problem(Options(rank, 1))


def balanced(result):
    return cp.Model(factor * result.sizes ** (1 / 3) for factor in result.factors)


def with_gap(x):
    x = x.copy()
    x[0, 0, 0] = np.nan
    return x


@pytest.mark.parametrize(
    ("x", "options", "scope"),
    [
        (noisy(0), {}, "global"),
        (with_gap(noisy(0)), {}, "global"),
        (noisy(0.05), {}, "global"),
        (noisy(0.2), {}, "global"),  # Only the data's own margin is wide enough.
        (noisy(0.6), {}, "local"),
        (with_gap(noisy(0.05)), {}, "local"),
        (noisy(0.6), {"ridge": 1e-3}, "global"),
        (noisy(0.6), {"bound": 5}, "global"),
        (noisy(0.6), {"orthogonal": 0}, "global"),
        (with_gap(noisy(0.6)), {"orthogonal": 0}, "local"),
        (abs(noisy(0.6)), {"nonnegative": True}, "global"),
        (with_gap(abs(noisy(0.05))), {"nonnegative": True}, "local"),
        (noisy(0.6), {"rank": 1}, "global"),
        (with_gap(noisy(0.05, 1)), {"rank": 1}, "local"),
    ],
)
def test_an_optimum_is_global_only_with_a_proof(x, options, scope):
    result = cp.fit(x, **{"rank": 3, "starts": 8} | options)
    assert (result.verdict, result.scope) == ("optimum", scope)
    assert ("The verdict is local" in str(result)) == (scope == "local")


def test_the_certificate_joins_the_other_modes_together():
    assert cp.fit(noisy(0.1, shape=(4, 3, 5, 3)), 3, starts=8).scope == "global"


def test_the_amino_acids_are_proved_to_have_a_best_fit(shared_data):
    result = cp.fit(data.read(shared_data / "claus.mat"), 3)
    assert result.scope == "global"
    assert "does not prove that this solution is it" in result.reason
    assert cp.fit(data.read(shared_data / "bus.npy"), 3).scope == "local"


@given(
    seed=st.integers(0, 10**6),
    counts=st.sampled_from([(2,), (2, 1), (3,)]),
    offset=st.sampled_from([0, 1e-6, 1e-3, 0.03]),
    bound=st.sampled_from([0.7, 1.5, 4, 20]),
)
def test_no_model_certifies_data_that_have_no_optimum(seed, counts, offset, bound):
    x = plant(SHAPE, counts, offset or 1e-14, seed=seed).x
    result = cp.fit(x, sum(counts), bound=bound, starts=2)
    assert not has_separated_pencil(posed(x, result.rank), balanced(result), result.error**2)


def test_the_certificate_never_passes_a_pencil_with_complex_eigenvalues():
    """These lie near the boundary, on both sides, so the models have wide margins of their own."""
    rng, passed = np.random.default_rng(0), 0
    for _ in range(40):
        x = np.dstack([np.eye(2), np.diag([1, -1]) + rng.standard_normal((2, 2))])
        result = cp.fit(x, 2, bound=rng.uniform(0.6, 1.5), starts=2)
        if has_separated_pencil(posed(x, 2), balanced(result), result.error**2):
            passed += 1
            assert cp.hyperdeterminant(x) > 0
    assert 10 < passed < 40


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_a_square_pencil_with_complex_eigenvalues_has_no_best_fit_anywhere(axes):
    x = np.dstack([np.eye(3), [[0, -1, 0], [1, 0.3, 0], [0, 0, 2]]]).transpose(axes)
    result = cp.fit(x, 3)
    assert (result.verdict, result.scope) == ("no_optimum", "global")


def test_other_limits_are_local():
    result = cp.fit(plant(SHAPE, (2, 1), 0.01).x, 3)
    assert (result.verdict, result.scope) == ("no_optimum", "local")


def test_eigenvalues_that_only_rounding_makes_complex_prove_nothing():
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4))).Q
    x = np.dstack([np.eye(4), turn @ np.eye(4, k=1) @ turn.T])
    assert np.linalg.eigvals(x[..., 1]).imag.max() > 1e-6
    like = cp.Model(np.ones((n, 4)) for n in x.shape)
    assert not has_complex_pencil(posed(x, 4), like, 0.01)


def test_scope_and_missing_levels_are_saved(tmp_path):
    x = noisy(0.05)
    x[2] = np.nan
    result = data.load(data.save(tmp_path / "saved.npz", cp.fit(x, 3, starts=8))).result
    assert (result.scope, result.missing_levels) == ("global", ((2,), (), ()))
