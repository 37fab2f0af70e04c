"""What the user states is not guessed, and what cannot be told is asked."""

import numpy as np
import pandas as pd
import pytest
import scipy.io

from jaxfit import InputError, data
from jaxfit.data import Mode

X = np.fromfunction(lambda i, j, k: 100 * i + 10 * j + k + 111.5, (2, 4, 3))
EMISSION, EXCITATION = (300, 310, 320, 330), (250, 260, 270)
LONG = pd.DataFrame(np.ndindex(X.shape), columns=list("abc")).assign(value=X.ravel())


@pytest.fixture
def folder(tmp_path):
    def folder(spell, values=X, **options):
        for name, matrix in zip("ab", values, strict=True):
            (tmp_path / f"{name}.txt").write_text(spell(pd.DataFrame(matrix, EMISSION, EXCITATION)))
        return data.read(tmp_path, **options)

    return folder


@pytest.fixture
def file(tmp_path):
    def file(text, **options):
        (tmp_path / "t.txt").write_text(text)
        return data.read(tmp_path / "t.txt", **options)

    return file


def assert_scans(tensor):
    np.testing.assert_array_equal(tensor.values, X)
    assert tensor.modes[1:] == (Mode("emission", EMISSION), Mode("excitation", EXCITATION))


@pytest.mark.parametrize(("written", "stated"), [(":", ":"), ("\t", "tab"), ("\t", r"\t")])
def test_a_stated_separator(file, folder, written, stated):
    table = file(LONG.to_csv(sep=written, index=False), separator=stated)
    for tensor in (table, folder(lambda f: f.to_csv(sep=written), separator=stated)):
        np.testing.assert_array_equal(tensor.values, X)


@pytest.mark.parametrize("header", [2, 3])  # pandas does not count the blank line
def test_a_stated_header_passes_over_rows_that_look_like_data(file, folder, header):
    above = "gain,1,2,3\n9,8,7,6\n\n"
    with pytest.raises(InputError, match="no names for most of its columns in row 0"):
        file("Rivers\n" + LONG.to_csv(index=False), header=0)
    table = file(above + LONG.to_csv(index=False), header=header)
    for tensor in (table, folder(lambda f: above + f.to_csv(), header=header)):
        np.testing.assert_array_equal(tensor.values, X)


def test_a_table_s_first_row_and_column_as_stated(file):
    bare = file(LONG.to_csv(index=False, header=False), header=False)
    numbered = file(LONG.set_axis(range(7, 31)).to_csv(index_label="run"), row_labels=True)
    for tensor in (bare, numbered):
        np.testing.assert_array_equal(tensor.values, X)
    assert numbered.modes[0].name == "a"
    twice = pd.concat([LONG.assign(index=n) for n in (1, 2)])[["index", *LONG]]
    assert file(twice.to_csv(index=False), row_labels=False).shape == (2, *X.shape)


RISING = np.arange(12.0).reshape(4, 3) * np.array([1, 2])[:, None, None]


@pytest.mark.parametrize(
    ("values", "written", "stated"),
    [
        (RISING, {"header": False, "index": False}, {"header": False, "row_labels": False}),
        (X, {"index": False}, {"header": 0, "row_labels": False}),
        (X, {"index_label": "99"}, {"header": 0, "row_labels": True}),
        (RISING + 0.1, {"index": False, "header": list("xyz")}, {"row_labels": False}),
    ],
    ids=["zero corner", "wavelengths over data", "a number in the corner", "rising first column"],
)
def test_an_edge_with_two_readings_is_asked_about(folder, values, written, stated):
    with pytest.raises(InputError, match="labels or data.*--row-labels.*--no-row-labels"):
        folder(lambda f: f.to_csv(**written), values)
    tensor = folder(lambda f: f.to_csv(**written), values, **stated)
    np.testing.assert_array_equal(tensor.values, values)


def test_wavelengths_on_different_grids_may_have_zero_in_the_corner(folder):
    tensor = folder(lambda f: "0" + (f if f.iloc[0, 0] < 200 else f.iloc[1:, 1:]).to_csv())
    assert tensor.shape == X.shape and np.isnan(tensor.values).sum() == 6


def settings(frame, kind="Emission Scan"):
    rows = {
        "Labels": "scan",
        "Type": kind,
        "Start": 300,
        "Stop": 330,
        "Fixed/Offset": frame.columns,
    }
    top = pd.DataFrame(rows).T.to_csv(sep=";", header=False)
    return f"pond\n\n{top}Temp;20;20;20\n\n{frame.to_csv(sep=';', header=False)}"


def test_the_settings_of_scans_are_not_data(folder):
    assert_scans(folder(settings))
    assert_scans(folder(lambda f: settings(f.T, "Excitation Scan")))
    with pytest.raises(InputError, match="of type 'Synchronous Scan'"):
        folder(lambda f: settings(f, "Synchronous Scan"))

    def unknown(frame):
        return frame.to_csv().replace("\n", "\nGain,5,5,5\nSlit,2,2,3\n", 1)

    with pytest.raises(InputError, match="'Gain', 'Slit' may be the instrument's settings"):
        folder(unknown)
    assert folder(unknown, row_labels=True).shape == (2, 6, 3)


def test_a_header_of_ranges(folder):
    def spell(frame, down="Emission(columns)", across="Excitation(rows)", last=330):
        numbers = frame.to_string(header=False, index=False)
        return f"  300.0  {last}.0  10.0\t; {down}\n  250.0  270.0  10.0\t; {across}\n{numbers}"

    assert_scans(folder(spell))
    assert_scans(folder(lambda f: spell(f.T, "Emission(rows)", "Excitation(columns)")))
    with pytest.raises(InputError, match="from 300 to 340.*have 4"):
        folder(lambda f: spell(f, last=340))


def test_several_samples_in_one_export(file):
    scans = [(name, i, k) for k in range(3) for i, name in enumerate(["pond", "creek"])]
    rows = [[f"{name}_EX_{EXCITATION[k]}.00," for name, _, k in scans]]
    rows += [[f"{nm},{X[i, j, k]}" for _, i, k in scans] for j, nm in enumerate(EMISSION)]
    tensor = file("\n".join(map(",".join, rows)))
    assert_scans(tensor)
    assert tensor.modes[0].labels == ("pond", "creek")


def test_tensor_toolbox_text_under_any_name(file):
    tensor = file("sptensor\n3\n4 3 2\n2\n1 1 1 1\n2 3 1 2\n")
    assert (tensor.shape, tensor.values[1, 2, 0], tensor.values.sum()) == ((4, 3, 2), 2, 3)


def test_an_index_that_no_fit_could_hold_is_refused(tmp_path):
    (tmp_path / "x.tns").write_text("1 1 1 1\n2 2000000000 2 2\n")
    with pytest.raises(InputError, match="mode 1 has 2,000,000,000 levels for 2 entries"):
        data.read(tmp_path / "x.tns")


@pytest.mark.parametrize("place", [0, 3])
def test_a_covariate_with_a_gap_is_still_metadata(file, place):
    table = LONG.pivot(index=["a", "b"], columns="c", values="value").add_prefix("taxon")
    table.insert(place, "age", [27, 27, 27, 27, np.nan, 34, 34, 34])
    tensor = file(table.to_csv(), modes=["a", "b"])
    np.testing.assert_array_equal(tensor.values, X)
    assert tensor.modes[0].metadata == {"age": (27, 34)}


def test_a_valid_range_in_unpacked_units(tmp_path):
    with scipy.io.netcdf_file(tmp_path / "x.nc", "w") as file:
        for name, size in zip("abc", X.shape, strict=True):
            file.createDimension(name, size)
        variable = file.createVariable("x", "i2", tuple("abc"))
        variable[:] = X * 10
        variable.scale_factor, variable.valid_range = 0.1, np.float32([111.5, 242.5])
    tensor = data.read(tmp_path / "x.nc")
    np.testing.assert_allclose(tensor.values, np.where(X > 243, np.nan, X), rtol=1e-6)
    assert "1 of 24 entries lie outside" in tensor.notices[0]


def test_a_name_may_carry_its_unit(folder):
    names = {"row": "emission (nm)", 2: "excitation"}
    labels = {"emission": [1, 2, 3, 4], "column": [5, 6, 7]}
    tensor = folder(pd.DataFrame.to_csv, names=names, labels=labels)
    assert tensor.modes[1:] == (Mode("emission (nm)", (1, 2, 3, 4)), Mode("excitation", (5, 6, 7)))
    assert data.preprocess(tensor, crop={"emission": (2, 3)}).tensor.shape == (2, 2, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": True}, "header, unless it is False, must be a whole number"),
        ({"header": 99}, "no data below row 99"),
        ({"separator": ";"}, "no ';' between its cells"),
        ({"separator": "::"}, "one character"),
        ({"row_labels": "yes"}, "row_labels must be True or False"),
        ({"names": {0: "b"}}, "two modes would be called 'b'"),
        ({"names": ["a"]}, "by mode"),
        ({"names": {"d": "e"}}, "no mode 'd'"),
    ],
)
def test_a_bad_statement_is_refused(file, options, message):
    with pytest.raises(InputError, match=message):
        file(LONG.to_csv(index=False), **options)


@pytest.mark.parametrize(
    "options", [{"header": 0}, {"row_labels": False}, {"separator": ","}, {"repeats": "sum"}]
)
def test_a_statement_that_does_not_apply_is_refused(options):
    with pytest.raises(InputError, match="does not apply"):
        data.read(X, **options)
