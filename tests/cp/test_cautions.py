"""Which terms can be read."""

from dataclasses import replace

import numpy as np
import pytest

from jaxfit import cp, data
from jaxfit._labelled._roles import ZEROS_SET
from jaxfit.cp._present._cautions import cancelling_groups
from jaxfit.data._fluorescence._openfluor import openfluor_text

SHAPE = (12, 8, 7)


def planted(seed=0, rank=3):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((n, rank)) for n in SHAPE]


def tensor(factors, noise=1e-3):
    x = np.einsum("ir,jr,kr->ijk", *factors)
    return x + noise * x.std() * np.random.default_rng(1).standard_normal(x.shape)


def fit_near(x, factors, **options):
    return cp.fit(x, factors[0].shape[1], init=factors, **options)


def mirrored():
    """Terms 0 and 1 are finite, and nearly opposite."""
    factors = planted()
    for factor in factors:
        factor[:, 1] = factor[:, 0] + 0.15 * factor[:, 1]
    factors[0][:, :2] *= [3, -3]
    return factors


def test_ordinary_terms_are_readable():
    result = fit_near(tensor(planted()), planted())
    assert result.cautions == ((), (), ())
    assert result.readable == (True, True, True)


def test_a_finite_mirror_pair_cancels_and_keeps_its_verdict():
    result = fit_near(tensor(mirrored()), mirrored())
    assert result.verdict == "optimum"
    assert result.cautions == (("cancels",), ("cancels",), ())
    assert result.grounds[0].group == (0, 1)
    assert result.grounds[0].congruence < -0.85


def test_three_terms_can_cancel_with_no_pair_that_does():
    cosines = np.eye(4)
    cosines[:3, :3] = 1.48 * np.eye(3) - 0.48
    assert cancelling_groups(cosines, np.array([2, 2, 2, 0.1])) == [(0, 1, 2)]
    assert cancelling_groups(np.abs(cosines), np.array([2, 2, 2, 0.1])) == []


def test_terms_that_are_alike_do_not_cancel():
    assert cancelling_groups(np.array([[1, 0.99], [0.99, 1]]), np.ones(2)) == []


def test_a_limits_terms_diverge():
    x = np.zeros((2, 2, 2))
    x[0, 0, 1] = x[0, 1, 0] = x[1, 0, 0] = 1
    assert cp.fit(x, 2).cautions == (("diverges",), ("diverges",))


def test_zero_and_spare_terms_are_dead():
    assert cp.fit(np.zeros(SHAPE), 2).cautions == (("dead",), ("dead",))


def test_a_term_in_one_sample_is_marked_in_the_mode_of_the_samples():
    factors = planted()
    factors[0][:, 0] = 30 * (np.arange(12) == 5)
    result = fit_near(tensor(factors), factors)
    assert result.cautions == (("one_sample",), (), ())
    assert result.grounds[0].sample == 5
    turned = np.moveaxis(tensor(factors), 0, 2), [*factors[1:], factors[0]]
    assert fit_near(*turned).readable == (True,) * 3  # Mode 0 is not the samples.
    assert fit_near(*turned, samples=2).cautions == result.cautions


def masked():
    """Term 0 peaks in a masked corner."""
    factors = planted()
    factors[1][0, 0], factors[2][0, 0] = 20, 20
    x = tensor(factors, 1e-5)
    x[:, 0, 0] = np.nan
    return x, factors


def test_a_term_that_peaks_under_a_mask_is_extrapolated():
    x, factors = masked()
    result = fit_near(x, factors)
    assert result.cautions == (("extrapolated",), (), ())
    term = np.abs(np.einsum("i,j,k->ijk", *(factor[:, 0] for factor in factors)))
    ratio = term[np.isnan(x)].max() / term[~np.isnan(x)].max()
    assert result.grounds[0].peak_ratio == pytest.approx(ratio, rel=1e-3)


def test_a_score_that_rests_on_next_to_no_data_is_marked_alone():
    factors = planted()
    factors[2][:, 0] = [20, *[1] * 6]
    x = tensor(factors, 1e-5)
    x[3, :, 0] = x[7] = np.nan
    result = fit_near(x, factors)
    assert result.readable == (True,) * 3
    assert [own.unsupported for own in result.grounds] == [(3,), (), ()]


def test_cautions_are_saved(tmp_path):
    result = fit_near(tensor(mirrored()), mirrored())
    loaded, _ = data.load(data.save(tmp_path / "fit.npz", result))
    assert (loaded.cautions, loaded.grounds) == (result.cautions, result.grounds)
    assert loaded.readable == (False, False, True)


def test_the_answer_comes_first_then_the_terms_and_then_one_step():
    result = fit_near(tensor(mirrored()), mirrored())
    headline, terms, step, evidence = str(result).split("\n\n")
    assert headline == "Verdict: optimum. 1 of the 3 terms can be read."
    assert "cancels with term 1" in terms.splitlines()[2]
    assert step.startswith("Next: Do not interpret terms 0 and 1 one by one.")
    assert "The gradient vanishes" in evidence
    html = result._repr_html_()
    assert html.index("Verdict") < html.index("<table>") < html.index("Next") < html.index("grad")


def test_a_finite_pairs_block_is_its_sum_in_orthonormal_vectors():
    result = fit_near(tensor(mirrored()), mirrored())
    (block,) = result.blocks
    pair = np.einsum("r,ir,jr,kr->ijk", result.weights[:2], *(f[:, :2] for f in result.factors))
    assert np.einsum("abc,ia,jb,kc->ijk", block.core, *block.bases) == pytest.approx(pair)
    for basis, factor in zip(block.bases, result.factors, strict=True):
        assert basis.T @ basis == pytest.approx(np.eye(2))
        assert np.abs(basis[:, 0] @ factor[:, :2]).min() > 0.98


def test_amounts_and_calibrations_carry_the_cautions_of_the_terms_that_they_use():
    x, factors = masked()
    amounts = cp.amounts(fit_near(x, factors))
    (note,) = (note for note in amounts.notes if "cannot be read" in note)
    assert note.startswith("Term 0 cannot be read: extrapolated")
    for term, is_noted in ((0, True), (1, False)):
        calibration = cp.calibrate(amounts, {"a": amounts.values[:, term]})
        assert (note in calibration.notes) == is_noted
        assert (note in calibration.predict(amounts).notes) == is_noted


def test_a_mask_that_all_samples_share_marks_no_single_amount():
    factors = planted()
    x = tensor(factors)
    x[:, np.abs(factors[1][:, 0]).argmax(), np.abs(factors[2][:, 0]).argmax()] = np.nan
    prepared = data.preprocess(x)
    assert "extrapolated" not in str(cp.amounts(fit_near(x, factors), prepared))


def fluorescence():
    """One term emits at 300 nm when excited at 380. The modes' names say nothing."""
    em, ex = np.linspace(300, 510, 8), np.linspace(260, 380, 7)
    factors = [
        np.abs(planted()[0][:, :2]),
        *(
            np.exp(-(((axis[:, None] - peaks) / 40) ** 2))
            for axis, peaks in ((em, [300, 450]), (ex, [380, 300]))
        ),
    ]
    modes = data.Mode("a"), data.Mode("b", tuple(em)), data.Mode("c", tuple(ex))
    prepared = data.preprocess(data.Tensor(tensor(factors), modes), rayleigh=1, emission=1)
    return prepared, fit_near(prepared.tensor, factors)


def test_a_term_that_emits_below_its_excitation_is_noted_and_so_is_its_file():
    prepared, result = fluorescence()
    (notice,) = (notice for notice in result.notices if "emits below" in notice)
    assert "300 nm when excited at 380 nm" in notice
    assert result.readable == (True, True)
    assert notice in openfluor_text(result, prepared).decode()


def test_zeros_are_not_advised_once_they_are_set():
    _, result = fluorescence()
    result = replace(result, cautions=(("extrapolated",), ()))
    assert "--zero-below" in str(result)
    assert "--zero-below" not in str(replace(result, notices=(f"{ZEROS_SET}.",)))
