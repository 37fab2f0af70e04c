"""The files and folders that fluorometers write."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxfit import InputError, data

EM, EX, NAMES = (300.0, 310.0, 320.0, 330.0), (250.0, 260.0, 270.0), ("creek", "pond")
VALUES = np.fromfunction(lambda n, i, j: 211.5 - 100 * n + 10 * i + j, (2, 4, 3))
LOG = "".join(f"Setting number {n}    on\n" for n in range(12))


def matrix(name, values):
    return pd.DataFrame(values, EM, EX).to_csv()


def bare_pairs(name, values):
    rows = zip(EM, values, strict=True)
    return "".join("".join(f"{em:g},{v}," for v in row) + "\n" for em, row in rows)


def paired(name, values):
    names = [f"{name}_EX_{ex:.2f}" for ex in EX]
    top = "".join(f"{n},," for n in names) + "\n" + "Wavelength (nm),Intensity (a.u.)," * 3 + "\n"
    return top + bare_pairs(name, values) + "".join(f"\n{n},\n{LOG}[Ex] , 250\n" for n in names)


def numbered(name, values):
    top = f"Wavelength (nm),Intensity (a.u.),Z Axis,\n,{name}_250,{name}_260,{name}_270\n,1,2,3\n"
    return top + matrix(name, values).partition("\n")[2] + f"\n{LOG}"


def stacked(name, values):
    return "".join(f"{em:.3f}\t{v}\n" for scan in values.T for em, v in zip(EM, scan, strict=True))


def fill(folder, spell, suffix=".csv"):
    folder.mkdir(exist_ok=True, parents=True)
    for name, values in zip(NAMES, VALUES, strict=True):
        (folder / f"{name}{suffix}").write_text(spell(name, values))
    return folder


def european(text):
    return text.translate(str.maketrans(",\t.", ";;,"))


@pytest.mark.parametrize(
    "locale",
    [
        str,
        european,
        lambda text: european(text).replace(";", "\t"),
        lambda text: "Run of May\n\n" + text,
    ],
)
@pytest.mark.parametrize(
    ("spell", "layout", "excitation"),
    [
        (paired, "paired-columns", EX),
        (bare_pairs, "paired-columns", None),
        (numbered, "numbered-scans", EX),
        (stacked, "stacked-scans", None),
        (matrix, "matrix", EX),
    ],
)
def test_each_layout_gives_the_tensor(tmp_path, spell, layout, excitation, locale):
    fill(tmp_path, lambda *sample: locale(spell(*sample)))
    for tensor in (data.read(tmp_path), data.read(tmp_path, layout=layout)):
        assert [mode.labels for mode in tensor.modes] == [NAMES, EM, excitation]
        np.testing.assert_array_equal(tensor.values, VALUES)
        assert bool(tensor.notices) == (excitation is None)
    np.testing.assert_array_equal(data.read(tmp_path / "pond.csv", layout=layout), VALUES[1:])


def test_stacked_scans_can_be_given_their_wavelengths(tmp_path):
    tensor = data.read(fill(tmp_path, stacked), labels={"excitation": range(250, 271, 10)})
    assert tensor.modes[2] == data.Mode("excitation", EX)
    with pytest.raises(InputError, match="3 levels, and 2 labels"):
        data.read(tmp_path, labels={2: [250, 260]})


def test_paired_scans_may_have_their_own_ranges_or_be_of_excitation(tmp_path):
    (tmp_path / "a.csv").write_text("a_EM_400,,a_EM_410,\n250,1,260,3\n260,2,270,4\n,,280,5\n")
    tensor = data.read(tmp_path / "a.csv")
    assert [mode.labels for mode in tensor.modes[1:]] == [(400, 410), (250, 260, 270, 280)]
    np.testing.assert_array_equal(tensor.values[0], [[1, 2, np.nan, np.nan], [np.nan, 3, 4, 5]])


@pytest.mark.parametrize(
    ("spell", "old", "new", "message"),
    [
        (stacked, "330.000\t143.5\n", "", "middle of a scan"),
        (stacked, "320.000\t132.5\n", "", "row 7: this scan has 330 where the first has 320"),
        (stacked, "132.5", "OVER", "row 7, column 2: 'OVER' is text"),
        (stacked, "310.000\t122.5", "31O\t122.5", "row 6, column 1: '31O' is text"),
        (stacked, "300.000\t111.5", "NA\t111.5", "middle of a scan"),
        (numbered, "300.0,111.5", ",111.5", "row 4, column 1: the wavelength is missing"),
        (numbered, "pond_260", "pond", "row 2, column 3: end the scan's name"),
        (paired, "330,143.5", ",143.5", "row 6, column 5: the wavelength is missing"),
        (paired, "132.5", "OVER", "row 5, column 4: 'OVER' is text"),
        (paired, "320,132.5", "32O,132.5", "row 5, column 3"),
        (paired, "260.00", "250.00", "two scans at one wavelength"),
    ],
)
def test_a_faulty_scan_is_refused(tmp_path, spell, old, new, message):
    (fill(tmp_path, spell) / "pond.csv").write_text(spell("pond", VALUES[1]).replace(old, new))
    with pytest.raises(InputError, match=message):
        data.read(tmp_path)


def test_an_axis_that_bare_matrices_share_is_not_data(tmp_path):
    tensor = data.read(fill(tmp_path, lambda *sample: matrix(*sample).partition("\n")[2]))
    assert tensor.modes[1].labels == EM
    np.testing.assert_array_equal(tensor.values, VALUES)


def test_subfolders_hold_the_samples_if_the_folder_has_none(tmp_path):
    fill(tmp_path / "eems/day1", matrix).joinpath("creek.csv").unlink()
    fill(tmp_path / "eems/day2", matrix).joinpath("pond.csv").unlink()
    fill(tmp_path / "absorbance", lambda *_: "250,0.3\n260,0.2\n270,0.1\n")
    (tmp_path / "samples.csv").write_text("name,pH,depth\npond,7,1\ncreek,6,2\n")
    tensor = data.read(tmp_path)
    np.testing.assert_array_equal(tensor.values, VALUES)
    assert tensor.modes[0].metadata == {"folder": ("day2", "day1")}
    assert "'absorbance', 'samples.csv'" in tensor.notices[0]
    fill(tmp_path / "eems/day2", matrix)
    assert data.read(tmp_path / "eems").modes[0].labels == ("creek", "day1/pond", "day2/pond")
    assert data.read(tmp_path / "eems/*/p*.csv").shape == (2, 4, 3)
    assert data.read(fill(tmp_path, matrix)).modes[0].labels == NAMES


@pytest.mark.parametrize("top", ["", "nm\tAbs\n", "nm\tAbs\tT\n"])
def test_companion_files_are_told_apart_by_a_pattern(tmp_path, top):
    more = "\t90" * ("T" in top)
    fill(tmp_path, lambda *_: top + "".join(f"{ex}\t0.02{more}\n" for ex in EX), "_abs.dat")
    with pytest.raises(InputError, match=r"two kinds.*\*_eem\.dat'"):
        data.read(fill(tmp_path, matrix, "_eem.dat"))
    np.testing.assert_array_equal(data.read(f"{tmp_path}/*_eem.dat").values, VALUES)
    with pytest.raises(InputError, match="No file matches"):
        data.read(f"{tmp_path}/*_eem.csv")


def test_no_one_encoding_is_offered_as_the_answer(tmp_path):
    (tmp_path / "a.txt").write_bytes(("試料名\n\n" + matrix("a", VALUES[0])).encode("cp932"))
    with pytest.raises(InputError, match="cp1252.*cp932"):
        data.read(tmp_path)
    np.testing.assert_array_equal(data.read(tmp_path, encoding="cp932").values, VALUES[:1])


def test_saturation_is_noticed_and_can_be_masked(tmp_path):
    high = VALUES % 100 > 42
    fill(tmp_path, lambda name, v: matrix(name, np.where(v % 100 > 42, 9999.9, v)))
    assert "9999.9, repeats in 4" in data.read(tmp_path).notices[0]
    masked = data.read(tmp_path, missing=9999.9)
    np.testing.assert_array_equal(masked.values, np.where(high, np.nan, VALUES))
    narrow = np.where(high, 9999.9, VALUES).astype(np.float32)
    np.testing.assert_array_equal(data.read(narrow, missing=9999.9), masked)
    assert data.read(fill(tmp_path, lambda name, v: matrix(name, v % 5))).notices == ()


def workbook(path, edit):
    with pd.ExcelWriter(path) as writer:
        for name, values in zip(NAMES, VALUES, strict=True):
            pd.DataFrame(values, EM, EX).to_excel(writer, sheet_name=name)
    book = openpyxl.load_workbook(path)
    edit(book)
    book.save(path)
    return path


def test_a_formula_with_no_stored_value_is_named(tmp_path):
    path = workbook(tmp_path / "b.xlsx", lambda book: book["pond"].cell(3, 4, "=C3+1"))
    with pytest.raises(InputError, match="sheet 'pond', cell D3: the formula has no stored value"):
        data.read(path)
    np.testing.assert_array_equal(data.read(path, sheet="creek", layout="matrix"), VALUES[:1])


def test_a_formula_counts_as_its_stored_value(tmp_path):
    def edit(book):
        book["pond"].move_range("A1:D5", rows=2, cols=1)
        book["pond"]["E5"], book["pond"]["G9"] = "=D5+1", '=""'

    path = workbook(tmp_path / "b.xlsx", edit)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "c.xlsx", "w") as new:
        for name in old.namelist():  # as a spreadsheet would have saved it
            xml = re.sub(rb"(D5\+1</f>)<v ?(/>|></v>)", rb"\1<v>123.5</v>", old.read(name))
            new.writestr(name, xml.replace(b'r="G9"', b'r="G9" t="str"'))
    np.testing.assert_array_equal(data.read(tmp_path / "c.xlsx").values, VALUES)


def test_a_hidden_sheet_is_named(tmp_path):
    def hide(book):
        book.copy_worksheet(book["pond"]).sheet_state = "hidden"

    tensor = data.read(workbook(tmp_path / "b.xlsx", hide))
    np.testing.assert_array_equal(tensor.values, VALUES)
    assert "hidden sheets were left out: 'pond Copy'" in tensor.notices[0]


def test_real_cary_exports(shared_data):
    tensor = data.read(shared_data / "eem-cary")
    assert (tensor.shape, tensor.modes[2].labels[::46]) == ((4, 186, 47), (220, 450))
    table = np.loadtxt(
        shared_data / "eem-cary/sample1.csv",
        delimiter=",",
        skiprows=2,
        max_rows=186,
        usecols=range(94),
    )
    np.testing.assert_array_equal(tensor.values[1], table[:, 1::2])
