import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO

from jaxfit import InputError
from jaxfit._sparse import SparseTensor, as_sparse
from jaxfit._tensor import Mode, as_tensor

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
