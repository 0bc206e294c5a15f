"""`ViewingKernels`: the tuned CPU kernels behind a backend on `CpuOps`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsecore.toolkit import Array, Device

from .._kernels.cpu.kernels import CpuKernels
from .array_api import ArrayApiOps


class ViewingKernels(CpuKernels):
    """The kernels of one device, with a backend's `to_host` and `from_host` as their border."""

    def __init__(self, backend: ArrayApiOps[Any], device: Device) -> None:
        super().__init__()
        self.view = backend.to_host
        self._from_host: Callable[[Array], Array] = lambda array: backend.from_host(array, device)
        self._astype = backend.xp.astype

    def prepare(self, array: Array) -> Array:
        return super().prepare(array.astype(np.float32) if array.dtype == np.float16 else array)

    def exit(self, dtype: Any) -> Callable[[Array], Array]:
        return lambda result: self._astype(self._from_host(result), dtype, copy=False)

    def lend(self, indices: Array) -> Array:
        return self._from_host(indices)

    def share(self, indices: Array) -> Array:
        # Not every library can keep an array read-only.
        return self._from_host(np.array(indices))
