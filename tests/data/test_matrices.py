import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, data

EMISSION, EXCITATION = (300.5, 310.0, 320.0, 330.0), (250.0, 260.0, 270.0)
NAMES = ("s1", "S2", "s10")
VALUES = np.round(np.random.default_rng(1).normal(size=(3, 4, 3)) * 3000, 2)
FRAMES = [pd.DataFrame(v, EMISSION, [int(x) for x in EXCITATION]) for v in VALUES]


def fill(folder, spell=pd.DataFrame.to_csv, suffix=".csv", frames=FRAMES):
    for name, frame in zip(NAMES, frames, strict=False):
        (folder / f"{name}{suffix}").write_bytes(spell(frame).encode())
    return folder


def assert_clean(tensor):
    assert [mode.labels for mode in tensor.modes] == [NAMES, EMISSION, EXCITATION]
    np.testing.assert_array_equal(tensor.values, VALUES)


SAVED = {
    "clean": lambda f: f.to_csv(),
    "tabs": lambda f: f.to_csv(sep="\t"),
    "spaces": lambda f: f.to_string(),
    "decimal commas": lambda f: f.to_csv(sep=";", decimal=","),
    "byte-order mark": lambda f: "\ufeff" + f.to_csv(lineterminator="\r\n"),
    "named corner": lambda f: f.to_csv(index_label="Em/Ex"),
    "zero corner": lambda f: "0" + f.to_csv(),
    "NaN corner": lambda f: "NaN" + f.to_csv(),
    "blank rows": lambda f: f.to_csv().replace("\n", "\n\n,,,\n"),
    "trailing separator": lambda f: f.to_csv().replace("\n", ",\n"),
    "title": lambda f: "Scan of a sample\n\n" + f.to_csv(),
    "wide title": lambda f: "Scan, raw, no blank, lamp on\n" + f.to_csv(),
    "title with commas": lambda f: "Scan, raw, no blank\n" + f.to_csv(index_label="nm"),
    "metadata": lambda f: "# export\nSlit,5\nOperator,A\n" + f.to_csv(),
    "axis title": lambda f: ",Excitation,,\n" + f.to_csv(),
    "units row": lambda f: f.to_csv().replace("\n", "\nnm,mV,mV,mV\n", 1),
    "footer": lambda f: f.to_csv() + "\nScan ended\n",
    "totals": lambda f: pd.concat([f, f.sum().to_frame("Total").T]).to_csv(),
    "remarks": lambda f: f.assign(note="checked").to_csv(),
    "units in labels": lambda f: f.add_suffix(" nm").to_csv(),
    "R names": lambda f: f.add_prefix("X").to_csv(quoting=2),
    "R write.table": lambda f: f.to_csv(sep="\t", index_label=False),
    "index column": lambda f: f.reset_index(names="emission").to_csv(),
}


@pytest.mark.parametrize("form", SAVED)
def test_matrices_as_people_save_them_give_the_clean_result(tmp_path, form):
    assert_clean(data.read(fill(tmp_path, SAVED[form])))


@pytest.mark.parametrize("gap", ["", "NA"])
def test_gaps_are_missing(tmp_path, gap):
    values = np.where(np.tri(4, 3, -1), VALUES, np.nan)
    frames = [pd.DataFrame(v, EMISSION, EXCITATION) for v in values]
    tensor = data.read(fill(tmp_path, lambda f: f.to_csv(na_rep=gap), frames=frames))
    np.testing.assert_array_equal(tensor.values, values)


def test_stray_files_are_left_out_with_a_notice(tmp_path):
    (tmp_path / "README.txt").write_bytes("Caf\xe9 samples, 2024".encode("cp1252"))
    (tmp_path / "dilutions.csv").write_text("sample,factor,pH\ns1,2,7\nS2,2,6.5\n")
    (tmp_path / "plot.png").write_bytes(b"\x89PNG")
    (tmp_path / "._s1.csv").write_bytes(b"\xff\x00")
    (tmp_path / "old").mkdir()
    tensor = data.read(fill(tmp_path))
    assert_clean(tensor)
    assert "'README.txt', 'dilutions.csv', 'old', 'plot.png'" in tensor.notices[0]


def test_a_workbook_with_a_sheet_a_sample(tmp_path):
    with pd.ExcelWriter(tmp_path / "b.xlsx") as writer:
        pd.DataFrame({"note": ["Run in May"]}).to_excel(writer, sheet_name="about", index=False)
        for n in (2, 0, 1):
            FRAMES[n].to_excel(writer, sheet_name=NAMES[n], startrow=n, startcol=n)
    assert_clean(data.read(tmp_path / "b.xlsx"))


def test_a_folder_of_workbooks_or_text_files(tmp_path):
    FRAMES[2].to_excel(tmp_path / "s10.XLSX", engine="openpyxl")
    assert_clean(data.read(fill(tmp_path, suffix=".txt", frames=FRAMES[:2])))


def test_words_as_labels_are_matched_in_any_order(tmp_path):
    frame = pd.DataFrame(VALUES[0], pd.Index(["NA", "007", "c", "d"], name="site"), list("xyz"))
    tensor = data.read(fill(tmp_path, frames=[frame, frame.iloc[::-1, ::-1]]))
    assert tensor.modes[1] == data.Mode("site", ("NA", "007", "c", "d"))
    np.testing.assert_array_equal(tensor.values, VALUES[[0, 0]])


@pytest.mark.parametrize("header", [False, ["a", "b", "c"]])
def test_matrices_without_labels_lose_no_numbers(tmp_path, header):
    tensor = data.read(fill(tmp_path, lambda f: f.to_csv(header=header, index=False)))
    np.testing.assert_array_equal(tensor.values, VALUES)
    assert "no row labels" in tensor.notices[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s3.csv", ",250,260\n300,1,2\n310,oops,4\n", r"s3.csv, row 3, column 2: 'oops' is text"),
        ("s3.csv", ",250,260\n300,1,2\n300,3,4\n", "row 3 repeats the label '300' of row 2"),
        ("s3.csv", ",250,260\n300,1,2\n,3,4\n", "row 3 has no label"),
        ("s3.csv", "5,1,3\n2,7,1\n", "s3.csv has no row labels"),
        ("s1.tsv", FRAMES[0].to_csv(), "the same sample"),
    ],
)
def test_a_faulty_matrix_is_refused_not_skipped(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        data.read(fill(tmp_path))


def test_a_second_spelling_in_one_matrix_is_named(tmp_path):
    frame = pd.DataFrame(VALUES[0], columns=["Na", "Cl", "K"], index=list("abcd"))
    tensor = data.read(fill(tmp_path, frames=[frame, frame.rename(columns={"Cl": "cl"})]))
    assert "'Cl' and 'cl'" in tensor.notices[-1]


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no matrices"):
        data.read(tmp_path)


GRID = st.lists(st.integers(0, 5), min_size=2, max_size=5, unique=True).map(sorted)


@given(st.lists(st.tuples(GRID, GRID), min_size=2, max_size=3))
def test_different_grids_give_their_union(tmp_path_factory, grids):
    full = pd.DataFrame(np.arange(36.0).reshape(6, 6), range(300, 306), range(250, 256))
    frames = [full.iloc[rows, columns] for rows, columns in grids]
    tensor = data.read(fill(tmp_path_factory.mktemp("grids"), frames=frames))
    rows, columns = (sorted({x for f in frames for x in f.axes[n]}) for n in (0, 1))
    assert [list(mode.labels) for mode in tensor.modes[1:]] == [rows, columns]
    expected = np.array([frame.reindex(index=rows, columns=columns) for frame in frames])
    np.testing.assert_array_equal(tensor.values, expected)
    assert any("union" in notice for notice in tensor.notices) == np.isnan(expected).any()
