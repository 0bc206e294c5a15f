"""`CudaOps`: what the backends with CUDA arrays share."""

from __future__ import annotations

import importlib
import warnings
from abc import abstractmethod
from functools import cached_property
from typing import Any, TypeVar

from sparsecore import BackendError
from sparsecore.toolkit import Device, check_choice

from .._kernels.cuda.arrays import ArrayKernels
from .._kernels.cuda.kernels import NATIVE_METHODS, CudaKernels, Route
from .._kernels.cuda.library import Library
from .._kernels.cuda.vendor import is_captured
from .handle import CsrHandle
from .optional import OptionalOps

A = TypeVar("A")


class CudaOps(OptionalOps[A]):
    _route: Route = "auto"

    def __init__(self, *, kernels: Route = "auto") -> None:
        check_choice(type(self).__name__, "kernels", kernels, tuple(NATIVE_METHODS))
        self._route = kernels

    @property
    def options(self) -> dict[str, Any]:
        return {} if self._route == "auto" else {"kernels": self._route}

    @abstractmethod
    def _library_on(self, device: Device) -> Library: ...

    @cached_property
    def _kernels_by_device(self) -> dict[str, ArrayKernels]:
        return {}

    def _cuda_kernels_on(self, device: Device) -> ArrayKernels:
        # By name, as CuPy's devices cannot be hashed.
        known, name = self._kernels_by_device, str(device)
        if name not in known:
            known.setdefault(name, self._new_kernels(self._library_on(device)))
        return known[name]

    def _new_kernels(self, library: Library) -> ArrayKernels:
        try:
            importlib.import_module(".._kernels.cuda.bindings", __package__)
        except BackendError as missing:
            warnings.warn(f"{missing} Until then, slower array operations take their place.", stacklevel=1)
            return ArrayKernels(library, self.scatter_reduce, self.total_memory)
        return CudaKernels(library, self.scatter_reduce, self.total_memory, self._route)

    def synchronize(self, device: Device, /) -> None:
        self._kernels_on(device).settle()

    def csr_release_plans(self, handle: CsrHandle, /) -> None:
        # A graph would go on reading the freed memory, and nothing tells when the last graph is gone.
        if not is_captured(self._pattern(handle)):
            super().csr_release_plans(handle)
