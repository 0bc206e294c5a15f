"""`Kernels`: every operation on patterns, vectorised over an array-API namespace.

Arguments are trusted. The methods that take only a pattern are plans, called through `Pattern.plan`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsecore import FormatError
from sparsecore._contract.aliases import Array, Device, Namespace, Shape
from sparsecore._contract.data import frozen
from sparsecore._contract.dtypes import HALF_DTYPES, INT64_MAX, as_int64, dtype_table, index_dtype
from sparsecore._csr.elementwise import scaled
from sparsecore._pattern import index_ops as _entries
from sparsecore._validate.sizes import require_memory

from ..pattern import Pattern
from . import sparse_products as _sparse_products
from .chunks import Windows, entry_chunks

A = TypeVar("A")


class Matrix(NamedTuple):
    pattern: Pattern
    values: Array


class Summand(NamedTuple):
    pattern: Pattern
    slots: Array
    values: Array
    factor: complex


class Merged(NamedTuple):
    """The sorted, duplicate-free form of a pattern, and the slot in it of each original entry."""

    pattern: Pattern
    slots: Array


def damaged_plan() -> FormatError:
    return FormatError("csr_add: the plan's entries are not those that csr_add_prepare made.")


class Kernels:
    """The portable kernels. A subclass replaces those that it can do faster."""

    chunk_elements = 1 << 16
    """The length of a temporary."""

    def __init__(
        self, xp: Namespace, scatter_reduce: Callable[..., Array], total_memory: Callable[[Device], int]
    ) -> None:
        self.xp = xp
        self.scatter_reduce = scatter_reduce
        self.total_memory = total_memory
        self.dtype_names = dtype_table(xp)
        self._halves = [dtype for dtype, name in self.dtype_names.items() if name in HALF_DTYPES]

    # The border between the backend's arrays and the kernels' own

    def view(self, array: Array) -> Array:
        """Return the backend's array as one of the kernels', without copying."""
        return array

    def prepare(self, array: Array) -> Array:
        """Return one of the kernels' arrays ready for arithmetic: half precision is widened."""
        return self.xp.astype(array, self.xp.float32) if array.dtype in self._halves else array

    def enter(self, array: Array) -> Array:
        return self.prepare(self.view(array))

    def leave(self, result: Array, like: A) -> A:
        """Return a result as the backend's array, in the dtype of `like`."""
        operand: Any = like
        narrowed: A = self.xp.astype(result, operand.dtype, copy=False)
        return narrowed

    def share(self, indices: Array) -> Array:
        """Return an index array as the backend's, in a form that cannot change the original."""
        return frozen(indices) if isinstance(indices, np.ndarray) else self.xp.asarray(indices, copy=True)

    def pattern(self, indptr: Array, indices: Array, shape: Shape, copy: bool = False) -> Pattern:
        xp, shape = self.xp, (int(shape[0]), int(shape[1]))
        dtype = index_dtype(xp, shape, indices.shape[0])
        return Pattern(self, xp.astype(indptr, dtype, copy=copy), xp.astype(indices, dtype, copy=copy), shape)

    def take(self, values: Array, index: Array) -> Array:
        return self.xp.take(values, index)

    def settle(self) -> None:
        """Wait for the work that is queued, if any can be, so that any stream may use a new plan."""

    # Plans

    def rows(self, pattern: Pattern) -> Array:
        return self.xp.astype(_entries.entry_rows(self.xp, pattern.indptr), pattern.indices.dtype, copy=False)

    def transposed(self, pattern: Pattern) -> tuple[Pattern, Array]:
        xp, (rows, columns) = self.xp, pattern.shape
        order = xp.astype(xp.argsort(pattern.indices, stable=True), pattern.indices.dtype, copy=False)
        indptr = _entries.row_offsets(xp, xp.take(pattern.indices, order), columns)
        return self.pattern(indptr, xp.take(pattern.plan(self.rows), order), (columns, rows)), order

    def is_canonical(self, pattern: Pattern) -> bool:
        return _entries.is_canonical(self.xp, pattern.plan(self.rows), pattern.indices)

    def merge_coordinates(self, rows: Array, columns: Array, shape: Shape) -> _entries.Merge:
        return _entries.merge_coordinates(self.xp, rows, columns, shape)

    def merged(self, pattern: Pattern) -> Merged:
        xp, count, shape, rows = self.xp, pattern.nnz, pattern.shape, pattern.plan(self.rows)
        merge = self.merge_coordinates(rows, pattern.indices, shape)
        slots = _entries.count_up(xp, count, rows) if merge.slots is None else merge.slots
        pattern = self.canonical_pattern(merge.indptr, merge.indices, shape)
        return Merged(pattern, xp.astype(self.scatter_reduce(slots, merge.order, count, "sum"), pattern.indices.dtype))

    def visible(self, pattern: Pattern) -> Array:
        """Mark the entries that no later duplicate shadows."""
        merged, slots = pattern.plan(self.merged)
        entries = _entries.count_up(self.xp, pattern.nnz, slots)
        return self.xp.take(self.scatter_reduce(entries, slots, merged.nnz, "max"), slots) == entries

    def canonical_pattern(self, indptr: Array, indices: Array, shape: Shape) -> Pattern:
        """Wrap arrays that are sorted and duplicate-free by construction."""
        pattern = self.pattern(indptr, indices, shape)
        pattern.plans[self.is_canonical.__name__] = True
        return pattern

    def canonical(self, pattern: Pattern) -> Pattern:
        return pattern if pattern.plan(self.is_canonical) else pattern.plan(self.merged).pattern

    def coalesce(self, matrix: Matrix) -> Matrix:
        if matrix.pattern.plan(self.is_canonical):
            return matrix
        pattern, slots = matrix.pattern.plan(self.merged)
        return Matrix(pattern, self.scatter_reduce(matrix.values, slots, pattern.nnz, "sum"))

    def transpose(self, matrix: Matrix) -> Matrix:
        pattern, permutation = matrix.pattern.plan(self.transposed)
        return Matrix(pattern, self.take(matrix.values, permutation))

    # Sums

    def union(self, left: Pattern, right: Pattern) -> tuple[Pattern, Array, Array]:
        output, *slots = self._union(self.canonical(left), self.canonical(right))
        for side, pattern in enumerate((left, right)):
            if not pattern.plan(self.is_canonical):
                slots[side] = self.take(slots[side], pattern.plan(self.merged).slots)
        return output, slots[0], slots[1]

    def keys(self, pattern: Pattern) -> Array:
        """Number each entry's cell, row by row. The pattern must be narrow enough for that to fit int64."""
        return as_int64(self.xp, pattern.plan(self.rows)) * pattern.shape[1] + as_int64(self.xp, pattern.indices)

    def _union(self, left: Pattern, right: Pattern) -> tuple[Pattern, Array, Array]:
        """Merge canonical patterns by ranking each one's cells in the other."""
        xp, (left_keys, right_keys) = self.xp, map(self.keys, self.narrowed(left, right)[1])
        ranks = xp.searchsorted(left_keys, right_keys)
        new = ranks == xp.searchsorted(left_keys, right_keys, side="right")
        new_before = _entries.offsets_of(xp, new)
        left_slots = _entries.count_up(xp, left.nnz, ranks) + xp.take(
            new_before, xp.searchsorted(right_keys, left_keys)
        )
        right_slots = ranks + new_before[:-1]
        columns = as_int64(xp, xp.concat([left.indices, right.indices[new]]))
        indices = self.scatter_reduce(columns, xp.concat([left_slots, right_slots[new]]), columns.shape[0], "sum")
        output = self.canonical_pattern(left.indptr + xp.take(new_before, right.indptr), indices, left.shape)
        return output, xp.astype(left_slots, output.indices.dtype), xp.astype(right_slots, output.indices.dtype)

    def add(self, output: Pattern, left: Summand, right: Summand) -> Array:
        totals = [
            self.scatter_reduce(scaled(side.values, side.factor), side.slots, output.nnz, "sum")
            for side in (left, right)
        ]
        return totals[0] + totals[1]

    # Sparse times dense

    def compacted(self, pattern: Pattern) -> tuple[Array, Pattern] | None:
        used, (narrow,) = self.narrowed(pattern)
        return None if used is None else (used, narrow)

    def _with_rows_of(self, pattern: Pattern, dense: Array) -> tuple[Pattern, Array]:
        """Prepare the dense operand that the columns index. If few rows of it are used, copy only those."""
        if (compacted := pattern.plan(self.compacted)) is None:
            return pattern, self.prepare(dense)
        return compacted[1], self.prepare(self._dense_rows(dense, compacted[0]))

    def matmul(self, pattern: Pattern, values: Array, rhs: Array, transpose: bool) -> Array:
        if rhs.shape[1] == 0:
            return self.xp.zeros((pattern.shape[1 if transpose else 0], 0), dtype=values.dtype, device=values.device)
        if transpose:
            pattern, values = self.transpose(Matrix(pattern, values))
        return self._matmul(*self._with_rows_of(pattern, rhs), values)

    def _matmul(self, pattern: Pattern, rhs: Array, values: Array) -> Array:
        xp, width = self.xp, rhs.shape[1]
        rows, out = pattern.plan(self.rows), Windows(xp, rhs, (width,))
        for chunk in entry_chunks(pattern.nnz, self.chunk_elements // width):
            first, last = int(rows[chunk.start]), int(rows[chunk.stop - 1])
            terms = values[chunk, None] * self._dense_rows(rhs, pattern.indices[chunk])
            out.add(first, self.scatter_reduce(terms, rows[chunk] - first, last + 1 - first, "sum"))
        return out.total(pattern.shape[0])

    def _dense_rows(self, dense: Array, rows: Array) -> Array:
        # NumPy's `take` first copies all of a strided array; indexing reads only the rows asked for.
        return dense[rows] if isinstance(dense, np.ndarray) else self.xp.take(dense, rows, axis=0)

    def sampled_matmul(self, pattern: Pattern, lhs: Array, rhs_t: Array) -> Array:
        if lhs.shape[1] == 0:
            return self.xp.zeros(pattern.nnz, dtype=lhs.dtype, device=lhs.device)
        return self._sampled_matmul(*self._with_rows_of(pattern, rhs_t), lhs)

    def _sampled_matmul(self, pattern: Pattern, rhs_t: Array, lhs: Array) -> Array:
        xp, rows = self.xp, pattern.plan(self.rows)
        dots = [xp.zeros(0, dtype=lhs.dtype, device=lhs.device)]
        for chunk in entry_chunks(pattern.nnz, self.chunk_elements // lhs.shape[1]):
            terms = self._dense_rows(lhs, rows[chunk]) * self._dense_rows(rhs_t, pattern.indices[chunk])
            dots.append(xp.sum(terms, axis=1, dtype=lhs.dtype))
        return xp.concat(dots)

    def gather(self, pattern: Pattern, dense: Array) -> Array:
        return dense[as_int64(self.xp, pattern.plan(self.rows)), as_int64(self.xp, pattern.indices)]

    def scatter_add(self, pattern: Pattern, values: Array) -> Array:
        cells = self.scatter_reduce(values, self.keys(pattern), pattern.shape[0] * pattern.shape[1], "sum")
        return self.xp.reshape(cells, pattern.shape)

    def hide_shadowed(self, pattern: Pattern, values: Array) -> Array:
        if pattern.plan(self.is_canonical):
            return values
        return self.xp.where(pattern.plan(self.visible), values, self.xp.zeros_like(values))

    # Aggregation. `NotImplemented` leaves it to the frontend's generic version.

    def extremes(self, pattern: Pattern, values: Array, rhs: Array, op: str) -> Array:
        return NotImplemented

    def winners(self, pattern: Pattern, values: Array, rhs: Array, op: str) -> Array:
        return NotImplemented

    def softmax(self, pattern: Pattern, *arrays: Array) -> Array:
        """Return the softmax of one array, or its derivative from two: the weights and a direction."""
        return NotImplemented

    # Sparse times sparse

    def narrowed(self, *patterns: Pattern) -> tuple[Array | None, list[Pattern]]:
        """Renumber the columns that are in use, if they are few, so that no buffer is as long as the rest.

        Returns the old number of each new column, or None if nothing changed, and the patterns.
        """
        rows, columns = sum(pattern.shape[0] for pattern in patterns), patterns[0].shape[1]
        if columns <= 4 * (rows + sum(pattern.nnz for pattern in patterns)) and rows * columns <= INT64_MAX:
            return None, list(patterns)
        xp = self.xp
        used = _entries.distinct(xp, xp.concat([pattern.indices for pattern in patterns]))
        return used, [
            self.pattern(p.indptr, xp.searchsorted(used, xp.astype(p.indices, used.dtype)), (p.shape[0], used.shape[0]))
            for p in patterns
        ]

    def require_product(self, entries: int, like: Pattern, exact: bool = False) -> None:
        # An entry takes at least a 4-byte index and a 4-byte value; 8-byte indices from 2**31 entries on.
        needed = entries * (8 if entries < 2**31 else 12)
        what = f"a product of {'' if exact else 'at least '}{entries} entries"
        fix = "If only some are needed, use sampled_sparse_matmul."
        require_memory("csr_product_pattern", what, needed, self.total_memory(like.indptr.device), fix)

    def product_pattern(self, left: Pattern, right: Pattern) -> Pattern:
        shape = (left.shape[0], right.shape[1])
        columns, (right,) = self.narrowed(self.canonical(right))
        indptr, indices = self._product_pattern(self.canonical(left), right)
        return self.canonical_pattern(indptr, indices if columns is None else self.xp.take(columns, indices), shape)

    def _product_pattern(self, left: Pattern, right: Pattern) -> tuple[Array, Array]:
        """Return the product's indptr and indices, for canonical operands."""
        return _sparse_products.product_pattern(self, left, right)

    def masked_product(
        self, mask: Pattern, left: Matrix, right: Matrix, transpose_left: bool, transpose_right: bool
    ) -> Array:
        slots = None if mask.plan(self.is_canonical) else mask.plan(self.merged).slots
        mask, left, right = self.canonical(mask), self.coalesce(left), self.coalesce(right)
        # An axis can be longer than memory only if it is the columns of every pattern that has it.
        if not transpose_right:
            mask, right_pattern = self.narrowed(mask, right.pattern)[1]
            right = Matrix(right_pattern, right.values)
        elif not transpose_left:
            left_pattern, right_pattern = self.narrowed(left.pattern, right.pattern)[1]
            left, right = Matrix(left_pattern, left.values), Matrix(right_pattern, right.values)
        left = self.transpose(left) if transpose_left else left
        right = self.transpose(right) if transpose_right else right
        values = self._masked_product(mask, left, right)
        return values if slots is None else self.take(values, slots)

    def _masked_product(self, mask: Pattern, left: Matrix, right: Matrix) -> Array:
        """Return `left @ right` at the mask's entries, for canonical operands."""
        return _sparse_products.masked_product(self, mask, left, right)
