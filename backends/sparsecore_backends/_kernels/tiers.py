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
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsecore.toolkit import Array, Shape

from .errors import NotCachedError
from .interrupts import uninterrupted
from .pattern import STACKING_METHODS, CsrPattern, Matrix, Product, Summand
from .portable.scipy import ScipyKernels

if TYPE_CHECKING:
    from .cpu.kernels import CpuKernels

# A call is large from this many entries on, and a product also from this many multiplications.
_MANY_ENTRIES = 1 << 13
_MANY_TERMS = 1 << 21
# A program that has built a matrix this large has already taken about as long as importing Numba does.
_HUGE_ENTRIES = 1 << 22
# And with one this large, about as long as compiling a kernel does.
_VAST_ENTRIES = 1 << 25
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


def _is_large(entries: int, width: int = 1) -> bool:
    return entries >= _MANY_ENTRIES or entries * width >= _MANY_TERMS


def _moved(pattern: CsrPattern, values: Array | None) -> Any:
    """Return the dtype of what a selection moves."""
    return (pattern.indices if values is None else values).dtype


class TieredKernels(ScipyKernels):
    def __init__(self) -> None:
        super().__init__()
        self._accounts: dict[tuple[str, Any], _Account] = {}
        self._large_seconds = 0.0

    # The same bits on both tiers

    def _account(self, method: str, dtype: Any) -> _Account:
        return self._accounts.get((method, dtype)) or self._accounts.setdefault((method, dtype), _Account())

    def _worth_a_look(self, seconds: float, entries: int) -> bool:
        """Tell whether to try the cache. That takes Numba, for which all methods' large calls pay together."""
        if seconds >= _IMPORT_SECONDS or entries >= _HUGE_ENTRIES:
            return True
        return _is_large(entries) and ("numba" in sys.modules or self._large_seconds >= _IMPORT_SECONDS)

    def _if_earned(self, method: str, entries: int, dtype: Any, work: Callable[[CpuKernels], Any]) -> Any:
        """Return `work` of the upper tier, or `NotImplemented` if `method` has not yet earned it."""
        account = self._account(method, dtype)
        if account.seconds >= _COMPILE_SECONDS or entries >= _VAST_ENTRIES:
            return work(compiled_kernels())
        if account.cached or (account.cached is None and self._worth_a_look(account.seconds, entries)):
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

    def entry_rows(self, pattern: CsrPattern) -> Array:
        return self._either("entry_rows", pattern.nnz, pattern.indices.dtype, pattern)

    def is_canonical(self, pattern: CsrPattern) -> Any:
        return self._either("is_canonical", pattern.nnz, pattern.indices.dtype, pattern)

    def transposed(self, pattern: CsrPattern) -> Any:
        return self._either("transposed", pattern.nnz, pattern.indices.dtype, pattern)

    def sort_coordinates(self, rows: Array, columns: Array, shape: Shape) -> Any:
        return self._either("sort_coordinates", len(rows), rows.dtype, rows, columns, shape)

    def take_rows(self, pattern: CsrPattern, rows: Array, values: Array | None) -> Any:
        entries = pattern.nnz * len(rows) // max(1, pattern.shape[0])
        return self._either("take_rows", entries, _moved(pattern, values), pattern, rows, values)

    def take_columns(self, pattern: CsrPattern, columns: Array, values: Array | None) -> Any:
        return self._either("take_columns", pattern.nnz, _moved(pattern, values), pattern, columns, values)

    def filtered(self, pattern: CsrPattern, keep: Array, values: Array | None) -> Any:
        return self._either("filtered", pattern.nnz, _moved(pattern, values), pattern, keep, values)

    def intersect(self, left: CsrPattern, right: CsrPattern) -> Any:
        return self._either("intersect", left.nnz + right.nnz, left.indices.dtype, left, right)

    def cells(self, pattern: CsrPattern, values: Array, rows: Array, columns: Array) -> Any:
        if not _is_large(len(rows)):
            return super().cells(pattern, values, rows, columns)
        return self._either("cells", len(rows), values.dtype, pattern, values, rows, columns)

    def line_sum(self, pattern: CsrPattern, values: Array, axis: int) -> Any:
        return self._either("line_sum", pattern.nnz, (values.dtype, axis), pattern, values, axis)

    def scale_lines(self, pattern: CsrPattern, values: Array, vector: Array, axis: int) -> Any:
        return self._either("scale_lines", pattern.nnz, (values.dtype, axis), pattern, values, vector, axis)

    def add_prepare(self, left: CsrPattern, right: CsrPattern) -> Any:
        return self._either("add_prepare", left.nnz + right.nnz, left.indices.dtype, left, right)

    def plain_add(self, left: Matrix, right: Matrix, alpha: complex, beta: complex) -> Any:
        """Return the sum without a plan, or None. The plain tier makes the plan, so this is earned along with that."""
        entries, dtype = left.pattern.nnz + right.pattern.nnz, left.pattern.indices.dtype
        total = self._if_earned("add_prepare", entries, dtype, lambda upper: upper.plain_add(left, right, alpha, beta))
        return None if total is NotImplemented else total

    def add(self, output: CsrPattern, left: Summand, right: Summand) -> Array:
        entries, dtype = left.pattern.nnz + right.pattern.nnz, left.values.dtype
        if dtype.kind == "c" and not {left.factor, right.factor} <= {1, -1}:
            # NumPy may fuse the steps of a complex product, and so round it in another way.
            add = compiled_kernels().add if _is_large(entries) else super().add
            return add(output, left, right)
        return self._either("add", entries, dtype, output, left, right)

    def gather(self, pattern: CsrPattern, dense: Array) -> Array:
        return self._either("gather", pattern.nnz, dense.dtype, pattern, dense)

    def scatter_add(self, pattern: CsrPattern, values: Array) -> Array:
        return self._either("scatter_add", pattern.nnz, values.dtype, pattern, values)

    def _product_pattern(self, left: CsrPattern, right: CsrPattern) -> Any:
        return self._either("_product_pattern", left.nnz + right.nnz, left.indices.dtype, left, right)

    # By size alone

    def product(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product:
        product = compiled_kernels().product if _is_large(pattern.nnz, width) else super().product
        return product(pattern, dtype, width)

    def transposed_product(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product | None:
        return compiled_kernels().transposed_product(pattern, dtype, width) if _is_large(pattern.nnz, width) else None

    def transposed_vector_product(self, pattern: CsrPattern, values: Array, y: Array) -> Array:
        if _is_large(pattern.nnz):
            return compiled_kernels().transposed_vector_product(pattern, values, y)
        return super().transposed_vector_product(pattern, values, y)

    def sampler(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product | None:
        return compiled_kernels().sampler(pattern, dtype, width) if _is_large(pattern.nnz, width) else None

    def _sampled_sparse_matmul(self, mask: CsrPattern, left: Matrix, right: Matrix) -> Array:
        # A product of two small matrices has many times their entries.
        if _is_large(max(left.pattern.nnz, right.pattern.nnz, mask.nnz // 32)):
            return compiled_kernels()._sampled_sparse_matmul(mask, left, right)
        with np.errstate(all="ignore"):
            return super()._sampled_sparse_matmul(mask, left, right)

    def optional(self, name: str, pattern: CsrPattern, width: int) -> Callable[..., Array] | None:
        return compiled_kernels().optional(name, pattern, width) if _is_large(pattern.nnz, width) else None

    def takes_batch(self, method: str, size: int) -> bool:
        return method in STACKING_METHODS
