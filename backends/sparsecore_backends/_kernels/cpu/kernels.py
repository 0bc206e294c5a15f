"""`CpuKernels`: the tuned kernels, on NumPy arrays, in the place of the portable ones."""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import numpy as np

from sparsecore.toolkit import Shape

from ..pattern import Matrix, Pattern, Product, Summand
from . import addition, cells, coordinates, dense_products, lines, movement, sampled_spgemm, spgemm, subsets, sums
from .base import FEW_ENTRIES, CpuBase
from .runtime.parts import Buffer

# An optional kernel offers itself when its module is imported.
for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    importlib.import_module(f".{_module.name}", __package__)


class CpuKernels(CpuBase):
    def transposed(self, pattern: Pattern) -> tuple[Pattern, Buffer]:
        rows, columns = pattern.shape
        indptr, indices, order = coordinates.sort_by_key(self, pattern.indices, columns, pattern.plan(self.entry_rows))
        return self.pattern(indptr, indices, (columns, rows)), order

    def sort_coordinates(self, rows: Buffer, columns: Buffer, shape: Shape) -> coordinates.Sorted:
        found = None if len(rows) < FEW_ENTRIES else coordinates.sort_and_merge(self, rows, columns, shape)
        return super().sort_coordinates(rows, columns, shape) if found is None else found

    def take_rows(self, pattern: Pattern, rows: Buffer, values: Buffer | None) -> Matrix | None:
        return subsets.take_rows(self, pattern, rows, values)

    def take_columns(self, pattern: Pattern, columns: Buffer, values: Buffer | None) -> Matrix | None:
        return subsets.take_columns(self, pattern, columns, None if values is None else self.prepare(values))

    def filtered(self, pattern: Pattern, keep: Buffer, values: Buffer | None) -> Matrix | None:
        return subsets.filtered(self, pattern, keep, None if values is None else self.prepare(values))

    def intersect(self, left: Pattern, right: Pattern) -> tuple[Pattern, Buffer, Buffer] | None:
        return subsets.intersect(self, left, right)

    def cells(self, pattern: Pattern, values: Buffer, rows: Buffer, columns: Buffer) -> Buffer | None:
        return cells.cells(self, pattern, values, rows, columns)

    def line_sum(self, pattern: Pattern, values: Buffer, axis: int) -> Buffer | None:
        return lines.line_sum(self, pattern, self.prepare(values), axis)

    def scale_lines(self, pattern: Pattern, values: Buffer, vector: Buffer, axis: int) -> Buffer | None:
        return lines.scale_lines(self, pattern, values, vector, axis)

    def add_prepare(self, left: Pattern, right: Pattern) -> tuple[Pattern, Buffer, Buffer]:
        found = sums.union(self, left, right)
        return super().add_prepare(left, right) if found is None else found

    def _union(self, left: Pattern, right: Pattern) -> tuple[Pattern, Buffer, Buffer]:
        return self.add_prepare(left, right)

    def add(self, output: Pattern, left: Summand, right: Summand) -> Buffer:
        return addition.add(self, output, left, right)

    def plain_add(self, left: Matrix, right: Matrix, alpha: complex, beta: complex) -> Matrix | None:
        return sums.plain_add(self, left, right, alpha, beta)

    def product(self, pattern: Pattern, dtype: np.dtype[Any], width: tuple[int, ...]) -> Product:
        return dense_products.product(self, pattern, dtype, width)

    def _matmul(self, pattern: Pattern, rhs: Buffer, values: Buffer) -> Buffer:
        return dense_products.matmul(self, pattern, rhs, values)

    def _transpose_matmul(self, pattern: Pattern, values: Buffer, rhs: Buffer) -> Buffer:
        if rhs.shape[1] == 1:
            product = lines.transposed_vector_product(self, pattern, self.prepare(values), self.prepare(rhs[:, 0]))
            return product[:, None]
        return np.asarray(super()._transpose_matmul(pattern, values, rhs))

    def _sampled_matmul(self, pattern: Pattern, rhs_t: Buffer, lhs: Buffer) -> Buffer:
        return dense_products.sampled_matmul(self, pattern, lhs, rhs_t)

    def gather(self, pattern: Pattern, dense: Buffer) -> Buffer:
        fits_kernel = dense.dtype.kind in "fc" and dense.itemsize >= 4 and dense.flags.aligned
        if pattern.nnz < FEW_ENTRIES or not fits_kernel:
            return np.asarray(super().gather(pattern, dense))
        out = np.empty(pattern.nnz, dense.dtype)
        self.team.run(movement.gather, 4 * pattern.nnz, pattern.plan(self.entry_rows), pattern.indices, dense, out)
        return out

    def scatter_add(self, pattern: Pattern, values: Buffer) -> Buffer:
        out = np.zeros(pattern.shape, values.dtype)
        self.team.run(movement.scatter_add, 4 * pattern.nnz, pattern.indptr, pattern.indices, values, out)
        return out

    def _product_pattern(self, left: Pattern, right: Pattern) -> tuple[Buffer, Buffer]:
        return spgemm.product_pattern(self, left, right)

    def _sampled_sparse_matmul(self, mask: Pattern, left: Matrix, right: Matrix) -> Buffer:
        return sampled_spgemm.sampled_sparse_matmul(self, mask, left, right)
