"""Eigenvalues, singular values and `logdet` under JAX's transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from spectral_operations import SPECTRAL, WITHOUT_DERIVATIVE, dense_gradient, matrix

import sparsecore as sc
from sparsecore.linalg import eigsh, logdet


def loss_of(name, A):
    return lambda values: (SPECTRAL[name][0](A.with_values(values)) ** 2).sum()


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", SPECTRAL)
def test_gradients_equal_those_of_the_dense_functions(name, dtype):
    A, (expected, gradient) = matrix("jax", dtype), dense_gradient(name, dtype)
    function = jax.value_and_grad(loss_of(name, A))
    batch = jax.jit(jax.vmap(function))(jnp.stack([2 * A.values, A.values]))
    for loss, found in (function(A.values), jax.jit(function)(A.values), jax.tree.map(lambda both: both[1], batch)):
        np.testing.assert_allclose(loss, expected, rtol=1e-10)
        np.testing.assert_allclose(found, gradient.conj(), atol=1e-9 * abs(gradient).max())


@pytest.mark.parametrize("name", SPECTRAL)
def test_without_64_bit_types(name):
    A, (_, gradient) = matrix("jax", "float32"), dense_gradient(name)
    np.testing.assert_allclose(jax.jit(jax.grad(loss_of(name, A)))(A.values), gradient, atol=1e-3 * abs(gradient).max())


@pytest.mark.parametrize("name", WITHOUT_DERIVATIVE)
def test_a_derivative_that_we_do_not_have_raises(name):
    A = matrix("jax", "float32")
    function = jax.grad(lambda values: WITHOUT_DERIVATIVE[name](A.with_values(values)).sum())
    with pytest.raises(sc.UnsupportedError, match="no derivative"):
        function(A.values)
    with pytest.raises(Exception, match="no derivative"):
        jax.jit(function)(A.values).block_until_ready()


def test_vectors_serve_as_constants_and_second_derivatives_raise():
    A = matrix("jax", "float32")

    def quotient(values):
        V = jax.lax.stop_gradient(eigsh(A.with_values(values), 1)[1])
        return (V * (A.with_values(values) @ V)).sum()

    value = jax.grad(lambda values: eigsh(A.with_values(values), 1)[0].sum())
    np.testing.assert_allclose(jax.grad(quotient)(A.values), value(A.values), atol=1e-6)
    for first in (value, jax.grad(lambda values: logdet(A.with_values(values)))):
        with pytest.raises(sc.UnsupportedError, match="no derivative"):
            jax.grad(lambda values, first=first: (first(values) ** 2).sum())(A.values)
