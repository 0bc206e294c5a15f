"""Masks, against SciPy's boolean matrices and NumPy's boolean arrays."""

import copy
import io
import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import torch
from support import random_tensor, summed

import sparsecore as sc
from sparsecore.nn import CsrParameter

T = sc.CsrTensor
BACKENDS = ["numpy", "reference", "torch", "example"]


def operands(backend):
    """M and N are unsorted, with duplicates that are both True, and with stored False."""
    ops = sc.get_backend(backend)
    rng = np.random.default_rng(0)
    dense = {"x": rng.integers(0, 4, 6).astype("f4"), "X": rng.integers(0, 4, (6, 6)).astype("f4")}
    dense |= {"f": dense["x"] > 1, "F": dense["X"] > 1}
    ours = {name: ops.from_host(array, None) for name, array in dense.items()}
    for seed, name in enumerate("MN"):
        numbers = random_tensor(seed, (6, 6), 30)
        marks = numbers.values > -2
        ours[name] = T.from_csr(numbers.indptr, numbers.indices, marks, (6, 6), backend=ops)
        dense[name] = summed(numbers.with_values(1.0 * marks)) > 0
    for seed, name in enumerate("AB", 2):
        ours[name], dense[name] = (
            random_tensor(seed, (6, 6), 20, "f4", ops),
            summed(random_tensor(seed, (6, 6), 20, "f4")),
        )
    return ours | {"np": np, "sc": sc}, dense | {"np": np}


SAME = """M | N; M + N; M & N; M * N; M ^ N; M @ N; M > N; M < N; M.T; abs(M); M.real; M.conj(); M.copy(); M & F; M * F
M * True; M @ f; M @ F; M.sum(0); M.sum(1); M.sum(); M.trace(); M.any(0); M.all(1); M.any(); M.all(); A.any(1)
A.all(0); M.max(0); M.min(1); M.argmax(1); M.diagonal(1); M[1, 2]; M[1:4]; M[[0, 1], [2, 3]]; M[N]; A[M]; A[A > 1]
A[(A > 0) & (A > 1)]; A * M; M * A; M + A; A - M; M - A; M @ A; A @ M; M @ x; M @ X; M * x; M / (x + 1); A > B
A < B; A > M; A > 0; A != 0; M == True; A.astype(bool); M.astype(bool); M.astype("float32"); A == X; A != X; A <= X
M == F; np.logical_or(M, A); np.logical_xor(A, B); np.bitwise_and(M, N); np.maximum(M, N)
np.minimum(M, N); np.maximum(M, A); np.isnan(A); np.abs(M); np.sum(M, axis=0); np.any(M); np.all(M, axis=1)"""
LINES = {line.strip(): line.strip() for line in SAME.replace("\n", ";").split(";")} | {
    "M.toarray()": "M",
    "M.to_dense(order='F')": "M",
    "M.coalesce()": "M",
    "M.without_zeros()": "M",
    "M.__rmatmul__(f)": "f @ M",
    "M.__rmatmul__(x)": "x @ M",
    "M.mH": "M.T",
    "sum([M, N])": "M | N",
    "M.tril(-1)": "np.tril(M, -1)",
    "M.with_diagonal(0)": "M & ~np.eye(6, dtype=bool)",
    "M.with_diagonal(f)": "np.where(np.eye(6), f, M)",
    "M.with_diagonal(x)": "np.where(np.eye(6), x, M)",
    "M.count_nonzero(0)": "M.sum(0)",
    "M.transpose_matmul(f)": "M.T @ f",
    "M.rmatvec(x)": "M.T @ x",
    "M.mul_dense(X)": "M * X",
    "(M @ N).sampled_sparse_matmul(M, N)": "M @ N",
    "A[(A[:, 0] > 0).toarray()[:, 0]]": "A[A[:, 0] > 0]",
    "sc.vstack([M, N])": "np.vstack([M, N])",
    "sc.hstack([M, A])": "np.hstack([M, A])",
    "sc.hstack([A, B], 'csr', bool)": "np.hstack([A, B]) != 0",
    "sc.bmat([[M, F], [N, M]])": "np.block([[M, F], [N, M]])",
    "sc.bmat([[F, A]])": "np.block([[F, A]])",
    "sc.kron(M, N)": "np.kron(M, N)",
    "sc.kron(M, A)": "np.kron(M, A)",
    "sc.kron(A, B, dtype=bool)": "np.kron(A, B) != 0",
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("line", LINES)
def test_a_line_means_what_it_means_on_boolean_arrays(backend, line):
    ours, dense = operands(backend)
    found, expected = eval(line, ours), np.asarray(eval(LINES[line], dense))
    found = found.toarray() if isinstance(found, T) else found
    found = np.asarray(found) if backend in ("numpy", "reference") else ours["M"].backend.to_host(found)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "line", ["2 * M", "M / 2", "M ** 2", "M.mean(0)", "M.var(1)", "M.astype(float)", "M @ np.arange(6)"]
)
def test_with_numbers_a_mask_is_a_matrix_of_ones(line):
    ours, dense = operands("numpy")
    found, expected = eval(line, ours), eval(line, dense | {"M": 1.0 * dense["M"]})
    np.testing.assert_allclose(found.toarray() if isinstance(found, T) else found, expected, strict=True)


def test_a_mask_serves_wherever_a_matrix_of_ones_did():
    M = T.from_dense(torch.tensor([[True, True], [False, True]]))
    assert M.softmax().values.tolist() == [0.5, 0.5, 1]
    assert M.matmul(torch.tensor([2.0, 4.0]), reduce="mean").tolist() == [3, 4]
    assert sc.linalg.solve(M, torch.tensor([3.0, 1.0])).tolist() == [2, 1]
    assert CsrParameter(M).values.tolist() == [1, 1, 1]
    assert M.add_scaled(M, 1, 2).values.tolist() == [3, 3, 3]
    assert (M @ torch.ones(2, dtype=torch.bfloat16)).dtype == torch.bfloat16
    assert (M @ sc.StructuredTensor.from_diagonal(torch.tensor([2.0, 3.0]))).values.tolist() == [2, 3, 3]


def test_a_mask_selects_gradients_and_hides_what_is_not_finite():
    values = torch.tensor([np.nan, 2.0, 3.0], requires_grad=True)
    A = sc.diag(values)
    M = A.with_values(torch.tensor([False, True, True]))
    assert (A * M).values.tolist() == (M * A).values.tolist() == [0, 2, 3]
    ((A * M).sum() + 10 * A[A > 2].sum()).backward()
    assert values.grad.tolist() == [0, 1, 11]


def test_a_batch_of_masks_stores_false():
    A = sc.diag(np.array([[1.0, 0, 0], [0, 2, 0]]))
    assert (A > 0).values.tolist() == [[True, False], [False, True]]
    assert (A.with_values(A.values[::-1]) < A).sum((1, 2)).tolist() == [1, 1]
    assert ((A > 0) | (A > 1)).any(0).diagonal().tolist() == [True, True, False]


def test_equal_infinities_are_not_greater():
    A = sc.diag([np.inf, 1.0, np.nan])
    assert (sc.diag([np.inf, -np.inf, 0]) < A).diagonal().tolist() == [False, True, False]


MARKS = np.array([[True, False], [True, True]])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "build",
    [
        lambda **on: T.from_dense(MARKS, **on),
        lambda **on: T.from_dense(MARKS.T.tolist(), operation="conjugate_transpose", **on),
        lambda **on: T.from_dense(-0.5j * MARKS, dtype=bool, **on),
        lambda **on: T.from_coo([0, 1, 1, 1], [0, 0, 1, 1], [True] * 4, (2, 2), **on),
        lambda **on: T.from_coo([0, 1, 1, 1], [0, 0, 1, 1], [5, 5, 1, -1], (2, 2), dtype="bool", **on),
        lambda **on: T.from_csr([0, 1, 3], [0, 0, 1], None, (2, 2), dtype=np.bool_, **on),
        lambda **on: T.from_csc([0, 2, 3], [0, 1, 1], [True] * 3, (2, 2), **on),
        lambda **on: T.from_bsr([0, 1], [0], MARKS[None], (2, 2), **on),
        lambda **on: T.from_ell([[0, -1], [0, 1]], MARKS, (2, 2), **on),
        lambda **on: T.from_scipy(sp.csr_array(MARKS), **on),
        lambda **on: T.from_data(T.from_dense(MARKS).to_data(1), **on),
        lambda **on: sc.Assembler([0, 1, 1, 1], [0, 0, 1, 1], (2, 2), **on).assemble([True] * 4),
        lambda **on: copy.copy(sc.Assembler([0, 1, 1], [0, 0, 1], (2, 2), dtype=bool, **on)).assemble([2.0] * 3),
        lambda **on: sc.diags([[True, True], [True]], [0, -1], **on),
        lambda **on: sc.eye(2, dtype=bool, **on) | sc.eye(2, k=-1, dtype=bool, **on),
        lambda **on: sc.random(2, 2, 1, dtype=bool, **on).tril(),
        lambda **on: T.from_dense(MARKS, backend="torch").to_backend(on["backend"]),
        lambda **on: pickle.loads(pickle.dumps(T.from_dense(MARKS, **on))),
        lambda **on: copy.deepcopy(T.from_dense(MARKS, **on)),
    ],
)
def test_boolean_input_gives_a_mask(backend, build):
    M = build(backend=backend)
    assert M.dtype == M.backend.xp.bool
    assert ", bool, " in repr(M)
    np.testing.assert_array_equal(M.to_scipy().toarray(), MARKS, strict=True)


def test_an_assembler_follows_each_calls_values():
    assembler = sc.Assembler([0, 0], [0, 0], (1, 1))
    assert [assembler.assemble(values).values.tolist() for values in ([True, True], [1, 1])] == [[True], [2]]


@pytest.mark.parametrize("format", ["npz", "mtx", "mtx.gz"])
def test_a_file_keeps_the_dtype_and_scipy_reads_it(format, tmp_path):
    ours, dense = operands("numpy")
    sc.save(path := tmp_path / f"mask.{format}", ours["M"])
    np.testing.assert_array_equal(sc.load(path).toarray(), dense["M"], strict=True)
    np.testing.assert_array_equal(sc.load(path, dtype="float32").toarray(), dense["M"].astype("f4"), strict=True)
    theirs = sp.load_npz(path) if format == "npz" else scipy.io.mmread(path, spmatrix=False)
    np.testing.assert_array_equal(theirs.toarray(), dense["M"])


def test_numbers_that_were_written_into_a_masks_file_stay_numbers():
    sc.save(file := io.BytesIO(), sc.eye(2, dtype=bool), format="mtx")
    text = file.getvalue().replace(b"\n", b"\r\n")
    assert sc.load(io.BytesIO(text), format="mtx").dtype == bool
    assert sc.load(io.BytesIO(text.replace(b"2 2 1", b"2 2 7")), format="mtx").values.tolist() == [1, 7]


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("M - N", sc.DTypeError, r"M \^ N"),
        ("-M", sc.DTypeError, "astype"),
        ("np.negative(M)", sc.DTypeError, "astype"),
        ("~M", sc.UnsupportedError, "dense"),
        ("np.invert(M)", sc.UnsupportedError, "dense"),
        ("np.logical_not(M)", sc.UnsupportedError, "dense"),
        ("A >= B", sc.UnsupportedError, "Use A < B"),
        ("A & M", sc.DTypeError, "A != 0"),
        ("M & A", sc.DTypeError, "A != 0"),
        ("M | A", sc.DTypeError, "A != 0"),
        ("M | F", sc.DTypeError, "must be a CsrTensor"),
        ("A[B]", sc.SparseIndexError, "must be a mask"),
        ("A[A[:, 0] > 0]", sc.SparseIndexError, r"toarray\(\).ravel"),
        ("A[:, A[0] > 0]", sc.SparseIndexError, r"toarray\(\).ravel"),
        ("A.sum(dtype=bool)", sc.DTypeError, "computes in"),
        ("sc.StructuredTensor.from_diagonal(x, dtype=bool)", sc.DTypeError, "only a CsrTensor"),
    ],
)
def test_a_refusal_says_what_to_do(line, error, message):
    with pytest.raises(error, match=message):
        eval(line, operands("numpy")[0])


def test_the_usual_formula_counts_the_triangles_of_a_directed_graph(data):
    A = sc.load(data / "matrices/wiki-Vote.mtx.gz")
    S = ((A > 0) + (A > 0).T).astype(float)
    assert (S @ S).multiply(S).sum() / 6 == 608_389


def full(size, backend="numpy"):
    return sc.CsrTensor.from_dense(np.ones((size, size), bool), backend=backend)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_cell_that_a_mask_has_lost_is_no_edge(backend):
    every, ops = full(3, backend), sc.get_backend(backend)
    q, v, lower = (ops.from_host(array, None) for array in (np.zeros((3, 2)), np.array([1.0, 10, 100]), np.tri(3) > 0))
    for causal in (every & lower, every * lower, every ^ every.triu(1)):
        assert causal.nnz == 6
        np.testing.assert_allclose(causal.sampled_matmul(q, q.T).softmax() @ v, [1, 5.5, 37])
    assert every.with_diagonal(False).softmax().toarray()[0].tolist() == [0, 0.5, 0.5]
    stored_false = every.with_values(ops.from_host(np.arange(9) % 3 > 0, None))
    assert stored_false.softmax().toarray()[0].tolist() == [0, 0.5, 0.5]


def test_the_duplicates_of_a_mask_are_one_cell_and_no_stored_zero():
    m = sc.CsrTensor.from_csr([0, 3], [0, 0, 1], [True] * 3, (1, 2))
    assert m.astype(float).values.tolist() == [1, 1]
    assert (m @ np.array([np.inf, 1])).tolist() == [np.inf]
    assert m.matmul(np.array([[1.0], [4]]), reduce="mean").tolist() == [[2.5]]
    assert m.softmax().values.tolist() == [0.5, 0.5]
    assert (m.reduce("sum", 1).tolist(), (m * np.array([-2.0, -3])).reduce("max", 1).tolist()) == ([2], [-2])
    m *= np.array([2.0, 3])
    assert m.toarray().tolist() == [[2, 3]]


def test_numpys_equality_functions_compare_cells_or_raise():
    a = sc.CsrTensor.from_dense([[1.0, 0], [2, 3]])
    assert np.not_equal(a, a.triu()).toarray().tolist() == [[False, False], [True, False]]
    with pytest.raises(sc.UnsupportedError, match="dense"):
        np.equal(a, a)


def test_spmm_takes_the_coordinates_of_a_mask():
    assert sc.spmm(*full(2).to_coo(), (2, 2), np.ones((2, 1))).tolist() == [[2], [2]]
