"""Reading and preprocessing slices whose rows do not correspond."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, data
from jaxfit._labelled._slices import own_rows


def frames(lengths=(3, 5, 4), shift=0.25, seed=0):
    rng = np.random.default_rng(seed)
    return {
        f"run {k}": pd.DataFrame(
            rng.random((n, 3)), pd.Index(k * shift + np.arange(n), name="time"), ["p", "q", "r"]
        )
        for k, n in enumerate(lengths)
    }


def wide(slices):
    return pd.concat(slices, names=["run"]).reset_index()


def long(slices):
    return wide(slices).melt(["run", "time"], var_name="sensor")


def in_folder(slices, folder, **how):
    for name, frame in slices.items():
        frame.to_csv(folder / f"{name}.csv", **how)
    return folder


def in_workbook(slices, folder):
    with pd.ExcelWriter(folder / "runs.xlsx") as book:
        for name, frame in slices.items():
            frame.to_excel(book, sheet_name=name)
    return folder / "runs.xlsx"


def assert_holds(tensor, slices):
    assert tensor.shape == (len(slices), max(map(len, slices.values())), 3)
    for k, name in enumerate(tensor.modes[0].labels):
        rows = ~np.isnan(tensor.values[k]).all(axis=1)
        times = np.array(own_rows(tensor.modes, k).labels)[rows]
        found = pd.DataFrame(tensor.values[k][rows], times, tensor.modes[2].labels)
        assert found.sort_index().index.tolist() == slices[name].index.tolist()
        assert np.allclose(found.sort_index()[["p", "q", "r"]], slices[name])


@pytest.mark.parametrize("shift", [0.0, 0.25])
@pytest.mark.parametrize("saved", [in_folder, in_workbook])
def test_a_file_or_a_sheet_a_slice(tmp_path, saved, shift):
    tensor = data.read(saved(frames(shift=shift), tmp_path), ragged=True)
    assert_holds(tensor, frames(shift=shift))
    assert (tensor.notices, tensor.modes[1].labels is None) == ((), shift > 0)


@given(
    st.lists(st.integers(1, 6), min_size=2, max_size=5),
    st.sampled_from([0.0, 0.25, 1.0]),
    st.integers(0, 99),
)
def test_tables_in_any_order_give_each_slice_its_own_rows(lengths, shift, seed):
    slices = frames(lengths, shift, seed)
    for table, modes in ((wide, ["run", "time"]), (long, ["run", "time", "sensor"])):
        shuffled = table(slices).sample(frac=1, random_state=seed, ignore_index=True)
        assert_holds(data.read(shuffled, modes=modes, ragged=True), slices)


def test_a_long_table_needs_no_more_options():
    assert_holds(data.read(long(frames(shift=0.0)), ragged=True), frames(shift=0.0))


def test_rows_without_labels_may_differ_in_number(tmp_path):
    tensor = data.read(in_folder(frames(), tmp_path, index=False), ragged=True)
    assert np.allclose(tensor.values[2, :4], frames()["run 2"])
    assert np.isnan(tensor.values[2, 4]).all()


def test_a_slip_among_the_rows_labels_is_noted(tmp_path):
    slices = frames()
    slices["run 1"] = slices["run 1"].rename({1.25: "1.2S"})
    sources = (in_folder(slices, tmp_path), None), (wide(slices), ["run", "time"])
    for source, modes in (*sources, (long(slices), ["run", "time", "sensor"])):
        assert "1.2S" in " ".join(data.read(source, modes=modes, ragged=True).notices)


def test_a_slice_with_other_columns_is_named(tmp_path):
    slices = frames()
    slices["run 0"] = slices["run 0"].rename(columns={"q": "Q"})
    with pytest.raises(InputError, match="run 0.csv do not match.*lacks 'q' and adds 'Q'"):
        data.read(in_folder(slices, tmp_path), ragged=True)


def test_what_a_long_table_omits_is_never_guessed():
    table = long(frames()).query("run != 'run 2' or sensor != 'q'")
    asked = {"modes": ["run", "time", "sensor"], "ragged": True}
    with pytest.raises(InputError, match="'run 2' has no row for sensor 'q'"):
        data.read(table, **asked)
    missing, zero = (
        data.read(table, absent=a, **asked).values[2, :, 1] for a in ("missing", "zero")
    )
    assert np.isnan(missing).all()
    assert np.array_equal(zero, [0, 0, 0, 0, np.nan], equal_nan=True)
    with pytest.raises(InputError, match="three modes"):
        data.read(table.assign(day=1), modes=["run", "time", "sensor", "day"], ragged=True)


def test_columns_are_standardised_over_all_rows_and_so_are_new_slices():
    slices = [frame.to_numpy() for frame in frames().values()]
    rows, new = np.vstack(slices), np.ones((9, 3))
    prepared = data.preprocess(slices, center=0, scale=2, ragged=True)
    assert np.allclose(prepared.tensor.values[1], (slices[1] - rows.mean(0)) / rows.std(0))
    assert np.allclose(prepared.apply([new]).values[0], (new - rows.mean(0)) / rows.std(0))
    standard = [x[: len(own)] for x, own in zip(prepared.tensor.values, slices, strict=True)]
    assert np.allclose(prepared.undo(standard)[0, :3], slices[0])
