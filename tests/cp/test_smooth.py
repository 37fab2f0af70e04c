"""Smooth modes: the fit, its curves, new days, the choice of splines, and what is refused."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, strategies
from scipy.sparse import coo_array

from checks.compare import smooth as checks
from checks.reference.smooth import splines
from experiments.speed._smooth import planted, read_ecam
from jaxfit import InputError, cp, data, report
from jaxfit.cp._families.dense._courses._observations import Courses
from jaxfit.cp._families.dense._study import DenseStudy
from jaxfit.cp._families.dense._support import support_of
from jaxfit.cp._problem._kernel import TINY
from jaxfit.cp._smooth._splines import Splines
from jaxfit.data import Mode, Tensor

DAYS = np.array([0, 1, 3, 7, 10, 14, 21, 28, 35, 42, 56, 70, 84, 100.0])
FEATURES = np.random.default_rng(0).standard_normal((7, 2))
THETA = np.array([[0, 1, 3, 1, 0, 1], [2, 2, 0, 0, 1, 3.0]]).T


def true_curves(days):
    return splines(np.r_[days, 0, 100], 6)[:-2] @ THETA


def study(days=DAYS, subjects=12, noise=0.0, seed=0, seen=0.6):
    """Subjects that are each seen on some of the days, and their whole trajectories."""
    rng = np.random.default_rng(seed)
    whole = np.einsum(
        "ir,jr,kr->ijk", rng.standard_normal((subjects, 2)), true_curves(days), FEATURES
    )
    values = whole + noise * rng.standard_normal(whole.shape)
    values[rng.random(whole.shape[:2]) > seen] = np.nan
    return Tensor(
        values, (Mode("subject"), Mode("day", tuple(days.tolist())), Mode("taxon"))
    ), whole


def relabelled(x, labels):
    return Tensor(x.values, (x.modes[0], Mode("day", tuple(labels)), x.modes[2]))


@cache
def exact():
    x, whole = study()
    x.values[:, 5] = np.nan
    return x, whole, cp.fit(x, 2, smooth={"day": 6})


def test_the_checks_hold_for_non_negative_curves_and_for_projected_data():
    """`python -m checks --only smooth` has the other cases."""
    visits = checks.draw((12, 14, 1))
    found = [
        *checks.derivatives("whole visits", visits, {1: 5}, nonnegative=(1,)),
        *checks.projected({1: 5}),
        *checks.stationary(visits, bound=0.5),
    ]
    assert [comparison for comparison in found if not comparison.passed] == []


@given(strategies.integers(4, 20), strategies.integers(0, 99))
def test_the_splines_are_those_of_the_recursion(count, seed):
    places = np.random.default_rng(seed).normal(1e3, 50, 30)
    design = Splines.along(Mode("day", tuple(places)), 30, count).design
    assert design == pytest.approx(splines(places, count), abs=1e-10)


def test_curves_are_the_true_ones_between_the_days_too():
    _, _, result = exact()
    assert (result.verdict, result.options.smooth) == ("optimum", {1: 6})
    assert result.curves("day", DAYS) == pytest.approx(result.factors[1])
    at = np.array([0.5, 49, 99.9])
    found, truth = result.curves(1, at), true_curves(at) / np.linalg.norm(true_curves(DAYS), axis=0)
    assert np.sort(found) == pytest.approx(np.sort(truth))
    assert result.curves(1, 49).shape == (1, 2)


def test_fill_gives_whole_trajectories_even_on_a_day_that_has_no_data():
    x, whole, result = exact()
    assert result.missing_levels[1] == (5,) and not result.notices
    assert cp.fill(x, result).values == pytest.approx(whole, abs=1e-8)


def test_new_subjects_are_scored_from_days_that_the_fit_never_saw():
    _, _, result = exact()
    days = np.array([2.5, 17, 50, 93])
    new, whole = study(days, subjects=3, seed=1, seen=0.8)
    scores = cp.score(new, result)
    parts = scores.values * result.weights, result.curves("day", days), result.factors[2]
    assert np.einsum("ir,jr,kr->ijk", *parts) == pytest.approx(whole)
    assert np.isfinite(cp.amounts(result, new=new).values).all()
    with pytest.raises(InputError, match="day 101 lies outside the fitted range, 0 to 100"):
        cp.score(relabelled(new, [2.5, 17, 50, 101]), result)


def test_preprocessing_follows_new_days_unless_it_went_by_the_old_ones():
    x, _, _ = exact()
    new, _ = study(np.array([2.5, 17, 50, 93]), subjects=3, seed=1, seen=1)
    steps = data.preprocess(x, scale="taxon", exclude={"day": [3]})
    result = cp.fit(steps.tensor, 2, smooth={"day": 6})
    assert cp.score(new, result, preprocessing=steps).errors == pytest.approx([0] * 3, abs=1e-8)
    centred = data.preprocess(x, center="subject", exclude={"day": [3]})
    with pytest.raises(InputError, match="no centring across the samples"):
        cp.score(new, result, preprocessing=centred)


def test_dates_count_as_days_and_no_labels_count_from_zero():
    x, _, plain = exact()
    first = np.datetime64("2020-02-20")
    dated = cp.fit(relabelled(x, (first + DAYS.astype(int)).astype(str)), 2, smooth={1: 6})
    expected = plain.curves(1, [10.5, 11])
    assert dated.curves(1, ["2020-03-01T12:00", "2020-03-02"]) == pytest.approx(expected)
    assert dated.curves(1, first + [11]) == pytest.approx(expected[1:])
    with pytest.raises(InputError, match="must be dates, such as 2020-02-20"):
        dated.curves(1, [3])
    with pytest.raises(InputError, match="2020-02-20 to 2020-05-30"):
        dated.curves(1, ["2021-01-01"])
    bare = cp.fit(x.values, 1, smooth={1: 6})
    assert bare.curves(1, range(14)) == pytest.approx(bare.factors[1])


def test_auto_finds_how_wavy_the_curves_are():
    x, _ = study(np.linspace(0, 100, 30), noise=0.05)
    result = cp.fit(x, 2, smooth={"day": "auto"})
    assert result.options.smooth == {1: 6}
    assert "6 splines in day were chosen on hidden whole cells" in result.notices[-1]
    assert result.error == cp.fit(x, 2, smooth={"day": 6}).error


def test_a_saved_result_has_its_curves(tmp_path):
    _, _, result = exact()
    data.save(tmp_path / "result.npz", result)
    loaded = data.load(tmp_path / "result.npz").result
    assert loaded.options == result.options
    assert loaded.curves("day", [49]) == pytest.approx(result.curves("day", [49]))


def test_a_limit_is_stated_in_the_levels_whatever_the_coefficients_are():
    rng = np.random.default_rng(0)
    p, v = ([rng.standard_normal(n) for n in (12, 14, 7)] for _ in range(2))
    p[1], v[1] = true_curves(DAYS) @ [1, 1], true_curves(DAYS) @ [1, -1]
    tangent = sum(np.einsum("i,j,k->ijk", *p[:n], v[n], *p[n + 1 :]) for n in range(3))
    x = Tensor(tangent - 0.1 * np.einsum("i,j,k->ijk", *v), study()[0].modes)
    free, positive = (cp.fit(x, 2, smooth={1: 6}, nonnegative=modes) for modes in ([], [1]))
    plain = cp.fit(x, 2)  # These data lie on the splines.
    for result in (free, positive):
        assert result.verdict == "no_optimum" and result.sizes == pytest.approx(plain.sizes)
        assert result.limit.constant == pytest.approx(plain.limit.constant, rel=0.02)
        (block,), (expected,) = result.limit.blocks, plain.limit.blocks
        assert block.bases[1] == pytest.approx(expected.bases[1], abs=1e-6)
        assert block.core == pytest.approx(expected.core, abs=1e-5)


def test_a_notice_says_when_an_empty_grid_shrinks_the_model_returned():
    rng, days = np.random.default_rng(0), np.linspace(0, 100, 1400)
    p, v = ([rng.standard_normal(n) for n in (12, 1400, 7)] for _ in range(2))
    p[1], v[1] = true_curves(days) @ [1, 1], true_curves(days) @ [1, -1]
    x = sum(np.einsum("i,j,k->ijk", *p[:n], v[n], *p[n + 1 :]) for n in range(3))
    x[np.arange(12)[:, None] != np.arange(1400) % 100] = np.nan
    result = cp.fit(x, 2, smooth={1: 6})
    assert result.verdict == "no_optimum"
    assert "where the limit explains 100.0%" in result.notices[0]


def test_screening_on_the_features_components_finds_the_same_fit(monkeypatch):
    x = planted(12, 8, 30, features=40)
    screened = cp.fit(x, 3, smooth={1: 6})
    monkeypatch.setattr(Courses, "screening_subspace", lambda *_: None)
    assert cp.fit(x, 3, smooth={1: 6}).factors[2] == pytest.approx(screened.factors[2], abs=1e-6)


def test_the_support_of_whole_visits_is_that_of_their_entries():
    x, _, result = exact()
    observed = ~np.isnan(x.values)
    expected = support_of(result.factors, 0, observed, observed)
    found = DenseStudy(x).support(DenseStudy(x).load(result.options), result, 0)
    for one, other in zip(found, expected, strict=True):
        assert one == pytest.approx(other)


def test_a_figure_has_the_curve_its_band_and_a_mark_for_each_day_with_data():
    x, _ = study(noise=0.05)
    x.values[:, 5] = np.nan
    result = cp.fit(x, 2, smooth={"day": 6})
    figure = report.plot(result, modes=["day"], resampling=cp.resample(x, result, count=5))
    axes = next(axes for axes in figure.axes if axes.lines)
    days, curve = axes.lines[0].get_data()
    assert len(days) > 200 and curve == pytest.approx(result.curves("day", days)[:, 0])
    band, marks = axes.collections
    assert np.ptp(band.get_paths()[0].vertices[:, 0]) == 100
    assert [line[0, 0] for line in marks.get_segments()] == list(np.delete(DAYS, 5))


def test_only_the_proofs_that_still_hold_are_given():
    complete, _ = study(noise=0.01, seen=1)
    assert cp.fit(complete, 2, smooth={1: 6}).scope == "global"  # The pencil, on projected data.
    assert cp.fit(complete, 2, smooth={1: 6}, nonnegative=[1]).scope == "local"
    assert cp.fit(study(noise=0.01)[0], 1, smooth={1: 6}).scope == "local"


def test_orthogonal_curves_are_orthogonal_at_the_levels():
    curves = cp.fit(exact()[0], 2, smooth={1: 6}, orthogonal=1).factors[1]
    assert curves.T @ curves == pytest.approx(np.eye(2))


def test_the_objective_does_not_grow_with_the_visits():
    options = exact()[2].options
    few, many = (DenseStudy(study(np.linspace(0, 100, n))[0]).load(options) for n in (14, 1400))
    assert few.observations.size == many.observations.size


def test_sparse_data_give_the_dense_fit():
    counts = np.random.default_rng(0).poisson(0.3, (8, 40, 2 * TINY // 300)) * 1.0
    dense, sparse = (cp.fit(x, 1, smooth={1: 5}, starts=2) for x in (counts, coo_array(counts)))
    assert sparse.factors[1] == pytest.approx(dense.factors[1], abs=1e-6)


def test_coupled_views_share_scores_and_take_new_days():
    x, whole = study()
    scores = np.linalg.lstsq(
        np.einsum("jr,kr->jkr", true_curves(DAYS), FEATURES).reshape(-1, 2), whole.reshape(12, -1).T
    )[0].T
    table = Tensor(scores @ FEATURES[:4].T, (Mode("subject"), Mode("marker")))
    result = cp.coupled({"taxa": x, "markers": table}, 2, smooth={"day": 6})
    assert result.reconstruct()["taxa"] == pytest.approx(whole, abs=1e-7)
    new, _ = study(np.array([2.5, 17, 50, 93]), subjects=3, seed=1, seen=1)
    assert cp.score({"taxa": new}, result).errors == pytest.approx([0] * 3, abs=1e-7)


def test_parafac2_takes_smooth_columns_and_says_why_not_rows():
    rng = np.random.default_rng(0)
    spectrum = splines(np.arange(10.0), 5) @ [1, 3, 0, 2, 1]
    slices = [np.outer(rng.random(rows), spectrum) for rows in range(8, 16)]
    slices = [own + 0.05 * rng.standard_normal(own.shape) for own in slices]
    result, basis = cp.parafac2(slices, 1, smooth={2: 5}), splines(np.arange(10.0), 5)
    projected = cp.parafac2([own @ basis @ np.linalg.pinv(basis) for own in slices], 1)
    assert result.verdict == "optimum"
    assert result.factors[2] == pytest.approx(projected.factors[2], abs=1e-7)
    with pytest.raises(InputError, match="free to turn"):
        cp.parafac2(slices, 1, smooth={1: 5})
    with pytest.raises(InputError, match="change of sign"):
        cp.parafac2(slices, 1, smooth={0: 5})


@pytest.mark.parametrize(
    ("labels", "keywords", "message"),
    [
        ([f"visit {n}" for n in range(14)], {}, "has the label 'visit 0'"),
        ([*DAYS[:-1], np.nan], {}, "has the label nan"),
        ([0, 1, 2, 3, 4, 4, 4] * 2, {}, "5 distinct positions, too few for 6 splines"),
        ([*range(13), 1000], {}, "no data touch the spline from 333.3+ to 1000"),
        ([*range(12), 900, 1000], {}, "too few positions have data to tell apart"),
        (DAYS, {"smooth": {1: 3}}, "number of cubic splines in day"),
        (DAYS, {"smooth": {1: "many"}}, 'if not "auto"'),
        (DAYS, {"smooth": 6}, "must map each mode"),
        (DAYS, {"smooth": {"week": 6}}, "no mode 'week'"),
        (DAYS, {"smooth": {"day": 6, 1: 7}}, "twice"),
        (DAYS, {"fixed": {1: np.ones((14, 2))}}, "both smooth and fixed"),
    ],
)
def test_what_cannot_be_smooth_is_refused(labels, keywords, message):
    with pytest.raises(InputError, match=message):
        cp.fit(relabelled(study()[0], labels), 2, **{"smooth": {1: 6}} | keywords)


def test_curves_and_samples_are_refused_where_they_mean_nothing():
    x, _, result = exact()
    with pytest.raises(InputError, match="taxon was not fitted as smooth"):
        result.curves("taxon", [1])
    with pytest.raises(InputError, match="day -1 lies outside"):
        result.curves("day", [5, -1])
    with pytest.raises(InputError, match="finite numbers"):
        result.curves("day", [np.nan])
    with pytest.raises(InputError, match="not independent samples"):
        cp.resample(x, result, samples="day")


@pytest.mark.parametrize(
    ("rank", "verdict", "error"),
    [(1, "optimum", 0.84628315), (2, "no_optimum", 0.79381798), (3, "no_optimum", 0.77748428)],
)
def test_ecam_has_its_reference_values(shared_data, rank, verdict, error):
    result = cp.fit(read_ecam(shared_data), rank, smooth={"day": 6})
    assert result.verdict == verdict
    assert (result.limit.distance if result.limit else result.error) == pytest.approx(
        error, abs=1e-8
    )
