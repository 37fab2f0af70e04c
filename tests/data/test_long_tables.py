import itertools
import time

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, data
from jaxfit.data import Mode

MODES = (
    Mode("site", ("river", "NA", "Öl sea")),
    Mode("depth", (20.5, 10.0)),
    Mode("code", ("007", "010")),
)
VALUES = np.round(np.random.default_rng(0).normal(size=(3, 2, 2)) * 3000, 2)
FRAME = pd.DataFrame(
    [
        (*labels, value)
        for labels, value in zip(
            itertools.product(*(m.labels for m in MODES)), VALUES.flat, strict=True
        )
    ],
    columns=["site", "depth", "code", "signal"],
)
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()
KEYS = ["site", "depth", "code"]


def lines(*rows):
    return "\n".join(rows) + "\n"


def grouped(thousands, decimal):
    marks = str.maketrans(",.", thousands + decimal)
    spelled = FRAME.assign(signal=[f"{v:,.2f}".translate(marks) for v in FRAME.signal])
    return spelled.to_csv(index=False, sep=";" if decimal == "," else ",", decimal=decimal)


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return data.read(tmp_path / "table.csv", **options)

    return read


def assert_clean(tensor):
    assert tensor.modes == MODES
    np.testing.assert_array_equal(tensor.values, VALUES)


SAVED = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands commas": grouped(",", "."),
    "thousands points": grouped(".", ","),
    "thousands spaces": grouped("\u00a0", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "padded": CLEAN.replace(",", " , "),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "decomposed accent": CLEAN.replace("Ö", "O\u0308", 1),
    "whole number without point": CLEAN.replace("10.0", "10", 1),
    "blank rows": lines("", HEADER, "", *ROWS[:3], ",,,", " ", *ROWS[3:], ""),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": lines("Survey of 2024", "", HEADER, *ROWS),
    "title with commas": lines("Signal, by site, depth, and code", HEADER, *ROWS),
    "metadata": lines("# exported", "Operator,A", "Run,12", "Lamp,3,5", HEADER, *ROWS),
    "excel separator line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "numpy header": "# " + CLEAN,
    "units": lines(HEADER, ",m,,mV", *ROWS),
    "full row of units": lines(HEADER, "-,m,-,mV", *ROWS),
    "footer": lines(HEADER, *ROWS, "Total,,,12", "Source: our lab"),
    "joined files": lines(HEADER, *ROWS[:4], HEADER, *ROWS[4:]),
    "value first": FRAME[["signal", *KEYS]].to_csv(index=False),
    "value inside": FRAME[["site", "signal", "depth", "code"]].to_csv(index=False),
    "pandas index": FRAME.to_csv(),
    "pandas index twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "pandas index of joined frames": FRAME.set_axis([0, 1, 2, 3] * 3).to_csv(),
    "pandas series": FRAME.set_index(KEYS).signal.rename(0).to_csv(),
    "R write.csv": FRAME.set_axis(range(1, 13)).to_csv(quoting=2),
    "R write.table": FRAME.set_axis(range(1, 13)).to_csv(sep="\t", index_label=False),
    "numbered rows": FRAME.reset_index(names="id").to_csv(index=False),
    "constant column": FRAME.assign(unit="mV").to_csv(index=False),
    "grouping column": FRAME.assign(salty=FRAME.site == "Öl sea").to_csv(index=False),
    "numeric grouping": FRAME.assign(pH=np.repeat([6.5, 7, 8], 4)).to_csv(index=False),
    "remarks": FRAME.assign(note=["redo"] + [""] * 11).to_csv(index=False),
    "outline": FRAME.assign(site=FRAME.site.mask(FRAME.site.duplicated())).to_csv(index=False),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(read_text, form):
    assert_clean(read_text(SAVED[form]))


def test_a_clean_table_has_no_notices(read_text):
    assert read_text(CLEAN).notices == ()


@pytest.mark.parametrize("gap", ["", "NA", "NaN", "n/a", "#N/A", "."])
@pytest.mark.parametrize("row", [0, 5, 11])
@pytest.mark.parametrize("order", [[*KEYS, "signal"], ["signal", *KEYS]])
def test_a_gap_among_the_values_is_missing(read_text, gap, row, order):
    frame = FRAME.astype({"signal": object})
    frame.loc[row, "signal"] = gap
    expected = VALUES.copy()
    expected.flat[row] = np.nan
    np.testing.assert_array_equal(read_text(frame[order].to_csv(index=False)).values, expected)


def test_many_gaps_in_a_first_column_of_values_are_not_filled(read_text):
    frame = FRAME.assign(signal=FRAME.signal.where(FRAME.index % 4 == 0))
    assert np.isnan(read_text(frame[["signal", *KEYS]].to_csv(index=False)).values).sum() == 9


def test_an_absent_row_is_missing(read_text):
    tensor = read_text(lines(HEADER, *ROWS[:-1]))
    assert np.argwhere(np.isnan(tensor.values)).tolist() == [[2, 1, 1]]
    assert "1 of 12 cells" in tensor.notices[0]


@pytest.mark.parametrize("index", [False, True])
def test_a_repeated_row_is_named(read_text, index):
    frame = pd.concat([FRAME, FRAME[1:2].assign(signal=1.5)], ignore_index=True)
    with pytest.raises(InputError, match=r"row 14 repeats row 3 \(site = river, depth = 20.5"):
        read_text(frame.to_csv(index=index))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(HEADER, *ROWS, "bog,10,007,about 5"), "row 14, column 'signal': 'about 5' is text"),
        (lines(HEADER, *ROWS, "bog,10,007,inf"), "row 14.*infinite"),
        (lines(HEADER, *ROWS, "bog,10,007,1e999"), "row 14.*infinite"),
        (lines(HEADER, *ROWS, 'bog,10,007,"1,5"'), "row 14.*decimal mark"),
        (lines(HEADER, *ROWS, "river,,007,1"), "row 14, column 'depth': the label is empty"),
        (lines(HEADER, *(f"{row} mV" for row in ROWS)), "row 2, column 'signal'.*is text"),
        (lines(HEADER, *ROWS[:5], '"' + ROWS[5], *ROWS[6:]), "row 7"),
        (FRAME.drop(columns="code").to_csv(index=False), "too few columns"),
        (FRAME.assign(sd=FRAME.signal / 7).to_csv(index=False), "'signal', 'sd'.*--variable"),
        (pd.DataFrame(VALUES.reshape(3, 4)).to_csv(), "folder"),
        (lines(HEADER), "no data"),
        ("", "no table"),
    ],
)
def test_refusals_name_the_cause(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


def test_options_choose_the_values_and_the_modes(read_text):
    text = FRAME.assign(sd=FRAME.signal / 7).to_csv(index=False)
    assert_clean(read_text(text, variable="signal"))
    turned = read_text(text, variable="Signal", modes=KEYS[::-1])
    np.testing.assert_array_equal(turned.values, VALUES.T)
    with pytest.raises(InputError, match="no column called 'sight'"):
        read_text(text, modes=["sight", "depth", "code"])
    with pytest.raises(InputError, match="--sheet.*does not apply"):
        read_text(text, sheet="a")


def test_a_comma_that_could_be_either_mark_is_not_guessed(read_text):
    table = FRAME.assign(signal=[f"1,{n}00" for n in range(1, 7)] * 2)
    text = table.to_csv(index=False, sep="\t")
    with pytest.raises(InputError, match="row 2.*'1,100'.*--decimal"):
        read_text(text, variable="signal")
    assert read_text(text, variable="signal", decimal=",").values.flat[0] == 1.1
    assert read_text(text, variable="signal", decimal=".").values.flat[0] == 1100
    assert read_text(table.to_csv(index=False, sep=";"), variable="signal").values.flat[0] == 1.1


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_name(tmp_path, encoding):
    (tmp_path / "t.csv").write_text(CLEAN, encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        data.read(tmp_path / "t.csv")
    assert_clean(data.read(tmp_path / "t.csv", encoding=encoding))


@pytest.mark.parametrize(
    "labels", [("<b>", "$x_1$", "=1+1"), ("1.1", "1.10", "2"), ("1_1", "2", "3")]
)
def test_labels_stay_as_written(read_text, labels):
    text = FRAME.assign(site=np.repeat(labels, 4)).to_csv(index=False)
    assert read_text(text).modes[0].labels == labels


def test_labels_that_look_mistyped_get_a_notice(read_text):
    assert "'RIVER' and 'river'" in read_text(CLEAN.replace("river", "RIVER", 1)).notices[-1]


def test_a_table_without_a_header_keeps_its_first_row(read_text):
    np.testing.assert_array_equal(read_text(lines(*ROWS)).values, VALUES)


@pytest.mark.parametrize("header", ["i,j,k,value", "i,j,k,x"])
def test_a_sparse_table_of_coordinates(read_text, header):
    tensor = read_text(lines(header, "0,0,1,1", "0,1,0,1", "1,0,0,1"))
    assert tensor.shape == (2, 2, 2) and np.nansum(tensor.values) == 3


@pytest.mark.parametrize(("count", "levels"), [(3, 10_000), (4, 1000)])
def test_a_trillion_cells_are_refused_at_once(read_text, count, levels):
    header = ",".join([*"abcd"[:count], "y"])
    text = lines(header, *(",".join([f"s{n}"] * count + [f"{n}.5"]) for n in range(levels)))
    start = time.process_time()
    with pytest.raises(InputError, match=r"1e\+12 cells.*the limit is [\d.,]+ GB"):
        read_text(text)
    assert time.process_time() - start < 5


def test_data_frames_and_parquet(tmp_path):
    for frame in (FRAME, FRAME.set_index(KEYS), FRAME.astype({"site": "category"})):
        assert_clean(data.read(frame))
        frame.to_parquet(tmp_path / "t.parquet")
        assert_clean(data.read(tmp_path / "t.parquet"))
    assert_clean(data.read(FRAME.set_index(KEYS).signal))


def test_dates_and_nullable_values_in_a_frame():
    days = pd.to_datetime(["2024-03-01", "2024-01-02"] * 6)
    tensor = data.read(FRAME.assign(code=days, signal=pd.array([None, *range(11)], "Int64")))
    assert tensor.modes[2].labels == ("2024-03-01", "2024-01-02")
    np.testing.assert_array_equal(tensor.values.ravel(), [np.nan, *range(11)])


def test_a_workbook_with_a_title_notes_and_merged_cells(tmp_path):
    path = tmp_path / "t.xlsx"
    FRAME.set_index(KEYS).to_excel(path, sheet_name="data", startrow=2, startcol=1)
    book = openpyxl.load_workbook(path)
    book["data"]["A1"] = "Survey"
    book.create_sheet("about", 0).append(["Year", 2024])
    book.save(path)
    assert_clean(data.read(path))


def test_one_of_several_long_sheets_is_chosen_by_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        FRAME.assign(signal=1.0).to_excel(writer, sheet_name="old", index=False)
        FRAME.to_excel(writer, sheet_name="new")
    with pytest.raises(InputError, match="'old', 'new'.*--sheet"):
        data.read(tmp_path / "t.xlsx")
    assert_clean(data.read(tmp_path / "t.xlsx", sheet="new"))


@given(
    shape=st.lists(st.integers(2, 4), min_size=3, max_size=4),
    seed=st.integers(0, 1000),
    style=st.sampled_from([(",", "."), (";", ","), ("\t", "."), (";", ".")]),
    position=st.integers(0, 3),
    index=st.booleans(),
    rounded=st.booleans(),
)
def test_any_shuffled_table_of_numbers_comes_back(
    tmp_path_factory, shape, seed, style, position, index, rounded
):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) * 10
    values = values.round() if rounded else values
    frame = pd.DataFrame(np.ndindex(*shape), columns=list("abcd"[: len(shape)]))
    frame.insert(position, "y", values.ravel())
    frame = frame.sample(frac=1, random_state=seed)
    path = tmp_path_factory.mktemp("table") / "t.csv"
    frame.to_csv(path, sep=style[0], decimal=style[1], index=index)
    tensor = data.read(path)
    order = [frame[mode.name].unique() for mode in tensor.modes]
    assert [mode.labels for mode in tensor.modes] == [tuple(levels) for levels in order]
    np.testing.assert_array_equal(tensor.values, values[np.ix_(*order)])
