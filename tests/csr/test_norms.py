"""No norm leaves the dtype's range before its result does."""

import numpy as np
import pytest
import torch

import sparsecore as sc

DENSE = np.array([[[3.0, 4, 0], [0, 0, 0], [0, -1, 2]], [[1, 0, 0], [0, 0, 0], [0, 5, 7]]])
EXTREMES = [("float32", 1e20), ("float32", 1e-24), ("complex64", 1e30j), ("float64", 1e200), ("complex128", 1e-200j)]


@pytest.mark.parametrize("backend", ["numpy", "torch", "example"])
@pytest.mark.parametrize(("dtype", "scale"), EXTREMES)
@pytest.mark.parametrize(
    ("order", "axis"), [(None, None), ("fro", (1, 2)), (None, (0, 2)), (None, 0), (None, 1), (None, 2), (3, 2), (50, 1)]
)
def test_a_norm_scales_with_the_matrix(backend, dtype, scale, order, axis):
    A = sc.CsrTensor.from_dense((scale * DENSE).astype(dtype), backend=backend)
    found = np.from_dlpack(A.backend.xp.asarray(A.norm(order, axis)))
    np.testing.assert_allclose(found, abs(scale) * np.linalg.norm(DENSE, order, axis), rtol=1e-6)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_each_line_has_a_scale_of_its_own(backend):
    A = sc.CsrTensor.from_dense(np.float32([[3e20, 4e20], [3e-24, 4e-24], [np.inf, 1], [np.nan, 1]]), backend=backend)
    np.testing.assert_allclose(A.norm(axis=1), [5e20, 5e-24, np.inf, np.nan], rtol=1e-6)
    np.testing.assert_allclose(A[0].norm(), 5e20, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e20, 1e-24])
def test_the_gradient_is_a_unit_vector_at_any_scale(scale):
    values = (scale * torch.tensor([3.0, 4.0])).requires_grad_()
    sc.CsrTensor.from_csr([0, 2, 2], [0, 1], values, (2, 2)).norm(axis=1).sum().backward()
    torch.testing.assert_close(values.grad, torch.tensor([0.6, 0.8]))
