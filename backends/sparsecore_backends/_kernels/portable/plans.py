"""`PatternKernels`: work on patterns alone, and the border between a backend's arrays and the kernels' own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsecore.toolkit import (
    HALF_DTYPES,
    Array,
    Device,
    IndexOps,
    Namespace,
    Shape,
    dtype_names,
    index_dtype,
    read_only,
    require_memory,
)

from ..pattern import CsrPattern

A = TypeVar("A")


class Merged(NamedTuple):
    """The sorted, duplicate-free form of a pattern, and the slot in it of each original entry."""

    pattern: CsrPattern
    slots: Array


class PatternKernels:
    """The methods that take only a pattern are plans, called through `CsrPattern.plan`."""

    chunk_elements = 1 << 16
    """The length of a temporary."""

    def __init__(
        self, xp: Namespace, scatter_reduce: Callable[..., Array], total_memory: Callable[[Device], int]
    ) -> None:
        self.xp = xp
        self.index = IndexOps(xp)
        self.scatter_reduce = scatter_reduce
        self.total_memory = total_memory
        self.dtype_names = dtype_names(xp)
        self._halves = [dtype for dtype, name in self.dtype_names.items() if name in HALF_DTYPES]

    # The border

    def view(self, array: Array) -> Array:
        """Return the backend's array as one of the kernels', without copying."""
        return array

    def prepare(self, array: Array) -> Array:
        """Return one of the kernels' arrays ready for arithmetic: half precision is widened."""
        return self.xp.astype(array, self.xp.float32) if array.dtype in self._halves else array

    def enter(self, array: Array) -> Array:
        return self.prepare(self.view(array))

    def viewer(self, array: Array) -> Callable[[Array], Array] | None:
        """Return a `view` for arrays of this one's form, if they all have its layout. It need last only for a call."""
        return None

    def glance(self, array: Array) -> Array:
        """Return such a view."""
        return (self.viewer(array) or self.view)(array)

    def exit(self, dtype: Any) -> Callable[[Array], Array]:
        """Return the function that makes a result the backend's array of this dtype."""
        return lambda result: self.xp.astype(result, dtype, copy=False)

    def leave(self, result: Array, like: A) -> A:
        operand: Any = like
        narrowed: A = self.exit(operand.dtype)(result)
        return narrowed

    def lend(self, indices: Array) -> Array:
        """Return an index array as the backend's, without copying, for someone who will not write it."""
        return read_only(indices) if isinstance(indices, np.ndarray) else indices

    def share(self, indices: Array) -> Array:
        """Return an index array as the backend's, in a form that cannot change the original."""
        return read_only(indices) if isinstance(indices, np.ndarray) else self.xp.asarray(indices, copy=True)

    def settle(self) -> None:
        """Wait for the work that is queued, if any can be."""

    def release(self, pattern: CsrPattern) -> None:
        pattern.cache.clear()
        pattern.calls.clear()

    # Making patterns

    def pattern(self, indptr: Array, indices: Array, shape: Shape, copy: bool = False) -> CsrPattern:
        xp, shape = self.xp, (int(shape[0]), int(shape[1]))
        self.index.require_countable("This pattern", max(*shape, indices.shape[0]))
        dtype = index_dtype(xp, shape, indices.shape[0])
        return CsrPattern(xp.astype(indptr, dtype, copy=copy), xp.astype(indices, dtype, copy=copy), shape, self)

    def canonical_pattern(self, indptr: Array, indices: Array, shape: Shape) -> CsrPattern:
        """Wrap arrays that are sorted and duplicate-free by construction."""
        pattern = self.pattern(indptr, indices, shape)
        pattern.cache[self.is_canonical.__name__] = True
        return pattern

    def sort_coordinates(self, rows: Array, columns: Array, shape: Shape) -> tuple[Array, Array, Array, Array | None]:
        """As `IndexOps.sort_coordinates`."""
        return self.index.sort_coordinates(rows, columns, shape)

    # Plans

    def entry_rows(self, pattern: CsrPattern) -> Array:
        return self.xp.astype(self.index.entry_rows(pattern.indptr), pattern.indices.dtype, copy=False)

    def transposed(self, pattern: CsrPattern) -> tuple[CsrPattern, Array]:
        xp = self.xp
        rows, columns = pattern.shape
        order = xp.astype(xp.argsort(pattern.indices, stable=True), pattern.indices.dtype, copy=False)
        indptr = self.index.row_offsets(xp.take(pattern.indices, order), columns)
        return self.pattern(indptr, xp.take(pattern.plan(self.entry_rows), order), (columns, rows)), order

    def is_canonical(self, pattern: CsrPattern) -> bool:
        return self.index.is_canonical(pattern.plan(self.entry_rows), pattern.indices)

    def merged(self, pattern: CsrPattern) -> Merged:
        rows = pattern.plan(self.entry_rows)
        indptr, indices, order, sorted_slots = self.sort_coordinates(rows, pattern.indices, pattern.shape)
        if sorted_slots is None:
            sorted_slots = self.index.count_up(pattern.nnz, rows)
        slots = self.scatter_reduce(sorted_slots, order, pattern.nnz, "sum")
        result = self.canonical_pattern(indptr, indices, pattern.shape)
        return Merged(result, self.xp.astype(slots, result.indices.dtype))

    def visible(self, pattern: CsrPattern) -> Array:
        """Mark the entries that no later duplicate shadows."""
        merged, slots = pattern.plan(self.merged)
        return self.index.is_last_of_its_cell(slots, merged.nnz, self.scatter_reduce)

    def compacted(self, pattern: CsrPattern) -> tuple[Array, CsrPattern] | None:
        """The columns in use and the pattern on those alone, if they are few."""
        if not self.index.is_wide(pattern.shape[1], pattern.shape[0], pattern.nnz):
            return None
        used, (narrow,) = self.narrowed(pattern)
        return used, narrow

    # What is not kept

    def canonical(self, pattern: CsrPattern) -> CsrPattern:
        return pattern if pattern.plan(self.is_canonical) else pattern.plan(self.merged).pattern

    def keys(self, pattern: CsrPattern) -> Array:
        """Return each entry's place in the flattened dense matrix."""
        self.index.require_countable("A dense result", pattern.shape[0] * pattern.shape[1])
        return self.index.wide(pattern.plan(self.entry_rows)) * pattern.shape[1] + self.index.wide(pattern.indices)

    def finder(self, pattern: CsrPattern) -> Callable[[Array, Array], tuple[Array, Array]]:
        """For a canonical pattern, return a function that gives cells' ranks among its entries, and which are there."""
        xp, rank = self.xp, self.index.finder(pattern.indptr, pattern.indices, pattern.shape)

        def find(rows: Array, columns: Array) -> tuple[Array, Array]:
            ranks = rank(rows, columns)
            in_row = ranks < xp.take(pattern.indptr, rows + 1)
            if pattern.nnz == 0:
                return ranks, in_row
            return ranks, in_row & (xp.take(pattern.indices, ranks % pattern.nnz) == columns)

        return find

    def narrowed(self, *patterns: CsrPattern) -> tuple[Array | None, list[CsrPattern]]:
        """Renumber the columns that are in use, if they are few, so that no buffer is as long as the rest.

        Returns the old number of each new column, or None if nothing changed, and the patterns.
        """
        rows, nnz = sum(pattern.shape[0] for pattern in patterns), sum(pattern.nnz for pattern in patterns)
        if not self.index.is_wide(patterns[0].shape[1], rows, nnz):
            return None, list(patterns)
        used, places = self.index.compacted(*[pattern.indices for pattern in patterns])
        pairs = zip(patterns, places, strict=True)
        return used, [self.pattern(one.indptr, columns, (one.shape[0], used.shape[0])) for one, columns in pairs]

    def require_product(self, entries: int, like: CsrPattern, how_many: str = "at least ") -> None:
        # An entry takes at least a 4-byte index and a 4-byte value; 8-byte indices from 2**31 entries on.
        needed = entries * (8 if entries < 2**31 else 12)
        what = f"a product of {how_many}{entries} entries"
        fix = "If only some are needed, use sampled_sparse_matmul."
        require_memory("csr_product_pattern", what, needed, self.total_memory(like.indptr.device), fix)
