"""Coupled views: the fit, its verdicts, and what is common and what is private."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, cp, data
from jaxfit.cp._problem._views import Views

# Every tensor and matrix here pads to the same shapes, so that they share their compilations.
SHAPE = (8, 5, 4, 6)


def views_of(a, b, c, v, noise=0.0, seed=0):
    rng = np.random.default_rng([seed, 1])
    x, y = np.einsum("ir,jr,kr->ijk", a, b, c), a @ v.T
    return {name: m + noise * rng.standard_normal(m.shape) for name, m in (("x", x), ("y", y))}


def factors(rank, seed=0, positive=False):
    rng = np.random.default_rng(seed)
    return [(rng.random if positive else rng.standard_normal)((n, rank)) for n in SHAPE]


def with_gaps(views):
    """Sample 0 has no matrix, and sample 1 no tensor."""
    x, y = views["x"].copy(), views["y"].copy()
    y[0] = x[1] = x[2, 1, 1] = np.nan
    return {"x": x, "y": y}


@cache
def fitted():
    views = with_gaps(views_of(*factors(2), noise=0.01))
    return views, cp.coupled(views, 2)


def diverging_alone(noise):
    a, b, c, v = factors(2)
    return {"x": views_of(a[:, [0, 0]], b, c, v, noise)["x"], "y": views_of(a, b, c, v, noise)["y"]}


def weighted_error(views, result, weights):
    models = result.reconstruct()
    squares = [(np.nansum((x - models[n]) ** 2), np.nansum(x**2)) for n, x in views.items()]
    left, whole = np.array(weights) @ np.array(squares)
    return np.sqrt(left / whole)


def test_an_absent_view_is_filled_from_the_other():
    views, result = fitted()
    truth, filled = views_of(*factors(2)), cp.fill(views, result)
    assert result.verdict == "optimum" and result.readable == (True, True)
    assert filled["y"][0] == pytest.approx(truth["y"][0], abs=0.05)
    assert filled["x"][1] == pytest.approx(truth["x"][1], abs=0.1)
    for view in result.views.values():
        assert all(np.allclose(np.linalg.norm(f, axis=0), 1) for f in view.factors)
        assert (view.weights > 0).all() and view.found == (True, True)


def test_by_default_each_view_counts_equally_whatever_its_units():
    views, result = fitted()
    errors = [view.error for view in result.views.values()]
    assert result.error == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    other = cp.coupled({"x": 1e-200 * views["x"], "y": 1e200 * views["y"]}, 2)
    assert other.error == pytest.approx(result.error)
    assert other.views["y"].weights == pytest.approx(1e200 * result.views["y"].weights)


@pytest.mark.parametrize(("weights", "each"), [(1, (1, 1)), ({"y": 30, "x": 2}, (2, 30))])
def test_weights_are_those_of_the_objective(weights, each):
    views, equal = fitted()
    result = cp.coupled(views, 2, weights)
    assert result.error == pytest.approx(weighted_error(views, result, each))
    assert result.error < weighted_error(views, equal, each)


def test_labels_are_lined_up_on_their_union_and_axes_keep_their_order():
    views, plain = fitted()
    names = [f"s{i}" for i in range(8)]
    x = xr.DataArray(views["x"], {"subject": names}, ("subject", "day", "marker"))
    x = x.drop_sel(subject="s1").transpose("day", "subject", "marker")
    y = pd.DataFrame(views["y"], pd.Index(names, name="subject"), list("abcdef")).iloc[:0:-1]
    result = cp.coupled({"x": x, "y": y}, 2)
    assert result.error == pytest.approx(plain.error)
    assert result.modes[0].labels == ("s0", *names[2:], "s1")
    filled, expected = cp.fill({"y": y, "x": x}, result), cp.fill(views, plain)
    assert filled["y"].loc[names].to_numpy() == pytest.approx(expected["y"], abs=1e-6)
    assert filled["x"].sel(subject="s1").to_numpy() == pytest.approx(expected["x"][1], abs=1e-6)


def test_a_view_that_shares_all_its_modes_has_weights_of_its_own():
    a, b, c, _ = factors(2)
    x, y = np.einsum("ir,jr,kr->ijk", a, b, c), a * [3, -0.5] @ b.T
    views = {"x": xr.DataArray(x, dims=list("ijk")), "y": xr.DataArray(y, dims=list("ij"))}
    result = cp.coupled(views, 2, starts=8)
    assert result.verdict == "optimum" and len(result.views["y"].factors) == 2
    assert result.reconstruct()["y"] == pytest.approx(y)


def test_a_view_can_diverge_alone():
    views = diverging_alone(0)
    result = cp.coupled(views, 2)
    limit = result.limit
    assert result.verdict == "no_optimum" and result.cautions == (("diverges",), ("diverges",))
    assert (limit.distance, limit.exponent) == (0, 1)
    bounded = cp.coupled(views, 2, bound=30, init=result)
    assert bounded.error == pytest.approx(limit.error_at(30), rel=0.05)
    assert bounded.views["x"].shares.max() < 10 < bounded.views["y"].shares.min()
    (block,) = result.blocks
    samples, *_, columns = block.bases
    whole = samples @ block.core[:, 0, 0] @ columns.T
    assert whole * np.linalg.norm(views["y"]) == pytest.approx(views["y"])


def test_with_noise_that_limit_becomes_an_optimum_with_very_large_terms():
    results = [cp.coupled(diverging_alone(noise), 2) for noise in (1e-2, 1e-3)]
    assert [result.verdict for result in results] == ["optimum"] * 2
    assert results[1].sizes[0] == pytest.approx(10 * results[0].sizes[0], rel=0.2)
    assert results[0].sizes.min() > 10 and results[0].cautions == (("cancels",), ("cancels",))


def test_terms_that_cancel_in_a_view_of_little_weight_are_not_read():
    a, b, c, v = factors(2)
    a[:, 1] = a[:, 0] + 0.3 * a[:, 1]
    v[:, 1] = -v[:, 0] + 0.1 * v[:, 1]
    result = cp.coupled(views_of(a, b, c, v, noise=0.01), 2, {"x": 1, "y": 1e-3})
    assert result.verdict == "optimum" and result.grounds[0].congruence > -0.5
    assert result.cautions == (("cancels",), ("cancels",))


def cancelling():
    """The limit of a pair in both views, beside a little noise."""
    (a, da), (b, db), (c, dc), (v, dv) = (factor.T for factor in factors(2, seed=1))
    outer, rng = lambda *each: np.einsum("i,j,k->ijk", *each), np.random.default_rng(0)
    x = outer(da, b, c) + outer(a, db, c) + outer(a, b, dc) - 0.03 * outer(da, db, dc)
    return {"x": x, "y": np.outer(da, v) + np.outer(a, dv) + 0.01 * rng.standard_normal((8, 6))}


def test_a_pair_that_cancels_in_both_views_follows_its_law_and_has_a_block_in_each(monkeypatch):
    sizes = cp.Model.sizes.fget

    def of_one_view(model):
        """A product over all four modes is no size of a coupled term."""
        assert len(model.factors) < 4
        return sizes(model)

    monkeypatch.setattr(cp.Model, "sizes", property(of_one_view))
    views = cancelling()
    result = cp.coupled(views, 2, weights=1)
    assert result.verdict == "no_optimum" and result.limit.exponent == 2
    curve = cp.size_curve(views, result)
    excess = np.subtract([curve.errors[-1], curve.predicted[-1]], result.limit.distance)
    assert excess[0] == pytest.approx(excess[1], rel=0.02)
    of_x, of_y = result.blocks
    x = np.einsum("pqr,ip,jq,kr->ijk", of_x.core[..., 0], *of_x.bases[:3])
    y = of_y.bases[0] @ of_y.core[:, 0, 0] @ of_y.bases[3].T
    left = np.sum((x - views["x"]) ** 2) + np.sum((y - views["y"]) ** 2)
    whole = sum(np.sum(view**2) for view in views.values())
    assert np.sqrt(left / whole) == pytest.approx(result.limit.distance)


def test_a_term_can_grow_on_the_missing_entries_of_one_view():
    x = np.array([[[1, np.nan], [0, 1]]] * 2) * np.array([1, 2])[:, None, None]
    result = cp.coupled({"x": x, "y": np.array([[1.0, 3], [2, 6]])}, 1, starts=8)
    assert result.verdict == "no_optimum" and result.limit.kind == "unobserved"
    assert result.limit.regions[0].levels == ((0, 1), (0,), (1,), ())


@pytest.mark.parametrize(
    "options",
    [{"ridge": 1e-2}, {"bound": 0.4}, {"nonnegative": True}, {"bound": 0.4, "ridge": 1e-3}],
)
def test_a_constrained_optimum_is_not_bettered_by_a_general_solver(options):
    from scipy.optimize import minimize

    views = views_of(*factors(2, positive=True), noise=0.1)
    norm = np.sqrt(sum(np.sum(view**2) for view in views.values()))
    result = cp.coupled(views, 2, weights=1, **options)
    assert result.verdict == "optimum" and result.sizes.max() <= options.get("bound", 9) + 1e-9

    def unpacked(point):
        return np.split(point.reshape(-1, 2), np.cumsum(SHAPE)[:-1])

    def objective(point):
        model = views_of(*unpacked(point))
        misfit = sum(np.sum((views[name] / norm - model[name]) ** 2) for name in views)
        return misfit + options.get("ridge", 0) * point @ point

    def room(point):
        a, b, c, v = (np.sum(factor**2, axis=0) for factor in unpacked(point))
        return options.get("bound", 9) ** 2 - a * (b * c + v)

    first, *others = result.factors
    start = np.concatenate([first * result.sizes, *others]).ravel()
    bounds = [(0, None)] * start.size if "nonnegative" in options else None
    limits = {"bounds": bounds, "constraints": {"type": "ineq", "fun": room}}
    found = minimize(objective, start, method="SLSQP", tol=1e-14, **limits)
    misfit = found.fun - options.get("ridge", 0) * found.x @ found.x
    assert np.sqrt(misfit) == pytest.approx(result.error, rel=1e-4)


@pytest.mark.parametrize("private", [(2,), (1, 2)])
def test_terms_that_only_a_matrix_holds_are_said_not_to_be_unique(private):
    a, b, c, v = factors(3)
    c[:, private] = 0
    result = cp.coupled(views_of(a, b, c, v, noise=0.05), 3, ridge=1e-3)
    assert sum(result.views["x"].found) == 3 - len(private) and all(result.views["y"].found)
    assert [row[-1] for row in result.shares.rows].count("y: private") == len(private)
    assert "private terms of a matrix are not unique" in str(result)
    assert str(result).count("only in a matrix") == len(private)


def test_so_are_those_of_exact_data_whichever_way_they_are_mixed():
    a, b, c, v = factors(3)
    result = cp.coupled(views_of(a, b, c * [1, 0, 0], v), 3, starts=8)
    assert result.verdict == "optimum" and "of a matrix are not unique" in str(result)


def test_a_term_that_only_the_tensor_holds_is_private_and_unique():
    a, b, c, v = factors(2)
    result = cp.coupled(views_of(a, b, c, v * [1, 0], noise=0.05), 2)
    assert sorted(row[-1] for row in result.shares.rows[:2]) == ["all: common", "x: private"]
    assert "unique" not in str(result)


def test_matrices_alone_give_the_principal_axes_of_their_concatenation():
    whole = np.random.default_rng(0).standard_normal((8, 11))
    result = cp.coupled({"x": whole[:, :5], "y": whole[:, 5:]}, 3, weights=1, starts=4)
    assert result.verdict == "optimum" and "can rotate" in str(result)
    assert result.weights == pytest.approx(np.linalg.svdvals(whole)[:3])


def test_new_samples_are_scored_from_any_of_the_views():
    _, result = fitted()
    new = {name: model[3:6] for name, model in result.reconstruct().items()}
    for names in (["x"], ["y"], ["y", "x"]):
        scores = cp.score({name: new[name] for name in names}, result)
        assert scores.values == pytest.approx(result.factors[0][3:6])
    with pytest.raises(InputError, match="those that were fitted are"):
        cp.score({"z": new["y"]}, result)


def test_a_weak_part_does_not_decide_how_alike_two_terms_are():
    a, b, c, v = factors(2)
    one, other = (cp.coupled(views_of(a, b, c, v * [1, 0], 0.01, seed), 2) for seed in (0, 1))
    similarity = cp.compare(one, other)
    assert similarity.score > 0.999 > min(match.cosines[3] for match in similarity.matches)
    with pytest.raises(InputError, match="result.views"):
        cp.as_terms(one)


def labelled(names, *labels):
    values = np.ones(list(map(len, labels)))
    return data.Tensor(values, tuple(map(data.Mode, names.split(), map(tuple, labels))))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (labelled("patient gene", "abc", "uv"), "no shared mode"),
        (labelled("subject gene", "xyz", "uv"), "no shared label in subject"),
        (labelled("subject variable", "abc", "uv"), "'variable' has two meanings"),
        (labelled("subject subject", "abc", "abc"), "'subject' has two meanings"),
        (labelled("subject gene", "aab", "uv"), "'a' of subject repeats"),
        (np.ones((4, 2)), "must share their samples"),
        (np.ones(3), "two or more modes"),
        (np.full((3, 2), np.nan), "Every entry of view 'y' is missing"),
        (np.full((3, 2), np.inf), "View 'y': .* infinite"),
    ],
)
def test_views_that_cannot_be_coupled_are_refused_with_the_cause(second, cause):
    with pytest.raises(InputError, match=cause):
        cp.coupled({"x": labelled("subject day variable", "abc", "12", "pq"), "y": second}, 1)


@pytest.mark.parametrize("weights", [{"x": 1}, {"x": 1, "y": 0}, -1, "equal"])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weight"):
        cp.coupled(fitted()[0], 1, weights)


@given(st.lists(st.floats(-12, 12), min_size=12, max_size=12), st.sampled_from([None, 2, 5]))
def test_balancing_keeps_every_part_and_leaves_the_penalty_no_slope(logs, dead):
    views, lengths = Views(((0, 1, 2), (0, 1, 3, 4), (0, 5))), np.exp(np.reshape(logs, (6, 2)))
    if dead is not None:
        lengths[dead, 0] = 0
    balanced = views.balanced_lengths(views.products(lengths), lengths)
    assert views.products(balanced) == pytest.approx(views.products(lengths), rel=1e-12, abs=0)
    powers = views.scalings(range(6))
    assert (np.abs(powers @ balanced**2) <= 1e-11 * np.abs(powers) @ balanced**2).all()


@pytest.mark.parametrize(
    ("rank", "verdict", "error"),
    [(1, "optimum", 0.73057272), (2, "no_optimum", 0.69599960), (3, "no_optimum", 0.66878099)],
)
def test_the_serology_data_give_the_reference_values(shared_data, rank, verdict, error):
    study = np.load(shared_data / "alter2018.npz")
    result = cp.coupled({name: study[name] for name in ("tensor", "matrix")}, rank, weights=1)
    assert result.verdict == verdict
    assert (result.limit.distance if result.limit else result.error) == pytest.approx(
        error, abs=1e-8
    )
    assert [len(block.terms) for block in result.blocks] == [2, 2] * (rank > 1)
