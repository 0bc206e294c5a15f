"""`CudaKernels`: for each operation, our own kernel or else the vendor's route."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

from sparsecore.toolkit import Array, Device

from ..pattern import CsrPattern, Matrix, Summand
from .driver import GRID_LIMIT, Driver
from .library import Library
from .segments import Segments, split_rows
from .vendor import VendorKernels

Route: TypeAlias = Literal["auto", "cusparse", "native"]

_OURS = ("matmul", "extreme_matmul", "sampled_matmul", "sampled_sparse_matmul", "add", "softmax", "softmax_derivative")
# For each route, the methods that run our own kernels. One joins "auto" when `make gpu-check` has passed it and
# measured it faster. None has been run on hardware.
NATIVE_METHODS: dict[Route, frozenset[str]] = {
    "auto": frozenset(),
    "cusparse": frozenset(),
    "native": frozenset(f"csr_{name}" for name in _OURS),
}


class CudaKernels(VendorKernels):
    def __init__(
        self,
        library: Library,
        scatter_reduce: Callable[..., Array],
        total_memory: Callable[[Device], int],
        route: Route,
    ) -> None:
        super().__init__(library, scatter_reduce, total_memory)
        self._native, self._driver = NATIVE_METHODS[route], Driver(library)

    def optional(self, name: str, pattern: CsrPattern, width: int) -> Callable[..., Array] | None:
        return getattr(self, name) if f"csr_{name}" in self._native else None

    def takes_batch(self, method: str, size: int) -> bool:
        return method in self._native and size <= GRID_LIMIT

    def segments(self, pattern: CsrPattern) -> Segments:
        return split_rows(self.xp, pattern.indptr)

    def _dense_rows(self, dense: Array, rows: Array) -> Array:
        # Indexing reads only the rows asked for, where `take` may first copy all of a strided array.
        return dense[..., rows, :]

    def _fold(self, pattern: CsrPattern, values: Array, order: Array | None, rhs: Array, op: str) -> Array:
        pattern, rhs = self.with_rows_of(pattern, rhs)
        return self._driver.matmul(Matrix(pattern, values), order, pattern.plan(self.segments), rhs, op)

    def matmul(self, pattern: CsrPattern, values: Array, rhs: Array, transpose: bool) -> Array:
        if "csr_matmul" not in self._native:
            return super().matmul(pattern, values, rhs, transpose)
        pattern, order = pattern.plan(self.transposed) if transpose else (pattern, None)
        return self._fold(pattern, values, order, rhs, "sum")

    def extreme_matmul(self, pattern: CsrPattern, values: Array, rhs: Array, op: str) -> Array:
        return self._fold(pattern, values, None, rhs, op)

    def sampled_matmul(self, pattern: CsrPattern, lhs: Array, rhs_t: Array) -> Array:
        if "csr_sampled_matmul" not in self._native:
            return super().sampled_matmul(pattern, lhs, rhs_t)
        pattern, rhs_t = self.with_rows_of(pattern, rhs_t)
        return self._driver.sampled_matmul(pattern, pattern.plan(self.entry_rows), lhs, rhs_t)

    def sampled_sparse_matmul(
        self, mask: CsrPattern, left: Matrix, right: Matrix, transpose_left: bool, transpose_right: bool
    ) -> Array:
        # The kernel reads `right` by columns. Where an axis is too long to transpose, the base class renumbers it.
        flipped = [side.pattern for side, flip in ((left, transpose_left), (right, not transpose_right)) if flip]
        if "csr_sampled_sparse_matmul" not in self._native or any(pattern.plan(self.compacted) for pattern in flipped):
            return super().sampled_sparse_matmul(mask, left, right, transpose_left, transpose_right)
        left, right = self.coalesce(left), self.coalesce(right)
        left = self.transpose(left) if transpose_left else left
        right_t = right if transpose_right else self.transpose(right)
        return self._driver.sampled_sparse_matmul(mask, mask.plan(self.entry_rows), left, right_t)

    def _sampled_sparse_matmul(self, mask: CsrPattern, left: Matrix, right: Matrix) -> Array:
        if "csr_sampled_sparse_matmul" not in self._native:
            return super()._sampled_sparse_matmul(mask, left, right)
        return self._driver.sampled_sparse_matmul(mask, mask.plan(self.entry_rows), left, self.transpose(right))

    def add(self, output: CsrPattern, left: Summand, right: Summand) -> Array:
        if "csr_add" not in self._native:
            return super().add(output, left, right)
        sides = [
            (side, None if side.pattern.plan(self.is_canonical) else side.pattern.plan(self.cell_runs).order)
            for side in (left, right)
        ]
        return self._driver.add(output, output.plan(self.entry_rows), sides)

    def softmax(self, pattern: CsrPattern, scores: Array) -> Array:
        return self._driver.softmax(pattern, pattern.plan(self.segments), scores)

    def softmax_derivative(self, pattern: CsrPattern, weights: Array, direction: Array) -> Array:
        return self._driver.softmax(pattern, pattern.plan(self.segments), weights, direction)
