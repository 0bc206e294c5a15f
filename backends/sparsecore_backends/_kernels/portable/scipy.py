"""`ScipyKernels`: `scipy.sparse` where it meets the contract, and the portable kernels elsewhere.

SciPy drops cancelled entries from sums and products, so it gets only the dense product and work
on patterns. It is handed read-only index arrays, as several of its methods rewrite them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import _sparsetools

from sparsecore import FormatError
from sparsecore.toolkit import Array, host_memory

from ..pattern import CsrPattern, Matrix, Product, Summand
from . import host_subsets
from .host import HostKernels
from .host_subsets import as_scipy
from .kernels import scaled

_loops: Any = _sparsetools


class ScipyKernels(HostKernels):
    def transposed(self, pattern: CsrPattern) -> tuple[CsrPattern, Array]:
        # Conversion to CSC is a stable counting sort that keeps duplicates; the values carry the permutation.
        columns = as_scipy(pattern, np.arange(pattern.nnz, dtype=pattern.indices.dtype)).tocsc()
        return self.pattern(columns.indptr, columns.indices, (pattern.shape[1], pattern.shape[0])), columns.data

    def is_canonical(self, pattern: CsrPattern) -> bool:
        return bool(_loops.csr_has_canonical_format(pattern.shape[0], pattern.indptr, pattern.indices))

    def take_entries(self, values: Array, index: Array) -> Array:
        # `take` is the faster, but first copies all of a strided array.
        return values.take(index) if host_subsets.is_packed(values) else values[index]

    def take_rows(self, pattern: CsrPattern, rows: Array, values: Array | None) -> Matrix | None:
        fits = values is not None and host_subsets.is_packed(values)
        return host_subsets.take_rows(self, pattern, rows, values) if fits else None

    def take_columns(self, pattern: CsrPattern, columns: Array, values: Array | None) -> Matrix | None:
        return host_subsets.take_columns(self, pattern, columns, values)

    def filtered(self, pattern: CsrPattern, keep: Array, values: Array | None) -> Matrix | None:
        return host_subsets.filtered(self, pattern, keep, values)

    def intersect(self, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Array, Array] | None:
        return host_subsets.intersect(self, left, right)

    def cells(self, pattern: CsrPattern, values: Array, rows: Array, columns: Array) -> Array | None:
        return host_subsets.cells(self, pattern, values, rows, columns)

    @np.errstate(all="ignore")
    def line_sum(self, pattern: CsrPattern, values: Array, axis: int) -> Array | None:
        # As a factor, `1 + 0j` would turn a complex infinity into NaN.
        if values.dtype.kind == "c" or host_subsets.is_wide(pattern):
            return None
        wide, ones = values.astype(np.float64, copy=False), np.ones(pattern.shape[1 - axis])
        if axis:
            return ScipyKernels.transposed_vector_product(self, pattern, wide, ones).astype(values.dtype, copy=False)
        return ScipyKernels.product(self, pattern, ones.dtype, 1)(wide, ones)[:, 0].astype(values.dtype, copy=False)

    def scale_lines(self, pattern: CsrPattern, values: Array, vector: Array, axis: int) -> Array | None:
        # A complex product may be rounded in several ways.
        if values.dtype.kind == "c" or host_subsets.is_wide(pattern):
            return None
        scale, out = _loops.csr_scale_columns if axis else _loops.csr_scale_rows, values.copy()
        scale(*pattern.shape, pattern.indptr, pattern.indices, out, vector)
        return out

    def prepare(self, array: Array) -> Array:
        """Return an aligned array with a unit stride on its last axis."""
        fits = array.flags.aligned and (array.strides[-1] == array.itemsize or array.shape[-1] <= 1)
        return array if fits else array.copy()

    @np.errstate(all="ignore")
    def add(self, output: CsrPattern, left: Summand, right: Summand) -> Array:
        # One term after another, as the compiled kernel adds them.
        out = np.zeros(output.nnz, left.values.dtype)
        for side in (left, right):
            filled = side.pattern.indptr[:-1] < side.pattern.indptr[1:]
            starts = side.pattern.indptr[:-1][filled]
            too_low = np.minimum.reduceat(side.slots, starts) < output.indptr[:-1][filled]
            too_high = np.maximum.reduceat(side.slots, starts) >= output.indptr[1:][filled]
            if (too_low | too_high).any():
                raise FormatError("csr_add: the plan's entries are not those that csr_add_prepare made.")
            np.add.at(out, side.slots, scaled(side.values, side.factor))
        return out

    def product(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product:
        # These are the loops behind SciPy's `@`. Building a `csr_array` takes longer than a small product.
        loop, sizes = (
            (_loops.csr_matvec, pattern.shape) if width == 1 else (_loops.csr_matvecs, (*pattern.shape, width))
        )
        fixed, shape = (*sizes, pattern.indptr, pattern.indices), (pattern.shape[0], width)

        def multiply(values: Array, rhs: Array) -> Array:
            out = np.zeros(shape, dtype)
            loop(*fixed, values, rhs, out)
            return out

        return multiply

    def transposed_vector_product(self, pattern: CsrPattern, values: Array, y: Array) -> Array:
        out = np.zeros(pattern.shape[1], values.dtype)
        _loops.csc_matvec(*pattern.shape[::-1], pattern.indptr, pattern.indices, values, y, out)
        return out

    def _product_pattern(self, left: CsrPattern, right: CsrPattern) -> tuple[Array, Array]:
        terms = int(np.diff(right.indptr)[left.indices].sum(dtype=np.int64))
        if 16 * min(terms, left.shape[0] * right.shape[1]) > host_memory():
            # It may not fit, and only the base class can find out without allocating it.
            return super()._product_pattern(left, right)
        # Booleans cannot cancel or wrap around.
        product = as_scipy(left, np.ones(left.nnz, bool)) @ as_scipy(right, np.ones(right.nnz, bool))
        product.sort_indices()
        return product.indptr, product.indices
