"""The `numpy` backend: NumPy arrays and the tuned CPU kernels."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsecore.toolkit import Device, check_choice

from ._base.cpu import CpuOps
from ._base.handle import CsrHandle
from ._base.numpy_arrays import NumpyArrayOps
from ._kernels.pattern import Matrix, Product, known_products
from ._kernels.tiers import TieredKernels, compiled_kernels

if TYPE_CHECKING:
    from ._kernels.cpu.kernels import CpuKernels

_TIERED = TieredKernels()
_MOST_FORMS = 64
_OWN = {name: getattr(NumpyArrayOps, name) for name in ("csr_matmul", "csr_add", "csr_add_prepare")}


class NumpyBackend(NumpyArrayOps, CpuOps[NDArray[Any]]):
    """Threaded SIMD kernels, compiled by Numba and cached on disk. The default.

    Parameters
    ----------
    tier
        With "auto", small work runs on NumPy and SciPy, and never waits for the compiler. With "compiled", every
        call uses the compiled kernels.

    Examples
    --------
    >>> sc.CsrTensor.from_dense([[1.0, 2.0]]).backend == NumpyBackend()
    True
    """

    name: str = "numpy"
    _tier = "auto"

    def __init__(self, tier: Literal["auto", "compiled"] = "auto") -> None:
        check_choice("NumpyBackend", "tier", tier, ("auto", "compiled"))
        self._tier = tier

    @property
    def options(self) -> dict[str, Any]:
        return {} if self._tier == "auto" else {"tier": self._tier}

    def _kernels_on(self, device: Device) -> TieredKernels | CpuKernels:
        return _TIERED if self._tier == "auto" else compiled_kernels()

    def _is_own(self, method: str) -> bool:
        """A method that someone has put in place of ours must not be bypassed."""
        return getattr(getattr(self, method), "__func__", None) is _OWN[method]

    def csr_plain_add(
        self, left: CsrHandle, left_values: Any, right: CsrHandle, right_values: Any, alpha: complex, beta: complex, /
    ) -> Any:
        kernels = self._kernels_on(left.device)
        if not (self._is_own("csr_add") and self._is_own("csr_add_prepare")) or left.kernels is not kernels:
            return NotImplemented
        is_one_matrix = left_values.shape == (left.pattern.nnz,) and right_values.shape == (right.pattern.nnz,)
        if left_values.dtype.kind != "f" or not is_one_matrix:
            return NotImplemented
        first = Matrix(left.pattern, kernels.enter(left_values))
        second = Matrix(right.pattern, kernels.enter(right_values))
        total = kernels.plain_add(first, second, alpha, beta)
        return NotImplemented if total is None else (left.sibling(total.pattern), total.values)

    def csr_plain_matmul(self, handle: CsrHandle, values: Any, rhs: Any, /) -> Any:
        if not self._is_own("csr_matmul"):
            return NotImplemented
        if type(rhs) is not np.ndarray or type(values) is not np.ndarray or not rhs.flags.aligned:
            return NotImplemented
        known = handle.pattern.plan(known_products)
        form = rhs.dtype, rhs.shape, rhs.strides, values.dtype, values.shape, values.strides
        if (product := known.get(form)) is None:
            if len(known) > _MOST_FORMS:
                known.clear()
            product = known[form] = self._plain_product(handle, values, rhs)
        return product(values, rhs) if values.flags.aligned else NotImplemented

    def _plain_product(self, handle: CsrHandle, values: NDArray[Any], rhs: NDArray[Any]) -> Product:
        """Choose the product for all operands of this form, which is declined unless it needs no more checks."""
        pattern, kernels = self._pattern(handle), self._kernels_on(handle.device)
        if not (
            values.dtype == rhs.dtype
            and values.dtype.isnative
            and values.dtype.name in self.dtypes
            and (values.shape, values.strides) == ((pattern.nnz,), (values.itemsize,))
            and rhs.ndim in (1, 2)
            and (len(rhs), rhs.strides[-1]) == (pattern.shape[1], rhs.itemsize)
            and rhs.shape[1:] not in ((0,), (1,))
            and pattern.shape[0] * math.prod(rhs.shape[1:]) * rhs.itemsize <= self.total_memory("cpu")
            and handle.kernels is kernels
            and pattern.plan(kernels.compacted) is None
        ):
            return lambda values, rhs: NotImplemented
        return kernels.product(pattern, rhs.dtype, rhs.shape[1:])
