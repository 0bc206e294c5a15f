"""What every solver returns, against dense solves."""

import pickle

import numpy as np
import pytest
import scipy.sparse.linalg
from support import run_python
from systems import SOLVERS, dense_matrix, draw, poisson, residuals, untidy

import sparsecore as sc
from sparsecore.linalg import CG, LU, BiCGStab, Triangular, factorize, solve
from sparsecore_backends import NumpyBackend, ScipyBackend

each_solver = pytest.mark.parametrize("kind", SOLVERS)
DEFAULTS = [LU(), LU(symmetric=True), CG(), BiCGStab()]


@each_solver
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("backend", ["numpy", "reference", "torch", "example"])
def test_duplicates_and_unsorted_rows_are_solved_as_the_dense_matrix(kind, dtype, backend):
    dense, ops = dense_matrix(kind, 9, dtype), sc.get_backend(backend)
    for shape in [(9,), (9, 3)]:
        b = draw(np.random.default_rng(1), shape, dtype)
        x = solve(untidy(dense, backend=backend), ops.from_host(b, None), SOLVERS[kind])
        np.testing.assert_allclose(ops.to_host(x), np.linalg.solve(dense, b), atol=1e-12, strict=True)


@pytest.mark.parametrize("solver", [LU(), CG(rtol=1e-13)])
@pytest.mark.parametrize(
    ("batch", "stack"), [((2,), ()), ((), (3,)), ((2, 1), (3,)), ((3,), (2, 1)), ((1, 2, 1), (3, 1, 2)), ((0,), ())]
)
def test_leading_axes_broadcast(solver, batch, stack):
    rng, A = np.random.default_rng(0), untidy(dense_matrix("definite", 5, "float64"))
    A = A.with_values(rng.uniform(1, 2, (*batch, 1)) * A.values)
    for b in rng.random((*stack, 5, 2)), rng.random(5):
        np.testing.assert_allclose(solve(A, b, solver), np.linalg.solve(A.toarray(), b), atol=1e-12, strict=True)


@each_solver
def test_nothing_to_solve_gives_an_empty_result(kind):
    assert solve(sc.eye(0), np.ones(0), SOLVERS[kind]).shape == (0,)
    assert solve(sc.eye(2), np.ones((2, 0)), SOLVERS[kind]).shape == (2, 0)


@pytest.mark.parametrize("solver", DEFAULTS)
@pytest.mark.parametrize("side", [12, 45])
def test_each_column_converges_by_its_own_norm(solver, side):
    matrix, scales = poisson(side), np.array([1e-300, 1, 1e300, 0])
    unit = np.random.default_rng(0).standard_normal((side**2, 4))
    x = solve(sc.CsrTensor.from_scipy(matrix), unit * scales, solver)
    assert residuals(matrix, x[:, :3] / scales[:3], unit[:, :3]).max() <= 1e-8
    assert not x[:, 3].any()


@pytest.mark.parametrize("solver", [*DEFAULTS, CG(preconditioner=None), BiCGStab(preconditioner=None)])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_single_precision_works_by_default_at_any_scale(solver, scale):
    matrix, b = poisson(100), np.ones(100**2, np.float32)
    x = solve(sc.CsrTensor.from_scipy(matrix * scale, dtype="float32"), b, solver)
    exact = scipy.sparse.linalg.spsolve(matrix, b) / scale
    assert x.dtype == np.float32
    assert abs(x - exact).max() < 1e-3 * exact.max()


def test_dtypes_promote_as_in_a_product():
    A = sc.diag([2.0, 4.0], dtype="float32")
    assert solve(A, np.array([1, 1])).dtype == np.float32
    np.testing.assert_array_equal(factorize(A).solve(np.array([1j, 1])), np.array([0.5j, 0.25]), strict=True)


@each_solver
def test_the_operands_are_left_as_they_were(kind):
    A, b = sc.CsrTensor.from_dense(dense_matrix(kind, 6, "float64")), np.arange(6.0)
    A.values.flags.writeable = b.flags.writeable = False
    assert not np.shares_memory(solve(A, b, SOLVERS[kind]), b)


@each_solver
def test_solve_follows_values_changed_in_place_and_a_factorization_does_not(kind):
    A, b = sc.diag([2.0, 4.0]), np.ones(2)
    factors = factorize(A, SOLVERS[kind])
    np.testing.assert_allclose(solve(A, b, SOLVERS[kind]), [0.5, 0.25])
    A.values[:] = [5, 10]
    np.testing.assert_allclose(solve(A, b, SOLVERS[kind]), [0.2, 0.1])
    np.testing.assert_allclose(factors.solve(b), [0.5, 0.25])


def test_a_badly_scaled_matrix_is_judged_by_its_residual():
    np.testing.assert_allclose(solve(sc.diag([1e-200, 1e100]), np.ones(2)), [1e200, 1e-100])


def test_a_triangular_matrix_may_store_zeros_on_the_other_side():
    A = sc.CsrTensor.from_csr([0, 2, 4], [0, 1, 0, 1], [2.0, 0.0, 1.0, 1.0], (2, 2))
    assert solve(A, np.array([2.0, 3.0]), Triangular()).tolist() == [1, 2]


def test_bicgstab_copes_with_a_zero_diagonal_and_a_sparse_right_hand_side():
    A = sc.CsrTensor.from_dense([[0.0, 1, 0], [0, 0, 2], [4, 0, 1]])
    np.testing.assert_allclose(solve(A, np.array([1.0, 0, 0]), BiCGStab()), [0, 1, 0], atol=1e-8)


@pytest.mark.parametrize("method", [CG, BiCGStab])
def test_a_preconditioner_gets_vectors_for_a_vector_and_saves_steps(method):
    matrix, seen = poisson(20), set()
    A, exact = sc.CsrTensor.from_scipy(matrix), scipy.sparse.linalg.splu(matrix.tocsc())

    def precondition(residual):
        seen.add(residual.shape)
        residual[...] = exact.solve(residual)
        return residual

    for shape in [(400,), (400, 2)]:
        b = np.ones(shape)
        assert residuals(matrix, solve(A, b, method(maxiter=1, preconditioner=precondition)), b).max() <= 1e-8
        assert seen.pop() == shape
        assert not seen
    with pytest.raises(sc.SolveError):
        solve(A, b, method(maxiter=1))


def test_atol_is_in_the_units_of_b():
    matrix, b = poisson(20), np.full(400, 1e6)
    x = solve(sc.CsrTensor.from_scipy(matrix), b, CG(rtol=0, atol=10))
    assert 1 < np.linalg.norm(b - matrix @ x) <= 10


def test_solvers_and_errors_can_be_pickled():
    assert pickle.loads(pickle.dumps(list(SOLVERS.values()))) == list(SOLVERS.values())
    with pytest.raises(sc.SolveError) as raised:
        solve(sc.CsrTensor.from_scipy(poisson(9)), np.ones(81), CG(maxiter=2))
    assert pickle.loads(pickle.dumps(raised.value)).residual == raised.value.residual > 0.1


# The two routes of CG


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("preconditioner", ["jacobi", None])
def test_the_fused_steps_are_the_generic_ones(dtype, preconditioner):
    dense = dense_matrix("definite", 37, dtype)
    b, solver = draw(np.random.default_rng(0), (37, 2), dtype), CG(rtol=1e-2, preconditioner=preconditioner)
    fused, generic = (solve(untidy(dense, backend=ops), b, solver) for ops in (NumpyBackend("compiled"), "scipy"))
    assert residuals(dense, fused, b).min() > 1e-4
    np.testing.assert_allclose(fused, generic, atol=100 * np.finfo(dtype).eps * abs(generic).max())


def test_the_fused_steps_give_the_same_bits_on_one_thread():
    A, b = sc.CsrTensor.from_scipy(poisson(30, 3)), np.ones(30**3)
    threaded = solve(A, b, CG())
    sc.set_num_threads(1)
    assert solve(A, b, CG()).tobytes() == threaded.tobytes()


def test_a_backends_own_product_is_not_gone_round():
    class Counting(NumpyBackend):
        products = 0

        def csr_matmul(self, *args):
            self.products += 1
            return super().csr_matmul(*args)

    backend = Counting("compiled")
    solve(sc.CsrTensor.from_scipy(poisson(20), backend=backend), np.ones(400), CG())
    assert backend.products > 30


def test_a_wrong_fused_iteration_is_caught():
    class Wrong(ScipyBackend):
        def csr_conjugate_gradient(self, handle, values, rhs, weights, bounds, limit):
            return rhs, 1, False

    with pytest.raises(sc.SolveError):
        solve(sc.CsrTensor.from_scipy(poisson(5), backend=Wrong()), np.ones(25), CG())


@pytest.mark.parametrize("method", [CG, BiCGStab])
def test_the_generic_route_rarely_reads_a_number_back(method, monkeypatch):
    ops, counts = type(sc.get_backend("example"))(), {"reads": 0, "steps": 0}
    b = ops.from_host(np.arange(400.0), "device1")

    def counted(name, function):
        def call(*args):
            counts[name] += 1
            return function(*args)

        return call

    for name in ("__bool__", "__float__", "__int__"):
        monkeypatch.setattr(type(b), name, counted("reads", getattr(type(b), name)))
    monkeypatch.setattr(ops, "csr_matmul", counted("steps", lambda handle, values, rhs, transpose: dense @ rhs))
    dense = ops.from_host(poisson(400, 1).toarray(), "device1")
    A = sc.CsrTensor.from_scipy(poisson(400, 1), backend=ops, device="device1")
    assert solve(A, b, method()).device == b.device
    assert counts["steps"] >= 400
    assert counts["reads"] < counts["steps"] / 8


# Real matrices


@pytest.mark.parametrize(
    ("name", "solvers"),
    [
        ("bcsstk13", [LU(), LU(symmetric=True), CG()]),
        ("bcsstk16", DEFAULTS),
        ("memplus", [LU(symmetric=True), BiCGStab()]),
        ("mhd1280b", DEFAULTS),
    ],
)
def test_regular_matrices_are_solved(data, name, solvers):
    A = sc.load(data / f"matrices/{name}.mtx.gz")
    b = np.random.default_rng(0).standard_normal(A.shape[0])
    for solver in solvers:
        assert residuals(A.to_scipy(), solve(A, b, solver), b) <= 1e-8


@pytest.mark.parametrize("name", ["wiki-Vote", "email-Enron", "pubmed", "ego-Facebook"])
def test_singular_graphs_are_refused(data, name):
    A = sc.load(data / f"matrices/{name}.mtx.gz")
    assert scipy.sparse.csgraph.structural_rank(A.to_scipy()) < A.shape[0]
    with pytest.raises(sc.SolveError, match="singular"):
        solve(A, np.ones(A.shape[0]))


# Guesses, transposes and unchecked factors


@pytest.mark.parametrize("method", [CG, BiCGStab])
@pytest.mark.parametrize("side", [35, 50])
def test_an_iteration_starts_from_x0(method, side):
    matrix, b = poisson(side), np.ones(side**2)
    A, exact = sc.CsrTensor.from_scipy(matrix), scipy.sparse.linalg.spsolve(matrix, b)
    np.testing.assert_array_equal(solve(A, b, method(maxiter=0), x0=exact), exact)
    guess = exact + 1e-7 * np.random.default_rng(0).random(side**2)
    kept = guess.copy()
    assert residuals(matrix, factorize(A, method(maxiter=25)).solve(b, guess), b) <= 1e-8
    np.testing.assert_array_equal(guess, kept)
    with pytest.raises(sc.SolveError, match="no convergence"):
        solve(A, b, method(maxiter=25))


@each_solver
@pytest.mark.parametrize("backend", ["numpy", "torch", "example"])
def test_a_bad_guess_does_no_harm(kind, backend):
    dense, ops = dense_matrix(kind, 6, "float64"), sc.get_backend(backend)
    stack, b = np.stack([dense, 2 * dense]), np.arange(6.0)[:, None] * [1, 0, 1e-200, 1]
    x0 = np.random.default_rng(0).random((2, 6, 4)) * [1e6, 1, 1e200, 0]
    x = solve(
        sc.CsrTensor.from_dense(stack, backend=ops), ops.from_host(b, None), SOLVERS[kind], ops.from_host(x0, None)
    )
    assert not ops.to_host(x)[..., 1].any()
    np.testing.assert_allclose(
        ops.to_host(x) / [1, 1, 1e-200, 1], np.linalg.solve(stack, b / [1, 1, 1e-200, 1]), atol=1e-11
    )


@each_solver
def test_the_transposed_solve_does_not_conjugate(kind):
    dense, b = dense_matrix(kind, 7, "complex128"), draw(np.random.default_rng(1), (7, 2), "complex128")
    x = factorize(untidy(dense), SOLVERS[kind]).solve(b, transpose=True)
    np.testing.assert_allclose(x, np.linalg.solve(dense.T, b), atol=1e-12)
    assert x.flags.c_contiguous


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_unchecked_factors_serve_inverse_iteration(dtype):
    mode = np.sin(np.pi * np.arange(1, 51) / 51)
    A = sc.CsrTensor.from_scipy(poisson(50, 1)) - (2 - 2 * np.cos(np.pi / 51)) * sc.eye(50)
    with pytest.raises(sc.SolveError, match="singular"):
        factorize(A.astype(dtype))
    x = solve(A.astype(dtype), np.ones(50, dtype), LU(check=False))
    assert x.dtype == dtype
    np.testing.assert_allclose(x / x[25], mode / mode[25], atol=1e-4)


def test_a_loose_tolerance_is_no_error():
    A, b = sc.diag([2.0, 4.0]), np.ones(2)
    assert solve(A, b, LU(rtol=1)).tolist() == solve(A, b, Triangular(rtol=1e9)).tolist() == [0.5, 0.25]
    assert not solve(A, b, CG(atol=10)).any()


# Memory


def test_factors_are_freed_on_another_thread_and_outlive_their_own():
    script = """
        import os, resource, numpy as np, scipy.sparse as sp, sparsecore as sc
        from concurrent.futures import ThreadPoolExecutor

        line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(60, 60))
        A, peaks = sc.CsrTensor.from_scipy(sp.kronsum(line, line), backend="scipy"), []
        with ThreadPoolExecutor(1) as pool:
            for _ in range(60):
                factors = pool.submit(sc.linalg.factorize, A).result()
                peaks.append(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
        print((peaks[-1] - peaks[9]) >> 20, np.allclose(A @ factors.solve(np.ones(3600)), 1))
    """
    megabytes, is_right = run_python(script).split()
    # Leaked, the 50 sets of factors take 90 MB.
    assert int(megabytes) < 20
    assert is_right == "True"
