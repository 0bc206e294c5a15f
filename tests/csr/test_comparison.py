"""`==` and `!=` mean what they mean on the dense matrix."""

import numpy as np
import pytest
import scipy.sparse
from support import random_tensor, summed

import sparsecore as sc

on_each_backend = pytest.mark.parametrize("backend", ["numpy", "scipy", "torch", "reference"])


@on_each_backend
def test_equality_ignores_how_the_entries_are_stored(backend):
    plain = sc.CsrTensor.from_dense([[3.0, 0.0], [0.0, 1.0]], backend=backend)
    untidy = sc.CsrTensor.from_csr([0, 3, 4], [1, 0, 0, 1], [0.0, 1.0, 2.0, 1.0], (2, 2), backend=backend)
    assert (plain == untidy, plain == plain.T, plain != untidy) == (True, True, False)
    assert (plain == 2 * plain, plain != 2 * plain) == (False, True)


def test_what_else_makes_matrices_differ():
    a = sc.eye(2)
    assert a != sc.eye(3)
    assert a != sc.eye(2, backend="scipy")
    assert a != a.with_values(np.ones((2, 2)))
    assert a * np.nan != a * np.nan
    assert a.astype("float32") == a


@on_each_backend
def test_a_comparison_with_a_number_is_sparse(backend):
    a = random_tensor(0, (5, 6), 40, backend=backend)
    dense = summed(a)
    number = float(dense[dense != 0][0])
    assert (a != 0).to_dense().tolist() == (dense != 0).tolist()
    assert (a == number).to_dense().tolist() == (dense == number).tolist()
    assert (a == a.backend.from_host(np.array(number), None)) == (a == number)
    with pytest.raises(sc.UnsupportedError, match="would be dense"):
        _ = a == 0


def test_data_and_structured_tensors_compare_by_value():
    assert sc.eye(2).to_data() == sc.eye(2).to_data() != (2 * sc.eye(2)).to_data()
    diagonal = sc.StructuredTensor((2, 2), (0, 0), np.ones(2))
    assert diagonal == sc.StructuredTensor((2, 2), (0, 1), np.eye(2))
    assert diagonal != sc.StructuredTensor((2, 2), (0, 1), np.ones((2, 2)))


@pytest.mark.parametrize(
    "matrix",
    [
        scipy.sparse.coo_array(([True, True], ([0, 0], [1, 1])), (1, 2)),
        scipy.sparse.csr_array(([True, True], [1, 1], [0, 2]), (1, 2)),
        scipy.sparse.csc_array(([True, True], [0, 0], [0, 0, 2]), (1, 2)),
    ],
    ids=lambda matrix: matrix.format,
)
def test_true_twice_in_a_cell_is_one(matrix, tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    assert sc.CsrTensor.from_scipy(matrix).scatter_add().tolist() == [[0, 1]]
    assert sc.load(tmp_path / "a.npz").scatter_add().tolist() == [[0, 1]]
