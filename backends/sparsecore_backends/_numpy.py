"""The `numpy` backend: NumPy arrays and the tuned CPU kernels."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from sparsecore._typing import Device

from ._cpu.kernels import CpuKernels
from ._numpy_arrays import NumpyArrayOps
from ._optional import OptionalOps

_KERNELS = CpuKernels()


class NumpyBackend(NumpyArrayOps, OptionalOps[NDArray[Any]]):
    """Threaded SIMD kernels, compiled by Numba on first use and cached on disk. The default.

    Examples
    --------
    >>> sc.CsrTensor.from_dense([[1.0, 2.0]]).backend == NumpyBackend()
    True
    """

    name: str = "numpy"

    def _kernels_on(self, device: Device) -> CpuKernels:
        return _KERNELS
