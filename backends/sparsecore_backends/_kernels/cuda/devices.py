"""`CudaDevices`: a backend's kernels for each GPU."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable
from typing import Any

from sparsecore import BackendError
from sparsecore.toolkit import Device, check_choice

from .arrays import ArrayKernels
from .kernels import NATIVE_METHODS, CudaKernels, Route
from .library import Library


class CudaDevices:
    def __init__(self, library_on: Callable[[Device], Library], route: Route, backend_name: str) -> None:
        check_choice(backend_name, "kernels", route, tuple(NATIVE_METHODS))
        self._library_on, self._route = library_on, route
        self.options = {} if route == "auto" else {"kernels": route}
        # By name, as CuPy's devices cannot be hashed.
        self._known: dict[str, ArrayKernels] = {}

    def kernels_on(self, device: Device, backend: Any) -> ArrayKernels:
        if str(device) not in self._known:
            self._known.setdefault(str(device), self._new_kernels(self._library_on(device), backend))
        return self._known[str(device)]

    def _new_kernels(self, library: Library, backend: Any) -> ArrayKernels:
        try:
            importlib.import_module(".bindings", __package__)
        except BackendError as missing:
            warnings.warn(f"{missing} Until then, slower array operations take their place.", stacklevel=1)
            return ArrayKernels(library, backend.scatter_reduce, backend.total_memory)
        return CudaKernels(library, backend.scatter_reduce, backend.total_memory, self._route)
