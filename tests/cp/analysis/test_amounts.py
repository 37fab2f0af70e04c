"""Amounts in the measured units, and their calibration."""

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, cp, data
from jaxfit._labelled._tensor import Mode, Tensor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LABELS = tuple("abcdef")
KNOWN = np.array([[1, 0], [0, 2], [3, 1], [30, 10], [2, 5], [4, 4.0]])
EMISSION = np.array([[1, 4, 2, 0.5, 0], [0, 0.2, 1, 3, 1]]).T
EXCITATION = np.array([[1, 2, 1, 0.1], [0.5, 0.1, 1, 3]]).T
PEAKS = KNOWN * [4 * 2, 3 * 3]
MODES = (Mode("sample", LABELS, {"site": tuple("xxyyzz")}), Mode("em"), Mode("ex"))
X = Tensor(np.einsum("ir,jr,kr->ijk", KNOWN, EMISSION, EXCITATION), MODES)


def by_analyte(result, values):
    """The columns in the order of `KNOWN`, by where each term's emission peaks."""
    return values[:, np.argsort(np.abs(result.factors[1][0]) < 1e-6)]


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
@pytest.mark.parametrize("scale", [(), "sample", ("em", "sample"), ("sample", "ex")])
def test_amounts_are_the_true_peaks_whatever_was_scaled(scale, unit):
    prepared = data.preprocess(replace(X, values=unit * X.values), scale=scale)
    result = cp.fit(prepared.tensor, 2)
    found = cp.amounts(result, prepared)
    assert by_analyte(result, found.values) / unit == pytest.approx(PEAKS, abs=1e-5)
    assert (found.labels, found.metadata) == (LABELS, MODES[0].metadata)
    new = cp.amounts(result, prepared, "sample", new=10 * unit * X.values[4])
    assert by_analyte(result, new.values)[0] / unit == pytest.approx(10 * PEAKS[4])


def test_amounts_keep_their_sign_and_go_along_any_mode():
    result = cp.fit(-X.values, 2)
    peaks = -EXCITATION * [30 * 4, 10 * 3]
    assert by_analyte(result, cp.amounts(result, mode=2).values) == pytest.approx(peaks)


def test_amounts_say_when_they_are_not_as_measured():
    centred = data.preprocess(X, center="sample")
    result = cp.fit(centred.tensor, 2)
    found = cp.amounts(result, centred)
    assert by_analyte(result, found.values) == pytest.approx(PEAKS - PEAKS.mean(axis=0))
    assert "differences from the mean sample" in str(found)
    assert "sqrt transform" in str(cp.amounts(result, data.preprocess(X, transform="sqrt")))


def test_a_missing_sample_has_no_amounts_and_a_blank_has_none_of_anything():
    values = X.values.copy()
    values[0], values[2] = 0, np.nan
    prepared = data.preprocess(values, scale=0)
    result = cp.fit(prepared.tensor, 2)
    found = cp.amounts(result, prepared)
    assert found.values[0] == pytest.approx([0, 0], abs=1e-6)
    assert np.isnan(found.values).any(axis=1).tolist() == [i == 2 for i in range(6)]
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["rows"][2] == [None, None]
    assert np.isnan(cp.amounts(result).values[2]).all()


def test_a_peak_that_was_not_measured_is_extrapolated_with_a_note():
    result, new = cp.fit(X, 2), X.values.copy()
    new[3, 1, 1] = new[4, 0, 0] = np.nan
    found = cp.amounts(result, new=new)
    assert by_analyte(result, found.values) == pytest.approx(PEAKS, abs=1e-5)
    assert "missing in sample 3, so" in found.notes[-1]


def test_scores_say_when_scaling_has_removed_the_amount():
    prepared, both = data.preprocess(X, scale="sample"), data.preprocess(X, scale=("sample", "em"))
    result = cp.fit(prepared.tensor, 2)
    assert "cp.amounts" in str(cp.score(prepared.apply(X), result))
    assert "cp.amounts" in str(cp.score(X, result, preprocessing=both))
    assert "cp.amounts" not in str(cp.score(X, result))
    scores = cp.score(10 * X.values, result, preprocessing=prepared)
    assert scores.values == pytest.approx(result.factors[0], abs=1e-7)
    with pytest.raises(InputError, match="preprocessing must be"):
        cp.amounts(result, data.preprocess(X.values[1:]))


def made(values, labels=LABELS):
    rows = tuple(map(tuple, np.asarray(values, float).tolist()))
    return cp.Amounts("sample", labels[: len(rows)], rows, {}, (1.0,) * len(rows[0]), ())


@given(st.integers(0, 99), st.sampled_from([1, 1e150, 1e-150]))
def test_the_line_and_its_error_follow_their_definitions(seed, unit):
    rng = np.random.default_rng(seed)
    known = np.arange(6.0)
    values = np.column_stack([rng.random(6), 2 + 5 * known + 0.1 * rng.normal(size=6)])
    (line,) = cp.calibrate(made(unit * values), {"A": known}).lines
    held_out = []
    for i in range(6):
        slope, intercept = np.polyfit(np.delete(known, i), np.delete(values[:, 1], i), 1)
        held_out.append((values[i, 1] - intercept) / slope)
    assert line.term == 1
    coefficients = np.array([line.slope, line.intercept]) / unit
    assert coefficients == pytest.approx(np.polyfit(known, values[:, 1], 1))
    assert line.r_squared == pytest.approx(np.corrcoef(known, values[:, 1])[0, 1] ** 2)
    assert line.held_out == pytest.approx(held_out)
    assert line.error == pytest.approx(np.sqrt(np.mean((held_out - known) ** 2)))


def test_a_held_out_standard_has_no_say_in_the_choice_of_term():
    # Term 0 is best only thanks to the last standard. Without it, term 1 is exact, and gives 4.
    values = [[0, 0], [1.2, 1], [1.8, 2], [3, 3], [20, 4]]
    (line,) = cp.calibrate(made(values), [0, 1, 2, 3, 20]).lines
    assert (line.term, line.held_out[-1]) == (0, pytest.approx(4))


STANDARDS = pd.DataFrame(KNOWN, list(LABELS), ["A", "B"])


@pytest.mark.parametrize(
    "known",
    [
        np.where(np.arange(6)[:, None] == 2, np.nan, KNOWN),
        STANDARDS.iloc[[5, 3, 0, 1]],
        STANDARDS.reset_index(drop=True),
        STANDARDS.rename(index={"c": "excluded"}).to_dict(),
    ],
)
def test_known_values_in_any_form_predict_the_other_samples(known):
    amounts = made(PEAKS[:, ::-1] + 1)
    calibration = cp.calibrate(amounts, known)
    assert [line.term for line in calibration.lines] == [1, 0]
    predicted = calibration.predict(amounts)
    assert predicted.values == pytest.approx(KNOWN)
    assert not predicted.notes
    assert "outside its standards' range" in str(calibration.predict(made(10 * PEAKS)))


def test_a_doubtful_calibration_says_so():
    known = {"A": KNOWN[:, 0], "twin": 2 * KNOWN[:, 0], "lone": [1, 0, 0, 0, 0, 0]}
    calibration = cp.calibrate(made(PEAKS), known)
    assert calibration.lines[2].error is None
    for words in ("cannot tell them apart", "No term follows lone", "lone has no RMSECV"):
        assert words in str(calibration)


@pytest.mark.parametrize(
    ("known", "words"),
    [
        (KNOWN[:5], "5 values of analyte 0 and no labels"),
        ({"A": {"p": 1, "q": 2, "r": 3}}, "No label of known"),
        ({"A": {"a": 1, "b": 2}}, "needs 3 samples"),
        ({"A": [2] * 6}, "at 1 concentrations"),
        ({"A": list("uvwxyz")}, "must hold finite numbers"),
        ({"A": [np.inf] * 6}, "must hold finite numbers"),
        ({"A": 3}, "for each sample"),
        ({}, "no analyte"),
        (STANDARDS.iloc[[0, 1, 2, 0]], "several rows for 'a'"),
    ],
)
def test_bad_known_values_are_refused(known, words):
    with pytest.raises(InputError, match=words):
        cp.calibrate(made(PEAKS), known)


def test_a_calibration_is_saved_with_its_own_model_only(tmp_path, result):
    prepared = data.preprocess(X, scale=0)
    fit = cp.fit(prepared.tensor, 2)
    calibration = cp.calibrate(cp.amounts(fit, prepared), STANDARDS)
    saved = data.load(data.save(tmp_path / "r.npz", fit, prepared, calibration=calibration))
    assert saved.calibration == calibration
    predicted = calibration.predict(cp.amounts(*saved, new=X.values[4] / 2))
    assert predicted.values[0] == pytest.approx(KNOWN[4] / 2)
    assert data.load(data.save(tmp_path / "plain.npz", fit)).calibration is None
    with pytest.raises(InputError, match="another fit"):
        data.save(tmp_path / "other.npz", result, calibration=calibration)
    with pytest.raises(InputError, match="another mode or model"):
        calibration.predict(cp.amounts(result))
