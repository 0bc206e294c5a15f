"""The optional kernels of `sparsecore.extensions`, for the backends that run the tuned CPU kernels."""

from __future__ import annotations

from typing import Any, Literal, TypeVar

from ._array_api import ArrayApiOps
from ._cpu import aggregation
from ._cpu.kernels import CpuKernels
from ._cpu.launch import Kernel
from ._pattern import CsrHandle

A = TypeVar("A")


class TunedOps(ArrayApiOps[A]):
    """On a device with other kernels, each method leaves the work to the generic version."""

    def take_entries(self, values: A, index: A, /) -> A:
        like: Any = values
        kernels = self._kernels_on(like.device)
        return kernels.leave(kernels.take(kernels.view(values), kernels.enter(index)), values)

    def csr_extreme_matmul(self, handle: CsrHandle, values: A, rhs: A, op: Literal["min", "max"], /) -> Any:
        self._check_extreme(handle, values, rhs, op)
        if not isinstance(kernels := handle.pattern.kernels, CpuKernels):
            return NotImplemented
        return kernels.leave(kernels.extremes(handle.pattern, kernels.enter(values), kernels.view(rhs), op), rhs)

    def csr_extreme_entries(self, handle: CsrHandle, values: A, rhs: A, op: Literal["min", "max"], /) -> Any:
        self._check_extreme(handle, values, rhs, op)
        if not isinstance(kernels := handle.pattern.kernels, CpuKernels):
            return NotImplemented
        return self.from_host(
            kernels.winners(handle.pattern, kernels.enter(values), kernels.view(rhs), op), handle.device
        )

    def csr_softmax(self, handle: CsrHandle, scores: A, /) -> Any:
        return self._by_rows(aggregation.softmax, handle, scores)

    def csr_softmax_derivative(self, handle: CsrHandle, weights: A, direction: A, /) -> Any:
        return self._by_rows(aggregation.softmax_derivative, handle, weights, direction)

    def _by_rows(self, kernel: Kernel, handle: CsrHandle, *arrays: A) -> Any:
        self._check_softmax(handle, *arrays)
        if not isinstance(kernels := handle.pattern.kernels, CpuKernels):
            return NotImplemented
        return kernels.leave(kernels.by_rows(kernel, handle.pattern, *map(kernels.enter, arrays)), arrays[0])
