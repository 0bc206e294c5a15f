"""Nothing that is not a solution is returned, and each error says what to try."""

import numpy as np
import pytest
import torch
from support import capped
from systems import SOLVERS, poisson

import sparsecore as sc
from sparsecore.linalg import CG, LU, BiCGStab, Triangular, _superlu, factorize, solve

matrix = sc.CsrTensor.from_dense


def floating_rod(size):
    """A Laplacian with no boundary condition, whose last pivot is not exactly zero."""
    weights = np.random.default_rng(0).uniform(1, 2, size - 1)
    links = sc.diags([weights, weights], [-1, 1], shape=(size, size))
    return sc.diag(links.sum(1)) - links


@pytest.mark.parametrize("solver", [LU(), LU(symmetric=True), CG(), CG(preconditioner=None), BiCGStab()])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "A", [matrix([[1.0, 2], [2, 4]]), matrix(np.zeros((3, 3))), 0 * sc.eye(3), floating_rod(40)], ids=str
)
def test_a_singular_matrix_is_a_solve_error(solver, dtype, A):
    with pytest.raises(sc.SolveError) as raised:
        solve(A.astype(dtype), np.ones(A.shape[0], dtype), solver)
    assert isinstance(raised.value, np.linalg.LinAlgError)


@pytest.mark.parametrize("kind", SOLVERS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_operands_that_are_not_finite_are_named(kind, bad):
    with pytest.raises(sc.SolveError, match="A holds NaN or infinity"):
        solve(sc.diag([1.0, bad]), np.ones(2), SOLVERS[kind])
    with pytest.raises(sc.SolveError, match="b holds NaN or infinity"):
        solve(sc.eye(2), np.array([1.0, bad]), SOLVERS[kind])


@pytest.mark.parametrize(
    ("A", "solver", "message"),
    [
        (matrix([[1.0, 1], [0, 0]]), LU(), "row 1 is all zeros"),
        (matrix([[0.0, 1, 1], [1, 0, 0], [1, 0, 0]]), LU(), "rank of at most 2 of 3"),
        (matrix([[1e-20, 1, 1], [1, 1e-20, 2], [1, 2, 1e-20]]), LU(symmetric=True), r"Try LU\(\), which pivots"),
        (matrix([[1.0, 1], [1, 1]]), Triangular(), r"A\[0, 1\] is not zero. Solve with A.tril\(\)"),
        (matrix([[1.0, 1], [0, 0]]), Triangular(lower=False), r"A\[1, 1\] is zero"),
        (-sc.eye(2), CG(), r"A\[0, 0\] is not positive.*solve\(-A, -b\)"),
        (matrix([[1.0, 3], [3, 2]]), CG(), "not positive definite.*Try BiCGStab"),
        (matrix([[2.0, 1], [0, 2]]), CG(), "not symmetric.*Try BiCGStab"),
        (matrix([[2, 1j], [1j, 2]]), CG(), "not Hermitian"),
        (sc.eye(2), CG(preconditioner=lambda r: -r), "or the preconditioner, is not positive definite"),
        (matrix([[0.0, 1], [-1, 0]]), BiCGStab(), "broke down.*Try LU"),
        (sc.eye(2), BiCGStab(preconditioner=lambda r: r * np.nan), "broke down"),
        (sc.CsrTensor.from_scipy(poisson(9)), BiCGStab(maxiter=2), "no convergence in 2 steps.*Raise maxiter"),
        (sc.diag([1e-320, 1.0]), LU(), "too large for float64"),
    ],
)
def test_a_failure_names_its_cause(A, solver, message):
    with pytest.raises(sc.SolveError, match=message):
        solve(A, np.ones(A.shape[0]), solver)


def test_the_fused_iteration_finds_an_indefinite_matrix():
    A = sc.CsrTensor.from_scipy(poisson(50)) - sc.eye(2500)
    with pytest.raises(sc.SolveError, match="not positive definite"):
        solve(A, np.ones(2500), CG())


def test_an_ill_conditioned_matrix_names_a_tolerance_that_works():
    line = poisson(2000, 1)
    A, b = sc.CsrTensor.from_scipy(line @ line), np.ones(2000)
    with pytest.raises(sc.SolveError, match="Rounding allows no less") as raised:
        solve(A, b, LU(rtol=1e-8))
    rtol = float(str(raised.value).rpartition("rtol=")[2].rstrip("."))
    assert 1e-8 < np.linalg.norm(b - A @ solve(A, b, LU(rtol=rtol))) / np.linalg.norm(b) <= rtol


def test_a_tolerance_that_is_given_holds_in_single_precision_too():
    A = sc.CsrTensor.from_scipy(poisson(30), dtype="float32")
    with pytest.raises(sc.SolveError, match="solve in double precision"):
        solve(A, np.ones(900, np.float32), CG(rtol=0))


def test_a_solution_that_overflows_is_refused():
    with pytest.raises(sc.SolveError, match=r"too large for torch\.float16"):
        solve(sc.diag(torch.tensor([1e-3], dtype=torch.float16)), torch.tensor([1e3], dtype=torch.float16))


@pytest.mark.parametrize("solver", [LU(), CG()])
def test_a_solution_that_underflows_is_refused(solver):
    with pytest.raises(sc.SolveError, match="too small for float32"):
        solve(sc.diag(np.float32([1e30])), np.float32([1e-30]), solver)


def test_a_solution_near_the_largest_number_does_not_overflow_on_the_way():
    A = matrix(np.float32([[1e10, 0.999e10], [0.999e10, 1e10]]))
    np.testing.assert_allclose(solve(A, np.float32([1e37, -1e37]), CG()), [1e30, -1e30], rtol=1e-3)


def test_a_failure_in_a_batch_says_where():
    with pytest.raises(sc.SolveError, match=r"row 1 is all zeros.*matrix \[1, 0\] of the batch"):
        solve(sc.diag(np.array([[[1.0, 1]], [[1, 0]]])), np.ones(2))
    b = np.zeros((4, 1, 2, 3))
    b[3, 0, :, 2] = 1
    A = sc.diag(np.array([[1.0, 1], [1, 2]]))
    with pytest.raises(sc.SolveError, match=r"matrix \[1\] of the batch, and column 2 of b"):
        solve(A, b, CG(maxiter=1, preconditioner=None))


def test_factorize_fails_at_once():
    with pytest.raises(sc.SolveError, match="singular"):
        factorize(matrix([[1.0, 2], [2, 4]]))


@pytest.mark.parametrize("solver", [LU(), Triangular()])
def test_a_direct_solver_on_another_device_names_those_that_work_there(solver):
    A = sc.eye(2, backend="example", device="device1")
    with pytest.raises(sc.DeviceError, match="CG and BiCGStab work there"):
        solve(A, A.values, solver)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: solve(sc.eye(2, 3), np.ones(2)), sc.ShapeError, "must be square; got 2x3"),
        (lambda: factorize(sc.eye(2, 3)), sc.ShapeError, "must be square"),
        (lambda: solve(sc.eye(2), np.ones((3, 2))), sc.ShapeError, r"needs 2 rows.*b\[\.\.\., None\]"),
        (lambda: solve(sc.diag(np.ones((2, 2))), np.ones((3, 2, 1))), sc.ShapeError, "do not broadcast"),
        (lambda: solve(np.eye(2), np.ones(2)), sc.DTypeError, "must be a CsrTensor"),
        (lambda: solve(sc.eye(2), sc.eye(2)), sc.DTypeError, "must be dense"),
        (lambda: solve(sc.eye(2), torch.ones(2)), sc.BackendError, "backend 'numpy'"),
        (lambda: solve(sc.eye(2), np.ones(2), CG), sc.OptionError, "the class CG, not called"),
        (lambda: solve(sc.eye(2), np.ones(2), "cg"), sc.OptionError, "solver must be"),
        (lambda: solve(sc.eye(2), np.broadcast_to(1.0, (2**40, 2, 8))), sc.SizeError, "a result of shape"),
        (lambda: solve(sc.eye(2), np.ones(2), rtol=1e-3), sc.OptionError, r"Write solve\(A, b, CG\(rtol="),
        (lambda: factorize(sc.eye(2), symmetric=True), sc.OptionError, r"LU\(symmetric="),
        (lambda: solve(sc.eye(2), np.ones(2), rtoll=1), TypeError, "unexpected keyword argument 'rtoll'"),
        (lambda: solve(sc.eye(2), np.ones(2), CG(), np.ones(3)), sc.ShapeError, r"x0 must have .* \(2,\)"),
        (lambda: solve(sc.eye(2), np.ones(2), CG(), 1j * np.ones(2)), sc.DTypeError, "x0 is complex128"),
        (lambda: solve(sc.eye(2), np.ones(2), CG(), np.full(2, np.nan)), sc.SolveError, "x0 holds NaN"),
        (lambda: factorize(sc.eye(2)).solve(np.ones(2), transpose="T"), sc.OptionError, "transpose must be"),
        (lambda: LU(check=False, rtol=1e-3), sc.OptionError, "rtol has no meaning"),
        (lambda: CG(rtol=-1), sc.OptionError, "rtol must be"),
        (lambda: LU(rtol=float("nan")), sc.OptionError, "rtol must be"),
        (lambda: BiCGStab(maxiter=2.5), sc.DTypeError, "maxiter must be an integer"),
        (lambda: CG(preconditioner="ilu"), sc.OptionError, "got 'ilu'"),
        (lambda: CG(preconditioner=sc.eye(2)), sc.OptionError, "lambda r: M @ r"),
        (lambda: solve(sc.eye(2), np.ones(2), CG(preconditioner=np.diag)), sc.ShapeError, "preconditioner was given"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


class Rough:
    """An outside solver that gains one digit for each solve."""

    def factorize(self, A):
        return lambda b, transpose: 0.9 * b / A.values[:, None]


def test_an_outside_solver_is_refined_and_judged():
    with pytest.raises(sc.SolveError, match=r"Rough.*1\.0e-05 of norm\(b\).*attribute rtol"):
        solve(sc.diag([2.0, 4.0]), np.ones(2), Rough())
    solver = Rough()
    solver.rtol = 2e-3
    np.testing.assert_allclose(solve(sc.diag([2.0, 4.0]), np.ones(2), solver), [0.4995, 0.24975])
    solver.rtol = np.inf
    with pytest.raises(sc.OptionError, match="Rough: rtol must be"):
        solve(sc.diag([2.0, 4.0]), np.ones(2), solver)


def test_an_outside_solver_that_fails_raises_a_solve_error():
    class Dense:
        def factorize(self, A):
            return lambda b, transpose: np.linalg.solve(A.toarray(), b)

    with pytest.raises(sc.SolveError, match="the solver failed: Singular matrix"):
        solve(matrix([[1.0, 1], [1, 1]]), np.ones(2), Dense())


def test_factors_that_do_not_fit_are_a_size_error():
    script = """
    import scipy.sparse as sp, scipy.sparse.linalg
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(40, 40))
    A = T.from_scipy(sp.kronsum(sp.kronsum(line, line), line), backend="scipy")
    sc.linalg.solve(A[:2000, :2000], np.ones(2000))
    used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
    resource.setrlimit(resource.RLIMIT_DATA, (used + (60 << 20),) * 2)
    try:
        sc.linalg.solve(A, np.ones(64000))
    except sc.SizeError as error:
        print(error)
    """
    assert "SuperLU ran out of memory" in capped(script)


@pytest.mark.parametrize("failure", [RuntimeError("SUPERLU_MALLOC fails for buf in intCalloc()"), SystemError()])
def test_superlus_other_words_for_a_lack_of_memory_are_a_size_error(failure, monkeypatch):
    def splu(*args, **options):
        raise failure

    monkeypatch.setattr("scipy.sparse.linalg.splu", splu)
    with pytest.raises(sc.SizeError, match="out of memory"):
        solve(sc.eye(2), np.ones(2))


@pytest.mark.parametrize("solver", [LU(), Triangular()])
def test_superlus_limit_is_named(solver, monkeypatch):
    assert 30 * _superlu.MOST_ENTRIES < 2**31 <= 30 * (_superlu.MOST_ENTRIES + 1)
    monkeypatch.setattr(_superlu, "MOST_ENTRIES", 1000)
    assert solve(sc.eye(1000), np.ones(1000), solver).all()
    with pytest.raises(sc.SizeError, match=r"SuperLU takes at most 1,000 entries.*A has 1,001"):
        solve(sc.eye(1001), np.ones(1001), solver)
