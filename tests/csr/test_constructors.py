"""`eye`, `diags`, `kron`, `bmat`, `random` and `Assembler`, with SciPy's arguments."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import sparsecore as sc

every_backend = pytest.mark.parametrize("backend", ["numpy", "scipy", "reference", "torch", "example"])


def assert_like(A, expected):
    assert A.is_canonical
    np.testing.assert_array_equal(A.backend.to_host(A.toarray()), expected.toarray())


@every_backend
@pytest.mark.parametrize("arguments", [(3,), (0,), (2, 5), (5, 2, -3), (3, None, 1), (3, 4, 4), (3, 4, -3)])
def test_eye(arguments, backend):
    assert_like(sc.eye(*arguments, backend=backend), sp.eye(*arguments))


def test_eye_keeps_its_released_keywords():
    assert sc.eye(n=2, dtype="float32", backend="scipy").values.dtype == np.float32


@every_backend
@pytest.mark.parametrize(
    "arguments",
    [
        ([1.0, 0.0, 3.0],),
        ([1.0, 2.0], -2),
        ([[1.0, 2.0, 3.0], [4.0, 5.0], [6.0]], [0, -1, 2]),
        ([-1.0, 2.0, -1.0], [-1, 0, 1], (4, 6)),
        ([[1.0], [2.0, 3.0, 4.0, 5.0]], (1, 0), (3, 3)),
        (np.arange(8.0).reshape(2, 4), np.array([0, -1]), (5, 4)),
        ([1j, 2.0], [0, 3], (3, 3)),
    ],
)
def test_diags(arguments, backend):
    assert_like(sc.diags(*arguments, backend=backend), sp.diags(*arguments))


@every_backend
def test_random_draws_what_scipy_draws(backend):
    A = sc.random(30, 20, 0.1, rng=5, dtype="float64", backend=backend)
    assert A.nnz == 60
    assert_like(A, sp.random(30, 20, 0.1, rng=np.random.default_rng(5)))


def test_random_takes_scipys_other_arguments():
    assert sc.random(4, 4, 0.5, "csr", data_rvs=np.ones).values.tolist() == [1] * 8
    assert sc.random(9, 9, 0.3, random_state=1) == sc.random(9, 9, 0.3, rng=1) != sc.random(9, 9, 0.3, rng=2)
    assert sc.random(9, 9, 0.3, dtype="complex64", rng=0).values.imag.all()
    assert sc.random(10**5, 10**9, 1e-12, rng=0).nnz == 100


def test_kron_and_bmat_take_dense_and_scipy_operands_and_follow_the_first_tensor():
    D, S = np.array([[1.0, 0.0], [2.0, 3.0]]), sp.coo_array([[0.0, 5.0], [6.0, 0.0]])
    A = sc.CsrTensor.from_dense(torch.tensor(D))
    assert_like(sc.kron(S, A), sp.kron(S, D))
    assert_like(sc.bmat([[D, A], [S, None]]), sp.bmat([[D, D], [S, None]]))
    assert sc.kron(S, A).backend.name == "torch"
    assert sc.kron(D, S, dtype="float32").dtype == np.float32


def test_the_poisson_matrix_as_textbooks_build_it():
    def poisson(lib):
        line = lib.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(5, 5))
        return lib.kron(lib.eye(5), line, format="csr") + lib.kron(line, lib.eye(5), format="csr")

    assert_like(poisson(sc), poisson(sp))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sc.eye(2, k=0.5), sc.DTypeError, "k must be an integer"),
        (lambda: sc.eye(2, format="csc"), sc.OptionError, "format"),
        (lambda: sc.diags([[1, 2], [3, 4]], [0, 0]), sc.FormatError, "once"),
        (lambda: sc.diags([[1, 2]], [0, 1]), sc.ShapeError, "a diagonal for each offset"),
        (lambda: sc.diags([[1, 2]], [0], (3, 3)), sc.ShapeError, "has 3 cells; got 2"),
        (lambda: sc.diags([1], [7], (3, 3)), sc.ShapeError, "outside"),
        (lambda: sc.diags([1, 1], [0, 1], (10**12, 10**12)), sc.SizeError, "diags"),
        (lambda: sc.kron(sc.eye(10**6), sc.eye(10**6)), sc.SizeError, "kron"),
        (lambda: sc.bmat([sc.eye(2), sc.eye(2)]), sc.DTypeError, "list of lists"),
        (lambda: sc.bmat([[sc.eye(2), sc.eye(3)]]), sc.ShapeError, r"block \[0, 1\] is 3x3"),
        (lambda: sc.bmat([[None]]), sc.ShapeError, "at least one block"),
        (lambda: sc.random(3, 3, 1.5), sc.OptionError, "density"),
        (lambda: sc.random(10**7, 10**7, 0.5), sc.SizeError, "random"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@every_backend
@pytest.mark.parametrize("operation", ["none", "transpose"])
@pytest.mark.parametrize("sum_duplicates", [True, False])
def test_slots_lead_each_coordinate_to_its_entry(sum_duplicates, operation, backend):
    rng = np.random.default_rng(0)
    rows, columns, values = rng.integers(0, 4, 30), rng.integers(0, 5, 30), rng.integers(1, 9, 30).astype(float)
    original = sc.Assembler(rows, columns, (4, 5), sum_duplicates, backend=backend, operation=operation)
    for assembler in (original, pickle.loads(pickle.dumps(original))):
        A = assembler.assemble(values)
        slots = A.backend.to_host(assembler.slots)
        at_rows, at_columns, stored = map(A.backend.to_host, A.to_coo())
        given = (rows, columns) if operation == "none" else (columns, rows)
        np.testing.assert_array_equal([at_rows[slots], at_columns[slots]], given)
        np.testing.assert_array_equal(stored, np.bincount(slots, values))
        assert A.nnz == (len({*zip(rows, columns, strict=True)}) if sum_duplicates else 30)
