"""`CpuKernels`: the tuned kernels, on NumPy arrays, in the place of the portable ones."""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import numpy as np

from sparsecore.toolkit import Shape

from ..pattern import CsrPattern, Matrix, Product, Summand
from . import movement
from .base import FEW_ENTRIES, CpuBase
from .merging import addition, sampled_spgemm, spgemm, sums
from .products import dense_products, scattering, untrusted
from .reducing import lines
from .runtime.parts import Buffer
from .selecting import cells, coordinates, subsets

# An optional kernel offers itself when its module is imported.
for _module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
    importlib.import_module(_module.name)


class CpuKernels(CpuBase):
    def transposed(self, pattern: CsrPattern) -> tuple[CsrPattern, Buffer]:
        indptr, indices, order = coordinates.transposed(self, pattern)
        return CsrPattern(indptr, indices, pattern.shape[::-1], self), order

    def sort_coordinates(self, rows: Buffer, columns: Buffer, shape: Shape) -> coordinates.Sorted:
        found = coordinates.sort_and_merge(self, rows, columns, shape)
        return super().sort_coordinates(rows, columns, shape) if found is None else found

    def take_rows(self, pattern: CsrPattern, rows: Buffer, values: Buffer | None) -> Matrix | None:
        return subsets.take_rows(self, pattern, rows, values)

    def take_columns(self, pattern: CsrPattern, columns: Buffer, values: Buffer | None) -> Matrix | None:
        return subsets.take_columns(self, pattern, columns, None if values is None else self.prepare(values))

    def filtered(self, pattern: CsrPattern, keep: Buffer, values: Buffer | None) -> Matrix | None:
        return subsets.filtered(self, pattern, keep, None if values is None else self.prepare(values))

    def intersect(self, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Buffer, Buffer] | None:
        return subsets.intersect(self, left, right)

    def cells(self, pattern: CsrPattern, values: Buffer, rows: Buffer, columns: Buffer) -> Buffer | None:
        return cells.cells(self, pattern, values, rows, columns)

    def line_sum(self, pattern: CsrPattern, values: Buffer, axis: int) -> Buffer | None:
        return lines.line_sum(self, pattern, self.prepare(values), axis)

    def scale_lines(self, pattern: CsrPattern, values: Buffer, vector: Buffer, axis: int) -> Buffer | None:
        return lines.scale_lines(self, pattern, values, vector, axis)

    def add_prepare(self, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Buffer, Buffer]:
        found = sums.union(self, left, right)
        return super().add_prepare(left, right) if found is None else found

    def _union(self, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Buffer, Buffer]:
        return self.add_prepare(left, right)

    def add(self, output: CsrPattern, left: Summand, right: Summand) -> Buffer:
        return addition.add(self, output, left, right)

    def plain_add(self, left: Matrix, right: Matrix, alpha: complex, beta: complex) -> Matrix | None:
        return sums.plain_add(self, left, right, alpha, beta)

    def product(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product:
        return dense_products.product(self, pattern, dtype, width)

    def transposed_product(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product | None:
        return scattering.product(self, pattern, dtype, width)

    untrusted_product = untrusted.product

    def transposed_vector_product(self, pattern: CsrPattern, values: Buffer, y: Buffer) -> Buffer:
        return lines.transposed_vector_product(self, pattern, values, y)

    def sampler(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product:
        return dense_products.sampler(self, pattern, dtype, width)

    def gather(self, pattern: CsrPattern, dense: Buffer) -> Buffer:
        fits_kernel = dense.dtype.kind in "fc" and dense.itemsize >= 4 and dense.flags.aligned
        if pattern.nnz < FEW_ENTRIES or not fits_kernel:
            return np.asarray(super().gather(pattern, dense))
        out = np.empty(pattern.nnz, dense.dtype)
        self.team.run(movement.gather, 4 * pattern.nnz, pattern.plan(self.entry_rows), pattern.indices, dense, out)
        return out

    def scatter_add(self, pattern: CsrPattern, values: Buffer) -> Buffer:
        out = np.zeros(pattern.shape, values.dtype)
        self.team.run(movement.scatter_add, 4 * pattern.nnz, pattern.indptr, pattern.indices, values, out)
        return out

    def _product_pattern(self, left: CsrPattern, right: CsrPattern) -> tuple[Buffer, Buffer]:
        return spgemm.product_pattern(self, left, right)

    def _sampled_sparse_matmul(self, mask: CsrPattern, left: Matrix, right: Matrix) -> Buffer:
        return sampled_spgemm.sampled_sparse_matmul(self, mask, left, right)
