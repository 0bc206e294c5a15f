"""`CpuOps`: the tuned CPU kernels, for any library whose arrays NumPy can view."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np
from typing_extensions import TypeVar

from sparsecore.toolkit import Array, Device

from .._kernels.cpu.base import OPTIONAL_KERNELS
from .._kernels.cpu.kernels import CpuKernels
from .._kernels.portable.kernels import Kernels
from .._kernels.portable.numpy_scatter import scatter_reduce
from .optional import OptionalOps

A = TypeVar("A", default=Any)


class _ViewingKernels(CpuKernels):
    """The kernels of one device, with a backend's `to_host` and `from_host` as their border."""

    def __init__(self, backend: CpuOps[Any], device: Device) -> None:
        super().__init__()
        self._to_host: Callable[[Array], Array] = backend.to_host
        self._from_host: Callable[[Array], Array] = lambda array: backend.from_host(array, device)
        self._astype = backend.xp.astype

    def view(self, array: Array) -> Array:
        return self._to_host(array)

    def prepare(self, array: Array) -> Array:
        return super().prepare(array.astype(np.float32) if array.dtype == np.float16 else array)

    def leave(self, result: Array, like: Any) -> Any:
        return self._astype(self._from_host(result), like.dtype, copy=False)

    def lend(self, indices: Array) -> Array:
        return self._from_host(indices)

    def share(self, indices: Array) -> Array:
        # Not every library can keep an array read-only.
        return self._from_host(np.array(indices))


class CpuOps(OptionalOps[A]):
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

    _kernel_names = OPTIONAL_KERNELS.keys()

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
            known.setdefault(name, _ViewingKernels(self, device))
        return known[name]
