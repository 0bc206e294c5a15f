"""The optional kernels of `sparsecore.extensions`, for the backends that have tuned kernels."""

from __future__ import annotations

from typing import Any, Literal, TypeVar

from .._kernels.pattern import CsrHandle
from .._kernels.portable.kernels import Kernels
from .array_api import ArrayApiOps

A = TypeVar("A")


def _offered(kernels: Kernels, result: Any, like: Any) -> Any:
    return result if result is NotImplemented else kernels.leave(result, like)


class OptionalOps(ArrayApiOps[A]):
    """Where the device's kernels have no version of their own, each method leaves the work to the generic one."""

    def take_entries(self, values: A, index: A, /) -> A:
        like: Any = values
        kernels = self._kernels_on(like.device)
        return kernels.leave(kernels.take(kernels.view(values), kernels.enter(index)), values)

    def csr_extreme_matmul(self, handle: CsrHandle, values: A, rhs: A, op: Literal["min", "max"], /) -> Any:
        self._check_extreme(handle, values, rhs, op)
        kernels = handle.pattern.kernels
        return _offered(kernels, kernels.extremes(handle.pattern, kernels.enter(values), kernels.view(rhs), op), rhs)

    def csr_extreme_entries(self, handle: CsrHandle, values: A, rhs: A, op: Literal["min", "max"], /) -> Any:
        self._check_extreme(handle, values, rhs, op)
        kernels = handle.pattern.kernels
        found = kernels.winners(handle.pattern, kernels.enter(values), kernels.view(rhs), op)
        return found if found is NotImplemented else self.from_host(found, handle.device)

    def csr_softmax(self, handle: CsrHandle, scores: A, /) -> Any:
        return self._softmax(handle, scores)

    def csr_softmax_derivative(self, handle: CsrHandle, weights: A, direction: A, /) -> Any:
        return self._softmax(handle, weights, direction)

    def _softmax(self, handle: CsrHandle, *arrays: A) -> Any:
        self._check_softmax(handle, *arrays)
        kernels = handle.pattern.kernels
        return _offered(kernels, kernels.softmax(handle.pattern, *map(kernels.enter, arrays)), arrays[0])
