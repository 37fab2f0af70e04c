"""Sparse tensors give what their dense twins do."""

import json
import subprocess
import sys

import jax
import numpy as np
import pytest
import pyttb
from jax.experimental.sparse import BCOO
from scipy.sparse import coo_array

from checks.reference.cp import sweep
from checks.reference.losses import deviance, multiplicative_sweep
from jaxfit import InputError, cp
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._families.sparse import _runs
from jaxfit.cp._families.sparse._observations import Sparse
from jaxfit.cp._families.sparse._study import SparseStudy
from jaxfit.cp._problem._losses import as_loss
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._regrow import has_spare_term
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._multiplicative import multiplied_or_stepped

SHAPE = (40, 30, 20)
RNG = np.random.default_rng(0)
FACTORS = [RNG.gamma(0.5, 1, (n, 2)) for n in SHAPE]
COUNTS = RNG.poisson(np.einsum("ir,jr,kr->ijk", *FACTORS) / 2).astype(float)

ON_A_MESH = """
import json, sys, jax, numpy as np, scipy.sparse
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 8)
from jaxfit import cp
from jaxfit._labelled._sparse import as_sparse
from jaxfit.cp._families.sparse._data import prepare_sparse
from jaxfit.cp._problem._losses import as_loss
x = as_sparse(scipy.sparse.coo_array(np.load(sys.argv[1])))
mesh = jax.make_mesh((2, 4), ("starts", "levels"))
held = prepare_sparse(x, mesh, None, as_loss("poisson")).observations.runs[0].x
error = cp.fit(x, 2, loss="poisson", starts=4, mesh=mesh).error
print(json.dumps([held.size // held.addressable_shards[0].data.size, error]))
"""


def test_each_contraction_is_that_of_the_dense_tensor(monkeypatch):
    monkeypatch.setattr(_runs, "CHUNK", 256)
    rng = np.random.default_rng(1)
    x = rng.poisson(0.5, (9, 8, 7, 3)).astype(float)
    listed = Sparse.of(np.argwhere(x), x[x != 0], x.shape)
    model = cp.Model(rng.random((n, 2)) + 0.5 for n in x.shape)
    # At x = 0 this has a constant, a slope and a curvature.
    loss = as_loss(lambda x, m: as_loss("poisson")(x, m) + (x - m) ** 2 + 1)

    @jax.jit
    def contractions(of):
        rows = of.slice_totals(loss, model, 1), of.row_quadratics(loss, model, 2)
        whole = of.total(loss, model), of.core(model.factors)
        whole += (of.hessian_product(loss, model, cp.Model(f**2 - 1 for f in model.factors)),)
        return jax.tree.leaves((whole, rows, of.derivative_pairs(loss, model)))

    assert all(len(runs.x) > 1 for runs in listed.runs)
    for own, dense in zip(contractions(listed), contractions(Dense(x)), strict=True):
        assert np.allclose(own, dense, rtol=1e-10)


def test_many_terms_have_the_curvatures_of_the_dense_tensor():
    rng, loss = np.random.default_rng(2), as_loss("poisson")
    x = COUNTS[:9, :8, :7] + 1
    model = cp.Model(rng.random((n, 11)) for n in x.shape)
    listed = Sparse.of(np.argwhere(x), x.ravel(), x.shape)
    hessian = jax.jit(lambda of: of.count_curvatures(loss, model, 0).hessian)(listed)
    others = np.einsum("jr,kr->jkr", *model.factors[1:])
    by_hand = np.einsum("ijk,jkr,jks->rsi", x / model.reconstruct() ** 2, others, others)
    assert np.allclose(hessian, by_hand, rtol=1e-10)


def test_no_sweep_of_counts_goes_uphill_and_they_outrun_the_multiplicative_ones():
    loss, rng = as_loss("poisson"), np.random.default_rng(3)

    @jax.jit
    def swept(listed, factors, ridge):
        for n, factor in enumerate(factors):
            curvatures = listed.count_curvatures(loss, cp.Model(factors), n)
            factors[n] = multiplied_or_stepped(factor.T, curvatures, ridge, None).T
        return factors

    def objective(x, factors, ridge):
        m = np.einsum("ir,jr,kr->ijk", *factors)
        return loss(x, m).sum() + ridge * np.sum(np.vstack(factors) ** 2)

    fractions = COUNTS * 10 ** rng.uniform(-6, 2, SHAPE)
    for x, ridge in ((fractions, 0.0), (fractions, 3.0), (COUNTS, 3.0), (COUNTS, 0.0)):
        listed = Sparse.of(np.argwhere(x), x[x != 0], SHAPE)
        path = [[rng.gamma(0.3, 1, (n, 3)) for n in SHAPE]]
        for _ in range(40):
            path.append(swept(listed, path[-1], ridge))
        values = [objective(x, factors, ridge) for factors in path]
        assert np.all(np.diff(values) < 1e-12 * np.abs(values[1:]))
    plain = path[0]
    for _ in range(120):
        plain = multiplicative_sweep(COUNTS, plain)
    assert values[-1] < objective(COUNTS, plain, 0)


def test_a_term_that_accounts_for_many_sparse_counts_is_not_taken_to_be_spare():
    rng, shape = np.random.default_rng(0), (2000, 2000, 2000)
    at = np.hstack([rng.integers(1000 * r, 1000 * (r + 1), (3, 500)) for r in range(2)])
    options = Options(2, 1, loss="poisson", nonnegative=(0, 1, 2))
    data = SparseStudy.of(coo_array((np.ones(1000), tuple(at)), shape=shape)).load(options)
    problem = data.problem(options)
    halves = np.repeat(np.eye(2), 1000, axis=0) / 1000
    distinct = cp.Model([halves * 500 / data.norm, halves, halves])
    twins = cp.Model(factor[:, [0, 0]] for factor in distinct.factors)
    spare = [
        has_spare_term(problem, Finding(model, 1.0, Status.CONVERGED), plainly=True)
        for model in (distinct, twins)
    ]
    assert spare == [False, True]


@pytest.mark.parametrize("loss", ["squares", "poisson"])
def test_a_fit_is_an_optimum_of_the_dense_tensor(loss):
    result = cp.fit(coo_array(COUNTS), 2, loss=loss, starts=4)
    factors, m = [result.factors[0] * result.weights, *result.factors[1:]], result.reconstruct()
    if loss == "squares":
        left, swept = np.sum((COUNTS - m) ** 2) / np.sum(COUNTS**2), sweep(COUNTS, factors, 0)
    else:
        left = deviance(loss, COUNTS, m).sum() / deviance(loss, COUNTS, COUNTS.mean()).sum()
        swept = multiplicative_sweep(COUNTS, factors)
    assert (result.verdict, result.notices) == ("optimum", ())
    assert result.error**2 == pytest.approx(left, abs=1e-12)
    assert np.allclose(np.vstack(swept), np.vstack(factors), atol=1e-7)


def test_the_non_zeros_divide_over_a_mesh(tmp_path):
    np.save(tmp_path / "x.npy", COUNTS)
    command = [sys.executable, "-c", ON_A_MESH, tmp_path / "x.npy"]
    shards, error = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert shards == 4
    assert error == pytest.approx(cp.fit(coo_array(COUNTS), 2, loss="poisson", starts=4).error)


def test_every_library_gives_the_same_fit():
    at = np.argwhere(COUNTS)
    values = COUNTS[tuple(at.T)]
    kinds = [coo_array(COUNTS), pyttb.sptensor(at, values[:, None], SHAPE)]
    kinds.append(BCOO((values, at), shape=SHAPE))
    assert len({cp.fit(x, 2, starts=2).error for x in kinds}) == 1


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("corner", [1.0, -1.0])
def test_cancelling_terms_are_told_from_an_optimum(monkeypatch, corner, large):
    monkeypatch.setattr(Sparse, "is_large", large)
    x = np.zeros(SHAPE)
    x[0, 0, 1] = x[0, 1, 0] = x[1, 0, 0] = 1
    x[1, 1, 1] = 0.2 * corner
    x[2:] = 0.01 * (COUNTS[2:] > 0) * RNG.standard_normal(COUNTS[2:].shape)
    result = cp.fit(coo_array(x), 2, starts=4)
    assert result.verdict == ("optimum" if corner > 0 else "no_optimum")


def test_a_tensor_too_large_to_hold_is_fitted_and_never_formed():
    shape, at = (3000, 3000, 3000), np.argwhere(COUNTS)
    x = coo_array((COUNTS[tuple(at.T)], tuple(70 * at.T)), shape=shape)
    result = cp.fit(x, 2, starts=4)
    small = cp.fit(coo_array(COUNTS), 2, starts=4)
    assert result.verdict == "optimum"
    assert result.reconstruct(70 * at) == pytest.approx(small.reconstruct(at), abs=1e-6)
    with pytest.raises(InputError, match="216 GB"):
        result.reconstruct()


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"loss": "bernoulli"}, "has to visit every zero"),
        ({"loss": "huber"}, "has to visit every zero"),
        ({"loss": lambda x, m: (x - m) ** 2}, "has to visit every zero"),
        ({"noise": 2.0}, "never made dense"),
        ({"loss": "poisson"}, r"\(1, 2, 3\) is -4"),
    ],
)
def test_what_would_make_it_dense_is_refused(asked, words):
    with pytest.raises(InputError, match=words):
        cp.fit(coo_array(([-4.0], ([1], [2], [3])), shape=SHAPE), 1, **asked)
