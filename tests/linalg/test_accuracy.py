"""A solve is accurate or refused, whatever the units, and is refused only when it must be."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg
import torch
from systems import dense_matrix, draw, poisson

import sparsecore as sc
from sparsecore.linalg import CG, LU, BiCGStab, Triangular, factorize, solve

P, EDGE = poisson(30), np.arange(900) < 30
LOADS = np.random.default_rng(0).random(900)


class Lapack:
    """A user's solver, which scales nothing and checks nothing."""

    def factorize(self, A):
        dense = A.to_scipy().toarray()
        return lambda b, transpose: np.linalg.solve(dense.T if transpose else dense, np.asarray(b))


class Roughly(Lapack):
    rtol = 1e-4


def refined(matrix, b):
    """Solve in extended precision, by refining SciPy's solution for scaled rows."""
    matrix = sp.csr_array(matrix).astype(np.result_type(matrix.dtype, b.dtype, float))
    rows = sp.diags_array(1 / abs(matrix).max(axis=1).toarray().ravel())
    factors, wide = scipy.sparse.linalg.splu((rows @ matrix).tocsc()), np.result_type(matrix.dtype, np.longdouble)
    x = np.zeros(b.shape, wide)
    for _ in range(4):
        x += factors.solve(rows @ (b - matrix.astype(wide) @ x).astype(matrix.dtype))
    return x


def error(x, exact):
    return (abs(np.asarray(x) - exact).max(axis=0) / abs(exact).max(axis=0)).max()


def with_identity_rows(scale):
    return sp.diags_array(scale * ~EDGE) @ P + sp.diags_array(1.0 * EDGE)


def with_penalty(penalty):
    return P + sp.diags_array(penalty * EDGE), penalty * EDGE


def with_tie(penalty):
    matrix, b = with_penalty(penalty)
    tie = sp.coo_array(([1.0, -1, -1, 1], ([400, 400, 700, 700], [400, 700, 400, 700])), P.shape)
    return matrix + penalty * tie, b + 0.01


UNEVEN = sp.diags_array(np.where(np.arange(900) % 2, 1e16, 1))
STEEL = with_identity_rows(2e11), np.where(EDGE, 1e-3, 1e6)
# The matrix and b, the dtype, the solver, and the largest error.
SYSTEMS = {
    "steel": (*STEEL, "f8", LU(), 1e-13),
    "steel, by BiCGStab": (*STEEL, "f8", BiCGStab(), 1e-6),
    "a heavy row": (sp.csr_array([[2, 2e20], [1, 1]]), np.array([2e20, 2]), "f8", LU(), 1e-15),
    "a heavy row, by a user's solver": (sp.csr_array([[2, 2e20], [1, 1]]), np.array([2e20, 2]), "f8", Lapack(), 1e-15),
    "a penalty, by CG": (*with_penalty(1e8), "f8", CG(), 1e-6),
    "a penalty, by plain CG": (*with_penalty(1e8), "f8", CG(preconditioner=None), 1e-6),
    "a penalty, by BiCGStab": (*with_penalty(1e8), "f8", BiCGStab(), 1e-5),
    "a penalty in float32, by CG": (*with_penalty(1e5), "f4", CG(), 1e-3),
    "a penalty in float32, by BiCGStab": (*with_penalty(1e5), "f4", BiCGStab(), 3e-3),
    "a huge penalty": (*with_penalty(1e24), "f4", CG(), 1e-3),
    "a penalty and a tie": (*with_tie(1e8), "f8", CG(), 1e-6),
    "a stiff tie, by BiCGStab": (*with_tie(1e12), "f8", BiCGStab(), 1e-4),
    "a tie in float32, by BiCGStab": (*with_tie(1e4), "f4", BiCGStab(), 3e-3),
    "tiny rows": (with_identity_rows(1e-12), 1.0 * EDGE, "f8", BiCGStab(), 1e-5),
    "a long line": (poisson(100_000, 1), np.ones(100_000), "f8", LU(), 1e-8),
    "a line in float32": (poisson(3000, 1), np.ones(3000), "f4", LU(), 1e-3),
    "a beam": (poisson(200, 1) @ poisson(200, 1), np.ones(200), "f8", LU(), 1e-7),
    "uneven rows": (UNEVEN @ P, LOADS, "f8", LU(), 1e-13),
    "uneven rows, by BiCGStab": (UNEVEN @ P, UNEVEN @ LOADS, "f8", BiCGStab(), 1e-6),
    "uneven columns": (P @ UNEVEN, LOADS, "f8", LU(), 1e-13),
    "an uneven triangle": (sp.tril(UNEVEN @ P), LOADS, "f8", Triangular(), 1e-14),
}


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("sibling", ["itself", "torch", "complex", "batch", "columns", "transposed"])
def test_a_badly_scaled_system_is_solved(name, sibling):
    matrix, b, dtype, solver, bound = SYSTEMS[name]
    if sibling == "complex":
        # Quarter turns, which round nothing.
        phases = sp.diags_array(1j ** np.arange(len(b)).astype(object), dtype=complex)
        matrix, b, dtype = phases @ matrix @ phases.conj(), phases @ b, np.result_type(dtype, 1j)
    if sibling == "columns":
        b = b[:, None] * [1, 1e-12, 1e8]
    matrix, b = matrix.astype(dtype), b.astype(dtype)
    A, exact = sc.CsrTensor.from_scipy(matrix), refined(matrix, b)
    if sibling == "batch":
        x = solve(A.with_values(np.stack([A.values, A.values / 2**40])), b, solver).T / [1, 2**40]
        exact = exact[:, None]
    elif sibling == "torch":
        x = solve(A.to_backend("torch"), torch.from_numpy(b), solver)
    elif sibling == "transposed":
        solver = Triangular(lower=False) if isinstance(solver, Triangular) else solver
        x = factorize(A.T, solver).solve(b, transpose=True)
    else:
        x = solve(A, b, solver)
    assert error(x, exact) <= bound


@pytest.mark.parametrize(("solver", "bound"), [(LU(), 1e-12), (BiCGStab(), 1e-5)])
def test_the_gradient_of_a_badly_scaled_system_is_accurate(solver, bound):
    (matrix, b), A = STEEL, sc.CsrTensor.from_scipy(STEEL[0], backend="torch")
    rhs = torch.tensor(b, requires_grad=True)
    A.values.requires_grad_()
    solve(A, rhs, solver).sum().backward()
    adjoint, (rows, columns, _) = refined(matrix.T, np.ones(900)), A.to_coo()
    np.testing.assert_allclose(rhs.grad, adjoint, rtol=bound)
    np.testing.assert_allclose(A.values.grad, -adjoint[rows.numpy()] * refined(matrix, b)[columns.numpy()], rtol=bound)


@pytest.mark.parametrize(("solver", "bound"), [(LU(), 1e-6), (Lapack(), 3e-3)])
def test_a_stiffness_matrix_in_float32(data, solver, bound):
    A = sc.load(data / "matrices/bcsstk13.mtx.gz").astype("float32")
    b = A @ np.random.default_rng(0).standard_normal(A.shape[0], np.float32)
    assert error(solve(A, b, solver), refined(A.to_scipy(), b)) <= bound


@pytest.mark.parametrize("solver", [CG(), BiCGStab()])
@pytest.mark.parametrize(
    ("dtype", "penalty"), [("float32", 1e6), ("float32", 1e7), ("float64", 3e15), ("float64", 1e16)]
)
def test_a_tie_whose_rounding_hides_its_forces_is_refused(solver, dtype, penalty):
    matrix, b = with_tie(penalty)
    with pytest.raises(sc.SolveError):
        solve(sc.CsrTensor.from_scipy(matrix, dtype=dtype), b.astype(dtype), solver)


def with_rough_solution(matrix, dtype):
    """The smooth part of such a solution hardly shows in b, nor its error in the residual."""
    matrix = matrix.astype(dtype)
    return matrix, matrix @ np.random.default_rng(0).standard_normal(matrix.shape[0]).astype(dtype)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
@pytest.mark.parametrize("matrix", [poisson(1000, 1), poisson(60) @ poisson(60)], ids=["line", "plate"])
def test_an_iteration_goes_on_while_its_solution_changes(matrix, backend):
    matrix, b = with_rough_solution(matrix, "float32")
    columns = np.stack([b, 0 * b], axis=1)
    columns = torch.from_numpy(columns) if backend == "torch" else columns
    x = solve(sc.CsrTensor.from_scipy(matrix, backend=backend), columns, CG())
    assert error(x[:, 0], refined(matrix, b)) <= 1e-2
    assert not x[:, 1].any()


@pytest.mark.parametrize("method", [CG, BiCGStab])
@pytest.mark.parametrize(("dtype", "size", "rtol"), [("float32", 200, 1e-5), ("float64", 1000, 1e-8)])
def test_a_small_residual_vouches_for_a_beam_only_if_the_user_says_so(method, dtype, size, rtol):
    matrix, b = with_rough_solution(poisson(size, 1) @ poisson(size, 1), dtype)
    A = sc.CsrTensor.from_scipy(matrix)
    with pytest.raises(sc.SolveError, match="has not settled" if method is CG else None):
        solve(A, b, method())
    assert np.linalg.norm(matrix @ solve(A, b, method(rtol=rtol)) - b) <= rtol * np.linalg.norm(b)


@pytest.mark.parametrize("seed", range(4))
def test_going_on_with_a_singular_matrix_loses_no_solution(seed):
    path = (poisson(1000, 1) - sp.diags_array(poisson(1000, 1).sum(axis=1))).astype("float32")
    exact = np.random.default_rng(seed).standard_normal(1000).astype("float32")
    x = solve(sc.CsrTensor.from_scipy(path), path @ exact, CG())
    assert error(x - x.mean(), exact - exact.mean()) <= 1e-2


@pytest.mark.parametrize("scale", [1e14, 1e20, 1e-30])
@pytest.mark.parametrize("rows", [np.ones(900), np.where(np.arange(900) < 300, 1e18, 1)], ids=["columns", "both"])
def test_half_of_the_unknowns_may_be_in_other_units(scale, rows):
    columns, exact = np.where(np.arange(900) < 450, scale, 1), refined(P, LOADS)
    factors = factorize(sc.CsrTensor.from_scipy(sp.diags_array(rows) @ P @ sp.diags_array(columns)))
    assert error(columns * factors.solve(rows * LOADS), exact) <= 1e-13
    assert error(rows * factors.solve(columns * LOADS, transpose=True), exact) <= 1e-13


@pytest.mark.parametrize("solver", [LU(), CG(), BiCGStab()])
def test_a_stiff_inclusion_is_solved_until_rounding_sets_it_adrift(solver):
    steps, inside = sp.diags_array([-1.0, 1], offsets=[-1, 0], shape=(31, 30)), abs(np.arange(30) - 15) < 6
    slopes = sp.vstack([sp.kron(sp.eye_array(30), steps), sp.kron(steps, sp.eye_array(30))])
    is_stiff, b = abs(slopes) @ np.outer(inside, inside).ravel() == 2, np.ones(900, np.float32)
    mild, stiff = (slopes.T @ sp.diags_array(np.where(is_stiff, contrast, 1)) @ slopes for contrast in (1e3, 1e6))
    assert error(solve(sc.CsrTensor.from_scipy(mild, dtype="float32"), b, solver), refined(mild, b)) <= 1e-3
    with pytest.raises(sc.SolveError, match="float64"):
        solve(sc.CsrTensor.from_scipy(stiff, dtype="float32"), b, solver)


def test_a_constraint_that_an_unknown_be_zero_is_met():
    picks = sp.eye_array(900, format="csr")[::37]
    matrix, b = sp.block_array([[P, picks.T], [picks, None]]), np.pad(LOADS, (0, picks.shape[0]))
    assert error(solve(sc.CsrTensor.from_scipy(matrix), b), refined(matrix, b)) <= 1e-13


ANY_MATRIX = [LU(), LU(symmetric=True), BiCGStab(), Lapack(), Roughly()]


@pytest.mark.parametrize("solver", ANY_MATRIX)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_singular_matrix_whose_last_pivot_is_noise_is_refused(solver, dtype):
    with pytest.raises(sc.SolveError, match=r"[Ss]ingular"):
        solve(sc.CsrTensor.from_dense([[4, 8, 9], [2, 6, 7], [6, 14, 16]], dtype=dtype), np.ones(3), solver)


@pytest.mark.parametrize("solver", [*ANY_MATRIX, CG()])
@pytest.mark.parametrize(("dtype", "imbalance"), [("float32", 0.5), ("float32", 1e-3), ("float64", 1e-6)])
def test_a_neumann_problem_without_a_solution_is_refused(solver, dtype, imbalance):
    if isinstance(solver, Roughly):
        imbalance = max(imbalance, 10 * solver.rtol)
    floating = 0.1 * (poisson(15) - sp.diags_array(poisson(15).sum(axis=1)))
    b = LOADS[:225] - LOADS[:225].mean() + imbalance
    with pytest.raises(sc.SolveError):
        solve(sc.CsrTensor.from_scipy(floating, dtype=dtype), b.astype(dtype), solver)


@pytest.mark.parametrize("solver", [LU(), CG()])
def test_a_refusal_in_float32_says_that_float64_would_do_and_it_does(solver):
    A, places = sc.CsrTensor.from_scipy(poisson(10_000, 1)), np.arange(1, 10_001)
    with pytest.raises(sc.SolveError, match=r"\(float64\) would do"):
        solve(A.astype("float32"), np.ones(10_000, np.float32), solver)
    assert error(solve(A, np.ones(10_000), solver), places * (10_001 - places) / 2) < 1e-9


@pytest.mark.parametrize("matrix", [P - sp.diags_array(P.sum(axis=1)), sp.csr_array(np.ones((2, 2))), 0 * P])
def test_a_refusal_in_float32_says_when_float64_would_not_do(matrix):
    with pytest.raises(sc.SolveError, match=r"\(float64\) would not help"):
        factorize(sc.CsrTensor.from_scipy(matrix, dtype="float32"))


@pytest.mark.parametrize("solver", [LU(), Triangular(), Lapack()])
def test_growth_is_refused_only_where_it_magnifies_rounding(solver):
    matrix = sp.diags_array([-2.1, 1.0], offsets=[-1, 0], shape=(100, 100))
    A = sc.CsrTensor.from_scipy(matrix)
    np.testing.assert_allclose(solve(A, np.ones(100), solver), (2.1 ** np.arange(1, 101) - 1) / 1.1, rtol=1e-12)
    with pytest.raises(sc.SolveError, match="ill-conditioned"):
        solve(A, matrix @ LOADS[:100], solver)


@pytest.mark.parametrize("solver", [LU(), Lapack()])
def test_a_modest_solution_does_not_vouch_for_a_matrix(solver):
    hilbert = scipy.linalg.hilbert(14)
    with pytest.raises(sc.SolveError, match="singular to the precision of float64"):
        solve(sc.CsrTensor.from_dense(hilbert), hilbert @ np.ones(14), solver)


def test_a_given_tolerance_holds_for_the_solution_as_it_is_rounded():
    with pytest.raises(sc.SolveError, match="Rounding allows no less"):
        solve(sc.CsrTensor.from_scipy(P, dtype="float32"), np.ones(900, np.float32), LU(rtol=1e-7))


# Properties


@pytest.mark.parametrize(
    ("kind", "solver", "in_single", "in_double"),
    [
        ("general", LU(), 1e-6, 1e-12),
        ("definite", LU(symmetric=True), 1e-6, 1e-12),
        ("lower", Triangular(), 1e-6, 1e-12),
        ("general", Lapack(), 1e-3, 1e-12),
        ("definite", CG(), 1e-3, 1e-6),
        ("general", BiCGStab(), 3e-3, 1e-5),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_the_solution_does_not_depend_on_the_units(kind, solver, in_single, in_double, dtype):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        size, orders = int(rng.integers(8, 40)), 4 if dtype == "float32" else 12
        natural = dense_matrix(kind, size, dtype, seed).astype(np.result_type(dtype, float))
        rows, columns = 10 ** rng.uniform(-orders, orders, (2, size))
        columns = rows if kind == "definite" else columns
        matrix = (rows[:, None] * natural * columns).astype(dtype)
        b = (rows * draw(rng, size, dtype)).astype(dtype)
        # What was stored, back in natural units and in extended precision.
        unscaled = (matrix / rows[:, None].astype(np.longdouble) / columns).astype(natural.dtype)
        x = solve(sc.CsrTensor.from_dense(matrix), b, solver) * columns
        assert error(x, refined(unscaled, b / rows)) <= (in_single if dtype == "float32" else in_double), seed


def singular_matrix(rng, kind, size):
    if kind == "laplacian":
        links = rng.random((3 * size,) * 2) * (rng.random((3 * size,) * 2) < 0.2) + np.eye(3 * size, k=1)
        return np.diag((links + links.T).sum(axis=1)) - links - links.T
    left, right = (
        rng.standard_normal((2, size, size - 1)) if kind == "real" else rng.integers(-4, 5, (2, size, size - 1))
    )
    return left @ (left if kind == "gram" else right).T


@pytest.mark.parametrize("kind", ["whole", "gram", "real", "laplacian"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_singular_system_without_a_solution_is_accepted(kind, dtype):
    rng = np.random.default_rng(0)
    for _ in range(25):
        matrix = singular_matrix(rng, kind, int(rng.integers(2, 9)))
        # Part of b lies outside the range of the matrix.
        b = matrix @ rng.standard_normal(len(matrix))
        b += 10 ** rng.uniform(-2, 0) * (1 + np.linalg.norm(b)) * np.linalg.svd(matrix)[0][:, -1]
        units = 2.0 ** rng.integers(-8, 9, len(matrix))
        A = sc.CsrTensor.from_dense(units[:, None] * matrix * units, dtype=dtype)
        for solver in [LU(), LU(symmetric=True), Lapack(), CG(maxiter=200), BiCGStab(maxiter=200)]:
            with pytest.raises(sc.SolveError):
                solve(A, (units * b).astype(dtype), solver)
