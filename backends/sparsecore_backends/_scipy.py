"""The `scipy` backend."""

from __future__ import annotations

from sparsecore.toolkit import Device

from ._base.numpy_arrays import NumpyArrayOps
from ._kernels.portable.scipy import ScipyKernels

_KERNELS = ScipyKernels()


class ScipyBackend(NumpyArrayOps):
    """NumPy arrays with no compilation step, on one thread.

    Examples
    --------
    >>> sc.CsrTensor.from_dense([[1.0, 2.0]], backend="scipy") @ np.ones(2)
    array([3.])
    """

    name: str = "scipy"

    def _kernels_on(self, device: Device) -> ScipyKernels:
        return _KERNELS
