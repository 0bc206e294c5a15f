"""Each mistake gets its documented error, with the cause in the message."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse
from support import random_tensor

import sparsecore as sc

T = sc.CsrTensor
GOOD = {"indptr": [0, 2, 3], "indices": [0, 2, 1], "values": [1.0, 2.0, 3.0], "shape": (2, 3)}


@pytest.mark.parametrize("build", [T.from_csr, sc.CsrData])
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"indptr": [0, 3]}, sc.FormatError, "2 rows need 3 offsets"),
        ({"indptr": []}, sc.FormatError, "got 0"),
        ({"indptr": [1, 2, 3]}, sc.FormatError, "start at 0.*index_base=1"),
        ({"indptr": [0, 4, 3]}, sc.FormatError, "must not decrease"),
        ({"indptr": np.uint8([0, 4, 3])}, sc.FormatError, "must not decrease"),
        ({"indptr": [0, 2, 2]}, sc.FormatError, "end at 3"),
        ({"indices": [0, 2, 7]}, sc.FormatError, r"indices\[2\] is 7, outside 3 columns \(row 1\)"),
        ({"indices": [1, 3, 2]}, sc.FormatError, "pass index_base=1"),
        ({"indices": [0, -1, 1]}, sc.FormatError, "is -1"),
        ({"indices": [0, 2**32, 1]}, sc.FormatError, "is 4294967296"),
        ({"indices": np.uint64([0, 2**64 - 1, 1])}, sc.FormatError, "too large"),
        ({"indices": [0, 2**70, 1]}, sc.FormatError, "integers"),
        ({"indices": [0, 1.5, 1]}, sc.FormatError, "integers"),
        ({"indices": [True, False, True]}, sc.FormatError, "integers"),
        ({"indices": [[0, 2, 1]]}, sc.FormatError, "1-D"),
        ({"indices": [[0], [2, 1]]}, sc.FormatError, "rectangular"),
        ({"values": [1.0]}, sc.FormatError, "3"),
        ({"values": ["a", "b", "c"]}, sc.DTypeError, "numbers"),
        ({"values": np.ma.array([1.0, 2, 3])}, sc.DTypeError, "mask"),
        ({"shape": (2, -3)}, sc.ShapeError, "-3"),
        ({"shape": (2.0, 3)}, sc.ShapeError, "two integers"),
        ({"shape": (2, 3, 4)}, sc.ShapeError, "two integers"),
        ({"index_base": 2}, sc.FormatError, "0 or 1"),
    ],
)
def test_bad_csr_arrays(build, change, error, message):
    arguments = {**GOOD, **change}
    before = pickle.dumps(arguments)
    with pytest.raises(error, match=message):
        build(**arguments)
    assert pickle.dumps(arguments) == before


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: T.from_coo([0, 2], [0, 0], None, (2, 2)), sc.FormatError, r"rows\[1\] is 2"),
        (lambda: T.from_coo([0], [0, 1], None, (2, 2)), sc.FormatError, "cols must too"),
        (lambda: T.from_coo([0, 0], [0, 0], [1.0], (2, 2)), sc.FormatError, "needs 2 entries"),
        (lambda: T.from_coo([0], [1], None, (2, 2), index_base=1), sc.FormatError, "count from 1"),
        (lambda: T.from_coo([0], [0], None, (2**50, 2)), sc.SizeError, "indptr"),
        (lambda: T.from_dense([1.0, 2.0]), sc.ShapeError, "matrix"),
        (lambda: T.from_dense([[2**53 + 1]]), sc.DTypeError, "9007199254740993 would be rounded"),
        (lambda: T.from_dense([[2**63 - 1]]), sc.DTypeError, "would be rounded"),
        (lambda: T.from_dense([[1j]], dtype="float32"), sc.DTypeError, "imaginary"),
        (lambda: T.from_dense(np.ones((1, 1), np.float16)), sc.DTypeError, "float16"),
        (lambda: T.from_dense([[1]], dtype="int32"), sc.DTypeError, "int32"),
        (lambda: T.from_dense([[1]], device="cuda"), sc.DeviceError, "cuda"),
        (lambda: T.from_dense([[1]], backend="nunpy"), sc.BackendError, "names are reference, numpy"),
        (lambda: T.from_dense([[1]], backend=type(sc.get_backend("numpy"))), sc.BackendError, "instance"),
        (lambda: T.from_dense([[1]], operation="flip"), ValueError, "'transpose'"),
        (lambda: T.from_dense(scipy.sparse.eye_array(2)), sc.DTypeError, "scipy"),
        (lambda: T.from_scipy(np.eye(2)), sc.DTypeError, "scipy.sparse"),
        (lambda: T.from_scipy(scipy.sparse.csr_array(([1.0], [9], [0, 1]), (1, 2))), sc.FormatError, "is 9"),
        (lambda: T.from_scipy(scipy.sparse.csc_array(([1.0], [9], [0, 1]), (2, 1))), sc.FormatError, "is 9"),
        (lambda: T([[1.0]]), TypeError, "from_dense"),
    ],
)
def test_bad_construction(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("backend", ["numpy", "reference"])
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda a: a @ np.ones((2, 3)),
            sc.ShapeError,
            r"A is 2x3, so rhs needs 3 rows; got shape \(2, 3\). Did you mean rhs.T",
        ),
        (lambda a: a @ np.array(1.0), sc.ShapeError, "3 rows"),
        (lambda a: a.transpose_matmul(np.ones(3)), sc.ShapeError, "A.T is 3x2"),
        (lambda a: np.ones((4, 3)) @ a, sc.ShapeError, "needs 2 columns"),
        (lambda a: a @ [1.0, 2.0, 3.0], sc.DTypeError, "got list"),
        (lambda a: a @ np.array(["a"] * 3), sc.DTypeError, "U1"),
        (lambda a: a @ np.ma.ones(3), sc.DTypeError, "mask"),
        (lambda a: a @ a, sc.ShapeError, "inner sizes, 3 and 2"),
        (lambda a: a.sampled_matmul(np.ones((2, 5)), np.ones((3, 5))), sc.ShapeError, "rhs.mT"),
        (lambda a: a.sampled_sparse_matmul(a, a.T), sc.ShapeError, "must be 2x2"),
        (lambda a: a + a.T, sc.ShapeError, "2x3"),
        (lambda a: a + 1, TypeError, "dense"),
        (lambda a: np.ones((2, 3)) + a, TypeError, "dense"),
        (np.asarray, TypeError, "to_scipy"),
        (lambda a: a.add_scaled(a, "2", 1), sc.DTypeError, "coefficient"),
        (lambda a: a.add_scaled(a, plan=a.coalesce().add_prepare(a)), sc.ShapeError, "another left pattern"),
        (lambda a: a.gather(np.ones((3, 2))), sc.ShapeError, "2x3"),
        (lambda a: a.with_values(np.ones(2)), sc.ShapeError, "7 entries"),
        (lambda a: a.to_device("cuda:0"), sc.DeviceError, "cuda:0"),
    ],
)
def test_bad_operands(backend, call, error, message):
    with pytest.raises(error, match=message):
        call(random_tensor(0, (2, 3), 7, backend=backend))


def test_backends_do_not_mix():
    a, b = (random_tensor(0, (2, 2), 3, backend=name) for name in ("numpy", "reference"))
    for call in (
        lambda: a + b,
        lambda: a @ b,
        lambda: a.sampled_sparse_matmul(b, b),
        lambda: T.from_parts(b.handle, b.values, "numpy"),
    ):
        with pytest.raises(sc.BackendError):
            call()


@pytest.mark.parametrize("slots", [[-1, 0, 0], [0, 0, 10**9], [0]])
def test_a_forged_plan_cannot_write_out_of_bounds(slots):
    a = T.from_csr(**GOOD)
    forged = dataclasses.replace(a.add_prepare(a), right_entries=np.array(slots))
    with pytest.raises(sc.FormatError, match="add_prepare"):
        a.add_scaled(a, plan=forged)
    with pytest.raises(sc.FormatError, match="csr_add_prepare"):
        a.backend.csr_add(forged, a.values, a.values, 1, 1)


def test_nobody_else_can_write_an_index_array():
    indptr, indices = np.int32([0, 2, 3]), np.int32([0, 2, 1])
    a = T.from_csr(indptr, indices, None, (2, 3))
    indices[:] = indptr[:] = 10**9
    assert a.to_dense().tolist() == [[1, 0, 1], [0, 1, 0]]
    permutation = a.backend.csr_transpose_with_permutation(a.handle)[1]
    for array in (a.indptr, a.indices, a.to_data().indices, a.add_prepare(a).left_entries, permutation):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)


def test_unpickled_data_is_validated_again():
    stored = pickle.dumps(sc.CsrData([0, 1], [77], [1.0], (1, 99)))
    with pytest.raises(sc.FormatError, match="is 120"):
        pickle.loads(stored.replace(np.int32(77).tobytes(), np.int32(120).tobytes()))


def test_values_reshaped_behind_our_back_are_noticed():
    values = np.ones(6000)
    a = random_tensor(0, (90, 90), 6000).with_values(values)
    values.resize((2, 3000), refcheck=False)
    with pytest.raises(sc.ShapeError, match="6000 entries"):
        a.transpose()


def test_an_integer_that_numpy_would_round_inside_a_list_is_refused():
    with pytest.raises(sc.DTypeError, match="would be rounded"):
        T.from_dense([[2**63 + 1, -1]])
