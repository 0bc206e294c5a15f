"""The `scipy` backend."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from sparsecore.toolkit import Device

from ._base.numpy_arrays import NumpyArrayOps
from ._base.tuned import TunedOps
from ._kernels.portable.scipy import ScipyKernels

_KERNELS = ScipyKernels()


class ScipyBackend(NumpyArrayOps, TunedOps[NDArray[Any]]):
    """NumPy arrays with no compilation step, on one thread.

    Examples
    --------
    >>> sc.CsrTensor.from_dense([[1.0, 2.0]], backend="scipy") @ np.ones(2)
    array([3.])
    """

    name: str = "scipy"
    # It has kernels for none of these.
    csr_batched = csr_conjugate_gradient = csr_extreme_matmul = csr_extreme_entries = None  # type: ignore[assignment]
    csr_softmax = csr_softmax_derivative = None  # type: ignore[assignment]

    def _kernels_on(self, device: Device) -> ScipyKernels:
        return _KERNELS
