"""`ScipyKernels`: `scipy.sparse` where it meets the contract, and the portable kernels elsewhere.

SciPy drops cancelled entries from sums and products, so it gets only the dense product and work
on patterns. It is handed read-only index arrays, as several of its methods rewrite them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparsecore.toolkit import Array, host_memory, read_only

from ..pattern import Pattern
from .kernels import Kernels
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

    def _matmul(self, pattern: Pattern, rhs: Array, values: Array) -> Array:
        return _as_scipy(pattern, values) @ rhs

    def _product_pattern(self, left: Pattern, right: Pattern) -> tuple[Array, Array]:
        terms = int(np.diff(right.indptr)[left.indices].sum(dtype=np.int64))
        if 16 * min(terms, left.shape[0] * right.shape[1]) > host_memory():
            # It may not fit, and only the base class can find out without allocating it.
            return super()._product_pattern(left, right)
        # Booleans cannot cancel or wrap around.
        product = _as_scipy(left, np.ones(left.nnz, bool)) @ _as_scipy(right, np.ones(right.nnz, bool))
        product.sort_indices()
        return product.indptr, product.indices
