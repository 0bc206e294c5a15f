"""`TunedOps`: the optional kernels of `sparsecore.extensions`, for the backends that have tuned ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from sparsecore.toolkit import Array

from .._kernels.pattern import CsrPattern, Matrix
from .array_api import ArrayApiOps, validated

A = TypeVar("A")

_BY_NAME = ("csr_extreme_matmul", "csr_extreme_entries", "csr_softmax", "csr_softmax_derivative")


def _declined(*args: Any) -> Any:
    return NotImplemented


class TunedOps(ArrayApiOps[A]):
    """Where the device has no kernel of its own, each method returns `NotImplemented`, to get the generic one."""

    def bind(self, method: str, /, *args: Any) -> Callable[..., Any] | None:
        if not hasattr(self, method) or (method in _BY_NAME and hasattr(getattr(self, method), "unchecked")):
            return self._optional(method, *args)
        return super().bind(method, *args)

    def _optional(self, method: str, handle: CsrPattern, *args: Any) -> Callable[..., Any]:
        return handle.kernels.bind_optional(method.removeprefix("csr_"), handle, *args) or _declined

    def csr_batched(self, method: str, /, *args: Any) -> Any:
        like = next(arg for arg in args if hasattr(arg, "dtype"))
        if not self._kernels_on(like.device).takes_batch(method, like.shape[0]):
            return NotImplemented
        # The matrices of a batch are alike, so the first is checked for all.
        getattr(self._validator, method)(*[arg[0, ...] if hasattr(arg, "dtype") else arg for arg in args])
        return getattr(TunedOps, method).unchecked(self, *args)

    @validated
    def csr_extreme_matmul(self, handle: CsrPattern, values: A, rhs: A, op: Literal["min", "max"], /) -> Any:
        return self._optional("extreme_matmul", handle, values, rhs, op)(handle, values, rhs, op)

    @validated
    def csr_extreme_entries(self, handle: CsrPattern, values: A, rhs: A, op: Literal["min", "max"], /) -> Any:
        return self._optional("extreme_entries", handle, values, rhs, op)(handle, values, rhs, op)

    @validated
    def csr_softmax(self, handle: CsrPattern, scores: A, /) -> Any:
        return self._optional("softmax", handle, scores)(handle, scores)

    @validated
    def csr_softmax_derivative(self, handle: CsrPattern, weights: A, direction: A, /) -> Any:
        return self._optional("softmax_derivative", handle, weights, direction)(handle, weights, direction)

    @validated
    def csr_conjugate_gradient(
        self, handle: CsrPattern, values: A, rhs: A, weights: A | None, bounds: A, limit: int, /
    ) -> Any:
        kernels = handle.kernels
        if (kernel := kernels.optional("conjugate_gradient", handle, 1)) is None:
            return NotImplemented
        views = [None if array is None else kernels.view(array) for array in (values, rhs, weights, bounds)]
        x, *outcome = kernel(handle, *views, limit)
        return kernels.leave(x, rhs), *outcome

    def take_entries(self, values: A, index: A, /) -> Any:
        like: Array = values
        kernels = self._kernels_on(like.device)
        return kernels.leave(
            kernels.take_entries(kernels.glance(values), kernels.prepare(kernels.glance(index))), values
        )

    def csr_take_rows(self, handle: CsrPattern, rows: A, values: A | None, /) -> Any:
        return self._subset(handle.kernels.take_rows, handle, rows, values)

    def csr_take_columns(self, handle: CsrPattern, columns: A, values: A | None, /) -> Any:
        return self._subset(handle.kernels.take_columns, handle, columns, values)

    def csr_filter(self, handle: CsrPattern, keep: A, values: A | None, /) -> Any:
        return self._subset(handle.kernels.filtered, handle, keep, values)

    def _subset(self, select: Callable[..., Matrix | None], handle: CsrPattern, index: Array, values: Array) -> Any:
        kernels = handle.kernels
        if values is not None:
            self.csr_validate_values(handle, values)
        found = select(self._own(handle), kernels.enter(index), None if values is None else kernels.view(values))
        if found is None:
            return NotImplemented
        moved = kernels.lend(found.values) if values is None else kernels.leave(found.values, values)
        return handle.adopt(found.pattern), moved

    def csr_intersect(self, left: CsrPattern, right: CsrPattern, /) -> Any:
        self._validator.csr_add_prepare(left, right)
        found = left.kernels.intersect(left, right)
        return NotImplemented if found is None else (left.adopt(found[0]), *map(left.kernels.lend, found[1:]))

    @validated
    def csr_cells(self, handle: CsrPattern, values: A, rows: A, columns: A, /) -> Any:
        kernels = handle.kernels
        found = kernels.cells(handle, kernels.view(values), kernels.enter(rows), kernels.enter(columns))
        return NotImplemented if found is None else kernels.leave(found, values)

    @validated
    def csr_line_sum(self, handle: CsrPattern, values: A, axis: int, /) -> Any:
        found = handle.kernels.line_sum(handle, handle.kernels.view(values), axis)
        return NotImplemented if found is None else handle.kernels.leave(found, values)

    @validated
    def csr_scale_lines(self, handle: CsrPattern, values: A, vector: A, axis: int, /) -> Any:
        kernels = handle.kernels
        found = kernels.scale_lines(handle, kernels.view(values), kernels.view(vector), axis)
        return NotImplemented if found is None else kernels.leave(found, values)
