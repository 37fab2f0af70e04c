"""Spectral correction, dilution, the absorbance baseline, and an Aqualog's exports."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import find_peaks

from jaxfit import InputError, cp, data
from jaxfit.cli import main
from jaxfit.data import Mode, Tensor
from tests.data.test_fluorescence import (
    AREAS,
    BLANKS,
    CELLS,
    DAYS,
    EM,
    EX,
    MODES,
    NAMES,
    RAW,
    SUMS,
    TRUE,
    X,
    lab,  # noqa: F401
    model,
)

pytestmark = pytest.mark.filterwarnings("error")

CURVES = {"emission_correction": [[450, 3], [350, 1]], "excitation_correction": {300: 2, 360: 0.5}}
SPECTRAL = np.outer(1 + (EM - 350) / 50, [2, 1, 0.5])
DILUTION = {"river": 5.0, "bog": 1.0, "lake": 2.0}
DILUTED = np.array([1, 2, 5])[:, None, None]
OWN_BLANKS = np.array([BLANKS[day] for day in DAYS])
OWN_AREAS = np.array([AREAS[day] for day in DAYS])[:, None, None]


def test_the_blank_gets_the_spectral_correction_before_its_area_is_taken():
    np.testing.assert_allclose(data.preprocess(X, **CURVES).tensor, RAW * SPECTRAL)
    prepared = data.preprocess(X, blank=OWN_BLANKS, raman_units=True, **CURVES)
    first = data.preprocess(
        Tensor(RAW * SPECTRAL, MODES), blank=OWN_BLANKS * SPECTRAL, raman_units=True
    )
    np.testing.assert_allclose(prepared.tensor, first.tensor, atol=1e-12)
    np.testing.assert_allclose(prepared.undo(prepared.tensor), RAW)


def test_dilution_in_any_form(tmp_path):
    table = pd.DataFrame({"volume": 3.0, "dilution": DILUTION, "note": "x"})
    table.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    table.to_csv(tmp_path / "b.txt", sep=" ", index_label=False)
    table["dilution"].to_csv(tmp_path / "c.csv", header=False)
    table["dilution"].to_csv(tmp_path / "d.csv", index_label=False)
    table.to_excel(tmp_path / "e.xlsx")
    x = Tensor(RAW, (replace(MODES[0], metadata={"times": (1.0, 2.0, 5.0)}), *MODES[1:]))
    for dilution in [DILUTION, table, table["dilution"], [1, 2, 5], "times", *tmp_path.iterdir()]:
        np.testing.assert_allclose(data.preprocess(x, dilution=dilution).tensor, RAW * DILUTED)
    np.testing.assert_allclose(data.preprocess(x, dilution=4).tensor, 4 * RAW)


def test_the_baseline_is_taken_from_each_absorbance():
    raised = {
        name: np.r_[cell, [[680, -0.1], [700, 0.1], [710, 9]]] + [0, 0.1 * n]
        for n, (name, cell) in enumerate(CELLS.items())
    }
    for band in (True, (440, 450)):
        found = data.preprocess(X, absorbance=raised, path_length=5, absorbance_baseline=band)
        np.testing.assert_allclose(found.tensor, RAW * 10 ** (SUMS / 2))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"emission_correction": {370: 1, 450: 1}}, "covers 370 to 450.*em=370:450"),
        ({"emission_correction": {350: 0, 450: 1}}, "factor 0 at 350 nm"),
        ({"emission_correction": [[350, 1], [350, 2], [450, 1]]}, "repeats a wavelength"),
        ({"excitation_correction": [1, 2, 3]}, "Give two columns"),
        ({"excitation_correction": [[1, 300], [2, 400]]}, "start with wavelengths"),
        ({"excitation_correction": "nowhere.csv"}, "not a file"),
        (
            {"excitation_correction": {300: 1, 340: 1}, "crop": {"ex": (300, 340)}}
            | {"blank": BLANKS["mon"], "raman_units": True},
            "spectral correction does not cover",
        ),
        ({"dilution": {"bog": 2, "lake": np.nan}}, "no dilution factor for 'lake', 'river'"),
        ({"dilution": DILUTION | {"bog": 0}}, "dilution of 'bog' must be"),
        ({"dilution": pd.Series([1, 2], ["bog", "bog"])}, "several factors"),
        ({"dilution": pd.Series([1, 2, 5])}, "no dilution factor"),
        ({"dilution": [1, 2]}, "for 3 samples"),
        ({"dilution": "times"}, "neither a file nor a column"),
        ({"absorbance_baseline": True}, "Add --absorbance"),
        ({"absorbance": CELLS, "absorbance_baseline": True}, "no reading from 680 to 700"),
        ({"absorbance": CELLS, "absorbance_baseline": (700, 680)}, "must be True or a range"),
        ({"absorbance": pd.DataFrame(np.ones((2, 3)), columns=["nm", "a", "a"])}, "several"),
        ({"subtract_blank": True}, "Add --blank"),
        ({"blank": BLANKS["mon"], "subtract_blank": False}, "Add --raman-units"),
        ({"blank": Tensor(OWN_BLANKS, (Mode("sample", tuple("abc")), *MODES[1:]))}, "no name"),
    ],
)
def test_what_cannot_be_corrected_is_refused(steps, message):
    with pytest.raises(InputError, match=message):
        data.preprocess(X, **steps)


def test_saved_corrections_are_repeated_and_new_samples_need_their_dilution(tmp_path):
    prepared = data.preprocess(X, dilution=DILUTION, **CURVES)
    path = data.save(tmp_path / "r.npz", model(prepared.tensor), prepared)
    steps = data.load(path).preprocessing
    np.testing.assert_allclose(steps.apply(X), RAW * SPECTRAL * DILUTED)
    with pytest.raises(InputError, match="no dilution factor"):
        steps.apply(2 * RAW)
    np.testing.assert_allclose(steps.using(dilution=3).apply(2 * RAW), 6 * RAW * SPECTRAL)
    np.testing.assert_allclose(data.preprocess(X).using(dilution=3).apply(RAW), 3 * RAW)


def test_the_flags_reach_the_saved_steps(lab, monkeypatch):  # noqa: F811
    monkeypatch.chdir(lab)
    (lab / "em.csv").write_text("nm;factor\n350;1,0\n450;3,0\n")
    (lab / "ex.csv").write_text("300,2\n360,0.5\n")
    pd.Series(DILUTION).rename("Dilution factor").to_csv("meta.csv")
    flags = "--absorbance absorbance --path-length 5 --absorbance-baseline 449:451"
    flags += " --emission-correction em.csv --excitation-correction ex.csv --dilution meta.csv"
    assert main(f"fit eems --blank {flags} --rank 1 --starts 1 --out out".split()) == 0
    found = data.load("out").preprocessing.apply(data.read("eems"))
    np.testing.assert_allclose(found, TRUE * OWN_AREAS * SPECTRAL * DILUTED, atol=1e-7)
    for name, extra in (("once", ""), ("flat", "--dilution 1")):
        assert main(f"score out eems --amounts --out {name}.csv {extra}".split()) == 0
    once, flat = (pd.read_csv(f"{name}.csv").iloc[:, 1] for name in ("once", "flat"))
    np.testing.assert_allclose(once / flat, DILUTED.ravel())


def test_the_manuals_recipe_gives_terms_that_fluorophores_could_have(shared_data):
    folder = shared_data / "eem-raw"
    prepared = data.preprocess(
        data.read(folder / "eems", names={"row": "emission", "column": "excitation"}),
        crop={"emission": (None, 580), "excitation": (250, None)},
        exclude={"sample": "d667sf"},
        blank=True,
        absorbance=folder / "absorbance",
        path_length=5,
        absorbance_baseline=True,
        raman_units=True,
        rayleigh=15,
        raman=(15, 15),
        zero_below=True,
    )
    result = cp.fit(prepared.tensor, 4, nonnegative=True, starts=4)
    assert (result.verdict, round(result.error, 4)) == ("optimum", 0.0115)
    em, ex = (np.array(mode.labels) for mode in result.modes[1:])
    for emission, excitation in zip(result.factors[1].T, result.factors[2].T, strict=True):
        # One band of emission, and next to none of it below the excitation.
        assert len(find_peaks(emission, prominence=0.02 * emission.max())[0]) == 1
        term = np.outer(emission, excitation)
        assert term[em[:, None] < ex - 15].max() < 0.03 * term.max()


def write_aqualog(path, values, corner="Wavelength", third=""):
    """Falling excitation, a row of units, and a row of comments."""
    rows = [[corner, *EX[::-1]], ["nm", "", "", ""], [third, "", "", ""]]
    rows += [[em, *row[::-1]] for em, row in zip(EM, values, strict=True)]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize(
    "endings",
    [
        ("PEM", "BEM", "ABS"),
        ("SEM", "BEM", "ABS"),
        [f" (01) - {s}" for s in ("Waterfall Plot Sample", "Waterfall Plot Blank")]
        + [" (01) - Abs Spectra Graphs"],
    ],
)
def test_each_aqualog_sample_gets_its_own_blank_and_absorbance(tmp_path, endings):
    sample, blank, absorbance = endings
    for name, raw, own in zip(NAMES, RAW, OWN_BLANKS, strict=True):
        write_aqualog(tmp_path / f"{name}{sample}.dat", raw)
        write_aqualog(tmp_path / f"{name}{blank}.dat", own)
        rows = "".join(f"{nm}\t7\t{a}\t{100 * 10**-a}\n" for nm, a in CELLS[name][::-1])
        header = "Wavelength\tI1\tAbs\tPercent T\nnm\tuA\tOD\t% T\n"
        (tmp_path / f"{name}{absorbance}.dat").write_text(header + rows)
    steps = {"absorbance": tmp_path / f"*{absorbance}.dat", "path_length": 5, "raman_units": True}
    both = "*EM.dat" if blank == "BEM" else "*Waterfall*"
    for pattern, blanks in [(f"*{sample}.dat", tmp_path / f"*{blank}.dat"), (both, True)]:
        tensor = data.preprocess(data.read(tmp_path / pattern), blank=blanks, **steps).tensor
        np.testing.assert_allclose(tensor.values[..., ::-1], TRUE, atol=1e-12)
        assert ("done twice" in str(tensor.notices)) == (sample == "PEM")


def test_one_aqualog_blank_serves_every_sample():
    x = Tensor(RAW, (Mode("sample", ("x1SEM", "x2SEM", "x3SEM")), *MODES[1:]))
    blank = Tensor(OWN_BLANKS[:1], (Mode("sample", ("x3BEM",)), *MODES[1:]))
    np.testing.assert_allclose(data.preprocess(x, blank=blank).tensor, RAW - OWN_BLANKS[0])


def test_the_aqualog_blanks_of_other_samples_are_not_averaged():
    blanks = Tensor(OWN_BLANKS[:2], (Mode("sample", ("x1BEM", "x2BEM")), *MODES[1:]))
    with pytest.raises(InputError, match="no name matches"):
        data.preprocess(X, blank=blanks)


def test_a_blank_that_the_instrument_subtracted_gives_only_its_area(tmp_path):
    net = RAW - OWN_BLANKS
    for n, name in enumerate(NAMES):
        write_aqualog(tmp_path / f"{name} - Waterfall Plot Blank.dat", OWN_BLANKS[n])
        if n:
            path = tmp_path / f"{name} - Sample - Blank Waterfall Plot.dat"
            write_aqualog(path, net[n], "Sample - Blank", "Normalized by 75" * (n == 2))
    write_aqualog(tmp_path / "bog - Waterfall Plot Sample.dat", RAW[0])
    x = data.read(tmp_path, sort=True)
    assert "says that a blank was subtracted from 'lake" in str(x.notices)
    prepared = data.preprocess(x, blank=True, raman_units=True)
    np.testing.assert_allclose(prepared.tensor, net / OWN_AREAS, atol=1e-12)
    assert "No blank was subtracted from 'lake" in str(prepared.tensor.notices)
    assert "The headers of 'river" in str(prepared.tensor.notices)
    steps = data.load(data.save(tmp_path / "r.npz", model(prepared.tensor), prepared)).preprocessing
    np.testing.assert_allclose(steps.apply(prepared._measured(x).values), prepared.tensor)
    forced = data.preprocess(x, blank=True, subtract_blank=True).tensor
    np.testing.assert_allclose(forced.values[1:], (net - OWN_BLANKS)[1:])
    stated = data.preprocess(X, blank=OWN_BLANKS, raman_units=True, subtract_blank=False)
    np.testing.assert_allclose(stated.tensor, RAW / OWN_AREAS)
