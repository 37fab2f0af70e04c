"""Terms that grow where the data are missing, and their twins that stay finite."""

import dataclasses
import json
from functools import partial

import numpy as np
import pytest

from jaxfit import cp, data, report
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._divergence._judge import judge
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers._driver import Solution, Status

NAN = np.nan


def corner(value):
    """With a zero, Gillis and Glineur's matrix. Any other value has the exact fit 1 / value."""
    return np.array([[1, NAN], [value, 1]])[..., None]


def spike(seed=0):
    """Two terms and noise. Past a missing corner, one of the terms turns slightly negative."""
    rng = np.random.default_rng(seed)
    a, b, c = (rng.random((n, 2)) + 0.1 for n in (6, 7, 5))
    x = np.einsum("i,j,k", a[:, 0], b[:, 0], c[:, 0])
    x[:, 3:, 2:] *= -0.05
    x += np.einsum("i,j,k", a[:, 1] ** 3, b[:, 1], c[:, 1]) + 0.003 * rng.standard_normal(x.shape)
    x[:, :3, :2] = NAN
    modes = [
        data.Mode("sample"),
        data.Mode("emission", tuple(range(300, 370, 10))),
        data.Mode("excitation", tuple(range(290, 340, 10))),
    ]
    return data.Tensor(x, tuple(modes))


@pytest.fixture(scope="module")
def spiked():
    return cp.fit(spike(), 2, nonnegative=True, starts=8)


@pytest.mark.parametrize("nonnegative", [False, True])
def test_a_matrix_with_fits_of_any_error_and_no_exact_one(nonnegative):
    result = cp.fit(corner(0), 1, nonnegative=nonnegative, starts=4)
    limit = result.limit
    assert (result.verdict, limit.kind, limit.terms) == ("no_optimum", "unobserved", (0,))
    assert (limit.distance, limit.exponent) == (0, 1)
    assert limit.constant == pytest.approx(0.5, rel=1e-4)  # The two corners multiply to 1/2.
    assert limit.regions[0].levels == ((0,), (1,), (0,))
    assert "missing" in result.reason
    assert result.sizes == pytest.approx([3])


@pytest.mark.parametrize("value", [1e-2, -1e-2, 1e-5, -1e-5])
def test_a_large_value_on_a_missing_entry_can_be_an_optimum(value):
    result = cp.fit(corner(value), 1, starts=4)
    assert result.verdict == "optimum"
    assert result.reconstruct()[0, 1, 0] == pytest.approx(1 / value)
    assert result.cautions == (("extrapolated",),)


def test_a_start_on_the_wrong_side_passes_through_the_limit():
    start = [[[1.0], [0.1]], [[1.0], [10.0]], [[1.0]]]
    result = cp.fit(corner(-1e-3), 1, init=start)
    assert result.verdict == "optimum"
    assert result.reconstruct()[0, 1, 0] == pytest.approx(-1e3)


def test_an_optimum_too_far_out_to_prove_is_not_called_a_limit():
    assert cp.fit(corner(1e-9), 1, starts=2).verdict != "no_optimum"


def test_non_negativity_can_shut_the_way_through():
    limit = cp.fit(corner(-0.01), 1, nonnegative=True, starts=4).limit
    assert limit.distance == pytest.approx(0.01 / np.sqrt(2.0001), rel=1e-10)
    assert cp.fit(corner(0.01), 1, nonnegative=True, starts=4).verdict == "optimum"


def test_growth_along_a_missing_fibre():
    x = np.full((2, 2, 2), NAN)
    x[0, 0, :], x[0, 1, :], x[1, 0, :] = 0, 1, 1
    assert cp.fit(x, 1, starts=4).limit.regions[0].levels == ((1,), (1,), (0, 1))


def test_growth_at_two_paces_has_a_distance_and_no_law():
    x = np.array([[1, NAN, NAN], [0, 1, NAN], [0, 0, 1]])[..., None] * np.array([1, 2])
    result = cp.fit(x, 1, starts=4)
    assert (result.limit.distance, result.limit.has_law) == (0, False)
    assert result.limit.regions[0].levels == ((0,), (2,), (0, 1))
    assert "nan" not in str(result)
    x[1, 0] = x[2, 1] = 0.1, 0.2
    x[2, 0] = 0.01, 0.02
    assert cp.fit(x, 1, starts=4).verdict == "optimum"


def test_a_spike_is_named_by_its_labels(spiked):
    (region,) = spiked.limit.regions
    assert region.term == 0
    assert (region.labels["emission"], region.labels["excitation"]) == ((300, 310, 320), (290, 300))
    assert "levels 300 to 320 of emission, by levels 290 and 300 of excitation" in spiked.reason
    assert cp.fit(spike(), 2, starts=8).verdict == "optimum"


def test_bounded_fits_of_a_spike_follow_its_law(spiked):
    assert spiked.sizes.max() == pytest.approx(3)
    far, limit = cp.fit(spike(), 2, nonnegative=True, bound=1000, init=spiked), spiked.limit
    excess = limit.error_at(1000) - limit.distance
    assert far.error - limit.distance == pytest.approx(excess, rel=0.05)


def test_the_remedies_for_a_spike_work(spiked):
    rows = [row for row in cp.remedies(spike(), spiked).rows if "rank" not in row.flag]
    assert {row.flag.split()[0] for row in rows} == {"--bound", "--ridge"}
    assert all(row.verdict == "optimum" and row.cost > 0 for row in rows)


def test_a_region_is_saved_and_reported(spiked, tmp_path):
    page = report.Report(spiked).write(tmp_path / "out")
    assert "300 to 320 of emission" in page.read_text(encoding="utf-8")
    assert data.load(tmp_path / "out").result.limit == spiked.limit
    written = json.loads(json.dumps(dataclasses.asdict(spiked.limit)))
    assert written["regions"][0]["labels"]["excitation"] == [290, 300]


def test_a_weak_term_that_has_grown_until_it_fits_is_no_exact_fit():
    x = np.zeros((3, 3, 2))
    x[2, 2, 1], x[:2, :2, :1] = 1, 1e-6 * corner(0)
    problem = prepare(as_tensor(x)).problem(Options(2, 1))
    model = cp.Model(np.zeros((n, 2)) for n in x.shape)
    a, b, c = model.factors
    a[2, 0] = b[2, 0] = c[1, 0] = (1 + 2e-12) ** (-1 / 6)
    a[:2, 1], b[:2, 1], c[0, 1] = (1, 1e-7), (1e-6, 10), 1
    ended = Solution(model, problem.value(model), np.int32(1), np.int32(Status.STALLED))
    finding = judge(problem, ended)
    assert finding.is_exact
    assert finding.verdict == "undecided"


@pytest.mark.parametrize("seed", [3, 5, 15])
def test_spikes_fitted_to_noise_lie_in_the_mask_and_bounded_fits_never_beat_them(seed):
    rng = np.random.default_rng(seed)
    x = np.einsum("ir,jr,kr", *(rng.random((n, 2)) ** 2 for n in (5, 8, 8)))
    x += 0.05 * rng.standard_normal(x.shape)
    x[:, np.triu(np.ones((8, 8), bool), 2)] = NAN
    result = cp.fit(x, 3, nonnegative=True, starts=16)
    assert result.limit.kind == "unobserved"
    assert all(np.isnan(x[np.ix_(*region.levels)]).all() for region in result.limit.regions)
    far = cp.fit(x, 3, nonnegative=True, bound=3000, init=result)
    assert 0 < far.error - result.limit.distance < 1e-5


def test_terms_can_cancel_while_another_grows_on_missing_entries():
    """Three samples hold a spike, and three others the limit of a pair."""
    rng = np.random.default_rng(0)
    (a, p), (b, q), (c, r) = (rng.random((2, n)) + 0.5 for n in (6, 7, 5))
    dp, dq, dr = (rng.standard_normal(n) for n in (6, 7, 5))
    outer = partial(np.einsum, "i,j,k")
    x = outer(a, b, c)
    x[:, 3:, 2:] *= -0.05
    x[3:] = (outer(dp, q, r) + outer(p, dq, r) + outer(p, q, dr) - 0.05 * outer(dp, dq, dr))[3:] / 2
    x += 0.002 * rng.standard_normal(x.shape)
    x[:3, :3, :2] = NAN
    result = cp.fit(x, 3, nonnegative=[1, 2], starts=4)
    limit = result.limit
    assert (result.verdict, limit.kind) == ("no_optimum", "cancelling_and_unobserved")
    ((block,), (region,)) = result.blocks, limit.regions
    assert sorted([*block.terms, region.term]) == list(limit.terms) == [0, 1, 2]
    assert region.levels == ((0, 1, 2), (0, 1, 2), (0, 1))
    assert "cancel each other" in result.reason and "missing there" in result.reason
    excess = np.array(cp.size_curve(x, result).errors) - limit.distance
    assert (np.diff(excess) < 0).all() and 0 < excess[-1] < excess[3] / 10
