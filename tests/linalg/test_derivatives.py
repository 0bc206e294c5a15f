"""Solves under torch's autograd and transforms."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse.linalg
import torch
from systems import SOLVERS, dense_matrix, draw, poisson, untidy
from torch import func

import sparsecore as sc
from sparsecore.linalg import CG, LU, BiCGStab, factorize, solve


def system(kind, dtype, size=4):
    A = untidy(dense_matrix(kind, size, dtype), backend="torch")
    b = torch.from_numpy(draw(np.random.default_rng(1), (size, 2), dtype))
    return A, A.values.clone().requires_grad_(), b.requires_grad_()


@pytest.mark.parametrize("kind", ["general LU", "lower Triangular", "definite CG", "general BiCGStab"])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_first_and_second_derivatives(kind, dtype):
    A, values, b = system(kind, dtype)

    def function(values, b):
        return solve(A.with_values(values), b, SOLVERS[kind])

    checks = {"check_forward_ad": True, "check_batched_forward_grad": False, "fast_mode": "LU" not in kind}
    assert torch.autograd.gradcheck(function, (values, b), **checks)
    assert torch.autograd.gradgradcheck(function, (values, b), check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("kind", ["general LU", "definite CG"])
@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
def test_a_hessian_is_that_of_the_dense_solve(kind, outer, inner):
    A, values, b = system(kind, "float64", 3)

    def hessian(solution):
        def loss(values, b):
            return (solution(A.with_values(values), b) ** 3).sum()

        return outer(inner(loss, (0, 1)), (0, 1))(values, b[:, 0])

    expected = hessian(lambda A, b: torch.linalg.inv(A.toarray()) @ b)
    torch.testing.assert_close(hessian(lambda A, b: solve(A, b, SOLVERS[kind])), expected)


@pytest.mark.parametrize("dims", [(0, 0), (0, None), (None, 0)])
@pytest.mark.parametrize("solver", [LU(), BiCGStab(rtol=1e-13, preconditioner=lambda r: r * torch.ones(4))])
def test_vmap_and_its_gradients_are_those_of_the_dense_solve(dims, solver):
    A, values, b = system("general", "float64")
    batches = torch.stack([values, 2 * values]), b.T
    operands = [batch if dim == 0 else batch[0] for batch, dim in zip(batches, dims, strict=True)]

    def mapped(solution):
        def loss(values, b):
            return solution(A.with_values(values), b).square().sum()

        return func.vmap(func.grad_and_value(loss, (0, 1)), dims)(*operands)

    expected = mapped(lambda A, b: torch.linalg.solve(A.toarray(), b))
    torch.testing.assert_close(mapped(lambda A, b: solve(A, b, solver)), expected)


class Counting:
    def __init__(self):
        self.factorizations, self.solves = [], 0

    def factorize(self, A):
        assert A.is_canonical
        assert not A.values.requires_grad
        inverse = torch.linalg.inv(A.toarray())
        self.factorizations.append(weakref.ref(inverse))

        def solve(b, transpose):
            self.solves += 1
            return (inverse.T if transpose else inverse) @ b

        return solve


def test_backward_is_one_solve_with_the_same_factors_which_are_then_freed():
    (A, values, b), solver = system("general", "complex128"), Counting()
    gc.disable()
    try:
        x = solve(A.with_values(values), b, solver)
        # Two of these estimate the condition.
        assert solver.solves == 3
        x.abs().sum().backward()
        assert (len(solver.factorizations), solver.solves) == (1, 4)
        del x
        assert solver.factorizations[0]() is None
    finally:
        gc.enable()


def test_a_hessian_or_a_batch_factorises_each_matrix_once():
    (A, values, b), solver = system("general", "float64"), Counting()

    def loss(values):
        return solve(A.with_values(values), b.detach(), solver).square().sum()

    func.hessian(loss)(values)
    assert len(solver.factorizations) == 1
    func.vmap(func.grad(loss))(torch.stack([values, 2 * values, 3 * values]))
    assert len(solver.factorizations) == 1 + 3


def test_a_factorization_serves_many_solves_and_their_gradients():
    (A, values, b), solver = system("general", "float64"), Counting()
    factors, dense = factorize(A.with_values(values), solver), A.with_values(values).toarray()
    got = torch.autograd.grad(factors.solve(factors.solve(b)).sum(), (values, b))
    expected = torch.autograd.grad(torch.linalg.solve(dense @ dense, b).sum(), (values, b))
    torch.testing.assert_close(got, expected)
    assert len(solver.factorizations) == 1


@pytest.mark.parametrize("solver", [LU(), CG(), BiCGStab()])
def test_autocast_does_not_round_a_solve(solver):
    A, b = sc.CsrTensor.from_scipy(poisson(10), backend="torch", dtype="float32"), torch.ones(100)
    with torch.autocast("cpu", torch.bfloat16):
        x = solve(A, b, solver)
    assert torch.equal(x, solve(A, b, solver))


@pytest.mark.parametrize("solver", [LU(), CG()])
def test_half_precision_is_solved_in_single(solver):
    A = sc.CsrTensor.from_dense(torch.tensor([[2.0, 1], [1, 3]], dtype=torch.bfloat16))
    torch.testing.assert_close(solve(A, torch.tensor([3.0, 4]).bfloat16(), solver), torch.ones(2).bfloat16())


@pytest.mark.parametrize("transposable", [False, True])
def test_a_preconditioner_does_not_spoil_the_gradient_of_a_matrix_far_from_symmetric(transposable):
    upwind = scipy.sparse.diags_array([-10.0, 10.0], offsets=[-1, 0], shape=(40, 40))
    matrix = poisson(40) + scipy.sparse.kronsum(upwind, upwind)
    exact = scipy.sparse.linalg.splu(matrix.tocsc())
    solves = (lambda r: exact.solve(np.asarray(r))), (lambda r: exact.solve(np.asarray(r), "T"))
    operator = scipy.sparse.linalg.LinearOperator(matrix.shape, *solves, dtype=float)
    solver = BiCGStab(maxiter=1, preconditioner=operator) if transposable else BiCGStab(preconditioner=solves[0])
    b = torch.ones(1600, dtype=torch.float64, requires_grad=True)
    solve(sc.CsrTensor.from_scipy(matrix, backend="torch"), b, solver).sum().backward()
    np.testing.assert_allclose(b.grad, exact.solve(np.ones(1600), "T"), rtol=1e-6)


@pytest.mark.parametrize("solver", [CG(atol=1e-6), BiCGStab(rtol=0, atol=1e-6)])
def test_atol_does_not_swallow_a_small_derivative(solver):
    A, _, b = system("definite CG", "float64")
    small = torch.full_like(b, 1e-9)
    for derivative in (lambda f: func.vjp(f, b)[1](small)[0], lambda f: func.jvp(f, (b,), (small,))[1]):
        found, expected = derivative(lambda b: solve(A, b, solver)), derivative(lambda b: solve(A, b))
        torch.testing.assert_close(found, expected, rtol=1e-6, atol=0)


def test_a_gradient_that_overflowed_passes_through_as_loss_scaling_needs():
    A, _, b = system("general LU", "float64")
    (gradient,) = torch.autograd.grad(solve(A, b), b, torch.tensor([1, np.inf]).double().expand(4, 2))
    assert gradient[:, 1].isnan().all()
    torch.testing.assert_close(gradient[:, 0], solve(A.T, torch.ones(4).double()))


def test_a_linear_operator_without_an_adjoint_leaves_the_backward_solve_to_jacobi():
    A, _, b = system("general BiCGStab", "float64")
    solver = BiCGStab(1e-12, preconditioner=scipy.sparse.linalg.LinearOperator((4, 4), lambda r: r, dtype=float))
    torch.testing.assert_close(*(torch.autograd.grad(solve(A, b, one).sum(), b) for one in (solver, LU())))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_transposed_solve_from_a_guess_has_the_derivatives_of_the_solution(dtype):
    A, values, b = system("general", dtype)

    def function(values, b):
        return factorize(A.with_values(values), SOLVERS["general BiCGStab"]).solve(b, x0=3 * b, transpose=True)

    assert torch.autograd.gradcheck(function, (values, b), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, (values, b), fast_mode=True)


def test_the_last_steps_solution_can_start_the_next():
    A, values, b = system("definite CG", "float64")
    x = None
    for scale in (1, 1.1):
        x = solve(A.with_values(scale * values.square()), b, CG(rtol=1e-13), x0=x)
        expected = torch.linalg.solve(A.with_values(scale * values.square()).toarray(), b)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), values) for y in (x, expected)))
