"""`ScipyKernels`: `scipy.sparse` where it meets the contract, and the portable kernels elsewhere.

SciPy drops cancelled entries from sums and products, so it gets only the dense product and work
on patterns. It is handed read-only index arrays, as several of its methods rewrite them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import _sparsetools, csr_array

from sparsecore import FormatError
from sparsecore.toolkit import Array, host_memory, read_only

from ..pattern import Pattern, Product, Summand
from .kernels import Kernels, scaled
from .numpy_scatter import scatter_reduce


def _as_scipy(pattern: Pattern, values: Array) -> Any:
    return csr_array((values, read_only(pattern.indices), read_only(pattern.indptr)), pattern.shape, copy=False)


class ScipyKernels(Kernels):
    def __init__(self) -> None:
        super().__init__(np, scatter_reduce, lambda device: host_memory())

    def transposed(self, pattern: Pattern) -> tuple[Pattern, Array]:
        # Conversion to CSC is a stable counting sort that keeps duplicates; the values carry the permutation.
        columns = _as_scipy(pattern, np.arange(pattern.nnz, dtype=pattern.indices.dtype)).tocsc()
        return self.pattern(columns.indptr, columns.indices, (pattern.shape[1], pattern.shape[0])), columns.data

    def prepare(self, array: Array) -> Array:
        """Return an aligned array with a unit stride on its last axis."""
        fits = array.flags.aligned and (array.strides[-1] == array.itemsize or array.shape[-1] <= 1)
        return array if fits else array.copy()

    @np.errstate(all="ignore")
    def add(self, output: Pattern, left: Summand, right: Summand) -> Array:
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

    def product(self, pattern: Pattern, dtype: np.dtype[Any], width: tuple[int, ...]) -> Product:
        """Return the product with a matrix of shape `(N, *width)` or a vector."""
        # These are the loops behind SciPy's `@`. Building a `csr_array` takes longer than a small product.
        loop: Any = _sparsetools.csr_matvecs if width else _sparsetools.csr_matvec
        fixed, shape = (*pattern.shape, *width, pattern.indptr, pattern.indices), (pattern.shape[0], *width)

        def multiply(values: Array, rhs: Array) -> Array:
            out = np.zeros(shape, dtype)
            loop(*fixed, values, rhs, out)
            return out

        return multiply

    def _matmul(self, pattern: Pattern, rhs: Array, values: Array) -> Array:
        if rhs.shape[1] == 1:
            return self.product(pattern, rhs.dtype, ())(values, rhs[:, 0])[:, None]
        return self.product(pattern, rhs.dtype, rhs.shape[1:])(values, rhs)

    def _product_pattern(self, left: Pattern, right: Pattern) -> tuple[Array, Array]:
        terms = int(np.diff(right.indptr)[left.indices].sum(dtype=np.int64))
        if 16 * min(terms, left.shape[0] * right.shape[1]) > host_memory():
            # It may not fit, and only the base class can find out without allocating it.
            return super()._product_pattern(left, right)
        # Booleans cannot cancel or wrap around.
        product = _as_scipy(left, np.ones(left.nnz, bool)) @ _as_scipy(right, np.ones(right.nnz, bool))
        product.sort_indices()
        return product.indptr, product.indices
