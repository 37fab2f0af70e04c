"""Filling, scoring, comparing and converting."""

import json
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, cp
from jaxfit._labelled._tensor import Mode, Tensor


def test_fill_recovers_gaps_but_not_a_whole_slice(signal, gappy, gappy_result):
    filled = cp.fill(gappy, gappy_result)
    observed = ~np.isnan(gappy.values)
    assert filled.modes == gappy.modes
    assert np.array_equal(filled.values[observed], gappy.values[observed])
    assert np.isnan(filled.values[2]).all()
    assert np.delete(filled.values - signal, 2, axis=0) == pytest.approx(0, abs=0.01)


def test_fill_returns_the_kind_that_it_was_given(gappy, gappy_result):
    array = cp.fill(gappy.values, gappy_result)
    labelled = xarray.DataArray(gappy.values, dims=("a", "b", "c"), attrs={"unit": "V"})
    assert isinstance(array, np.ndarray)
    assert cp.fill(labelled, gappy_result).identical(labelled.copy(data=array))


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
@pytest.mark.parametrize("ridge", [0, 1e-2])
def test_the_fitted_data_get_their_own_scores(gappy, ridge, scale):
    x = gappy.values * scale
    result = cp.fit(x, 2, ridge=ridge)
    assert cp.score(x, result, mode=1).values == pytest.approx(result.factors[1], abs=1e-7)


def test_a_sample_left_out_of_the_fit_is_predicted(signal, noisy, gappy, gappy_result):
    scores = cp.score(noisy.values[2], gappy_result)
    model = replace(gappy_result, factors=(scores.values, *gappy_result.factors[1:])).reconstruct()
    assert model[0] == pytest.approx(signal[2], abs=0.01)
    misfit = np.linalg.norm(model[0] - noisy.values[2]) / np.linalg.norm(noisy.values[2])
    assert scores.errors == pytest.approx([misfit])
    own = cp.score(gappy, gappy_result, "sample")
    assert own.labels[2] == "c"
    assert json.loads(json.dumps(asdict(own), allow_nan=False))["rows"][2] == [None, None]


def test_scores_respect_nonnegativity(result):
    new = replace(result, factors=(np.array([[1.0, -0.2]]), *result.factors[1:])).reconstruct()
    assert cp.score(new, result).values[0] == pytest.approx([1, -0.2])
    held = replace(result, options=replace(result.options, nonnegative=(0,)))
    term = result.weights[0] * np.outer(result.factors[1][:, 0], result.factors[2][:, 0])
    alone = np.vdot(term, new) / np.vdot(term, term)
    assert cp.score(new, held).values[0] == pytest.approx([alone, 0])


def test_scores_on_a_fixed_factor_are_in_its_units(signal):
    exact = cp.fit(signal, 2)
    known = exact.factors[0] * [10, 300]
    calibrated = replace(
        exact,
        weights=exact.weights / [10, 300],
        factors=(known, *exact.factors[1:]),
        options=replace(exact.options, fixed=(0,)),
    )
    assert cp.score(signal, calibrated).values == pytest.approx(known)


def test_new_data_must_match_the_model(noisy, result):
    with pytest.raises(InputError, match=r"need \(any, 5, 4\)"):
        cp.score(noisy.values[:, 1:], result)
    shifted = Mode("emission", (301.0, 311.0, 321.0, 331.0, 341.0))
    with pytest.raises(InputError, match="labels of emission differ"):
        cp.score(Tensor(noisy.values, (noisy.modes[0], shifted, noisy.modes[2])), result)


def random_factors(seed, rank):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(n, rank)) for n in (6, 5, 4)]


@given(st.integers(0, 99), st.permutations(range(3)), st.sampled_from([-2, 1e200, 1e-200]))
def test_compare_ignores_order_scale_and_paired_signs(seed, order, scale):
    a, b, c = random_factors(seed, 3)
    found = cp.compare([a, b, c], [a[:, order] * scale, b[:, order] / scale, c[:, order]])
    assert found.score == pytest.approx(1)
    assert [order[match.terms[1]] for match in found.matches] == [0, 1, 2]


def test_compare_copes_with_zero_terms_and_different_ranks():
    factors = random_factors(0, 3)
    dead, fewer = ([1, 0, 1], factors), [factor[:, :2] for factor in factors]
    zero = [0 * factor for factor in factors]
    pairs = [(dead, factors), (dead, dead), (fewer, factors), (zero, factors), (zero, zero)]
    assert [cp.compare(*pair).score for pair in pairs] == pytest.approx([2 / 3, 1, 2 / 3, 0, 1])
    assert "No match for term 2 of the second" in str(cp.compare(fewer, factors))
    assert json.loads(json.dumps(asdict(cp.compare(dead, factors))))["unmatched"] == [[], [1]]


def test_compare_can_leave_out_the_samples(result):
    other = [-result.factors[0][:3], -result.factors[1], result.factors[2]]
    found = cp.compare(result, other, ignore="sample")
    assert (found.score, found.modes) == (pytest.approx(1), ("emission", "day"))
    with pytest.raises(InputError, match="ignore="):
        cp.compare(result, other)


@pytest.mark.parametrize(
    ("package", "full"),
    [
        ("tensorly", lambda model: model.to_tensor()),
        ("pyttb", lambda model: model.full().data),
        ("xarray", lambda model: xarray.dot(*model.data_vars.values(), dim="term").values),
    ],
)
def test_other_libraries_see_the_same_model_and_give_it_back(noisy, result, package, full):
    pytest.importorskip(package)
    theirs = getattr(cp, f"to_{package}")(result)
    assert full(theirs) == pytest.approx(result.reconstruct())
    back = cp.as_terms(theirs)
    assert back.weights == pytest.approx(result.weights)
    assert np.vstack(back.factors) == pytest.approx(np.vstack(result.factors))
    assert not hasattr(back, "verdict")


def test_a_model_from_elsewhere_gets_a_verdict_by_refitting(noisy, result):
    rough = cp.as_terms((-result.weights, [-3 * result.factors[0], *result.factors[1:]]))
    refit = cp.fit(noisy, 2, init=rough, starts=32)
    assert rough.weights == pytest.approx(3 * result.weights)
    assert (refit.verdict, cp.compare(refit, rough).score) == ("optimum", pytest.approx(1))


def test_xarray_keeps_names_and_labels(result):
    dataset = cp.to_xarray(result)
    assert dataset.factor_1.sel(emission=310, term=1) == result.factors[1][1, 1]
    assert dataset.attrs["verdict"] == "optimum"
    with pytest.raises(InputError, match="'term' twice"):
        cp.to_xarray(replace(result, modes=(Mode("term"), *result.modes[1:])))


def test_a_missing_package_names_its_extra(monkeypatch, result):
    monkeypatch.setitem(sys.modules, "pyttb", None)
    with pytest.raises(InputError, match="peers"):
        cp.to_pyttb(result)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (None, "three or more factors"),
        ([np.ones((2, 2))] * 2, "three or more factors"),
        ([np.ones((2, 2)), np.ones((2, 2)), np.ones((2, 3))], "columns"),
        ([np.full((2, 2), np.nan)] * 3, "finite"),
        ([[[1], [1, 2]]] * 3, "Factor 0"),
    ],
)
def test_what_is_not_a_model_is_refused(model, words):
    with pytest.raises(InputError, match=words):
        cp.as_terms(model)


def labelled(tensor):
    coords = {mode.name: list(mode.labels) for mode in tensor.modes if mode.labels}
    return xarray.DataArray(tensor.values, coords, [mode.name for mode in tensor.modes])


@given(st.permutations(["sample", "emission", "day"]), st.permutations(range(5)))
def test_new_data_are_lined_up_by_name_and_label(noisy, result, dims, order):
    new = labelled(noisy).isel(emission=order, sample=[4, 1]).transpose(*dims)
    scores = cp.score(new.assign_coords(site=("sample", ["x", "y"])), result)
    assert scores.values == pytest.approx(result.factors[0][[4, 1]], abs=1e-7)
    assert (scores.labels, scores.metadata) == (("e", "b"), {"site": ("x", "y")})
    one = cp.score(new.sel(sample="b"), result)
    assert one.values == pytest.approx(result.factors[0][[1]], abs=1e-7)


def test_filled_values_survive_the_packing_of_their_source(tmp_path, gappy, gappy_result):
    step = np.nanmax(gappy.values) / 3e9  # What was measured just fits in 32 bits, with an offset.
    packing = {"dtype": "int32", "scale_factor": step, "add_offset": 1.5e9 * step, "_FillValue": -1}
    source = labelled(gappy).assign_attrs(units="V", actual_range=[0.0, 1.0])
    source.to_dataset(name="x").to_netcdf(tmp_path / "a.nc", encoding={"x": packing})
    source = xarray.load_dataarray(tmp_path / "a.nc")
    # A third term, on one missing entry alone, puts the model there far beyond the packed range.
    at = tuple(np.argwhere(np.isnan(gappy.values))[0])
    spike = [np.eye(n)[:, [i]] for n, i in zip(gappy.shape, at, strict=True)]
    spiked = replace(
        gappy_result,
        weights=np.append(gappy_result.weights, 50),
        sizes=np.append(gappy_result.sizes, 50 / np.sqrt(np.nansum(gappy.values**2))),
        factors=tuple(map(np.hstack, zip(gappy_result.factors, spike, strict=True))),
    )
    cp.fill(source, spiked).to_netcdf(tmp_path / "b.nc")
    back = xarray.load_dataarray(tmp_path / "b.nc")
    assert back.values[at] == pytest.approx(50 + gappy_result.reconstruct()[at], abs=1e-12)
    assert back.attrs == {"units": "V"}
    assert (source.encoding["dtype"], "actual_range" in source.attrs) == ("int32", True)


@given(st.permutations(range(3)), st.permutations(range(6)))
def test_compare_lines_up_modes_and_labels_and_gives_the_aligned_model(result, axes, order):
    modes = (result.modes[0].take(order), *result.modes[1:])
    factors = (-result.factors[0][order], -result.factors[1], result.factors[2])
    other = replace(
        result,
        weights=2 * result.weights[::-1],
        modes=tuple(modes[n] for n in axes),
        factors=tuple(factors[n][:, ::-1] for n in axes),
    )
    for found in (cp.compare(result, other), cp.compare(result, cp.to_xarray(other))):
        assert found.score == pytest.approx(1)
        assert found.aligned.weights == pytest.approx(2 * result.weights)
        assert np.vstack(found.aligned.factors) == pytest.approx(np.vstack(result.factors))


def test_the_aligned_model_is_the_same_tensor_with_a_place_for_each_term():
    first, second = random_factors(0, 3), random_factors(1, 2)
    for a, b in ((first, second), (second, first)):
        found = cp.compare(a, b)
        weights, factors = found.aligned
        assert np.einsum("r,ir,jr,kr->ijk", weights, *factors) == pytest.approx(
            np.einsum("ir,jr,kr->ijk", *b)
        )
        for mine, theirs in (match.terms for match in found.matches):
            assert weights[mine] == cp.as_terms(b).weights[theirs]


def test_compare_interpolates_a_numeric_axis_over_the_shared_range(result):
    def on(grid):
        peaks = np.exp(-(((grid[:, None] - [320, 360]) / 20) ** 2))
        modes = (result.modes[0], Mode("emission", tuple(grid.tolist())), result.modes[2])
        return replace(result, modes=modes, factors=(result.factors[0], peaks, result.factors[2]))

    first = on(np.arange(300.0, 400, 5))
    found = cp.compare(first, on(np.arange(420.5, 309, -1)))
    assert found.score == pytest.approx(1, abs=1e-6)
    assert "compared from 309.5 to 395" in str(found)
    model = replace(first, weights=found.aligned.weights, factors=found.aligned.factors)
    assert np.isnan(model.factors[1][:2]).all()
    assert model.reconstruct()[:, 2:] == pytest.approx(first.reconstruct()[:, 2:], abs=2e-3)
    with pytest.raises(InputError, match="overlap too little"):
        cp.compare(first, on(np.arange(380.0, 480, 5)))
    renamed = replace(result, modes=(Mode("sample", tuple("uvwxyz")), *result.modes[1:]))
    with pytest.raises(InputError, match="labels of sample differ"):
        cp.compare(result, renamed)


def test_xarray_keeps_metadata(result):
    sample = replace(result.modes[0], metadata={"site": tuple("xxxyyy"), "day": (1.0,) * 6})
    dataset = cp.to_xarray(replace(result, modes=(sample, *result.modes[1:])))
    assert dataset.factor_0.site.values.tolist() == list("xxxyyy")
    assert dataset["sample day"].dims == ("sample",)
