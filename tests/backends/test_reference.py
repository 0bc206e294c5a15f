"""The oracle, on cases small enough to verify by hand."""

import numpy as np
import pytest

import sparsecore as sc

ops = sc.get_backend("reference")
G = np.array([[10.0, 20, 30], [40, 50, 60]])


def build(indptr, indices, values, shape, **options):
    handle = ops.csr_from_data(sc.CsrData(indptr, indices, values, shape, **options), None)
    return handle, ops.csr_values(handle)


def pattern(handle):
    return tuple(array.tolist() for array in ops.csr_indices(handle))


# Summed, A is [[2, 0, 4], [0, 4, 0]] and B is [[0, 5, 0], [0, 6, 0]].
A, a = build([0, 3, 4], [2, 0, 2, 1], [1, 2, 3, 4], (2, 3))
B, b = build([0, 1, 2], [1, 1], [5, 6], (2, 3))


def test_a_handle_keeps_entries_as_given():
    data = ops.csr_to_data(A, 10 * a)
    assert (data.indptr.tolist(), data.indices.tolist(), data.values.tolist()) == (
        [0, 3, 4],
        [2, 0, 2, 1],
        [10, 20, 30, 40],
    )
    assert (ops.csr_shape(A), ops.csr_nnz(A), a.dtype) == ((2, 3), 4, np.float64)


def test_one_based_data_comes_back_zero_based():
    assert pattern(build([1, 2, 3], [3, 1], None, (2, 3), index_base=1)[0]) == ([0, 1, 2], [2, 0])


def test_to_dense_keeps_the_last_duplicate_and_scatter_add_sums():
    assert ops.csr_to_dense(A, a).tolist() == [[2, 0, 3], [0, 4, 0]]
    assert ops.csr_scatter_add(A, a).tolist() == [[2, 0, 4], [0, 4, 0]]


def test_gather_feeds_every_duplicate_and_backward_only_the_last():
    assert ops.csr_gather(A, G).tolist() == [30, 10, 30, 50]
    assert ops.csr_to_dense_backward(A, G).tolist() == [0, 10, 30, 50]


def test_transposition_is_stable():
    handle, permutation = ops.csr_transpose_with_permutation(A)
    assert pattern(handle) == ([0, 1, 2, 4], [0, 1, 0, 0])
    assert permutation.tolist() == [1, 3, 0, 2]
    assert ops.csr_values(handle).tolist() == [2, 4, 1, 3]


def test_addition_follows_the_union():
    plan = ops.csr_add_prepare(A, B)
    assert pattern(plan.output) == ([0, 3, 4], [0, 1, 2, 1])
    assert (plan.left_entries.tolist(), plan.right_entries.tolist()) == ([2, 0, 2, 3], [1, 3])
    assert ops.csr_values(plan.output).tolist() == [0, 0, 0, 0]
    assert ops.csr_add(plan, a, b, 3, -2).tolist() == [6, -10, 12, 0]


def test_matmul_in_both_directions():
    assert ops.csr_matmul(A, a, G.T, False).tolist() == [[140, 320], [80, 200]]
    assert ops.csr_matmul(A, a, np.array([[1.0], [10]]), True).tolist() == [[2], [40], [4]]


def test_sampled_matmul_gives_each_duplicate_the_whole_value():
    assert ops.csr_sampled_matmul(A, np.array([[1.0, 1], [0, 2]]), G).tolist() == [90, 50, 90, 100]


def test_product_pattern_is_sorted_and_structural():
    transposed = ops.csr_transpose_with_permutation(A)[0]
    assert pattern(ops.csr_product_pattern(transposed, A)) == ([0, 2, 3, 5], [0, 2, 1, 0, 2])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((False, False), [19, 22, 43, 50]),
        ((True, False), [26, 30, 38, 44]),
        ((False, True), [17, 23, 39, 53]),
        ((True, True), [23, 31, 34, 46]),
    ],
)
def test_masked_product_obeys_each_transpose_flag(flags, expected):
    full, left = build([0, 2, 4], [0, 1, 0, 1], [1, 2, 3, 4], (2, 2))
    assert ops.csr_sampled_sparse_matmul(full, full, left, full, left + 4, *flags).tolist() == expected


def test_a_stored_zero_meets_nan_and_an_absent_entry_does_not():
    handle, values = build([0, 1, 2], [0, 1], [0, 1], (2, 2))
    np.testing.assert_array_equal(ops.csr_matmul(handle, values, np.array([[np.nan], [7]]), False), [[np.nan], [7]])


def test_float32_accumulates_in_double():
    handle, values = build([0, 3], [0, 0, 0], np.float32([1e8, 1, -1e8]), (1, 1))
    assert ops.csr_matmul(handle, values, np.ones((1, 1), np.float32), False).tolist() == [[1]]


def test_scatter_reduce_sums_or_takes_the_largest():
    values, index = np.array([-3.0, -1, -2]), np.array([1, 1, 0])
    assert ops.scatter_reduce(values, index, 3, "sum").tolist() == [-2, -4, 0]
    assert ops.scatter_reduce(values, index, 2, "max").tolist() == [-2, -1]
