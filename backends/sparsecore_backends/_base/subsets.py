"""`SubsetOps`: the methods of `sparsecore.extensions.Subsets` and `Lines`, for backends with kernels on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from sparsecore.toolkit import Array

from .._kernels.pattern import Matrix
from .array_api import ArrayApiOps
from .handle import CsrHandle

A = TypeVar("A")


class SubsetOps(ArrayApiOps[A]):
    """Where the device's kernels decline, each method returns `NotImplemented`, to get the generic version."""

    def csr_take_rows(self, handle: CsrHandle, rows: A, values: A | None, /) -> Any:
        return self._subset(handle.kernels.take_rows, handle, rows, values)

    def csr_take_columns(self, handle: CsrHandle, columns: A, values: A | None, /) -> Any:
        return self._subset(handle.kernels.take_columns, handle, columns, values)

    def csr_filter(self, handle: CsrHandle, keep: A, values: A | None, /) -> Any:
        return self._subset(handle.kernels.filtered, handle, keep, values)

    def _subset(self, select: Callable[..., Matrix | None], handle: CsrHandle, index: Array, values: Array) -> Any:
        kernels = handle.kernels
        if values is not None:
            self.csr_validate_values(handle, values)
        found = select(self._pattern(handle), kernels.enter(index), None if values is None else kernels.view(values))
        if found is None:
            return NotImplemented
        moved = kernels.lend(found.values) if values is None else kernels.leave(found.values, values)
        return handle.sibling(found.pattern), moved

    def csr_intersect(self, left: CsrHandle, right: CsrHandle, /) -> Any:
        self._validator.csr_add_prepare(left, right)
        found = left.kernels.intersect(left.pattern, right.pattern)
        return NotImplemented if found is None else (left.sibling(found[0]), *map(left.kernels.lend, found[1:]))

    def csr_cells(self, handle: CsrHandle, values: A, rows: A, columns: A, /) -> Any:
        self.csr_validate_values(handle, values)
        kernels = handle.kernels
        found = kernels.cells(handle.pattern, kernels.view(values), kernels.enter(rows), kernels.enter(columns))
        return NotImplemented if found is None else kernels.leave(found, values)

    def csr_line_sum(self, handle: CsrHandle, values: A, axis: int, /) -> Any:
        self._validator.csr_line_sum(handle, values, axis)
        kernels = handle.kernels
        found = kernels.line_sum(handle.pattern, kernels.view(values), axis)
        return NotImplemented if found is None else kernels.leave(found, values)

    def csr_scale_lines(self, handle: CsrHandle, values: A, vector: A, axis: int, /) -> Any:
        self._validator.csr_scale_lines(handle, values, vector, axis)
        kernels = handle.kernels
        found = kernels.scale_lines(handle.pattern, kernels.view(values), kernels.view(vector), axis)
        return NotImplemented if found is None else kernels.leave(found, values)
