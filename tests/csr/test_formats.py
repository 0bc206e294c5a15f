"""Formats, stacking, pickles and `spmm`, against SciPy and dense NumPy."""

import copy
import pickle

import array_api_strict
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from bare_backend import Bare
from support import assert_same, random_tensor, summed, whole_numbers

import sparsecore as sc

T = sc.CsrTensor
rng = np.random.default_rng(0)


def test_coo_and_csc_round_trip_with_their_duplicates():
    a = random_tensor(0, (4, 6), 20)
    assert_same(T.from_coo(*a.to_coo(), a.shape, sum_duplicates=False), a)
    assert_same(T.from_csc(*a.to_csc(), a.shape), a.T.T)
    assert_same(scipy.sparse.csc_array(a.to_csc()[::-1], a.shape).toarray(), summed(a))


def test_writing_what_to_coo_returns_changes_nothing():
    a = random_tensor(0, (4, 6), 20)
    a.to_coo()[0][:] = 99
    assert_same(a.sum(1), summed(a).sum(1))


def test_bsr_in_both_block_orders_stores_its_zeros():
    blocks, arrays = whole_numbers(rng, (3, 2, 3)), ([0, 2, 2, 3], [1, 0, 1])
    expected = scipy.sparse.bsr_array((blocks, arrays[1], arrays[0]), (6, 6)).toarray()
    for a in (T.from_bsr(*arrays, blocks, (6, 6)), T.from_bsr(*arrays, blocks.mT.copy(), (6, 6), "F")):
        assert a.nnz == 18
        assert_same(a.to_dense(), expected)


@pytest.mark.parametrize(("dtype", "pad"), [("int8", -1), ("uint8", 255), ("uint32", 2**32 - 1), ("uint64", 2**64 - 1)])
@pytest.mark.parametrize("base", [0, 1])
def test_ell_padding_does_not_move_with_the_index_base(dtype, pad, base):
    indices = np.array([[pad, 2 + base], [pad, pad], [1 + base, base]], dtype)
    a = T.from_ell(indices, [[np.nan, 1], [np.nan, np.nan], [2, 3]], (3, 3), index_base=base)
    assert (a.indptr.tolist(), a.indices.tolist(), a.values.tolist()) == ([0, 1, 1, 3], [2, 1, 0], [1, 2, 3])


def test_fortran_order_keeps_the_last_duplicate():
    a = random_tensor(1, (3, 4), 20)
    assert a.to_dense(order="F").flags.f_contiguous
    assert_same(a.to_dense("F", "last"), a.to_dense(duplicates="last"))
    assert T.from_csr([0, 3], [1, 0, 1], [1.0, 2.0, 3.0], (1, 2)).to_dense("F", "last").tolist() == [[2, 3]]


def test_stacks_match_numpy_and_promote():
    a, b, c = (
        random_tensor(1, (3, 4), 9, "float32"),
        random_tensor(2, (3, 2), 7, "complex64"),
        random_tensor(3, (0, 4), 0),
    )
    assert_same(summed(sc.hstack([a, b, a])), np.hstack([summed(a), summed(b), summed(a)]))
    assert_same(summed(sc.vstack(iter([a, c, a]))), np.vstack([summed(a), summed(c), summed(a)]))
    assert_same(summed(sc.block_diag([a, c, b])), scipy.linalg.block_diag(summed(a), summed(c), summed(b)))


def test_stacking_widens_the_indices():
    a = T.from_csr([0, 1], [2**31 - 2], None, (1, 2**31 - 1))
    assert sc.hstack([a, a]).indices.tolist() == sc.block_diag([a, a]).indices.tolist() == [2**31 - 2, 2**32 - 3]


def test_an_assembler_shares_one_pattern_and_pickles():
    rows, cols, values = rng.integers(1, 5, 30), rng.integers(1, 7, 30), whole_numbers(rng, 30)
    assembler = sc.Assembler(rows, cols, (4, 6), index_base=1, operation="transpose")
    expected = T.from_scipy(scipy.sparse.coo_array((values, (cols - 1, rows - 1)), (6, 4)))
    assert_same(assembler.assemble(values), expected)
    assert_same(pickle.loads(pickle.dumps(assembler)).assemble(values), expected)
    assert assembler.assemble(values).handle is assembler.assemble(-values).handle


@pytest.mark.parametrize("backend", ["numpy", "reference", "example", Bare(), sc.checked("scipy")], ids=range(5))
def test_pickles_and_copies_keep_entries_and_backend(backend):
    a = random_tensor(0, (4, 6), 20, "complex64", backend)
    a.transpose()
    for twin in (pickle.loads(pickle.dumps(a)), copy.deepcopy(a), copy.copy(a)):
        assert_same(twin, a)
        assert twin.backend.name == a.backend.name


def test_a_pickle_holds_no_cache_and_no_private_name():
    a = random_tensor(0, (40, 60), 200)
    fresh = pickle.dumps(a)
    a.coalesce(), a.transpose_matmul(np.ones(40))
    assert pickle.dumps(a) == fresh
    assert b"sparsecore._" not in fresh + pickle.dumps(a.to_data())


@pytest.mark.parametrize(
    ("change", "message"), [({}, None), ({"indices": np.int32([7])}, "is 7"), ({"version": 2}, "Upgrade")]
)
def test_pickle_format_1_stays_readable_and_is_validated(change, message):
    state = {"version": 1, "dtype": "float32", "shape": (1, 2), "backend": "numpy", "device": None}
    state |= {"indptr": np.int32([0, 1]), "indices": np.int32([1]), "values": np.float32([3]), **change}
    a = T.__new__(T)
    if message is None:
        a.__setstate__(state)
        assert_same(a.to_dense(), np.float32([[0, 3]]))
    else:
        with pytest.raises(sc.FormatError, match=message):
            a.__setstate__(state)


def test_a_deep_copy_has_its_own_values():
    a = sc.eye(2)
    copy.deepcopy(a).values[:] = 7
    assert a.values.tolist() == [1, 1]


def test_to_backend_keeps_the_entries_as_stored():
    a = random_tensor(0, (4, 6), 20, "float32")
    moved = a.to_backend("example")
    assert moved.dtype == array_api_strict.float32
    assert_same(moved.to_backend("scipy"), a)


def test_spmm_sums_unsorted_duplicates_with_every_algorithm():
    rows, cols, vals = np.int32([2, 0, 2]), np.int32([1, 0, 1]), np.float32([1, 2, 3])
    mat = np.float32([[1, 10], [100, 1000]])
    for algorithm in (1, 2, 3, 4):
        product, sums = sc.spmm(rows, cols, vals, (3, 2), mat, True, algorithm)
        assert_same(product, np.float32([[2, 20], [0, 0], [400, 4000]]))
        assert_same(sums, np.float32([[2], [0], [4]]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: T.from_csc([0, 1], [5], None, (2, 1)), sc.FormatError, r"outside 2 rows \(column 0\)"),
        (lambda: T.from_bsr([0, 1], [0], np.ones((1, 2, 2)), (2, 3)), sc.FormatError, "do not tile"),
        (lambda: T.from_bsr([0, 1], [0], np.ones((2, 2, 2)), (2, 2)), sc.FormatError, "1 blocks are needed; got 2"),
        (lambda: T.from_bsr([0, 1], [1], np.ones((1, 2, 2)), (2, 2)), sc.FormatError, "block columns"),
        (lambda: T.from_ell([[-2]], None, (1, 1)), sc.FormatError, r"indices\[0, 0\] is -2"),
        (lambda: T.from_ell([[0]], None, (1, 1), index_base=1), sc.FormatError, "Padding is -1"),
        (lambda: T.from_ell([[0]], [[1.0, 2.0]], (1, 1)), sc.FormatError, "values must too"),
        (lambda: T.from_native(np.eye(2)), sc.DTypeError, "scipy.sparse"),
        (lambda: sc.eye(-1), sc.ShapeError, "-1"),
        (lambda: sc.eye(2**45), sc.SizeError, "diagonal"),
        (lambda: sc.vstack([]), sc.ShapeError, "at least one"),
        (lambda: sc.vstack(sc.eye(2)), sc.DTypeError, "list"),
        (lambda: sc.hstack([sc.eye(2), sc.eye(3)]), sc.ShapeError, "item 1 is 3x3"),
        (lambda: sc.vstack([sc.eye(2), sc.eye(2, backend="scipy")]), sc.BackendError, "different backends"),
        (lambda: sc.diag([1j]).astype("float64"), sc.DTypeError, "imaginary"),
        (lambda: sc.eye(1, backend="example").to_native(), sc.UnsupportedError, "to_scipy"),
        (lambda: sc.Assembler([0], [0], (1, 1)).assemble([1.0, 2.0]), sc.FormatError, "needs 1"),
        (lambda: sc.spmm([0], [0], [1.0], (1, 1), np.ones((1, 1)), 2), sc.DTypeError, "cuda_spmm_alg="),
        (lambda: sc.spmm([0], [0], [1.0], (1, 1), np.ones((1, 1)), cuda_spmm_alg=5), ValueError, "1, 2, 3, 4"),
        (lambda: sc.spmm([0], [0], np.float32([1]), (1, 1), np.ones((1, 1))), sc.DTypeError, "one dtype"),
        (lambda: sc.spmm([0], [0, 0], [1.0], (1, 1), np.ones((1, 1))), sc.FormatError, "cols must too"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
