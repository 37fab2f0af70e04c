import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental.sparse import BCOO

from jaxfit import InputError, data
from jaxfit._labelled._sparse import SparseTensor, as_sparse
from jaxfit._labelled._tensor import Mode, as_tensor

X = np.zeros((4, 3, 2))
X[0, 0, 0], X[0, 2, 1], X[1, 1, 0], X[1, 2, 1], X[3, 0, 1] = 4, 1, 2, 5, 3
PLAIN = tuple(Mode(f"mode {n}") for n in range(3))


def assert_holds(sparse, dense):
    assert sparse.shape == dense.shape
    np.testing.assert_array_equal(sparse.indices, np.argwhere(dense))
    np.testing.assert_array_equal(sparse.values, dense[dense != 0])


def test_other_libraries_tensors_are_taken_as_they_mean_them():
    indices = np.r_[np.argwhere(X)[::-1], [[0, 0, 0], [2, 2, 0]]]
    values = np.r_[X[X != 0][::-1][:-1], 1, 3, 0].astype(int)  # 4 in two parts, and a stored zero
    assert_holds(as_sparse(SparseTensor(indices, values, X.shape, PLAIN)), X)
    assert_holds(as_sparse(BCOO((np.r_[values, 9], np.r_[indices, [X.shape]]), shape=X.shape)), X)
    assert_holds(as_sparse(BCOO.fromdense(X, n_batch=1)), X)
    if tuple(map(int, scipy.__version__.split(".")[:2])) >= (1, 15):  # it had two modes before
        assert_holds(as_sparse(scipy.sparse.coo_array((values, tuple(indices.T)), X.shape)), X)


def test_pyttb_tensors():
    pyttb = pytest.importorskip("pyttb")
    np.testing.assert_array_equal(as_tensor(pyttb.tensor(X)), X)
    assert_holds(as_sparse(pyttb.tensor(X).to_sptensor()), X)
    assert_holds(as_sparse(pyttb.sptensor(shape=X.shape)), 0 * X)


def test_more_cells_than_an_integer_can_count():
    indices = np.array([[10**9, 0, 5], [7, 10**9, 0]])
    huge = as_sparse(SparseTensor(indices, np.array([1.0, 2]), (2 * 10**9,) * 3, PLAIN))
    assert huge.values.tolist() == [2, 1]
    for densify in (as_tensor, np.asarray):
        with pytest.raises(InputError, match="never made dense"):
            densify(huge)


@pytest.mark.parametrize(
    ("indices", "values", "message"),
    [
        ([[0, 3, 0]], [1], r"\(0, 3, 0\) lies outside"),
        ([[0, 1, 0]], [np.nan], r"\(0, 1, 0\) is infinite or missing"),
        ([[0, 1, 0]], [1j], "complex"),
        ([[0, 1]], [1], "a row of 3 whole numbers"),
    ],
)
def test_a_faulty_sparse_tensor_is_refused(indices, values, message):
    with pytest.raises(InputError, match=message):
        as_sparse(SparseTensor(np.array(indices), np.array(values), X.shape, PLAIN))


ENTRIES = "1 1 1 4.0\n1 3 2 1.0\n2 2 1 2.0\n2 3 2 5.0\n4 1 2 3.0\n"


@pytest.mark.parametrize("top", ["", "# counts\n\n", "sptensor\n3\n4 3 2\n5\n", "3 5\n4 3 2\n"])
def test_a_tns_file_has_zeros_elsewhere(tmp_path, top):
    (tmp_path / "x.tns").write_text(top + ENTRIES)
    (tmp_path / "x.tns.gz").write_bytes(gzip.compress((top + ENTRIES).encode()))
    np.testing.assert_array_equal(data.read(tmp_path / "x.tns").values, X)
    assert_holds(data.read(tmp_path / "x.tns.gz", sparse=True), X)


def test_what_pyttb_exports_is_read(tmp_path):
    pyttb = pytest.importorskip("pyttb")
    padded = pyttb.tensor(np.pad(X, (0, 1)))
    for tensor in (padded, padded.to_sptensor()):
        pyttb.export_data(tensor, str(tmp_path / "x.tns"))
        np.testing.assert_array_equal(data.read(tmp_path / "x.tns").values, padded.data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENTRIES + "0 1 1 2\n", "entry 6: 0 1 1 is not a place.*from 1"),
        (ENTRIES + "1.5 1 1 2\n", "whole numbers"),
        (ENTRIES + "1 3 2 7\n", r"\(1, 3, 2\) twice"),
        (ENTRIES + "1 1 7\n", "cannot be read as a .tns file"),
        ("sptensor\n3\n4 3 2\n6\n" + ENTRIES, "announces 6 entries"),
        ("sptensor\n3\n3 3 2\n5\n" + ENTRIES, r"up to \(3, 3, 2\)"),
        ("1 1 4\n1 2 5\n", "2 modes"),
        ("", "no entries"),
    ],
)
def test_a_faulty_tns_file_is_refused(tmp_path, text, message):
    (tmp_path / "x.tns").write_text(text)
    with pytest.raises(InputError, match=message):
        data.read(tmp_path / "x.tns")


def test_a_long_table_may_omit_its_zeros(tmp_path):
    (path := tmp_path / "x.txt").write_text(ENTRIES)
    tensor = data.read(path, absent="zero")
    assert [mode.labels for mode in tensor.modes] == [(1, 2, 4), (1, 2, 3), (1, 2)]
    np.testing.assert_array_equal(tensor.values, X[[0, 1, 3]])
    assert_holds(data.read(path, absent="zero", sparse=True), X[[0, 1, 3]])
    path.write_text(ENTRIES.replace("5.0", "NA"))
    assert np.isnan(data.read(path, absent="zero").values).sum() == 1
    with pytest.raises(InputError, match="sparse tensor cannot hold"):
        data.read(path, absent="zero", sparse=True)


def test_large_data_that_omit_zeros_stay_sparse(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.c_[
        rng.permuted(np.tile(np.arange(1, 5001), (3, 1)), axis=1).T, rng.integers(1, 4, 5000)
    ]
    np.savetxt(tmp_path / "x.tns", rows, "%d")
    table = pd.DataFrame(rows, columns=["user", "item", "day", "count"])
    for tensor in (data.read(tmp_path / "x.tns"), data.read(table, absent="zero")):
        assert tensor.shape == (5000,) * 3
        np.testing.assert_array_equal(
            np.c_[tensor.indices + 1, tensor.values], rows[rows[:, 0].argsort()]
        )
    with pytest.raises(InputError, match="the limit is"):
        data.read(tmp_path / "x.tns", sparse=False)


@given(st.sets(st.sampled_from(["exclude", "crop", "prevalence", "transform", "scale"])))
def test_steps_that_keep_zeros_give_what_they_give_on_dense_data(names):
    everything = {
        "exclude": {0: 1},
        "crop": {1: (0, 1)},
        "prevalence": {0: 0.1},
        "transform": "log1p",
        "scale": [1, 0],
    }
    steps = {name: everything[name] for name in names}
    sparse = SparseTensor(np.argwhere(X), X[X != 0], X.shape, PLAIN)
    one, other = data.preprocess(sparse, **steps), data.preprocess(X, **steps)
    for found, expected in ((one.tensor, other.tensor), (one.apply(sparse), other.apply(X))):
        assert (found.modes, found.notices) == (expected.modes, expected.notices)
        np.testing.assert_allclose(data.read(found, sparse=False), expected)
    assert_holds(sparse, X)


@pytest.mark.parametrize(
    "steps", [{"center": 0}, {"transform": "clr", "clr_mode": 1}, {"rayleigh": 5}, {"blank": True}]
)
def test_steps_that_would_fill_a_sparse_tensor_are_refused(steps):
    huge = SparseTensor(np.argwhere(X), X[X != 0], (10**5,) * 3, PLAIN)
    assert data.preprocess(huge, scale=0, transform="sqrt").tensor.shape == huge.shape
    with pytest.raises(InputError, match="now zero, and sparse data are never made dense"):
        data.preprocess(huge, **steps)
