"""How the products with a dense operand choose a kernel and lay out its operands.

Prefetching and packing change where numbers are read from and never the order in which they are added.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from .._pattern import Pattern
from . import movement, sddmm, spmm
from .parts import Buffer

if TYPE_CHECKING:
    from .kernels import CpuKernels

_CACHE_LINE = 64
_PRIVATE_CACHE = 1 << 18
# A copy of the dense operand pays off when each of its rows is read this many times.
_REUSE = 40


def aligned_empty(rows: int, columns: int, dtype: np.dtype[Any]) -> Buffer:
    """Start large matrices on a cache line, so that vector accesses do not straddle two."""
    size = rows * columns * dtype.itemsize
    if size < 1 << 16:
        return np.empty((rows, columns), dtype)
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray((rows, columns), dtype, raw.data, -raw.ctypes.data % _CACHE_LINE)


@functools.cache
def _lanes(width: int, item_size: int) -> int:
    """Choose the vector length that covers `width` columns most cheaply. Two of 128 bytes fill half of AVX2."""
    choices = [lanes for lanes in (1, 2, 4, 8, 16, 32) if lanes <= width and lanes * item_size <= 128]
    return min(choices, key=lambda lanes: (-(-width // (2 * lanes)) * (max(lanes * item_size, 32) + 32), -lanes))


def _work(pattern: Pattern, dense: Buffer) -> int:
    row_bytes: int = dense.shape[1] * dense.itemsize
    return (pattern.nnz + 4 * pattern.shape[0]) * (1 + row_bytes // 32)


def _look_ahead(kernels: CpuKernels, pattern: Pattern, dense: Buffer) -> int:
    """Return how many entries ahead to prefetch: none where the rows are in cache already."""
    if dense.nbytes <= _PRIVATE_CACHE or not pattern.plan(kernels.is_scattered):
        return 0
    return 16 if dense.shape[1] * dense.itemsize <= 256 else 8


def _packed(kernels: CpuKernels, pattern: Pattern, dense: Buffer) -> Buffer:
    """Return a much-read operand with its rows adjacent and on cache lines, copying it if need be."""
    row_bytes = dense.shape[1] * dense.itemsize
    if pattern.nnz < _REUSE * len(dense) or row_bytes % _CACHE_LINE or dense.nbytes < 1 << 16:
        return dense
    if dense.strides[0] == row_bytes and dense.ctypes.data % _CACHE_LINE == 0:
        return dense
    copy = aligned_empty(dense.shape[0], dense.shape[1], dense.dtype)
    kernels.team.run(movement.copy_rows, dense.nbytes // 16, dense, copy)
    return copy


def matmul(kernels: CpuKernels, pattern: Pattern, values: Buffer, rhs: Buffer, op: str = "sum") -> Buffer:
    run, width = kernels.team.run, rhs.shape[1]
    out, matrix = aligned_empty(pattern.shape[0], width, rhs.dtype), (pattern.indptr, pattern.indices, values)
    if width == 1 and op == "sum":
        x = np.ascontiguousarray(rhs[:, 0])
        run(spmm.spmv, _work(pattern, rhs), *pattern.plan(kernels.row_schedule), *matrix, x, out[:, 0])
        return out
    lanes = _lanes(width, rhs.itemsize)
    if width <= 2 * lanes and lanes * rhs.itemsize <= _CACHE_LINE and op == "sum":
        schedule = pattern.plan(kernels.row_schedule)
        run(spmm.narrow_spmm(lanes), _work(pattern, rhs), *schedule, *matrix, _packed(kernels, pattern, rhs), out)
        return out
    # A much-read operand goes one pass's columns at a time, so that more of its rows stay in cache.
    panel = min(width, 2 * lanes) if pattern.nnz >= _REUSE * len(rhs) and rhs.nbytes > _PRIVATE_CACHE else width
    for start in range(0, width, panel):
        columns = slice(min(start, width - panel), start + panel)
        dense = _packed(kernels, pattern, rhs[:, columns])
        run(
            spmm.wide_spmm(lanes, op),
            _work(pattern, dense),
            _look_ahead(kernels, pattern, dense),
            *matrix,
            dense,
            out[:, columns],
        )
    return out


def sampled_matmul(kernels: CpuKernels, pattern: Pattern, lhs: Buffer, rhs_t: Buffer) -> Buffer:
    out, width = np.empty(pattern.nnz, lhs.dtype), lhs.shape[1]
    lanes, ahead = _lanes(width, lhs.itemsize), _look_ahead(kernels, pattern, rhs_t)
    kernel = sddmm.sddmm(lanes, width % (2 * lanes) != 0)
    kernels.team.run(kernel, _work(pattern, lhs), ahead, pattern.indptr, pattern.indices, lhs, rhs_t, out)
    return out
