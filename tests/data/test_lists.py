"""A study as a list of matrices, in Python or in a file."""

import sys
import types

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray

from jaxfit import InputError, cp, data

X = np.arange(1.0, 25).reshape(2, 3, 4)
ROWS, COLUMNS = pd.Index(list("abc"), name="site"), [400, 410, 420, 430]
FIRST, SECOND = (pd.DataFrame(matrix, ROWS, COLUMNS) for matrix in X)
SLICES = [np.arange(3.0 * rows).reshape(rows, 3) + rows for rows in (2, 4, 3)]


@pytest.mark.parametrize(
    "study",
    [
        [FIRST, SECOND.iloc[::-1, [2, 0, 3, 1]]],
        {"p": FIRST, "q": SECOND.iloc[:, ::-1].astype("Int64")},
        (xarray.DataArray(FIRST), xarray.DataArray(SECOND.iloc[::-1, ::-1]).T),
        [X[0], SECOND],
    ],
    ids=["frames", "mapping", "DataArrays", "mixed"],
)
def test_labels_line_up_a_list(study):
    for tensor in (data.read(study), data.preprocess(study).tensor):
        np.testing.assert_array_equal(tensor.values, X)
        assert [mode.labels for mode in tensor.modes[1:]] == [tuple("abc"), tuple(COLUMNS)]


def test_the_row_numbers_of_a_frame_s_parts_are_no_labels():
    whole = pd.DataFrame(X.reshape(6, 4))
    tensor = data.read([whole[:3], whole[3:]])
    np.testing.assert_array_equal(tensor.values, X)
    assert [mode.labels for mode in tensor.modes] == [None] * 3
    np.testing.assert_array_equal(data.read([whole[:3], whole[2::-1]]).values, X[[0, 0]])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([FIRST, SECOND.rename(columns={410: 411})], "columns of matrix 1.*lacks '410'"),
        ([FIRST, SECOND.set_axis(list("xyz"))], "rows of matrix 1.*lacks 'a'"),
        ([FIRST, SECOND[:2]], "ragged.*parafac2"),
        ([FIRST, SECOND.assign(**{"note": "redo"})], "In matrix 1.*text"),
        (FIRST.melt(ignore_index=False).reset_index(), r"data\.read\(frame\)"),
        ([scipy.sparse.eye(3), scipy.sparse.eye(4)], "matrix 1 has shape"),
        (scipy.sparse.coo_array(([1.0], ([0], [0], [0])), (2 * 10**9, 2, 2)), "2,000,000,000"),
    ],
)
def test_what_does_not_line_up_is_refused(x, message):
    with pytest.raises(InputError, match=message):
        cp.fit(x, 1)


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_a_file_of_matrices_is_a_tensor_or_slices(tmp_path, suffix):
    def saved(matrices, **others):
        path, cells = tmp_path / f"x.{suffix}", np.empty(len(matrices), object)
        cells[:] = [*matrices]
        if suffix == "mat":
            scipy.io.savemat(path, {"X": cells, **others})
        else:
            np.savez(path, **{f"run{k}": m for k, m in enumerate(matrices)}, **others)
        return path

    tensor = data.read(saved([X[0], X[1]], mass=np.array(COLUMNS)))
    np.testing.assert_array_equal(tensor.values, X)
    assert tensor.modes[2] == data.Mode("mass", tuple(COLUMNS))
    np.testing.assert_array_equal(data.read(saved([X[0], X[1]], whole=-X)).values, -X)
    with pytest.raises(InputError, match="--model parafac2"):
        data.read(saved(SLICES))
    ragged = data.read(saved([*SLICES, SLICES[0][:1]]), ragged=True).values
    for padded, matrix in zip(ragged, [*SLICES, SLICES[0][:1]], strict=True):
        np.testing.assert_array_equal(padded[: len(matrix)], matrix)
        assert np.isnan(padded[len(matrix) :]).all()


def test_sparse_matrices_and_pydata_arrays_stay_sparse(monkeypatch):
    class SparseArray(types.SimpleNamespace):
        """What is used of pydata/sparse, which would bring in Numba."""

        def asformat(self, _):
            return self

    monkeypatch.setitem(sys.modules, "sparse", types.SimpleNamespace(SparseArray=SparseArray))
    x = X * (X % 5 == 0)
    parts = {"coords": np.array(x.nonzero()), "data": x[x != 0], "shape": x.shape}
    matrices = [scipy.sparse.csr_matrix(x[0]), scipy.sparse.csc_array(x[1])]
    for source in (matrices, SparseArray(**parts, fill_value=0)):
        tensor = data.read(source)
        assert tensor.shape == x.shape
        np.testing.assert_array_equal(tensor.indices, np.argwhere(x))
        np.testing.assert_array_equal(tensor.values, x[x != 0])
    with pytest.raises(InputError, match="absent entries are nan"):
        data.read(SparseArray(**parts, fill_value=np.nan))


def test_lists_of_lists_are_lined_up_too():
    tensor = data.read([[FIRST, SECOND], [SECOND.iloc[::-1], FIRST.iloc[:, ::-1]]])
    np.testing.assert_array_equal(tensor.values, [X, X[::-1]])
