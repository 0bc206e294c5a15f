"""`logdet` and `selected_inverse`, against LAPACK and closed forms."""

import numpy as np
import pytest
import scipy.sparse
from support import DTYPES
from systems import dense_matrix, poisson, untidy

import sparsecore as sc
from sparsecore.linalg import CG, LU, _superlu, factorize, logdet

from_scipy, from_dense = sc.CsrTensor.from_scipy, sc.CsrTensor.from_dense


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [1, 6, 70])
@pytest.mark.parametrize("backend", ["numpy", "reference", "torch", "example"])
def test_they_equal_the_dense_ones(backend, size, dtype):
    dense, to_host = dense_matrix("definite", size, dtype), sc.get_backend(backend).to_host
    A, tolerance = untidy(dense, backend=backend), 100 * np.finfo(dtype).eps
    found, inverse = to_host(logdet(A)), factorize(A).selected_inverse()
    assert (found.shape, found.dtype, inverse.dtype) == ((), dense.real.dtype, A.dtype)
    np.testing.assert_allclose(found, np.linalg.slogdet(dense.astype(complex))[1], rtol=tolerance, atol=tolerance)
    assert inverse.handle is A.handle
    np.testing.assert_allclose(to_host(inverse.toarray()), np.linalg.inv(dense) * (dense != 0), atol=tolerance / size)


@pytest.mark.parametrize(("side", "axes"), [(900, 1), (31, 2), (10, 3)])
@pytest.mark.parametrize("spread", [0, 40])
def test_meshes_in_any_units(side, axes, spread):
    matrix, line = poisson(side, axes), 4 * np.sin(np.arange(1, side + 1) * np.pi / (2 * side + 2)) ** 2
    units = 10.0 ** np.random.default_rng(0).uniform(-spread, spread, side**axes)
    factors = factorize(from_scipy(matrix) * units * units[:, None], LU(symmetric=True))
    expected = np.log(sum(np.ix_(*[line] * axes))).sum() + 2 * np.log(units).sum()
    np.testing.assert_allclose(factors.logdet(), expected, rtol=1e-10)
    inverse = (factors.selected_inverse() * units * units[:, None]).values
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix.toarray())[matrix.nonzero()], rtol=1e-9)


def test_stored_zeros_and_fill_that_cancels_get_their_elements_too():
    rng = np.random.default_rng(0)
    for _ in range(30):
        lower = np.eye(12) + np.tril(rng.integers(-1, 2, (12, 12)) * (rng.random((12, 12)) < 0.25), -1)
        dense = lower @ lower.T
        rows, columns = np.nonzero((dense != 0) | (rng.random((12, 12)) < 0.1))
        inverse = factorize(sc.CsrTensor.from_coo(rows, columns, dense[rows, columns], (12, 12))).selected_inverse()
        np.testing.assert_allclose(inverse.values, np.linalg.inv(dense)[rows, columns], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("solver", "count"), [(LU(symmetric=True), 1), (LU(), 2), (CG(), 1)])
def test_the_symmetric_factors_are_made_once(monkeypatch, solver, count):
    made, original = [], _superlu.SuperLU.__init__
    monkeypatch.setattr(_superlu.SuperLU, "__init__", lambda *args: made.append(original(*args)))
    factors, dense = factorize(from_scipy(poisson(5)), solver), poisson(5).toarray()
    np.testing.assert_allclose(factors.logdet(), np.linalg.slogdet(dense)[1])
    np.testing.assert_allclose(factors.selected_inverse().diagonal(), np.linalg.inv(dense).diagonal())
    np.testing.assert_allclose(dense @ factors.solve(np.ones(25)), 1)
    assert len(made) == count


def test_batches_and_empty_matrices():
    A = sc.diag(np.array([[[1.0, 2.0]], [[3.0, 4.0]]]))
    np.testing.assert_allclose(logdet(A), np.log([[2], [12]]))
    np.testing.assert_allclose(factorize(A).selected_inverse().values, 1 / A.values)
    assert logdet(sc.eye(0)) == 0
    assert logdet(sc.diag(np.ones((0, 2)))).shape == (0,)
    assert factorize(sc.eye(0)).selected_inverse().shape == (0, 0)


def _laplacian(dtype):
    weights = scipy.sparse.triu(poisson(9), 1)
    weights.data = np.random.default_rng(0).uniform(1, 2, weights.nnz)
    return from_scipy(scipy.sparse.csgraph.laplacian(weights + weights.T).astype(dtype))


@pytest.mark.parametrize(
    ("A", "message"),
    [
        (from_dense([[2.0, 1.0], [0.0, 2.0]]), r"A is not symmetric: at \[0, 1\]"),
        (from_dense([[1.0, 2.0], [2.0, 1.0]]), "not positive definite, as it has a negative eigenvalue"),
        (from_dense([[0.0, 1.0], [1.0, 0.0]]), r"not positive definite, as A\[0, 0\] is 0"),
        (-sc.eye(2), r"not positive definite, as A\[0, 0\] is -1"),
        (from_dense([[1.0, 1, 1], [1, 1, -1], [1, -1, 1]]), "not positive definite"),
        (from_scipy(poisson(9)) - 0.2 * sc.eye(81), "not positive definite"),
        (from_dense([[1.0, 1.0], [1.0, 1.0]]), "singular"),
        (_laplacian("float64"), "singular"),
        (_laplacian("float32"), "singular"),
        (sc.diag([1.0, np.inf]), "logdet: A holds NaN or infinity"),
        (sc.diag(np.array([[1.0], [-1.0]])), r"This is matrix \[1\] of the batch"),
    ],
)
def test_a_matrix_that_is_not_positive_definite_is_refused(A, message):
    with pytest.raises(sc.SolveError, match=message):
        logdet(A)


def test_factors_that_solve_has_made_are_checked_too():
    factors = factorize(from_dense([[1.0, 2.0], [2.0, 1.0]]), LU(symmetric=True))
    with pytest.raises(sc.SolveError, match="selected_inverse: A is not positive definite"):
        factors.selected_inverse()
    with pytest.raises(sc.ShapeError, match="must be square"):
        logdet(sc.eye(2, 3))
