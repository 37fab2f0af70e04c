"""From an instrument's readings to corrected data, and to a file for OpenFluor."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray

from jaxfit import InputError, cp, data
from jaxfit.data import Mode, Tensor
from jaxfit.report import Report

pytestmark = pytest.mark.filterwarnings("error")

EM, EX = np.arange(360.0, 441, 10), np.array([300.0, 340.0, 360.0])
NAMES, DAYS, WAVELENGTHS = ("bog", "lake", "river"), ("mon", "tue", "mon"), np.array([290.0, 450])
MODES = (Mode("sample", NAMES), Mode("em", tuple(EM)), Mode("ex", tuple(EX)))
SPECTRA = (np.exp(-(((EM - 400) / 30) ** 2)), np.array([1, 0.5, 0.25]))
TRUE = np.einsum("i,j,k->ijk", [3.0, 1.0, 2.0], *SPECTRA)
# Each blank is linear in both wavelengths, so its Raman area is 57 nm times its middle value.
LAMPS = {"mon": 1.0, "tue": 1.5}
BLANKS = {day: lamp * np.add.outer(EM, EX / 10) for day, lamp in LAMPS.items()}
AREAS = {day: lamp * 57 * (399.5 + 35) for day, lamp in LAMPS.items()}
SLOPES = dict(zip(NAMES, (0.002, 0.0005, 0.001), strict=True))  # per cm and nm, down to 0 at 450
CELLS = {
    name: np.c_[WAVELENGTHS, 5 * slope * (450 - WAVELENGTHS)] for name, slope in SLOPES.items()
}
SUMS = np.array([slope * np.add.outer(450 - EM, 450 - EX) for slope in SLOPES.values()])
RAW = np.array(
    [t * AREAS[d] / 10 ** (s / 2) + BLANKS[d] for t, s, d in zip(TRUE, SUMS, DAYS, strict=True)]
)
X = Tensor(RAW, MODES)


def write(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(values, EM, EX).to_csv(path)


@pytest.fixture
def lab(tmp_path):
    for day, blank in BLANKS.items():
        write(tmp_path / f"eems/{day}/blank_{day}.csv", blank)
    (tmp_path / "absorbance").mkdir()
    for name, day, values in zip(NAMES, DAYS, RAW, strict=True):
        write(tmp_path / f"eems/{day}/{name}.csv", values)
        np.savetxt(tmp_path / f"absorbance/{name}_abs.csv", CELLS[name][::-1], delimiter=",")
    return tmp_path


def corrected(lab, **more):
    steps = {"blank": True, "absorbance": lab / "absorbance", "path_length": 5, "raman_units": True}
    return data.preprocess(data.read(lab), **steps | more)


def model(tensor, verdict=cp.Verdict.OPTIMUM):
    """The true term, with signs flipped, and a dead one."""
    from jaxfit.cp._present._result import Options

    columns = (np.ones(tensor.shape[0]), -tensor.values[0, :, 0], -tensor.values[0, 0])
    factors = tuple(np.c_[c / np.linalg.norm(c), 0 * c] for c in columns)
    weights, options = np.array([1.0, 0]), Options(2, 1, nonnegative=(0,))
    return cp.Result(
        verdict, weights, factors, 0.0, weights, None, "", 1, options, tensor.modes, ()
    )


def test_the_corrections_recover_the_fluorescence_and_can_be_undone(lab):
    prepared = corrected(lab)
    assert prepared.tensor.modes[0].labels == NAMES
    np.testing.assert_allclose(prepared.tensor, TRUE, atol=1e-12)
    np.testing.assert_allclose(prepared.undo(prepared.tensor), RAW)
    np.testing.assert_allclose(prepared._measured(data.read(lab)), RAW)
    np.testing.assert_allclose(corrected(lab, blank=lab / "eems/*/blank*").tensor, TRUE, atol=1e-12)


def test_the_raman_band_may_be_cropped_and_the_axes_in_any_order(lab):
    cropped = corrected(lab, crop={"row": (420, 440), "column": (300, 340)})
    np.testing.assert_allclose(cropped.tensor, TRUE[:, 6:, :2], atol=1e-12)
    turned = data.read(lab)._transposed([2, 1, 0])
    steps = {"blank": True, "absorbance": CELLS, "path_length": 5, "raman_units": True}
    np.testing.assert_allclose(data.preprocess(turned, **steps).tensor, TRUE.T, atol=1e-12)


def test_a_blank_in_any_form(lab):
    one, frame = BLANKS["mon"], pd.DataFrame(BLANKS["mon"], EM, EX)
    labelled = xarray.DataArray(one, {"em": EM, "ex": EX}, ("em", "ex"))
    forms = [one, [0.5 * one, 1.5 * one], frame[::-1], labelled.T, lab / "eems/mon/blank_mon.csv"]
    for blank in [*forms, lab / "eems/mon"]:
        np.testing.assert_allclose(data.preprocess(X, blank=blank).tensor, RAW - one)
    each = np.array([BLANKS[day] for day in DAYS])
    tagged = Mode("sample", tuple(f"{name}_BEM" for name in NAMES[::-1]))
    for blank in (each, Tensor(each[::-1], (tagged, *MODES[1:]))):
        np.testing.assert_allclose(data.preprocess(X, blank=blank).tensor, RAW - each)


def test_absorbance_in_any_form(lab):
    table = np.c_[WAVELENGTHS, np.column_stack([CELLS[name][:, 1] for name in NAMES])]
    frame = pd.DataFrame(table, columns=["nm", *NAMES]).iloc[:, [0, 3, 1, 2]]
    frame.to_csv(lab / "all.csv", index=False, sep=";", decimal=",")
    frame.to_excel(lab / "all.xlsx", index=False)
    array = xarray.DataArray(frame.set_index("nm"), dims=("nm", "sample"))
    forms = [table, CELLS, frame, frame.set_index("nm"), array, array.T, *lab.glob("all.*")]
    for absorbance in [*forms, f"{lab}/*/*_abs.csv"]:
        found = data.preprocess(X, absorbance=absorbance, path_length=5).tensor
        np.testing.assert_allclose(found, RAW * 10 ** (SUMS / 2))


@pytest.mark.parametrize(
    ("names", "left"),
    [
        (("dblank_1", "mq11_a", "blanket bog"), 2),
        (("Nano", "nanoparticles", "Milli-Q 2"), 1),
        (("a", "day/BlankB", "blank day/c"), 2),
    ],
)
def test_which_names_are_blanks(names, left):
    tensor = Tensor(RAW, (Mode("sample", names), *MODES[1:]))
    assert data.preprocess(tensor, blank=True).tensor.shape[0] == left


def test_strong_absorbance_is_warned_of():
    def warnings(length):
        notices = data.preprocess(X, absorbance=CELLS, path_length=length).tensor.notices
        return [notice for notice in notices if "more than 1.5" in notice]

    assert not warnings(1.61)  # the greatest sum is 2.4 over the path length
    assert "In 'bog', the" in warnings(1.59)[0]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"blank": True}, "no blank for 'bog', 'lake', 'river'"),
        ({"blank": BLANKS["mon"].T}, "3 levels of em, and the samples have 9"),
        ({"blank": pd.DataFrame(BLANKS["mon"], EM + 1, EX)}, "not measured at '360'"),
        ({"blank": "nowhere.csv"}, "does not exist"),
        ({"raman_units": True}, "Add --blank"),
        ({"blank": -BLANKS["mon"], "raman_units": True}, "no Raman peak"),
        ({"blank": np.where(EM[:, None] == 400, np.nan, RAW[0]), "raman_units": True}, "no gaps"),
        ({"path_length": 5}, "Add --absorbance"),
        ({"absorbance": CELLS, "path_length": 0}, "path_length must be"),
        ({"absorbance": {"bog": CELLS["bog"]}}, "no absorbance for 'lake', 'river'"),
        ({"absorbance": CELLS | {"lake": [[301, 1], [450, 0]]}}, "'lake' covers 301 to 450.*crop"),
        ({"absorbance": CELLS["bog"]}, "not 4 columns"),
    ],
)
def test_what_cannot_be_corrected_is_refused(steps, message):
    with pytest.raises(InputError, match=message):
        data.preprocess(X, **steps)


def test_a_folder_with_no_blank_or_a_blank_with_no_raman_band_is_refused(lab):
    (lab / "eems/tue/blank_tue.csv").unlink()
    with pytest.raises(InputError, match="no blank for 'lake'"):
        corrected(lab)
    with pytest.raises(InputError, match="does not reach"):
        data.preprocess(X._take(2, [0, 1]), blank=RAW[0, :, :2], raman_units=True)


def test_saved_corrections_serve_the_same_samples_and_ask_for_new_ones(lab):
    prepared = corrected(lab, exclude={"sample": "lake"}, crop={"column": (300, 340)})
    path = data.save(lab / "r.npz", model(prepared.tensor), prepared)
    steps = data.load(path).preprocessing
    for same in (data.read(lab / "eems"), data.read(lab / "eems").values[2:]):
        np.testing.assert_allclose(steps.apply(same), TRUE[:, :, :2], atol=1e-12)
    later = Tensor(2 * RAW[:1], (Mode("sample", ("bog",)), *MODES[1:]))  # the name, measured anew
    with pytest.raises(InputError, match="no blank for 'bog'"):
        steps.apply(later)
    with pytest.raises(InputError, match="no absorbance for 'bog'"):
        steps.using(blank=2 * BLANKS["mon"]).apply(later)
    thin = {"bog": CELLS["bog"] / [1, 5]}
    batch = steps.using(blank=2 * BLANKS["mon"], absorbance=thin, path_length=1)
    np.testing.assert_allclose(batch.apply(later), TRUE[:1, :, :2], atol=1e-12)
    with pytest.raises(InputError, match="No blank was subtracted"):
        data.preprocess(X).using(blank=RAW[0])


def test_a_sample_excluded_for_want_of_absorbance_is_missing_later(lab):
    (lab / "absorbance/lake_abs.csv").unlink()
    again = corrected(lab, exclude={0: "lake"}).apply(data.read(lab))
    assert np.isnan(again.values).all(axis=(1, 2)).tolist() == [False, True, False]
    assert "count as missing: 'lake'" in str(again.notices)


def test_the_further_masks():
    em = np.arange(340.0, 801)
    x = Tensor(np.ones((2, len(em), 1)), (Mode("s"), Mode("em", tuple(em)), Mode("ex", (350.0,))))
    assert em[data.preprocess(x, below_excitation=True).mask.ravel()].tolist() == [*range(340, 350)]
    assert em[data.preprocess(x, raman=(1, 1)).mask.ravel()].tolist() == [397, 398, 794, 795]
    assert em[data.preprocess(x, raman=1).mask.ravel()].tolist() == [397, 398]


@pytest.mark.parametrize("rows", [(212.4, 350.1, 487.9, 620.7), (212.0, 350.0, 488.0, 620.0)])
def test_a_wide_range_of_excitation_is_not_taken_for_emission(rows):
    columns = (800.0, 520.0, 240.0)
    values = 1.0 + (rows[0] % 1 == 0) * 50 * np.greater.outer(rows, columns)
    x = Tensor(np.array([values] * 2), (Mode("sample"), Mode("row", rows), Mode("column", columns)))
    with pytest.raises(InputError, match="--emission"):
        data.preprocess(x, rayleigh=30)
    assert data.preprocess(x, rayleigh=30, emission="row").wavelengths == (1, 2)


def test_the_openfluor_file_has_the_spectra_with_scaling_undone(lab):
    prepared = corrected(lab, scale=["column", "sample"])
    path = data.export(
        lab / "o.txt", model(prepared.tensor), format="openfluor", preprocessing=prepared
    )
    lines = [line.split("\t") for line in path.read_text().splitlines()]
    header = dict(lines[3:20])
    assert [lines[n][0][0] for n in (0, 1, 2, 20, 21, 22)] == ["#"] * 6
    assert [header[k] for k in ("unit", "nSample", "constraints")] == ["RU", "3", "nonnegativity"]
    assert [line[0] for line in lines[23:]] == ["Ex"] * 3 + ["Em"] * 9
    expected = np.c_[np.r_[EX, EM], np.r_[SPECTRA[1], SPECTRA[0]]]
    np.testing.assert_allclose(np.array(lines[23:])[:, 1:].astype(float), expected, atol=1e-9)


def test_a_wavelength_that_was_never_measured_has_no_row(tmp_path):
    result = replace(model(X), missing_levels=((), (0,), ()))
    text = data.export(tmp_path / "o.txt", result, format="openfluor").read_text()
    assert "Em\t370" in text and "Em\t360" not in text


def test_what_are_not_spectra_are_not_exported(tmp_path):
    unnamed = replace(X, modes=(MODES[0], Mode("a"), Mode("b")))
    for result, steps, message in [
        (model(X, cp.Verdict.NO_OPTIMUM), None, "no optimum"),
        (model(X), data.preprocess(X, transform="sqrt"), "not spectra"),
        (model(X), data.preprocess(X, center="em"), "not spectra"),
        (model(unnamed), None, "emission mode"),
    ]:
        with pytest.raises(InputError, match=message):
            data.export(tmp_path / "o.txt", result, format="openfluor", preprocessing=steps)


def test_real_readings_follow_the_formulas(shared_data):
    folder = shared_data / "eem-raw"
    steps = {"blank": True, "absorbance": folder / "absorbance", "path_length": 5}
    tensor = data.preprocess(data.read(folder), **steps, raman_units=True).tensor
    sample, blank = (
        pd.read_csv(folder / f"eems/mq11my/{name}.csv", index_col=0)
        for name in ("d433sf", "dblank_mq11my")
    )
    em, ex, fine = sample.index.to_numpy(), sample.columns.astype(float), np.arange(371, 429)
    spectrum = np.loadtxt(folder / "absorbance/d433sf.csv", delimiter=",").T
    total = np.add.outer(np.interp(em, *spectrum), np.interp(ex, *spectrum)) / 5
    area = np.trapezoid(np.interp(fine, em, blank["350"]), fine)
    assert tensor.shape == (7, 104, 46)
    np.testing.assert_allclose(tensor.values[1], (sample - blank) * 10 ** (total / 2) / area)


def test_saved_zeros_and_interpolation_are_repeated_on_new_samples(tmp_path):
    prepared = data.preprocess(X, raman=5, zero_below=True, interpolate=True, scale="ex")
    steps = data.load(data.save(tmp_path / "r.npz", model(X), prepared)).preprocessing
    assert steps.interpolated.any()
    np.testing.assert_allclose(steps.apply(RAW[1:]), prepared.tensor.values[1:])


def test_unscaled_loadings_are_the_measured_spectra(lab):
    prepared = corrected(lab, scale=["row", "column", "sample"])
    scaled = prepared.tensor.values  # all ones
    fitted = replace(model(prepared.tensor), weights=np.array([np.linalg.norm(scaled), 0]))
    weights, factors = prepared.unscaled(fitted)
    np.testing.assert_allclose(np.einsum("r,ir,jr,kr->ijk", weights, *factors), TRUE, atol=1e-12)
    np.testing.assert_allclose(-factors[2][:, 0], SPECTRA[1] / np.linalg.norm(SPECTRA[1]))
    tables = Report(fitted, preprocessing=prepared)._tables()
    for name, expected in (("loadings", fitted.factors), ("loadings-unscaled", factors)):
        written = pd.read_csv(io.BytesIO(tables[name]))["term 0"][1:]
        np.testing.assert_allclose(written, np.concatenate(expected)[:, 0])
    path = data.export(lab / "unscaled.csv", fitted, preprocessing=prepared)
    assert path.read_bytes() == tables["loadings-unscaled"]
    with pytest.raises(InputError, match="has a link"):
        prepared.unscaled(replace(fitted, options=replace(fitted.options, loss="poisson_log")))
    with pytest.raises(InputError, match="for the fitted data"):
        prepared.unscaled(model(X._take(0, [0])))
