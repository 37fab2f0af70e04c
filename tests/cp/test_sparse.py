"""Sparse tensors give what their dense twins do."""

import jax
import numpy as np
import pytest
import pyttb
from jax.experimental.sparse import BCOO
from scipy.sparse import coo_array

from jaxfit import InputError, cp
from jaxfit.cp._problem import _sparse
from jaxfit.cp._problem._dense import Dense
from jaxfit.cp._problem._losses import as_loss

SHAPE = (40, 30, 20)
RNG = np.random.default_rng(0)
FACTORS = [RNG.gamma(0.5, 1, (n, 2)) for n in SHAPE]
COUNTS = RNG.poisson(np.einsum("ir,jr,kr->ijk", *FACTORS) / 2).astype(float)


@pytest.mark.parametrize("name", ["squares", "poisson"])
def test_each_contraction_is_that_of_the_dense_tensor(name, monkeypatch):
    monkeypatch.setattr(_sparse, "CHUNK", 256)
    x = RNG.poisson(0.5, (9, 8, 7, 3)).astype(float)
    listed = _sparse.Sparse.of(np.argwhere(x), x[x != 0], x.shape)
    model, loss = cp.Model(RNG.random((n, 2)) + 0.5 for n in x.shape), as_loss(name)

    @jax.jit
    def contractions(of):
        parts = [jax.value_and_grad(lambda m: of.total(loss, m))(model)]
        parts += [of.slice_totals(loss, model, 1), of.derivative_pairs(loss, model)]
        if name == "poisson":
            return [*parts, of.split_slopes(loss, model, 2)]
        return [*parts, of.row_quadratics(loss, model, 2)]

    assert len(listed.x) > 1
    for own, dense in zip(*map(jax.tree.leaves, map(contractions, (listed, Dense(x))))):  # noqa: B905
        assert np.allclose(own, dense, rtol=1e-10)


@pytest.mark.parametrize("loss", ["squares", "poisson"])
def test_a_fit_is_that_of_the_dense_tensor(loss):
    own, dense = (cp.fit(x, 2, loss=loss, starts=4) for x in (coo_array(COUNTS), COUNTS))
    assert own.verdict == dense.verdict == "optimum"
    assert own.error == pytest.approx(dense.error, abs=1e-10)
    assert own.sizes == pytest.approx(dense.sizes, rel=1e-6)
    assert own.notices == dense.notices


def test_every_library_gives_the_same_fit():
    at = np.argwhere(COUNTS)
    values = COUNTS[tuple(at.T)]
    kinds = [coo_array(COUNTS), pyttb.sptensor(at, values[:, None], SHAPE)]
    kinds.append(BCOO((values, at), shape=SHAPE))
    assert len({cp.fit(x, 2, starts=2).error for x in kinds}) == 1


@pytest.mark.parametrize("corner", [1.0, -1.0])
def test_cancelling_terms_are_told_from_an_optimum(corner):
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
    small = cp.fit(COUNTS, 2, starts=4)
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
