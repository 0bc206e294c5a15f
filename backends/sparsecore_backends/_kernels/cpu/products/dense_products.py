"""How the products with a dense operand choose a kernel.

Prefetching and streaming change how numbers travel, and never the order in which they are added.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ...destination import take_offered
from ...pattern import CsrPattern, Product
from ..base import CACHE_LINE, FEW_BYTES, CpuBase, aligned_empty, computed_dtype
from ..runtime.machine import HAS_AVX512, PRIVATE_CACHE, VECTOR_BYTES
from ..runtime.parts import Buffer
from . import bands, sddmm, spmm, spmv

_Launcher: TypeAlias = Callable[[Buffer, Buffer, Buffer], None]

# An array this large will have left a shared cache by the time that it is read again.
_SHARED_CACHE = 1 << 23
# From about this many entries in a row or column, a panel pays for its copy, and SDDMM for going in fours.
_ENTRIES_PER_LINE = 24


@functools.cache
def lanes_for(width: int, item_size: int) -> int:
    """Choose the vector length that covers `width` columns most cheaply. Two take up to eight registers."""

    def cost(lanes: int) -> tuple[int, int, int]:
        passes, registers = -(-width // (2 * lanes)), max(1, lanes * item_size // VECTOR_BYTES)
        return passes * (registers + 1), passes, lanes

    choices = [lanes for lanes in (1, 2, 4, 8, 16, 32, 64) if lanes <= width and lanes * item_size <= 4 * VECTOR_BYTES]
    return min(choices, key=cost)


def _work(pattern: CsrPattern, row_bytes: int) -> int:
    return (pattern.nnz + 4 * pattern.shape[0]) * (1 + row_bytes // 32)


def is_scattered(pattern: CsrPattern) -> bool:
    """A plan: estimate, from a few stretches of entries, whether neighbouring rows use different columns."""
    stretch = min(pattern.nnz, 512)
    starts = np.linspace(0, pattern.nnz - stretch, 8).astype(np.intp)
    columns = np.sort(pattern.indices[starts[:, None] + np.arange(stretch)], axis=1)
    return bool(5 * np.count_nonzero(columns[:, 1:] != columns[:, :-1]) > 2 * columns.size)


def _look_ahead(pattern: CsrPattern, row_bytes: int) -> int:
    """Return how many entries ahead to prefetch the dense operand: none where its rows are in cache already."""
    size = pattern.shape[1] * row_bytes
    return 8 if size > _SHARED_CACHE or (size > PRIVATE_CACHE and pattern.plan(is_scattered)) else 0


def _panel_width(pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> int:
    """Return how many columns of the dense operand to take at a time.

    Where its rows are each read often, a packed panel is worth a copy. It is smaller, and its rows spread over all
    of a cache's sets, where rows that lie a power of two apart compete for a few.
    """
    one_pass = 8 * VECTOR_BYTES // computed_dtype(dtype).itemsize
    is_large = width >= 2 * one_pass and pattern.shape[1] * width * dtype.itemsize > PRIVATE_CACHE
    return one_pass if is_large and pattern.nnz >= _ENTRIES_PER_LINE * max(pattern.shape) else width


def _schedule(kernels: CpuBase, pattern: CsrPattern) -> tuple[Buffer, Buffer]:
    """Return the order in which narrow products visit the rows, after the running cost of that order."""

    def row_schedule(pattern: CsrPattern) -> tuple[Buffer, Buffer]:
        order, costs = np.empty(pattern.shape[0], pattern.indptr.dtype), np.zeros_like(pattern.indptr)
        kernels.team.run(spmv.order_rows, 8 * len(order), pattern.indptr, order, costs)
        return costs, order

    return pattern.plan(row_schedule)


def vector_kernel(kernels: CpuBase, pattern: CsrPattern, dtype: np.dtype[Any]) -> _Launcher:
    """Return a function of the values, a vector and the result, which are all contiguous."""
    banded = bands.find(kernels, pattern)
    kernel, plan = (spmv.spmv, _schedule(kernels, pattern)) if banded is None else (bands.banded_spmv, banded)
    return kernels.team.launcher(kernel, _work(pattern, 0), (*plan, pattern.indptr, pattern.indices), dtype, (1, 1, 1))


def _matrix_kernel(
    kernels: CpuBase, pattern: CsrPattern, dtype: np.dtype[Any], width: int, op: str, is_panel: bool
) -> _Launcher:
    """Return a function of the values, a matrix of `width` columns and the result. The rows of both are contiguous."""
    row_bytes, item_size = width * dtype.itemsize, computed_dtype(dtype).itemsize
    lanes, covering = lanes_for(width, item_size), 1 << (width - 1).bit_length()
    fixed: tuple[Any, ...]
    if op == "sum" and covering * item_size <= VECTOR_BYTES and (HAS_AVX512 or covering == width):
        kernel, fixed = spmm.slim_spmm(covering, is_masked=covering != width), _schedule(kernels, pattern)
    elif op == "sum" and width <= 2 * lanes and lanes * item_size <= CACHE_LINE:
        kernel, fixed = spmm.narrow_spmm(lanes), _schedule(kernels, pattern)
    else:
        whole_lines = not is_panel and row_bytes % CACHE_LINE == 0 and lanes * dtype.itemsize % CACHE_LINE == 0
        kernel = spmm.wide_spmm(lanes, op, streaming=whole_lines and pattern.shape[0] * row_bytes >= _SHARED_CACHE)
        fixed = (_look_ahead(pattern, row_bytes),)
    fixed += (pattern.indptr, pattern.indices)
    return kernels.team.launcher(kernel, _work(pattern, row_bytes), fixed, dtype, (1, 2, 2))


def product(kernels: CpuBase, pattern: CsrPattern, dtype: np.dtype[Any], width: int, op: str = "sum") -> Product:
    """Return a function of the values and a matrix of `width` columns, in any layout."""
    rows, columns = pattern.shape
    packed = kernels.for_rereading((columns, width), dtype, pattern.nnz)
    panel_width, is_small = _panel_width(pattern, dtype, width), rows * width * dtype.itemsize < FEW_BYTES
    if is_vector := width == 1 and op == "sum":
        run = vector_kernel(kernels, pattern, dtype)
    else:
        run = _matrix_kernel(kernels, pattern, dtype, panel_width, op, is_panel=panel_width < width)

    def multiply_vector(values: Buffer, rhs: Buffer) -> Buffer:
        out = np.empty((rows, 1), dtype)
        run(values, packed(rhs[:, 0]), out[:, 0])
        return out

    def multiply(values: Buffer, rhs: Buffer) -> Buffer:
        out = np.empty((rows, width), dtype) if is_small else take_offered((rows, width), dtype, CACHE_LINE)
        if out is None:
            out = aligned_empty(rows, width, dtype)
        if panel_width == width:
            run(values, packed(rhs), out)
            return out
        panel = aligned_empty(columns, panel_width, dtype)
        for done in range(0, width, panel_width):
            # The last panel ends with the operand, and repeats a few columns.
            some = slice(min(done, width - panel_width), done + panel_width)
            run(values, kernels.copy_into(panel, kernels.readable(rhs[:, some])), out[:, some])
        return out

    return multiply_vector if is_vector else multiply


def sampler(kernels: CpuBase, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product:
    """Return a function of `lhs` and `rhs.T`, which have `width` columns and any layout."""
    nnz, computed, packed = pattern.nnz, computed_dtype(dtype), kernels.for_products
    reread = kernels.for_rereading((pattern.shape[1], width), dtype, nnz)
    panel_width = _panel_width(pattern, dtype, width)

    def pass_over(count: int, adds: bool) -> _Launcher:
        lanes, row_bytes = lanes_for(count, computed.itemsize), count * dtype.itemsize
        ahead = _look_ahead(pattern, row_bytes)
        # Going in fours saves arithmetic, which is not the limit where rows are short or must be prefetched.
        in_fours = not ahead and nnz >= _ENTRIES_PER_LINE * pattern.shape[0]
        kernel = sddmm.sddmm(lanes, count % (2 * lanes) != 0, in_fours)
        fixed = ahead, adds, pattern.indptr, pattern.indices
        return kernels.team.launcher(kernel, _work(pattern, row_bytes), fixed, dtype, (2, 2, 1), computed)

    passes = {done: pass_over(min(panel_width, width - done), done > 0) for done in range(0, width, panel_width)}

    def sample(lhs: Buffer, rhs_t: Buffer) -> Buffer:
        out = np.empty(nnz, computed)
        if panel_width == width:
            passes[0](packed(lhs), reread(rhs_t), out)
            return out
        panel = aligned_empty(len(rhs_t), panel_width, dtype)
        for done, run in passes.items():
            some = slice(done, done + panel_width)
            run(
                packed(lhs[:, some]), kernels.copy_into(panel[:, : width - done], kernels.readable(rhs_t[:, some])), out
            )
        return out

    return sample
