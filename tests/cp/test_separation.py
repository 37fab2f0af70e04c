"""Entries that run off to infinity, each beside a twin in which they must not be said to."""

import jax.numpy as jnp
import numpy as np
import pytest

from checks.compare.losses import SHAPE, planted
from checks.reference import losses as reference
from jaxfit import cp, data
from jaxfit.cp._problem._losses import as_loss
from jaxfit.cp._problem._losses._saturate import saturate

RNG = np.random.default_rng(0)
POSITIVE = [RNG.uniform(0.9, 1.5, (n, 1)) for n in SHAPE]
M = np.einsum("ir,jr,kr,lr->ijkl", *POSITIVE)
RANK_ONE = {
    "poisson_log": RNG.poisson(np.exp(M)).astype(float),
    "bernoulli": (RNG.logistic(size=SHAPE) < M / 2).astype(float),
}


def separated(result):
    """For each mode, the slices that are said to run off."""
    assert (result.verdict, result.limit.kind) == ("no_optimum", "separation")
    return {
        n: levels
        for region in result.limit.regions
        for n, levels in enumerate(region.levels)
        if len(levels) < SHAPE[n]
    }


@pytest.mark.parametrize(("loss", "end"), [("poisson_log", 0), ("bernoulli", 0), ("bernoulli", 1)])
def test_a_slice_at_one_end_runs_off_until_one_entry_holds_it(loss, end):
    x = RANK_ONE[loss].copy()
    x[:, 2] = end
    result = cp.fit(x, 1, loss=loss, starts=4)
    assert separated(result) == {1: (2,)}
    assert "level 2 of mode 1" in result.reason
    rest = cp.fit(np.delete(x, 2, axis=1), 1, loss=loss, starts=4)
    left = rest.error**2 * rest.null_deviance
    assert result.limit.distance**2 * result.null_deviance == pytest.approx(left, rel=1e-9)
    x[3, 2, 1, 1] = 1 - end
    assert cp.fit(x, 1, loss=loss, starts=4).verdict == "optimum"


def test_a_slice_of_zeros_stays_finite_where_the_other_loadings_differ_in_sign():
    signs = np.array([1, -1, 1, -1, 1])
    x = np.random.default_rng(1).poisson(np.exp(M * signs)).astype(float)
    x[2] = 0
    assert cp.fit(x, 1, loss="poisson_log", starts=4).verdict == "optimum"


def test_a_lone_count_lets_the_rest_of_its_slice_run_off_only_from_an_edge():
    known = [RNG.uniform(0.5, 1.5, (n, 2)) for n in SHAPE]
    x = RNG.poisson(np.exp(np.einsum("ir,jr,kr,lr->ijkl", *known))).astype(float)
    angles = np.einsum("jr,kr,lr->jklr", *known[1:])
    order = np.argsort((angles[..., 0] / angles[..., 1]).ravel())
    asked = {"loss": "poisson_log", "starts": 2, "fixed": dict(list(enumerate(known))[1:])}
    x[4] = 0
    x[4].flat[order[0]] = 3
    assert separated(cp.fit(x, 2, **asked)) == {0: (4,)}
    x[4] = 0
    x[4].flat[order[50]] = 3
    assert cp.fit(x, 2, **asked).verdict == "optimum"


def test_data_that_a_model_classifies_perfectly_have_a_limit_of_zero():
    x = 1.0 * (np.einsum("ir,jr,kr,lr->ijkl", *(f[:, :1] for f in planted("bernoulli"))) > 0)
    result = cp.fit(x, 1, loss="bernoulli", starts=4)
    assert (result.limit.kind, result.limit.distance) == ("separation", 0)
    assert cp.fit(0.01 + 0.98 * x, 1, loss="bernoulli", starts=4).verdict == "optimum"


def test_a_function_lets_an_entry_run_off_only_if_it_never_reaches_its_least_value():
    def escapes(function):
        return saturate(as_loss(function), np.array([0.0, 1.0])).escapes.tolist()

    assert escapes(lambda x, m: jnp.logaddexp(0, m) - x * m) == [-1, 1]
    assert escapes(lambda x, m: jnp.maximum(1 - (2 * x - 1) * m, 0) ** 2) == [0, 0]


def test_the_remedies_work_and_the_limit_is_saved(tmp_path):
    x = RANK_ONE["bernoulli"].copy()
    x[2], x[0, 0] = 0, np.nan
    result = cp.fit(x, 1, loss="bernoulli", starts=4)
    ridges = [row for row in cp.remedies(x, result).rows if row.keyword.startswith("ridge")]
    assert [row.verdict for row in ridges] == ["optimum"] * 3
    assert all(0 < row.cost < 0.02 for row in ridges)
    loaded = data.load(data.save(tmp_path / "separated.npz", result)).result
    assert (separated(loaded), str(loaded)) == ({0: (2,)}, str(result))


def test_large_values_alone_are_no_evidence(shared_data):
    x = np.load(shared_data / "nations.npz")["X"].astype(float)
    result = cp.fit(x, 1, loss="bernoulli", starts=2)
    m = result.reconstruct()
    assert (result.verdict, round(np.abs(m).max())) == ("optimum", 51)
    assert reference.entries("bernoulli", x, m, None)[0].sum() == pytest.approx(3770.1368, abs=1e-4)
