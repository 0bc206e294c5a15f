"""`TieredKernels`: NumPy's and SciPy's kernels, until the compiled ones are worth their wait.

Work that gives the same bits on both tiers moves up once it has cost about as much as the move. Products do not give
the same bits, so their tier follows from their size alone. Numba is imported only when something moves up.
"""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from sparsecore.toolkit import Array, Shape

from .errors import NotCachedError
from .interrupts import uninterrupted
from .pattern import STACKING_METHODS, Matrix, Pattern, Product, Summand
from .portable.scipy import ScipyKernels

if TYPE_CHECKING:
    from .cpu.kernels import CpuKernels

A = TypeVar("A")

# A call is large from this many entries on, and a product also from this many multiplications.
_MANY_ENTRIES = 1 << 13
_MANY_TERMS = 1 << 21
# A program that has built a matrix this large has already taken about as long as importing Numba does.
_HUGE_ENTRIES = 1 << 22
_IMPORT_SECONDS = 0.5
_COMPILE_SECONDS = 2.0


@functools.cache
def compiled_kernels(may_compile: bool = True) -> CpuKernels:
    """Return the upper tier. Unless it `may_compile`, it has only the kernels that are in the cache."""
    with uninterrupted():
        from .cpu.kernels import CpuKernels
        from .cpu.runtime.launch import Team

    return CpuKernels(Team(may_compile=may_compile))


@dataclass
class _Account:
    """What one method has cost on the plain tier, for one dtype. Threads may race: any state gives the same bits."""

    seconds: float = 0.0
    cached: bool | None = None
    """Whether its kernels were found in the cache. None until somebody has looked."""


# The plain tier's rough cost, in nanoseconds for each entry, and how many times `_COMPILE_SECONDS` the move takes.
_COSTS = {
    "add": (10, 1),
    "add_prepare": (50, 3),
    "cells": (30, 0.5),
    "entry_rows": (3, 0.5),
    "filtered": (3, 0.5),
    "gather": (8, 0.5),
    "intersect": (8, 1),
    "is_canonical": (1, 0.5),
    "line_sum": (1, 0.5),
    "prepare": (4, 0.5),
    "_product_pattern": (100, 3),
    "scale_lines": (2, 0.5),
    "scatter_add": (8, 0.5),
    "sort_coordinates": (100, 2),
    "take_columns": (5, 0.5),
    "take_entries": (3, 0.5),
    "take_rows": (2, 0.5),
    "transposed": (10, 1),
}


def _is_large(entries: int, width: int = 1) -> bool:
    return entries >= _MANY_ENTRIES or entries * width >= _MANY_TERMS


def _moved(pattern: Pattern, values: Array | None) -> Any:
    """Return the dtype of what a selection moves."""
    return (pattern.indices if values is None else values).dtype


class TieredKernels(ScipyKernels):
    def __init__(self) -> None:
        super().__init__()
        self._accounts: dict[tuple[str, Any], _Account] = {}
        self._large_seconds = 0.0

    def view(self, array: Array) -> Array:
        return np.asarray(array)

    def leave(self, result: Array, like: A) -> A:
        return cast("A", result)

    # The same bits on both tiers

    def _account(self, method: str, dtype: Any) -> _Account:
        return self._accounts.get((method, dtype)) or self._accounts.setdefault((method, dtype), _Account())

    def _worth_a_look(self, seconds: float, entries: int) -> bool:
        """Tell whether to try the cache. That takes Numba, for which all methods' large calls pay together."""
        if seconds >= _IMPORT_SECONDS or entries >= _HUGE_ENTRIES:
            return True
        return _is_large(entries) and ("numba" in sys.modules or self._large_seconds + seconds >= _IMPORT_SECONDS)

    def _if_earned(self, method: str, entries: int, dtype: Any, work: Callable[[CpuKernels], Any]) -> Any:
        """Return `work` of the upper tier, or `NotImplemented` if `method` has not yet earned it."""
        account, (nanoseconds, price) = self._account(method, dtype), _COSTS[method]
        seconds = account.seconds + entries * nanoseconds * 1e-9
        if seconds >= price * _COMPILE_SECONDS:
            return work(compiled_kernels())
        if account.cached or (account.cached is None and self._worth_a_look(seconds, entries)):
            try:
                result = work(compiled_kernels(may_compile=False))
            except NotCachedError:
                account.cached = False
            else:
                account.cached = True
                return result
        return NotImplemented

    def _either(self, method: str, entries: int, dtype: Any, *args: Any) -> Any:
        """Call a method on the tier that it has earned."""
        result = self._if_earned(method, entries, dtype, lambda upper: getattr(upper, method)(*args))
        if result is NotImplemented:
            started = time.perf_counter()
            result = getattr(super(), method)(*args)
            seconds = time.perf_counter() - started
            self._account(method, dtype).seconds += seconds
            self._large_seconds += seconds if _is_large(entries) else 0
        return result

    def prepare(self, array: Array) -> Array:
        if array.flags.aligned and array.strides[-1] == array.itemsize:
            return array
        return self._either("prepare", array.size, array.dtype, array)

    def take_entries(self, values: Array, index: Array) -> Array:
        return self._either("take_entries", len(index), values.dtype, values, index)

    def entry_rows(self, pattern: Pattern) -> Array:
        return self._either("entry_rows", pattern.nnz, pattern.indices.dtype, pattern)

    def is_canonical(self, pattern: Pattern) -> Any:
        return self._either("is_canonical", pattern.nnz, pattern.indices.dtype, pattern)

    def transposed(self, pattern: Pattern) -> Any:
        return self._either("transposed", pattern.nnz, pattern.indices.dtype, pattern)

    def sort_coordinates(self, rows: Array, columns: Array, shape: Shape) -> Any:
        return self._either("sort_coordinates", len(rows), rows.dtype, rows, columns, shape)

    def take_rows(self, pattern: Pattern, rows: Array, values: Array | None) -> Any:
        entries = pattern.nnz * len(rows) // max(1, pattern.shape[0])
        return self._either("take_rows", entries, _moved(pattern, values), pattern, rows, values)

    def take_columns(self, pattern: Pattern, columns: Array, values: Array | None) -> Any:
        return self._either("take_columns", pattern.nnz, _moved(pattern, values), pattern, columns, values)

    def filtered(self, pattern: Pattern, keep: Array, values: Array | None) -> Any:
        return self._either("filtered", pattern.nnz, _moved(pattern, values), pattern, keep, values)

    def intersect(self, left: Pattern, right: Pattern) -> Any:
        return self._either("intersect", left.nnz + right.nnz, left.indices.dtype, left, right)

    def cells(self, pattern: Pattern, values: Array, rows: Array, columns: Array) -> Any:
        if not _is_large(len(rows)):
            return super().cells(pattern, values, rows, columns)
        return self._either("cells", len(rows), values.dtype, pattern, values, rows, columns)

    def line_sum(self, pattern: Pattern, values: Array, axis: int) -> Any:
        return self._either("line_sum", pattern.nnz, (values.dtype, axis), pattern, values, axis)

    def scale_lines(self, pattern: Pattern, values: Array, vector: Array, axis: int) -> Any:
        return self._either("scale_lines", pattern.nnz, (values.dtype, axis), pattern, values, vector, axis)

    def add_prepare(self, left: Pattern, right: Pattern) -> Any:
        return self._either("add_prepare", left.nnz + right.nnz, left.indices.dtype, left, right)

    def plain_add(self, left: Matrix, right: Matrix, alpha: complex, beta: complex) -> Any:
        """Return the sum without a plan, or None. The plain tier makes the plan, so this is earned along with that."""
        entries, dtype = left.pattern.nnz + right.pattern.nnz, left.pattern.indices.dtype
        total = self._if_earned("add_prepare", entries, dtype, lambda upper: upper.plain_add(left, right, alpha, beta))
        return None if total is NotImplemented else total

    def add(self, output: Pattern, left: Summand, right: Summand) -> Array:
        entries, dtype = left.pattern.nnz + right.pattern.nnz, left.values.dtype
        if dtype.kind == "c" and not {left.factor, right.factor} <= {1, -1}:
            # NumPy may fuse the steps of a complex product, and so round it in another way.
            add = compiled_kernels().add if _is_large(entries) else super().add
            return add(output, left, right)
        return self._either("add", entries, dtype, output, left, right)

    def gather(self, pattern: Pattern, dense: Array) -> Array:
        return self._either("gather", pattern.nnz, dense.dtype, pattern, dense)

    def scatter_add(self, pattern: Pattern, values: Array) -> Array:
        return self._either("scatter_add", pattern.nnz, values.dtype, pattern, values)

    def _product_pattern(self, left: Pattern, right: Pattern) -> Any:
        return self._either("_product_pattern", left.nnz + right.nnz, left.indices.dtype, left, right)

    # By size alone

    def product(self, pattern: Pattern, dtype: np.dtype[Any], width: tuple[int, ...]) -> Product:
        if _is_large(pattern.nnz, *width):
            return compiled_kernels().product(pattern, dtype, width)
        return super().product(pattern, dtype, width)

    def _matmul(self, pattern: Pattern, rhs: Array, values: Array) -> Array:
        if _is_large(pattern.nnz, rhs.shape[1]):
            return compiled_kernels()._matmul(pattern, rhs, values)
        return super()._matmul(pattern, rhs, values)

    def _transpose_matmul(self, pattern: Pattern, values: Array, rhs: Array) -> Array:
        if rhs.shape[1] == 1 and _is_large(pattern.nnz):
            return compiled_kernels()._transpose_matmul(pattern, values, rhs)
        return super()._transpose_matmul(pattern, values, rhs)

    def _sampled_matmul(self, pattern: Pattern, rhs_t: Array, lhs: Array) -> Array:
        if _is_large(pattern.nnz, lhs.shape[1]):
            return compiled_kernels()._sampled_matmul(pattern, rhs_t, lhs)
        with np.errstate(all="ignore"):
            return super()._sampled_matmul(pattern, rhs_t, lhs)

    def _sampled_sparse_matmul(self, mask: Pattern, left: Matrix, right: Matrix) -> Array:
        # A product of two small matrices has many times their entries.
        if _is_large(max(left.pattern.nnz, right.pattern.nnz, mask.nnz // 32)):
            return compiled_kernels()._sampled_sparse_matmul(mask, left, right)
        with np.errstate(all="ignore"):
            return super()._sampled_sparse_matmul(mask, left, right)

    def optional(self, name: str) -> Callable[..., Array] | None:
        return compiled_kernels().optional(name)

    def takes_batch(self, method: str, size: int) -> bool:
        return method in STACKING_METHODS

    def prefers_generic(self, pattern: Pattern, width: int) -> bool:
        return not _is_large(pattern.nnz, width)
