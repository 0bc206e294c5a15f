"""The `numpy` backend: NumPy arrays and the tuned CPU kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecore.toolkit import Device

from ._base.cpu import CpuOps
from ._base.handle import CsrHandle
from ._base.numpy_arrays import NumpyArrayOps
from ._kernels.cpu import dense_products, sums
from ._kernels.cpu.dense_products import Product
from ._kernels.cpu.kernels import CpuKernels
from ._kernels.pattern import Matrix

_KERNELS = CpuKernels()
_MOST_FORMS = 64
_OWN = {name: getattr(NumpyArrayOps, name) for name in ("csr_matmul", "csr_add", "csr_add_prepare")}


class NumpyBackend(NumpyArrayOps, CpuOps[NDArray[Any]]):
    """Threaded SIMD kernels, compiled by Numba on first use and cached on disk. The default.

    Examples
    --------
    >>> sc.CsrTensor.from_dense([[1.0, 2.0]]).backend == NumpyBackend()
    True
    """

    name: str = "numpy"

    def _kernels_on(self, device: Device) -> CpuKernels:
        return _KERNELS

    def _is_own(self, method: str) -> bool:
        """A method that someone has put in place of ours must not be bypassed."""
        return getattr(getattr(self, method), "__func__", None) is _OWN[method]

    def csr_plain_add(
        self, left: CsrHandle, left_values: Any, right: CsrHandle, right_values: Any, alpha: complex, beta: complex, /
    ) -> Any:
        if not (self._is_own("csr_add") and self._is_own("csr_add_prepare")) or left.kernels is not _KERNELS:
            return NotImplemented
        is_one_matrix = left_values.shape == (left.pattern.nnz,) and right_values.shape == (right.pattern.nnz,)
        if left_values.dtype.kind != "f" or not is_one_matrix:
            return NotImplemented
        first = Matrix(left.pattern, _KERNELS.enter(left_values))
        second = Matrix(right.pattern, _KERNELS.enter(right_values))
        total = sums.plain_add(_KERNELS, first, second, alpha, beta)
        return NotImplemented if total is None else (left.sibling(total.pattern), total.values)

    def csr_plain_matmul(self, handle: CsrHandle, values: Any, rhs: Any, /) -> Any:
        if not self._is_own("csr_matmul"):
            return NotImplemented
        if type(rhs) is not np.ndarray or type(values) is not np.ndarray or not rhs.flags.aligned:
            return NotImplemented
        known = handle.pattern.plan(dense_products.known_products)
        form = rhs.dtype, rhs.shape, rhs.strides, values.dtype, values.shape, values.strides
        if (product := known.get(form)) is None:
            if len(known) > _MOST_FORMS:
                known.clear()
            product = known[form] = self._plain_product(handle, values, rhs)
        return product(values, rhs) if values.flags.aligned else NotImplemented

    def _plain_product(self, handle: CsrHandle, values: NDArray[Any], rhs: NDArray[Any]) -> Product:
        """Choose the product for all operands of this form, which is declined unless it needs no more checks."""
        pattern = self._pattern(handle)
        if not (
            values.dtype == rhs.dtype
            and values.dtype.isnative
            and values.dtype.name in self.dtypes
            and (values.shape, values.strides) == ((pattern.nnz,), (values.itemsize,))
            and rhs.ndim in (1, 2)
            and (len(rhs), rhs.strides[-1]) == (pattern.shape[1], rhs.itemsize)
            and rhs.shape[1:] not in ((0,), (1,))
            and pattern.shape[0] * math.prod(rhs.shape[1:]) * rhs.itemsize <= self.total_memory("cpu")
            and handle.kernels is _KERNELS
            and pattern.plan(_KERNELS.compacted) is None
        ):
            return lambda values, rhs: NotImplemented
        return dense_products.product(_KERNELS, pattern, rhs.dtype, rhs.shape[1:])
