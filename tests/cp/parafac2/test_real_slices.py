"""What real chromatograms bring: blanks, and gaps in few columns."""

import numpy as np
import pytest

from jaxfit import InputError, cp, data
from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._families.parafac2._hessian import smooth_slices
from jaxfit.report._exclude import exclusion

AMOUNTS = np.array([[1, 2], [2, 1], [3, 2], [1, 3], [2, 2], [3, 1]])


def runs(amounts):
    """Two shifting peaks, with unit areas."""
    rng = np.random.default_rng(0)
    spectra, slices = np.array([[3, 1, 0, 2, 0, 1], [0, 1, 3, 0, 2, 1]]) / 7, []
    for shift, own in enumerate(amounts):
        peaks = np.exp(-(((np.arange(16)[:, None] - [6, 8] - shift / 3) / 1.5) ** 2))
        peaks /= peaks.sum(axis=0)
        slices.append(peaks * own @ spectra + 1e-4 * rng.standard_normal((16, 6)))
    return slices


def test_amounts_are_areas_in_the_measured_units_and_calibrate():
    x = np.array(runs(AMOUNTS))
    prepared = data.preprocess(x, scale=[0, 2], ragged=True)
    result = cp.parafac2(prepared.tensor, 2, nonnegative=[0, 2])
    found = cp.amounts(result, prepared)
    order = np.argsort(found.values[0])
    assert found.values[:, order] == pytest.approx(AMOUNTS, abs=0.05)
    assert "area in that sample, in the measured units" in str(found)
    (line,) = cp.calibrate(found, {"first": 10 * AMOUNTS[:, 0]}).lines
    assert (line.term, line.slope) == (order[0], pytest.approx(0.1, abs=0.003))
    doubled = cp.amounts(result, prepared, new=2 * x[:2])
    assert doubled.values == pytest.approx(2 * found.values[:2], rel=1e-3)


def test_a_compound_that_is_absent_from_a_chromatogram_has_a_verdict(shared_data):
    x = np.load(shared_data / "gcms.npz")["counts"]
    result = cp.parafac2(x, 3, nonnegative=[0, 2])
    assert (result.verdict, result.error) == ("optimum", pytest.approx(0.036914986, abs=1e-8))
    assert result.agreeing >= 3 and result.options.starts > 8
    assert np.argwhere(result.factors[0] == 0).tolist() == [[1, 0]]
    # In slice 0 the objective falls as soon as that score rises, so zero is no minimum there.
    fit = fitted(x, result)
    model = fit.model
    model.factors[0][0, 0] = 0
    assert np.flatnonzero(~smooth_slices(fit.problem, model)).tolist() == [0]


def test_gaps_in_few_columns_are_fitted_no_worse_than_by_direct_fitting(shared_data):
    x = np.load(shared_data.parent / "inputs" / "12-parafac2-gaps.npy")
    result = cp.parafac2(x, 3, nonnegative=[0])
    assert result.verdict == "optimum" and result.error <= 0.0215153


def test_oversize_slices_are_refused_before_any_is_compressed(monkeypatch):
    monkeypatch.setattr(np.linalg, "qr", pytest.fail)
    slices = [np.ones((700, 700)), *[np.ones((2, 700))] * 400]
    with pytest.raises(InputError, match="padded to the length of slice 0"):
        cp.parafac2(slices, 2)


def test_the_advice_to_exclude_a_slice_names_its_mode_as_the_source_does():
    x = np.array(runs(AMOUNTS))
    x[4] += 0.01 * np.random.default_rng(0).standard_normal(x[4].shape)
    result = cp.parafac2(x, 2, nonnegative=[0, 2])
    assert exclusion(result, cp.diagnose(x, result), 0, None)[0] == "--exclude 0=4"
