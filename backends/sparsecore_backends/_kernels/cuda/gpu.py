"""`Gpu`: one device, through the CUDA driver."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsecore import BackendError

from . import INSTALL
from .bindings import checked, driver, pathfinder
from .cusparse import Cusparse
from .nvrtc import machine_code
from .programs import Program


class Gpu:
    """It works in the device's primary context, as CuPy and torch do, and so shares their memory and streams."""

    def __init__(self, ordinal: int) -> None:
        checked(driver.cuInit, 0)
        device, attributes = checked(driver.cuDeviceGet, ordinal), driver.CUdevice_attribute
        major = checked(driver.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        minor = checked(driver.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
        self.architecture: int = 10 * major + minor
        self._context = checked(driver.cuDevicePrimaryCtxRetain, device)
        self._modules: dict[Program, Any] = {}
        self._functions: dict[tuple[Program, str], Any] = {}

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Make this the calling thread's device for a while. A new thread, such as autograd's, may have none."""
        checked(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            checked(driver.cuCtxPopCurrent)

    @functools.cached_property
    def cusparse(self) -> Cusparse:
        try:
            path = pathfinder.load_nvidia_dynamic_lib("cusparse").abs_path
        except RuntimeError as error:
            raise BackendError(f"The cuSPARSE library was not found. {INSTALL}") from error
        return Cusparse(path, self.current)

    def _function(self, program: Program, name: str) -> Any:
        if (program, name) not in self._functions:
            if program not in self._modules:
                self._modules[program] = checked(driver.cuModuleLoadData, machine_code(program, self.architecture))
            self._functions[program, name] = checked(driver.cuModuleGetFunction, self._modules[program], name.encode())
        return self._functions[program, name]

    def launch(
        self, program: Program, name: str, grid: Sequence[int], block: int, stream: int, parameters: Sequence[bytes]
    ) -> None:
        """Queue a kernel. Each parameter is given as its bytes, which the driver copies."""
        memory = np.frombuffer(b"".join(parameters), np.uint8)
        addresses = np.cumsum([memory.ctypes.data, *map(len, parameters[:-1])], dtype=np.uintp)
        with self.current():
            function = self._function(program, name)
            checked(driver.cuLaunchKernel, function, *grid, block, 1, 1, 0, stream, addresses.ctypes.data, 0)


gpu = functools.cache(Gpu)
