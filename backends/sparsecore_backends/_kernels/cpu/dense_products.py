"""How the products with a dense operand choose a kernel.

Prefetching and streaming change how numbers travel, and never the order in which they are added.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..pattern import Pattern, Product, known_products
from . import bands, sddmm, spmm, spmv
from .base import CACHE_LINE, CpuBase, aligned_empty
from .runtime.parts import Buffer

_PRIVATE_CACHE = 1 << 18
# An array this large will have left a shared cache by the time that it is read again.
_SHARED_CACHE = 1 << 23


@functools.cache
def _lanes(width: int, item_size: int) -> int:
    """Choose the vector length that covers `width` columns most cheaply. Two of 128 bytes fill half of AVX2."""
    choices = [lanes for lanes in (1, 2, 4, 8, 16, 32) if lanes <= width and lanes * item_size <= 128]
    return min(choices, key=lambda lanes: (-(-width // (2 * lanes)) * (max(lanes * item_size, 32) + 32), -lanes))


def _work(pattern: Pattern, row_bytes: int) -> int:
    return (pattern.nnz + 4 * pattern.shape[0]) * (1 + row_bytes // 32)


def is_scattered(pattern: Pattern) -> bool:
    """A plan: estimate, from a few stretches of entries, whether neighbouring rows use different columns."""
    stretch = min(pattern.nnz, 512)
    starts = np.linspace(0, pattern.nnz - stretch, 8).astype(np.intp)
    columns = np.sort(pattern.indices[starts[:, None] + np.arange(stretch)], axis=1)
    return bool(5 * np.count_nonzero(columns[:, 1:] != columns[:, :-1]) > 2 * columns.size)


def _look_ahead(pattern: Pattern, row_bytes: int) -> int:
    """Return how many entries ahead to prefetch the dense operand: none where its rows are in cache already."""
    size = pattern.shape[1] * row_bytes
    return 8 if size > _SHARED_CACHE or (size > _PRIVATE_CACHE and pattern.plan(is_scattered)) else 0


def _schedule(kernels: CpuBase, pattern: Pattern) -> tuple[Buffer, Buffer]:
    """Return the order in which narrow products visit the rows, after the running cost of that order."""

    def row_schedule(pattern: Pattern) -> tuple[Buffer, Buffer]:
        order, costs = np.empty(pattern.shape[0], pattern.indptr.dtype), np.zeros_like(pattern.indptr)
        kernels.team.run(spmv.order_rows, 8 * len(order), pattern.indptr, order, costs)
        return costs, order

    return pattern.plan(row_schedule)


def product(
    kernels: CpuBase, pattern: Pattern, dtype: np.dtype[Any], width: tuple[int, ...], op: str = "sum"
) -> Product:
    """Return the product with a matrix of shape `(N, *width)` or a vector, with its choices made once."""
    known, key = pattern.plan(known_products), (dtype, width, op)
    found = known.get(key)
    if found is None:
        if width:
            found = _matrix_product(kernels, pattern, dtype, width[0], op)
        else:
            found = _vector_product(kernels, pattern, dtype)
        known[key] = found
    return found


def _vector_product(kernels: CpuBase, pattern: Pattern, dtype: np.dtype[Any]) -> Product:
    """Return a function of the values and a contiguous vector."""
    rows = pattern.shape[0]
    banded = bands.find(kernels, pattern)
    kernel, plan = (spmv.spmv, _schedule(kernels, pattern)) if banded is None else (bands.banded_spmv, banded)
    fixed = *plan, pattern.indptr, pattern.indices
    compiled = kernel.compiled((*fixed, *[np.empty(0, dtype)] * 3))
    launch, work = kernels.team.launch, _work(pattern, 0)

    def multiply(values: Buffer, x: Buffer) -> Buffer:
        out = np.empty(rows, dtype)
        launch(compiled, work, (*fixed, values, x, out))
        return out

    return multiply


def _matrix_product(kernels: CpuBase, pattern: Pattern, dtype: np.dtype[Any], width: int, op: str) -> Product:
    """Return a function of the values and a matrix of `width` columns, whose rows are contiguous."""
    rows, row_bytes = pattern.shape[0], width * dtype.itemsize
    lanes = _lanes(width, dtype.itemsize)
    fixed: tuple[Any, ...]
    if width <= 2 * lanes and lanes * dtype.itemsize <= CACHE_LINE and op == "sum":
        kernel, fixed = spmm.narrow_spmm(lanes), _schedule(kernels, pattern)
    else:
        whole_lines = row_bytes % CACHE_LINE == 0 and lanes * dtype.itemsize % CACHE_LINE == 0
        kernel = spmm.wide_spmm(lanes, op, streaming=whole_lines and rows * row_bytes >= _SHARED_CACHE)
        fixed = (_look_ahead(pattern, row_bytes),)
    fixed += (pattern.indptr, pattern.indices)
    compiled = kernel.compiled((*fixed, np.empty(0, dtype), *[np.empty((0, 0), dtype)] * 2))
    launch, work = kernels.team.launch, _work(pattern, row_bytes)

    def multiply(values: Buffer, rhs: Buffer) -> Buffer:
        out = aligned_empty(rows, width, dtype)
        launch(compiled, work, (*fixed, values, rhs, out))
        return out

    return multiply


def sampled_matmul(kernels: CpuBase, pattern: Pattern, lhs: Buffer, rhs_t: Buffer) -> Buffer:
    out = np.empty(pattern.nnz, lhs.dtype)
    width = lhs.shape[1]
    row_bytes = width * lhs.itemsize
    lanes, ahead = _lanes(width, lhs.itemsize), _look_ahead(pattern, row_bytes)
    kernel = sddmm.sddmm(lanes, width % (2 * lanes) != 0)
    kernels.team.run(kernel, _work(pattern, row_bytes), ahead, pattern.indptr, pattern.indices, lhs, rhs_t, out)
    return out
