"""The gradients of eigenvalues, singular values and `logdet` on torch, and the derivatives that we do not have."""

import numpy as np
import pytest
import torch
from spectral_operations import SPECTRAL, WITHOUT_DERIVATIVE, dense_gradient, matrix

import sparsecore as sc
from sparsecore.linalg import logdet, truncated_svd


def loss_of(name, A):
    return lambda values: (SPECTRAL[name][0](A.with_values(values)) ** 2).sum()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("name", SPECTRAL)
def test_gradients_equal_those_of_the_dense_functions(name, dtype):
    A, (expected, gradient) = matrix("torch", dtype), dense_gradient(name, dtype)
    loss = loss_of(name, A)(values := A.values.requires_grad_())
    loss.backward()
    tolerance = 1e-3 if dtype in ("float32", "complex64") else 1e-9
    np.testing.assert_allclose(loss.item(), expected, rtol=tolerance / 10)
    np.testing.assert_allclose(values.grad, gradient, atol=tolerance * abs(gradient).max())


@pytest.mark.parametrize("name", SPECTRAL)
def test_under_vmap_and_in_a_traced_graph(name):
    A, (_, gradient) = matrix("torch"), dense_gradient(name)
    function = torch.func.grad(loss_of(name, A))
    both = torch.func.vmap(function)(torch.stack([2 * A.values, A.values]))
    np.testing.assert_allclose(both[1], gradient, atol=1e-9 * abs(gradient).max())
    traced = torch.fx.experimental.proxy_tensor.make_fx(loss_of(name, A))(2 * A.values)
    torch.testing.assert_close(traced(A.values), loss_of(name, A)(A.values))


@pytest.mark.parametrize("name", SPECTRAL)
def test_autocast_changes_nothing(name):
    A = matrix("torch", "float32")
    with torch.autocast("cpu"):
        found = SPECTRAL[name][0](A)
    assert torch.equal(found, SPECTRAL[name][0](A))


def test_logdet_has_a_tangent():
    A = matrix("torch", "complex128")
    _, tangent = torch.func.jvp(lambda values: logdet(A.with_values(values)), (A.values,), (A.values,))
    assert tangent.item() == pytest.approx(A.shape[0])


def test_the_value_that_centring_makes_zero_has_no_gradient():
    values = torch.tensor([1.0, 2.0, 5.0, 3.0], dtype=torch.float64, requires_grad=True)
    truncated_svd(sc.CsrTensor.from_csr([0, 2, 4], [0, 1, 1, 2], values, (2, 3)), 2, center=True)[1][1].backward()
    assert values.grad.abs().max() < 1e-14


@pytest.mark.parametrize("name", WITHOUT_DERIVATIVE)
def test_a_derivative_that_we_do_not_have_raises(name):
    A = matrix("torch")
    result = WITHOUT_DERIVATIVE[name](A.with_values(A.values.clone().requires_grad_()))
    with pytest.raises(sc.UnsupportedError, match=r"no derivative.*detach"):
        result.sum().backward()
    with pytest.raises(sc.UnsupportedError, match="no derivative"):
        torch.func.jvp(lambda values: WITHOUT_DERIVATIVE[name](A.with_values(values)), (A.values,), (A.values,))


@pytest.mark.parametrize("name", SPECTRAL)
def test_a_second_derivative_raises(name):
    A = matrix("torch")
    values = A.values.requires_grad_()
    (gradient,) = torch.autograd.grad(SPECTRAL[name][0](A).sum(), values, create_graph=True)
    with pytest.raises(sc.UnsupportedError, match="no derivative"):
        gradient.square().sum().backward()
