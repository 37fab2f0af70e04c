"""Wide tables, and the choice between the long and the wide layout."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, data
from jaxfit.data import Mode

ACIDS = ("ala", "gly", "ser", "val")
MODES = (Mode("person", ("p1", "p2", "p3")), Mode("visit", (1.0, 2.0)), Mode("variable", ACIDS))
VALUES = np.fromfunction(lambda i, j, k: 100 * i + 10 * j + k + 111.5, (3, 2, 4))
KEYS = pd.DataFrame(itertools.product(MODES[0].labels, (1, 2)), columns=["person", "visit"])
WIDE = KEYS.join(pd.DataFrame(VALUES.reshape(6, 4), columns=ACIDS))
IDS = [f"S{n}" for n in range(6)]


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return data.read(tmp_path / "t.csv", **options)

    return read


def with_column(at, name, cells):
    frame = WIDE.copy()
    frame.insert(at, name, cells, allow_duplicates=True)
    return frame


SAVED = {
    "clean": WIDE,
    "decimal commas": WIDE.to_csv(index=False, sep=";", decimal=","),
    "title": "Amino acids, in plasma\n\n" + WIDE.to_csv(index=False),
    "pandas index": WIDE.to_csv(),
    "sample names": with_column(0, "sample", IDS),
    "sample names after": with_column(2, "sample", IDS),
    "group first": with_column(0, "diet", list("aabbaa")),
    "remarks": WIDE.assign(note=["redo"] + [""] * 5),
    "row totals": WIDE.assign(Total=VALUES.sum(2).ravel()),
    "outline": WIDE.assign(person=WIDE.person.mask(WIDE.person.duplicated())),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_wide_table_as_people_save_it(read, form):
    tensor = read(SAVED[form])
    assert tensor.modes == MODES
    np.testing.assert_array_equal(tensor.values, VALUES)
    expected = {"group first": {"diet": ("a", "b", "a")}}
    assert tensor.modes[0].metadata == expected.get(form, {})


def test_wide_frames_and_workbooks(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        pd.DataFrame({"name": ["year"], "is": [2024]}).to_excel(writer, sheet_name="about")
        WIDE.to_excel(writer, sheet_name="data", index=False)
    for source in (WIDE, WIDE.set_index(["person", "visit"]), tmp_path / "t.xlsx"):
        np.testing.assert_array_equal(data.read(source).values, VALUES)
    keys_last = data.read(WIDE[[*ACIDS, "person", "visit"]], modes=["visit", "person"])
    np.testing.assert_array_equal(keys_last.values, VALUES.swapaxes(0, 1))


@pytest.mark.parametrize("options", [{}, {"modes": ["person", "visit"]}, {"layout": "wide"}])
def test_numbers_may_name_the_variables(read, options):
    tensor = read(WIDE.rename(columns=dict(zip(ACIDS, range(7001, 7005), strict=True))), **options)
    assert tensor.modes[2].labels == (7001, 7002, 7003, 7004)
    np.testing.assert_array_equal(tensor.values, VALUES)


def test_thousands_are_not_taken_for_fractions(read):
    masses = WIDE.rename(columns={name: f"7.00{n}" for n, name in enumerate(ACIDS, 1)})
    assert read(masses).modes[2].labels[0] == 7.001
    assert read(masses.to_csv(index=False, sep=";", decimal=",")).modes[2].labels[0] == 7001
    counts = grid(a="xy", b="xy", c="xy").assign(y=["1.200", *range(7)])
    with pytest.raises(InputError, match="'1.200' may have a decimal mark"):
        read(counts.to_csv(index=False, sep=";"))


def test_numbers_that_describe_a_key_are_metadata_unless_that_may_be_chance(read):
    assert read(with_column(2, "age", [30, 30, 41, 41, 52, 52])).shape == (3, 2, 4)
    few = read(with_column(2, "age", [30, 30, 41, 41, 30, 30]))
    assert few.shape == (3, 2, 5) and "never change within a level of 'person'" in few.notices[1]
    frame = grid(person="abcde", visit=range(4))
    frame.insert(2, "age", np.repeat([30, 41, 52, 63, 74], 4))
    many = read(frame.assign(z=-frame.y))
    assert (many.shape, many.modes[0].metadata["age"][1]) == ((5, 4, 2), 41)


def test_a_sample_with_no_row_is_missing(read):
    tensor = read(WIDE[:-1])
    assert np.isnan(tensor.values[2, 1]).all() and np.isnan(tensor.values).sum() == 4


@given(st.lists(st.integers(2, 5), min_size=3, max_size=3), st.integers(0, 999), st.integers(2, 9))
def test_small_counts_are_read_as_wide_or_asked_about(shape, seed, top):
    counts = np.random.default_rng(seed).integers(0, top, (*shape[:2], shape[2] + 4))
    keys = pd.DataFrame(np.ndindex(*shape[:2]), columns=["judge", "wine"])
    frame = keys.join(pd.DataFrame(counts.reshape(len(keys), -1)).add_prefix("taste "))
    np.testing.assert_array_equal(data.read(frame, layout="wide").values, counts)
    try:
        np.testing.assert_array_equal(data.read(frame).values, counts)
    except InputError as error:
        assert "--layout" in str(error)


def test_where_both_layouts_fit_the_user_chooses(read):
    with pytest.raises(InputError, match="two layouts.* 3 x 2 x 4.*--layout"):
        read(WIDE, variable="val")
    latin = pd.DataFrame(np.ndindex(3, 3), columns=["cow", "period"])
    latin = latin.assign(feed=(latin.cow + latin.period) % 3, milk=np.arange(9) + 0.5)
    with pytest.raises(InputError, match="two layouts"):
        read(latin)
    assert read(latin, layout="long").shape == (3, 3, 3)
    assert read(latin, layout="wide").shape == (3, 3, 2)
    four = pd.concat([WIDE.assign(arm="left"), WIDE.assign(arm="right")])[["arm", *WIDE]]
    with pytest.raises(InputError, match="two layouts.*--variable"):
        read(four)
    np.testing.assert_array_equal(read(four, layout="wide").values, [VALUES, VALUES])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (WIDE.astype(object).replace(112.5, "<LOD"), {}, "row 2, column 'gly': '<LOD' is text"),
        (with_column(6, "ala", range(6)), {}, "2 columns called 'ala'"),
        (pd.concat([WIDE, WIDE[:1]]), {"modes": ["person", "visit"]}, "row 8 repeats row 2"),
        (pd.concat([WIDE, WIDE[:1]]), {}, "For a wide one"),
        (WIDE.drop(columns="visit"), {"layout": "wide"}, "not a wide table"),
        (WIDE, {"layout": "wide", "absent": "zero"}, "--absent.*does not apply"),
        (WIDE, {"layout": "tall"}, "layout must be one of"),
    ],
)
def test_a_faulty_wide_table_is_refused(read, table, options, message):
    with pytest.raises(InputError, match=message):
        read(table, **options)


def test_a_word_may_be_the_code_for_missing(read):
    table = WIDE.astype(object).replace(112.5, "<LOD")
    for tensor in (
        read(table, missing=["<LOD", 324.5]),
        data.read(table, missing=["<LOD", "324.5"]),
    ):
        assert np.argwhere(np.isnan(tensor.values)).tolist() == [[0, 0, 1], [2, 1, 3]]


def grid(**levels):
    frame = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    return frame.assign(y=np.arange(len(frame)) + 0.5)


@pytest.mark.parametrize("at", range(5))
def test_a_column_that_names_combinations_is_not_a_mode(read, at):
    frame = grid(subject="abcd", day=[1, 2, 3], taxon="vwxyz")
    frame.insert(at, "sample", frame.subject + frame.day.astype(str))
    np.testing.assert_array_equal(read(frame).values, np.arange(60).reshape(4, 3, 5) + 0.5)
    assert read(frame[5:]).shape == (4, 3, 5)


def test_values_that_repeat_by_chance_do_not_make_a_long_table_wide(read):
    frame = grid(a="xy", b=[1, 2, 3], c=[1, 2], d=[1, 2])[["y", *"abcd"]].replace(23.5, 0.5)
    assert read(frame).shape == (2, 3, 2, 2)


def test_samples_stay_a_mode_where_their_design_is_only_metadata(read):
    frame = grid(dose=[1, 2], copy="ab", em=[300, 310], ex=[250, 260])
    frame.insert(0, "sample", frame["copy"] + frame.dose.astype(str))
    tensor = read(frame)
    assert (tensor.shape, tensor.modes[0].metadata["dose"]) == ((4, 2, 2), (1, 1, 2, 2))


def test_every_second_spelling_is_named(read):
    frame = grid(site="abc", day=[1, 2, 3], ion=["Na", "Cl"])
    frame.loc[[2, 3, 5], "ion"] = ["na", "cl", "Cl."]
    assert "'Na' and 'na'; 'Cl' and 'cl' and 'Cl.'" in read(frame).notices[-1]


def test_an_axis_that_first_appearance_scrambles_is_noticed_and_can_be_sorted(read):
    frame = grid(site="ab", day=[1, 2, 3, 50], ion="xy").drop(index=[2, 3])
    scrambled, ordered = read(frame), read(frame, sort=True)
    assert scrambled.modes[1].labels == (1, 3, 50, 2)
    assert "3, 50, 2). --sort" in scrambled.notices[-1]
    assert ordered.modes[1].labels == (1, 2, 3, 50) and "--sort" not in str(ordered.notices)
    np.testing.assert_array_equal(ordered.values, scrambled.values[:, [0, 3, 1, 2]])


def test_parquet_folders_and_columns_of_lists(tmp_path):
    frame = grid(site="ab", day=[1, 2], ion="xy")
    frame.assign(tags=[["new"]] * 8).to_parquet(tmp_path / "parts", partition_cols=["site"])
    tensor = data.read(tmp_path / "parts", modes=["site", "day", "ion"])
    np.testing.assert_array_equal(tensor.values.ravel(), frame.y)
    assert "'tags'" in tensor.notices[0]
    with pytest.raises(InputError, match="'tags' holds lists"):
        data.read(tmp_path / "parts", variable="tags")
