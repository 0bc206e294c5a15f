"""The `numpy` backend: NumPy arrays and the tuned CPU kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from sparsecore.toolkit import Device, check_choice

from ._base.cpu import CpuOps
from ._base.numpy_arrays import NumpyArrayOps
from ._kernels.pattern import CsrPattern, Matrix
from ._kernels.tiers import TieredKernels, compiled_kernels

if TYPE_CHECKING:
    from ._kernels.cpu.kernels import CpuKernels

_TIERED = TieredKernels()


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

    def csr_plain_add(
        self, left: CsrPattern, left_values: Any, right: CsrPattern, right_values: Any, alpha: complex, beta: complex, /
    ) -> Any:
        kernels = self._own(left).kernels
        if left_values.dtype.kind != "f" or (left_values.shape, right_values.shape) != ((left.nnz,), (right.nnz,)):
            return NotImplemented
        first, second = Matrix(left, kernels.enter(left_values)), Matrix(right, kernels.enter(right_values))
        total = kernels.plain_add(first, second, alpha, beta)
        return NotImplemented if total is None else (left.adopt(total.pattern), total.values)

    def untrusted_matmul(
        self, indptr: Any, indices: Any, values: Any, rhs: Any, rows: int, is_by_rows: bool, /
    ) -> NDArray[Any] | None:
        """Multiply a matrix that has no handle, for `sparsecore.scipy`. Return None if an index is out of range."""
        return compiled_kernels().untrusted_product(indptr, indices, values, rhs, rows, is_by_rows)
