"""`CsrTensor` against dense NumPy."""

import numpy as np
import pytest
import scipy.sparse
from support import assert_same, random_tensor, summed, whole_numbers

import sparsecore as sc

T = sc.CsrTensor
DENSE = np.array([[0, 1 + 2j, 0], [3, 0, 4j]])
rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("operation", "expected"), [("none", DENSE), ("transpose", DENSE.T), ("conjugate_transpose", DENSE.T.conj())]
)
def test_every_constructor_applies_the_operation(operation, expected):
    values = [1 + 2j, 3, 4j]
    for a in (
        T.from_dense(DENSE, operation=operation),
        T.from_csr([1, 2, 4], [2, 1, 3], values, (2, 3), index_base=1, operation=operation),
        T.from_coo([1, 2, 2], [2, 1, 3], values, (2, 3), index_base=1, operation=operation),
        T.from_data(sc.CsrData([0, 1, 3], [1, 0, 2], values, (2, 3)), operation=operation),
        T.from_scipy(scipy.sparse.coo_array(DENSE), operation=operation),
    ):
        assert_same(a.to_dense(), expected)


def test_from_coo_can_keep_duplicates_in_order():
    a = T.from_coo([1, 0, 1, 1], [2, 0, 0, 2], [1, 2, 3, 4], (3, 3), sum_duplicates=False)
    assert (a.indptr.tolist(), a.indices.tolist(), a.values.tolist()) == ([0, 1, 4, 4], [0, 2, 0, 2], [2, 1, 3, 4])
    assert not a.is_canonical
    assert a.T.T.indices.tolist() == [0, 0, 2, 2]


def test_from_coo_sorts_where_row_times_columns_overflows():
    a = T.from_coo([5, 0, 5], [2**62, 2**62, 1], [1, 2, 3], (6, 2**62 + 1))
    assert (a.indices.tolist(), a.values.tolist()) == ([2**62, 1, 2**62], [2, 3, 1])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
def test_from_scipy_takes_any_format(layout):
    dense = whole_numbers(rng, (4, 6), "int8")
    assert_same(T.from_scipy(scipy.sparse.csr_matrix(dense).asformat(layout)).to_dense(), dense.astype(float))


def test_scipy_conversions_sum_on_a_copy_and_keep_zeros():
    source = scipy.sparse.csr_array(([1.0, 0.0, 2.0], [2, 0, 2], [0, 3]), (1, 3))
    a = T.from_scipy(source)
    assert (a.values.tolist(), source.indices.tolist()) == ([0, 3], [2, 0, 2])
    back = a.to_scipy()
    back.data[:] = back.indices[:] = 1
    assert a.to_dense().tolist() == [[0, 0, 3]]


def test_values_are_shared_and_never_cached():
    values = np.array([1.0, 2.0])
    a = T.from_csr([0, 2], [0, 1], values, (1, 2))
    assert a.values is values
    assert a.transpose_matmul(np.ones(1)).tolist() == [1, 2]
    values *= 10
    assert a.transpose_matmul(np.ones(1)).tolist() == a.T.values.tolist() == [10, 20]


def test_empty_lists_are_valid_index_arrays():
    assert T.from_coo([], [], [], (2, 0)).to_dense().shape == (2, 0)
    assert (T.from_csr([0], [], None, (0, 3)) @ np.ones(3)).shape == (0,)


def test_operators_match_dense_algebra():
    a, b = random_tensor(1, (4, 5), 12), random_tensor(2, (4, 5), 9)
    x, y = whole_numbers(rng, (5, 3)), whole_numbers(rng, (2, 4))
    assert_same(a @ x, summed(a) @ x)
    assert_same(a @ x[:, 0], summed(a) @ x[:, 0])
    assert_same(y @ a, y @ summed(a))
    assert_same(y[0] @ a, y[0] @ summed(a))
    assert_same(summed(-a + b - a), summed(b) - 2 * summed(a))
    assert_same(summed(a @ b.T), summed(a) @ summed(b).T)
    assert_same(summed(a.mul_dense(summed(b))), summed(a) * summed(b))


def test_a_product_can_be_refilled():
    a = random_tensor(3, (6, 6), 15)
    tripled = a.with_values(3 * a.values)
    assert_same((a @ a).sampled_sparse_matmul(tripled, a), tripled @ a)
    assert_same(summed((a @ a).sampled_sparse_matmul(tripled, a)), 3 * summed(a) @ summed(a))


def test_a_plan_matches_equal_patterns_built_apart():
    a, b = random_tensor(1, (4, 5), 12), random_tensor(2, (4, 5), 9)
    plan = random_tensor(1, (4, 5), 12).add_prepare(random_tensor(2, (4, 5), 9))
    assert_same(summed(a.add_scaled(b, np.array(2.0), 1j, plan=plan)), 2 * summed(a) + 1j * summed(b))


@pytest.mark.parametrize(
    ("own", "other", "result"),
    [
        ("float32", "float64", "float64"),
        ("float32", "int64", "float32"),
        ("float32", "bool", "float32"),
        ("float64", "complex64", "complex128"),
        ("float32", "float16", "float32"),
    ],
)
def test_dtypes_promote(own, other, result):
    assert (T.from_dense([[1]], dtype=own) @ np.ones(1, other)).dtype == result


def test_scalars_never_widen_precision():
    a = T.from_dense([[1]], dtype=np.float32)
    assert a.add_scaled(a, np.float64(2), 3).dtype == np.float32
    assert a.add_scaled(a, 1j, 1).dtype == np.complex64


def test_a_rounding_cast_needs_an_explicit_dtype():
    assert T.from_dense([[2**53 + 1]], dtype="float64").values.tolist() == [2.0**53]


def test_an_unaligned_operand_is_read_correctly():
    x = np.ndarray((3, 4), np.float64, bytearray(97), 1)
    x[:] = 2
    assert (T.from_dense([[1.0, 0, 2]]) @ x).tolist() == [[6] * 4]


def test_an_integer_operand_is_gathered_before_it_is_cast():
    n = 300_000
    a = T.from_coo([0, n - 1], [7, n - 1], [1.0, 2.0], (n, n))
    assert a.mul_dense(np.broadcast_to(np.arange(n), (n, n))).values.tolist() == [7, 2 * (n - 1)]


@pytest.mark.parametrize("backend", ["reference", "numpy", "scipy"])
def test_adding_keeps_a_complex_infinity(backend):
    a, b = (T.from_dense([[value]], backend=backend) for value in (complex(np.inf, 1), 1j))
    assert ((a + b).values.tolist(), (b - a).values.tolist()) == ([complex(np.inf, 2)], [complex(-np.inf, 0)])


def test_from_scipy_keeps_the_stored_zeros_of_a_diagonal_format():
    assert T.from_scipy(scipy.sparse.dia_array(([[1.0, 0, 3]], [0]), (3, 3))).values.tolist() == [1, 0, 3]
