"""`OptionalOps`: the optional kernels of `sparsecore.extensions`, for the backends that have tuned ones."""

from __future__ import annotations

from typing import Any, Literal, TypeVar

from .array_api import ArrayApiOps, fronts_kernel
from .handle import CsrHandle

A = TypeVar("A")


class OptionalOps(ArrayApiOps[A]):
    """Where the device has no kernel of its own, each method returns `NotImplemented`, to get the generic one."""

    @fronts_kernel
    def take_entries(self, values: A, index: A, /) -> Any:
        return self._unchecked.take_entries(values, index)

    @fronts_kernel
    def csr_extreme_matmul(self, handle: CsrHandle, values: A, rhs: A, op: Literal["min", "max"], /) -> Any:
        return self._checked_optional("csr_extreme_matmul", handle, values, rhs, op)

    @fronts_kernel
    def csr_extreme_entries(self, handle: CsrHandle, values: A, rhs: A, op: Literal["min", "max"], /) -> Any:
        return self._checked_optional("csr_extreme_entries", handle, values, rhs, op)

    @fronts_kernel
    def csr_softmax(self, handle: CsrHandle, scores: A, /) -> Any:
        return self._checked_optional("csr_softmax", handle, scores)

    @fronts_kernel
    def csr_softmax_derivative(self, handle: CsrHandle, weights: A, direction: A, /) -> Any:
        return self._checked_optional("csr_softmax_derivative", handle, weights, direction)

    def csr_conjugate_gradient(
        self, handle: CsrHandle, values: A, rhs: A, weights: A | None, bounds: A, limit: int, /
    ) -> Any:
        self._validator.csr_conjugate_gradient(handle, values, rhs, weights, bounds, limit)
        kernels = handle.kernels
        if not self._is_ours("csr_matmul") or kernels.prefers_generic(handle.pattern, 1):
            return NotImplemented
        if (kernel := kernels.optional("conjugate_gradient")) is None:
            return NotImplemented
        views = [None if array is None else kernels.view(array) for array in (values, rhs, weights, bounds)]
        x, *outcome = kernel(handle.pattern, *views, limit)
        return kernels.leave(x, rhs), *outcome

    def csr_batched(self, method: str, /, *args: Any) -> Any:
        like = next(arg for arg in args if hasattr(arg, "dtype"))
        if not (self._is_ours(method) and self._kernels_on(like.device).takes_batch(method, like.shape[0])):
            return NotImplemented
        # The matrices of a batch are alike, so the first is checked for all.
        getattr(self._validator, method)(*[arg[0, ...] if hasattr(arg, "dtype") else arg for arg in args])
        return self._unchecked.named(method)(*args)

    def _checked_optional(self, method: str, *args: Any) -> Any:
        getattr(self._validator, method)(*args)
        return self._unchecked.optional(method, *args)
