"""How the products with a dense operand choose a kernel.

Prefetching and streaming change how numbers travel, and never the order in which they are added.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..pattern import Pattern
from . import sddmm, spmm, spmv
from .runtime.parts import Buffer

if TYPE_CHECKING:
    from .kernels import CpuKernels

Product: TypeAlias = Callable[[Buffer, Buffer], Buffer]

_CACHE_LINE = 64
_PRIVATE_CACHE = 1 << 18
# An array this large will have left a shared cache by the time that it is read again.
_SHARED_CACHE = 1 << 23


def aligned_empty(rows: int, columns: int, dtype: np.dtype[Any]) -> Buffer:
    """Start large matrices on a cache line, so that vector accesses do not straddle two."""
    size = rows * columns * dtype.itemsize
    if size < 1 << 16:
        return np.empty((rows, columns), dtype)
    raw = np.empty(size + _CACHE_LINE, np.uint8).data
    # NumPy's `ctypes.data` builds a Python object on every call.
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))
    return np.ndarray((rows, columns), dtype, raw, -address % _CACHE_LINE)


@functools.cache
def _lanes(width: int, item_size: int) -> int:
    """Choose the vector length that covers `width` columns most cheaply. Two of 128 bytes fill half of AVX2."""
    choices = [lanes for lanes in (1, 2, 4, 8, 16, 32) if lanes <= width and lanes * item_size <= 128]
    return min(choices, key=lambda lanes: (-(-width // (2 * lanes)) * (max(lanes * item_size, 32) + 32), -lanes))


def _work(pattern: Pattern, row_bytes: int) -> int:
    return (pattern.nnz + 4 * pattern.shape[0]) * (1 + row_bytes // 32)


def _look_ahead(kernels: CpuKernels, pattern: Pattern, row_bytes: int) -> int:
    """Return how many entries ahead to prefetch the dense operand: none where its rows are in cache already."""
    size = pattern.shape[1] * row_bytes
    return 8 if size > _SHARED_CACHE or (size > _PRIVATE_CACHE and pattern.plan(kernels.is_scattered)) else 0


def vector_product(kernels: CpuKernels, pattern: Pattern, dtype: np.dtype[Any]) -> Product:
    """Return a function of the values and a contiguous vector."""
    fixed, rows = (*pattern.plan(kernels.row_schedule), pattern.indptr, pattern.indices), pattern.shape[0]
    compiled = spmv.spmv.compiled((*fixed, *[np.empty(0, dtype)] * 3))
    launch, work = kernels.team.launch, _work(pattern, 0)

    def product(values: Buffer, x: Buffer) -> Buffer:
        out = np.empty(rows, dtype)
        launch(compiled, work, (*fixed, values, x, out))
        return out

    return product


def matrix_product(kernels: CpuKernels, pattern: Pattern, dtype: np.dtype[Any], width: int, op: str) -> Product:
    """Return a function of the values and a matrix of `width` columns, whose rows are contiguous."""
    rows, row_bytes, lanes = pattern.shape[0], width * dtype.itemsize, _lanes(width, dtype.itemsize)
    fixed: tuple[Any, ...]
    if width <= 2 * lanes and lanes * dtype.itemsize <= _CACHE_LINE and op == "sum":
        kernel, fixed = spmm.narrow_spmm(lanes), pattern.plan(kernels.row_schedule)
    else:
        whole_lines = row_bytes % _CACHE_LINE == 0 and lanes * dtype.itemsize % _CACHE_LINE == 0
        kernel = spmm.wide_spmm(lanes, op, streaming=whole_lines and rows * row_bytes >= _SHARED_CACHE)
        fixed = (_look_ahead(kernels, pattern, row_bytes),)
    fixed += (pattern.indptr, pattern.indices)
    compiled = kernel.compiled((*fixed, np.empty(0, dtype), *[np.empty((0, 0), dtype)] * 2))
    launch, work = kernels.team.launch, _work(pattern, row_bytes)

    def product(values: Buffer, rhs: Buffer) -> Buffer:
        out = aligned_empty(rows, width, dtype)
        launch(compiled, work, (*fixed, values, rhs, out))
        return out

    return product


def sampled_matmul(kernels: CpuKernels, pattern: Pattern, lhs: Buffer, rhs_t: Buffer) -> Buffer:
    out, width, row_bytes = np.empty(pattern.nnz, lhs.dtype), lhs.shape[1], lhs.shape[1] * lhs.itemsize
    lanes, ahead = _lanes(width, lhs.itemsize), _look_ahead(kernels, pattern, row_bytes)
    kernel = sddmm.sddmm(lanes, width % (2 * lanes) != 0)
    kernels.team.run(kernel, _work(pattern, row_bytes), ahead, pattern.indptr, pattern.indices, lhs, rhs_t, out)
    return out
