"""Masks, norms and operators that assign, where JAX differs from the other libraries."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sparsecore as sc

DENSE = np.float32([[0, 2, 0], [3, 0, 4], [-1, 0, 0]])


@pytest.fixture
def A():
    return sc.CsrTensor.from_dense(DENSE, backend="jax")


def test_a_mask_is_an_argument_and_a_result_of_a_compiled_function(A):
    M, marks = A > 0, DENSE > 0
    symmetric, degrees = jax.jit(lambda M: (M | M.T, (M + M.T).sum(1)))(M)
    np.testing.assert_array_equal(symmetric.toarray(), marks | marks.T, strict=True)
    assert degrees.tolist() == [1, 2, 1]
    assert jax.jit(jax.grad(lambda A: (A * M).sum() + A[M][0]))(A).values.tolist() == [2, 1, 1, 0]
    assert (A > A.T).toarray().tolist() == (DENSE > DENSE.T).tolist()
    assert sc.CsrTensor.from_native(M.to_native()).dtype == bool


def test_operators_that_assign_rebind_and_so_leave_no_tracer(A):
    @jax.jit
    def scaled(t):
        B = A
        B *= t
        B /= 2
        return B.sum()

    B = A
    B *= 5
    assert scaled(3.0) == 12
    assert A.values.tolist() == [2, 3, 4, -1]


@pytest.mark.parametrize("transform", [jax.jit, jax.grad])
def test_a_method_in_place_refuses_to_leave_a_tracer(A, transform):
    with pytest.raises(sc.UnsupportedError, match="Assign the result of mul instead"):
        transform(lambda t: A.mul_(t).sum())(2.0)
    assert A.values.tolist() == [2, 3, 4, -1]
    assert jax.jit(lambda B: B.mul_(2).sum())(A) == 16


def test_an_altered_addition_plan_is_refused(A):
    plan = A.add_prepare(A.T)
    with pytest.raises(sc.FormatError, match="not those that add_prepare made"):
        A.add_scaled(A.T, plan=dataclasses.replace(plan, left_entries=plan.left_entries[::-1]))


@pytest.mark.parametrize("numbers", [[2e38, 1e38], [3e20, 4e20], [3e-24, 4e-24]])
def test_a_norm_stays_in_range(numbers):
    A, expected = sc.CsrTensor.from_dense(jnp.array([numbers])), np.linalg.norm(numbers)
    np.testing.assert_allclose([A.norm(), jax.jit(lambda A: A.norm())(A)], expected, rtol=1e-6)


def test_the_variance_is_differentiated_under_jit(A):
    found = jax.jit(jax.grad(lambda A: A.std(0).sum()))(A)
    np.testing.assert_allclose(found.values, jax.grad(lambda D: D.std(0).sum())(DENSE)[DENSE != 0], rtol=1e-6)
