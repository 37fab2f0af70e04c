"""Choosing levels, transforms, metadata, and lining new samples up with the fitted ones."""

import csv
import inspect
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, cp, data
from jaxfit._labelled._align import aligned
from jaxfit.cp._present._result import Options
from jaxfit.data import Mode, Tensor, _format, _storage

pytestmark = pytest.mark.filterwarnings("error")

GENUS = ("Vibrio", "Vibrio", "=Bacillus", "")
MODES = (
    Mode("mouse", ("a", "b", "c"), {"weight": (20.5, np.nan, 22.0)}),
    Mode("taxon", ("t0", "t1", "t2", "t3"), {"genus": GENUS}),
    Mode("day", (-80.0, 0.1, 2.0, 7.0, 14.0)),
)
COUNTS = np.random.default_rng(0).integers(1, 50, (3, 4, 5)).astype(float)
COUNTS[:, 1] = 0
COUNTS[0, 1, 1], COUNTS[2, 3, 4] = 9, np.nan
X = Tensor(COUNTS, MODES)
EVERYTHING = {
    "exclude": {"mouse": "b", "day": [2]},
    "crop": {"day": (0.1, None)},
    "transform": "clr",
    "clr_mode": "taxon",
    "prevalence": {"taxon": 0.5},
    "center": "mouse",
    "scale": "taxon",
}


def result_of(tensor):
    factors = tuple(np.ones((n, 1)) for n in tensor.shape)
    one, verdict = np.ones(1), cp.Verdict.OPTIMUM
    return cp.Result(verdict, one, factors, 0.5, one, None, "", 1, Options(1, 1), tensor.modes, ())


def as_array(tensor=X):
    coords = {mode.name: list(mode.labels) for mode in tensor.modes}
    return xarray.DataArray(tensor.values, coords, list(coords))


def test_exclude_and_crop_keep_labels_and_metadata_with_their_levels():
    kept = data.preprocess(X, exclude={"taxon": ["t0", "t3"]}, crop={2: (0.1, 7)}).tensor
    np.testing.assert_array_equal(kept.values, COUNTS[:, 1:3, 1:4])
    assert [mode.labels for mode in kept.modes[1:]] == [("t1", "t2"), (0.1, 2, 7)]
    assert kept.modes[1].metadata == {"genus": GENUS[1:3]}
    assert "2 of the 4 levels of taxon ('t0', 't3')" in kept.notices[0]


def test_levels_without_labels_go_by_index_and_remember_it():
    prepared = data.preprocess(COUNTS, exclude={0: 1, 1: [0, "2"]}, crop={2: (1, 2)})
    np.testing.assert_array_equal(prepared.tensor, COUNTS[::2, 1::2, 1:3])
    assert prepared.tensor.modes[0].labels == ("0", "2")
    for new in (COUNTS, X, COUNTS[:, 1::2, 1:3]):
        np.testing.assert_array_equal(prepared.apply(new), COUNTS[:, 1::2, 1:3])


def test_the_transforms_follow_their_definitions():
    np.testing.assert_allclose(data.preprocess(X, transform="log1p").tensor, np.log(1 + COUNTS))
    np.testing.assert_allclose(data.preprocess(X, transform="sqrt").tensor, COUNTS**0.5)
    logs = np.log(COUNTS + 0.5)
    ratios = logs - np.nanmean(logs, axis=1, keepdims=True)
    clr = {"transform": "clr", "clr_mode": "taxon", "pseudocount": 0.5}
    np.testing.assert_allclose(data.preprocess(X, **clr).tensor, ratios)
    # The rare taxon still counts in the geometric mean.
    common = data.preprocess(X, **clr, prevalence={"taxon": 2 / 15}).tensor
    np.testing.assert_allclose(common, ratios[:, [0, 2, 3]])
    assert data.preprocess(X, prevalence={"taxon": 1 / 15}).tensor.shape == X.shape


@given(st.sets(st.sampled_from(list(EVERYTHING))), st.sampled_from([None, "log1p", "sqrt", "clr"]))
def test_any_steps_can_be_undone_saved_and_repeated(tmp_path_factory, names, transform):
    steps = {name: EVERYTHING[name] for name in names} | {"transform": transform}
    steps["clr_mode"] = "taxon" if transform == "clr" else None
    before = COUNTS.copy()
    prepared = data.preprocess(X, **steps)
    path = tmp_path_factory.mktemp("steps") / "r.npz"
    loaded = data.load(data.save(path, result_of(prepared.tensor), prepared)).preprocessing
    labels = {mode.name: list(mode.labels) for mode in prepared.tensor.modes}
    measured = as_array().sel(labels)
    np.testing.assert_allclose(loaded.undo(prepared.tensor), measured, atol=1e-9)
    np.testing.assert_array_equal(loaded._measured(X), measured)
    everyone = loaded.apply(as_array()[:, ::-1, ::-1].T)
    assert everyone.modes == (MODES[0], *prepared.tensor.modes[1:])
    np.testing.assert_allclose(as_array(everyone).sel(labels), prepared.tensor, atol=1e-12)
    np.testing.assert_array_equal(COUNTS, before)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"exclude": {"mouse": ["B"]}}, "no level 'B'. The nearest are 'b'"),
        ({"exclude": {"mouse": [0]}}, "no level 0. Its labels are 'a'"),
        ({"exclude": {"rat": ["a"]}}, "no mode 'rat'"),
        ({"exclude": ["a"]}, "goes by mode"),
        ({"exclude": {"mouse": list("abc")}}, "no level of mouse"),
        ({"exclude": {"day": [2]}, "crop": {"day": (1, 3)}}, "no level of day"),
        ({"crop": {"day": (7, 2)}}, "runs from -80 to 14"),
        ({"crop": {"day": 7}}, "a low and a high"),
        ({"crop": {"day": (np.nan, 7)}}, "a low and a high"),
        ({"crop": {"mouse": (0, 1)}}, "are text"),
        ({"prevalence": {"taxon": 10}}, "up to 1"),
        ({"prevalence": {"day": 1}}, "no level of day"),
        ({"transform": "log"}, "'log1p', 'sqrt' or 'clr'"),
        ({"transform": "clr"}, "--clr-mode"),
        ({"transform": "clr", "clr_mode": 1, "pseudocount": 0}, "taxon = t1, day = -80 is zero"),
        ({"transform": "sqrt", "pseudocount": 1}, "go with the transform 'clr'"),
    ],
)
def test_a_bad_choice_is_refused_with_its_cause(steps, message):
    with pytest.raises(InputError, match=message):
        data.preprocess(X, **steps)


@pytest.mark.parametrize("steps", [{"transform": "log1p"}, {"transform": "sqrt"}, EVERYTHING])
def test_negative_data_have_no_log_or_root(steps):
    negative = Tensor(np.where(COUNTS == 9, -0.5, COUNTS), MODES)
    with pytest.raises(InputError, match="mouse = a, taxon = t., day = .* is -0.5"):
        data.preprocess(negative, **steps)
    with pytest.raises(InputError, match="not negative"):
        data.preprocess(X, **steps).apply(negative)


def test_the_parts_of_a_composition_are_not_samples():
    with pytest.raises(InputError, match="cannot take new levels"):
        data.preprocess(X, **EVERYTHING).apply(X, "taxon")


def test_data_are_aligned_by_name_and_label():
    turned = as_array()[::-1, [2, 0, 3, 1]].transpose("day", "mouse", "taxon")
    np.testing.assert_array_equal(aligned(turned, MODES, X.shape), COUNTS)
    renamed = aligned(turned.rename(mouse="rat"), MODES, X.shape, free=0)
    np.testing.assert_array_equal(renamed, COUNTS[::-1])
    one = aligned(turned.sel(mouse="b"), MODES, X.shape, free=0)
    np.testing.assert_array_equal(one, COUNTS[1:2])
    assert one.modes[0] == Mode("mouse", ("b",))
    with pytest.raises(InputError, match="Level 2 of taxon is 't9'"):
        aligned(as_array().assign_coords(taxon=["t1", "t0", "t9", "t3"]), MODES, X.shape)


def test_dates_and_float32_have_one_spelling_and_older_spellings_still_match():
    days = np.array(["2024-01-02", "2024-01-01T12:30", "2024-03-01"], "M8[ns]")
    depths = np.float32([0.1, 0.2, 0.3, 0.7])
    array = xarray.DataArray(COUNTS, {"day": days, "depth": depths}, ("day", "depth", "k"))
    modes = data.preprocess(array).tensor.modes
    assert modes == data.read(array).modes
    assert (modes[0].labels[0], modes[1].labels[0]) == ("2024-01-02", 0.1)
    older = (Mode("day", tuple(days.astype(str))), Mode("depth", tuple(depths.tolist())), modes[2])
    np.testing.assert_array_equal(aligned(array[::-1, ::-1], older, X.shape), COUNTS)


def test_every_reader_keeps_metadata(tmp_path):
    array = as_array().assign_coords(genus=("taxon", list(GENUS)))
    dataset = array.to_dataset(name="count").assign(weight=("mouse", [20.5, np.nan, 22]))
    dataset.to_netcdf(tmp_path / "x.nc", engine="scipy")
    frame = dataset.to_dataframe().reset_index()
    frame.to_csv(tmp_path / "x.csv", index=False)
    vectors = {name: np.array(v.values.tolist()) for name, v in dataset.variables.items()}
    np.savez(tmp_path / "x.npz", **vectors)
    files = [tmp_path / name for name in ("x.nc", "x.csv", "x.npz")]
    named = data.read(frame, modes=["mouse", "taxon", "day"], variable="count")
    for tensor in [*map(data.read, [dataset, frame, *files]), named]:
        assert tensor.modes == MODES
        np.testing.assert_equal([m.metadata for m in tensor.modes], [m.metadata for m in MODES])


def test_metadata_is_saved_and_exported(tmp_path):
    result = data.load(data.save(tmp_path / "r.npz", result_of(X))).result
    np.testing.assert_equal([m.metadata for m in result.modes], [m.metadata for m in MODES])
    text = data.export(tmp_path / "l.csv", result).read_text()
    assert {len(row) for row in csv.reader(io.StringIO(text))} == {5}
    table = pd.read_csv(io.StringIO(text)).set_index("label")
    assert (table.genus["t2"], table.weight["c"], table["mode"]["-80"]) == ("'=Bacillus", 22, "day")


def test_a_mode_pickled_before_there_was_metadata_has_none():
    old = Mode("day", (1.0, 2.0))
    del vars(old)["metadata"]
    assert pickle.loads(pickle.dumps(old)).take([1]).metadata == {}


def records(storage):
    if isinstance(storage, _storage.Each):
        yield from records(storage.item)
    elif isinstance(storage, _storage.Record):
        yield storage
        for inner in storage.fields.values():
            yield from records(inner)


def test_the_format_accounts_for_every_field():
    for top in (_format.PREPROCESSING, *_format.models().values()):
        for record in records(top):
            fields = set(inspect.signature(record.of).parameters)
            assert fields == {*record.fields, *record.unsaved}, "list it in data/_format.py"


def test_the_published_microbiome_model_explains_39_percent(shared_data):
    counts = data.read(shared_data / "fujita2023.npz")
    steps = {"transform": "clr", "clr_mode": "taxon", "prevalence": {"taxon": 0.01}}
    x = data.preprocess(counts, **steps, center="replicate", scale="taxon").tensor
    assert (x.shape, x.modes[1].metadata["genus"][0]) == ((8, 23, 110), "Aeromonas")
    assert 1 - cp.fit(x, 3).error ** 2 == pytest.approx(0.39, abs=0.002)
