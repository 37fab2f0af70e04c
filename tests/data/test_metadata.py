"""Tables of metadata, feature tables and repeated rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray

from jaxfit import InputError, data
from jaxfit.data import Mode

TAXA, MODES = ("alpha", "beta", "gamma", "delta"), ["subject", "day"]
VALUES = np.fromfunction(lambda i, j, k: 100 * i + 10 * j + k + 1, (3, 2, 4))
IDS = [f"S{n}" for n in range(6)]
SAMPLES = pd.DataFrame(itertools.product("abc", (1, 5)), columns=MODES)
SAMPLES = SAMPLES.assign(sample=IDS, diet=list("mmppmm"))[["sample", *MODES, "diet"]]
SHUFFLED = SAMPLES.iloc[[3, 0, 5, 1, 4, 2]]
COUNTS = pd.DataFrame(VALUES.reshape(6, 4).astype(int), IDS, list(TAXA))
LINEAGES = [f"k__Bacteria; g__{taxon}" for taxon in TAXA]


@pytest.fixture
def read(tmp_path):
    def read(counts, samples=SHUFFLED, **options):
        for name, table in (("counts.tsv", counts), ("samples.csv", samples)):
            text = table if isinstance(table, str) else table.to_csv(index=name == "counts.tsv")
            (tmp_path / name).write_text(text)
        options = {"modes": MODES, "metadata": tmp_path / "samples.csv"} | options
        return data.read(tmp_path / "counts.tsv", **options)

    return read


def assert_clean(tensor):
    assert tensor.modes[:2] == (Mode("subject", tuple("abc")), Mode("day", (1, 5)))
    assert tensor.modes[2].labels == TAXA
    assert tensor.modes[0].metadata["diet"] == ("m", "p", "m")
    np.testing.assert_array_equal(tensor.values, VALUES)


FEATURES = {
    "samples in rows": COUNTS,
    "samples in columns": COUNTS.T,
    "later days first": COUNTS.iloc[[1, 0, 3, 2, 5, 4]].T,
    "named corner": COUNTS.T.rename_axis("taxon"),
    "corner of the other axis": COUNTS.T.rename_axis("sample"),
    "R": COUNTS.to_csv(sep="\t", index_label=False),
    "R, turned": COUNTS.T.to_csv(sep=" ", index_label=False, quoting=2),
    "biom": "# Constructed from biom file\n"
    + COUNTS.T.assign(taxonomy=LINEAGES).to_csv(sep="\t", index_label="#OTU ID"),
    "mothur": COUNTS.reset_index(names="Group")
    .assign(label=0.03, numOtus=4)[["label", "Group", "numOtus", *TAXA]]
    .to_csv(sep="\t", index=False),
    "row numbers": COUNTS.reset_index(names="id"),
    "labels last": COUNTS.assign(sample=IDS).to_csv(index=False),
    "title": "Counts, rarefied\n\n" + COUNTS.T.to_csv(),
    "totals": pd.concat([COUNTS.T, COUNTS.sum(axis=1).to_frame("Total").T]),
    "a mode in both": COUNTS.assign(diet=1),
}


@pytest.mark.parametrize("form", FEATURES)
def test_a_feature_table_is_joined_whichever_way_it_lies(read, form):
    assert_clean(read(FEATURES[form]))


ABOUT = {
    "semicolons": SHUFFLED.to_csv(index=False, sep=";"),
    "row numbers": SHUFFLED.to_csv(),
    "labels last": SHUFFLED[["diet", *MODES, "sample"]],
    "R": SHUFFLED.set_index("sample").to_csv(sep="\t", index_label=False),
    "QIIME": SHUFFLED.rename(columns={"sample": "#SampleID"})
    .to_csv(index=False, sep="\t")
    .replace("\n", "\n#q2:types\tcategorical\tnumeric\tcategorical\n", 1),
    "title": "Study 4, infants, 2024\n" + SHUFFLED.to_csv(index=False),
    "a gap": SHUFFLED.assign(diet=SHUFFLED.diet.mask(SHUFFLED["sample"] == "S0")),
    "an unnamed remark": SHUFFLED.to_csv(index=False).replace("S0,a,1,m", "S0,a,1,m,redo"),
    "a row twice": pd.concat([SHUFFLED, SHUFFLED[:1]]),
}


@pytest.mark.parametrize("form", ABOUT)
def test_a_table_of_samples_as_people_save_it(read, form):
    assert_clean(read(COUNTS.T, ABOUT[form]))


@pytest.mark.parametrize("turned", [False, True])
def test_frames_workbooks_and_arrays_are_feature_tables_too(tmp_path, turned):
    counts = COUNTS.T if turned else COUNTS
    array = xarray.DataArray(counts)
    for source, about in itertools.product(
        (counts, array), (SHUFFLED, SHUFFLED.set_index("sample"))
    ):
        assert_clean(data.read(source, metadata=about, modes=MODES))
    with pd.ExcelWriter(book := tmp_path / "study.xlsx") as writer:
        counts.to_excel(writer, sheet_name="counts")
        SHUFFLED.to_excel(writer, sheet_name="samples", index=False)
    assert_clean(data.read(book, metadata=f"{book}:samples", modes=MODES))
    with pytest.raises(InputError, match="'counts', 'samples'. Name one"):
        data.read(book, metadata=book, modes=MODES)
    counts.to_parquet(tmp_path / "counts.parquet")
    SHUFFLED.to_parquet(tmp_path / "samples.pq")
    assert_clean(
        data.read(tmp_path / "counts.parquet", metadata=tmp_path / "samples.pq", modes=MODES)
    )
    stored = {name: np.array(column.tolist()) for name, column in SAMPLES.items()}
    stored |= {"counts": counts.to_numpy(), "taxon": np.array(TAXA)}
    np.savez(tmp_path / "study.npz", **stored)
    scipy.io.savemat(tmp_path / "study.mat", stored)
    for name in ("study.npz", "study.mat"):
        assert_clean(data.read(tmp_path / name, modes=MODES))


@pytest.mark.parametrize("turned", [False, True])
def test_numbers_as_labels_are_matched_as_labels(read, turned):
    numbers = dict(zip(IDS, [3, 1, 2, 6, 5, 4], strict=True))
    counts = COUNTS.rename(index=numbers)
    about = SHUFFLED.assign(sample=SHUFFLED["sample"].map(numbers))
    assert_clean(read(counts.T if turned else counts, about.reset_index(drop=True).to_csv()))
    assert_clean(data.read(counts.T if turned else counts, metadata=about, modes=MODES))


def test_features_without_labels_lose_no_sample(read):
    bare = data.read(COUNTS.T.reset_index(drop=True), metadata=SHUFFLED, modes=MODES)
    for tensor in (
        bare,
        read(COUNTS.T.to_csv(index=False)),
        read(COUNTS.to_csv(header=False), header=False),
    ):
        np.testing.assert_array_equal(tensor.values, VALUES)


def test_unmatched_labels_on_either_side_are_counted(read):
    control = pd.DataFrame({"sample": ["water", "S8", "S9"], "subject": [None, "d", "d"]})
    about = pd.concat([SHUFFLED, control]).query("sample != 'S3'")
    tensor = read(pd.concat([COUNTS, COUNTS[:1].set_axis(["water"])]).T, about)
    np.testing.assert_array_equal(tensor.values, np.where(VALUES // 10 == 11, np.nan, VALUES))
    notices = " ".join(tensor.notices)
    assert "no row for 1 of the 7 levels: 'S3'" in notices
    assert "lack 2 of its 8 labels: 'S8', 'S9'" in notices
    assert "2 of the 7 samples ('S3', 'water')" in notices


def test_repeated_visits_are_refused_or_combined(read):
    about = pd.concat([SHUFFLED, SAMPLES[5:].assign(sample="again")])
    again = pd.DataFrame([[1, 2, -9, 4]], ["again"], list(TAXA))
    counts = pd.concat([COUNTS, again]).T
    with pytest.raises(
        InputError, match=r"'again' repeats sample 'S5' \(subject = c, day = 5.*--repeats"
    ):
        read(counts, about)
    for how, expected in (("mean", [106, 107, 213, 109]), ("sum", [212, 214, 213, 218])):
        tensor = read(counts, about, repeats=how, missing=-9)
        np.testing.assert_array_equal(tensor.values[2, 1], expected)
        np.testing.assert_array_equal(tensor.values[:2], VALUES[:2])


LONG = COUNTS.rename_axis("sample").reset_index().melt("sample", var_name="taxon", value_name="n")


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_a_table_s_repeated_rows_are_combined_without_their_codes_for_missing(layout):
    table = SAMPLES.merge(LONG) if layout == "long" else SAMPLES.join(COUNTS, on="sample")
    modes = [*MODES, "taxon"] if layout == "long" else MODES
    column = "n" if layout == "long" else "alpha"
    more = pd.concat([table, table[:1].assign(**{column: 4}), table[:1].assign(**{column: 9999})])
    tensor = data.read(more.reset_index(drop=True), modes=modes, repeats="mean", missing=9999)
    np.testing.assert_array_equal(tensor.values, np.where(VALUES == 1, 2.5, VALUES))


def test_a_long_table_takes_some_of_its_modes_from_the_metadata(read):
    assert_clean(read(LONG.to_csv(index=False), modes=[*MODES, "taxon"]))
    tensor = data.read(LONG, metadata=SHUFFLED.query("sample != 'S5'"), modes=[*MODES, "taxon"])
    np.testing.assert_array_equal(tensor.values, np.where(VALUES > 210, np.nan, VALUES))
    assert "4 rows" in " ".join(tensor.notices)


def test_modes_may_include_the_features_and_set_the_order(read):
    tensor = read(COUNTS.T.rename_axis("taxon"), modes=["subject", "taxon", "Day"])
    np.testing.assert_array_equal(tensor.values, VALUES.swapaxes(1, 2))


def test_several_tables_each_find_their_mode(tmp_path):
    taxonomy = pd.DataFrame({"id": TAXA[::-1], "phylum": list("FFBB")})
    people = pd.DataFrame({"subject": list("cab"), "age": [3, 1, np.nan]})
    tables = [people, taxonomy, SHUFFLED]
    tensor = data.read(COUNTS, metadata=tables, modes=MODES, names={"variable": "taxon"})
    assert tensor.modes[2].name == "taxon"
    assert tensor.modes[2].metadata == {"phylum": tuple("BBFF")}
    np.testing.assert_array_equal(tensor.modes[0].metadata["age"], [1, np.nan, 3])


def test_any_source_takes_metadata_and_can_be_folded_by_them(tmp_path):
    values = np.arange(36.0).reshape(6, 2, 3)
    for name, matrix in zip(IDS, values, strict=True):
        pd.DataFrame(matrix, [300, 310], [250, 260, 270]).to_csv(tmp_path / f"{name}.csv")
    for source, labels in ((tmp_path, None), (values, {0: IDS})):
        tensor = data.read(source, metadata=SHUFFLED, labels=labels)
        assert tensor.modes[0].metadata["day"] == (1, 5) * 3
    four = data.read(tmp_path, metadata=SHUFFLED, modes=MODES)
    np.testing.assert_array_equal(four.values, values.reshape(3, 2, 2, 3))
    means = data.read(tmp_path, metadata=SHUFFLED, modes=["subject"], repeats="mean")
    np.testing.assert_array_equal(means.values, four.values.mean(axis=1))


def test_a_table_of_samples_describes_the_subjects_of_a_tensor():
    array = xarray.DataArray(VALUES, {"subject": [1, 2, 3], "day": [1, 5], "taxon": list(TAXA)})
    about = SAMPLES.assign(sample=range(1, 7), subject=[3, 3, 1, 1, 2, 2], weight=range(6))
    tensor = data.read(array, metadata=about)
    assert tensor.modes[0].metadata == {"diet": ("p", "m", "m")}
    assert "left out: 'sample', 'weight'" in tensor.notices[-1]


def test_visits_on_each_subject_s_own_days_are_slices():
    about = SHUFFLED.assign(
        day=SHUFFLED["sample"].map(dict(zip(IDS, [9, 2, 3, 4, 5, 6], strict=True)))
    )
    tensor = data.read(COUNTS, metadata=about, modes=MODES, ragged=True)
    np.testing.assert_array_equal(tensor.values, [VALUES[0, ::-1], *VALUES[1:]])
    assert tensor.modes[1].metadata["a"] == (2, 9)


@pytest.mark.parametrize(
    ("counts", "samples", "options", "message"),
    [
        (COUNTS.T, SHUFFLED, {"modes": None}, "--modes.*'subject', 'day'"),
        (COUNTS, SHUFFLED, {"modes": None}, "--modes.*'subject', 'day'"),
        (COUNTS.T, SHUFFLED, {"modes": ["subject", "week"]}, "'week'"),
        (COUNTS.T, SHUFFLED, {"modes": ["who", "week"]}, "column called 'who'"),
        (COUNTS.T, SHUFFLED, {"modes": ["sample"]}, "three or more"),
        (COUNTS.add_prefix("X", axis=0), SHUFFLED, {}, "has 'S3', 'S0'.*has 'XS0'"),
        (COUNTS.to_csv(header=False), SHUFFLED, {}, "--no-header"),
        (COUNTS.T.replace(12, "<1"), SHUFFLED, {}, "'<1' is text"),
        (COUNTS, pd.concat([SHUFFLED, SAMPLES[:1].assign(day=7)]), {}, "'S0' has another row"),
        (COUNTS, SHUFFLED.assign(twin=IDS), {}, "could be joined by its column"),
        (COUNTS, SHUFFLED, {"repeats": "median"}, "repeats must be one of"),
        (COUNTS, SHUFFLED, {"metadata": "nowhere.csv"}, "is not a file"),
        (COUNTS, "sample\nS0\nS1\n", {}, "not a table of metadata"),
    ],
)
def test_what_cannot_be_joined_is_refused(read, counts, samples, options, message):
    with pytest.raises(InputError, match=message):
        read(counts, samples, **options)


def test_position_never_joins():
    about = pd.DataFrame({"id": [1, 2, 3], "group": list("xyz")})
    days = xarray.DataArray(VALUES, {"day": [1, 2]}, ["subject", "day", "taxon"])
    for source in (VALUES, days):
        with pytest.raises(InputError, match="cannot be joined.*no labels"):
            data.read(source, metadata=about)


def test_modes_with_the_same_names_share_a_table():
    ties = xarray.DataArray(
        np.ones((2, 2, 3)), {"from": ["ao", "bo"], "to": ["bo", "ao"], "kind": [1, 2, 3]}
    )
    tensor = data.read(ties, metadata=pd.DataFrame({"name": ["bo", "ao"], "size": [2, 1]}))
    assert [mode.metadata.get("size") for mode in tensor.modes] == [(1, 2), (2, 1), None]


def test_labels_that_look_like_fractions_match_beside_words(read):
    codes = {name: f"10317.00000{n}0" for n, name in enumerate(IDS, 1)}
    about = SHUFFLED.assign(sample=SHUFFLED["sample"].map(codes))
    blank = pd.DataFrame({"sample": ["10317.BLANK"]})
    assert_clean(read(COUNTS.rename(index=codes).T, pd.concat([about, blank])))
