"""`CpuOps`: the tuned CPU kernels, for any library whose arrays NumPy can view."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from numpy.typing import NDArray
from typing_extensions import TypeVar

from sparsecore.toolkit import Device

from .._kernels import destination
from .._kernels.interrupts import uninterrupted
from .._kernels.portable.kernels import Kernels
from .._kernels.portable.numpy_scatter import scatter_reduce
from .tuned import TunedOps

A = TypeVar("A", default=Any)


class CpuOps(TunedOps[A]):
    """A backend with the threaded SIMD kernels of `numpy`, for a library whose arrays lie in host memory.

    A subclass gives `name`, `xp`, `from_host` and `to_host`. Each kernel call goes through those two, so they
    should return views and not copies.

    Examples
    --------
    >>> import array_api_strict
    >>> class Mine(CpuOps):
    ...     name, xp = "mine", array_api_strict
    ...     def from_host(self, array, device):
    ...         return self.xp.asarray(array, device=device)
    ...     def to_host(self, array):
    ...         return np.from_dlpack(array)
    >>> product = sc.CsrTensor.from_dense([[1.0, 2.0]], backend=Mine()) @ array_api_strict.ones(2)
    >>> float(product[0])
    3.0
    """

    @staticmethod
    def compute_into(out: NDArray[Any], work: Callable[[], NDArray[Any]], /) -> None:
        """Store `work()` in `out`, for a library that allocates results itself. A dense product is written in place.

        `out` must be no operand of the work, and the work must keep none of its products.
        """
        destination.compute_into(out, work)

    def scatter_reduce(self, values: A, index: A, size: int, op: Literal["sum", "max"], /) -> A:
        like: Any = values
        result = self.from_host(scatter_reduce(self.to_host(values), self.to_host(index), size, op), like.device)
        narrowed: A = self.xp.astype(result, like.dtype, copy=False)
        return narrowed

    @cached_property
    def _cpu_kernels_by_device(self) -> dict[str, Kernels]:
        return {}

    def _kernels_on(self, device: Device) -> Kernels:
        known, name = self._cpu_kernels_by_device, str(device)
        if name not in known:
            # This imports Numba, which `numpy` must be able to do without.
            with uninterrupted():
                from .viewing import ViewingKernels

            known.setdefault(name, ViewingKernels(self, device))
        return known[name]
