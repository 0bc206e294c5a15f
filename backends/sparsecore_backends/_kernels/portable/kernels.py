"""`Kernels`: every operation on values, vectorised over an array-API namespace."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsecore.toolkit import Array

from ..pattern import STACKING_METHODS, CsrPattern, Matrix, Summand
from . import sparse_products
from .chunks import Windows, entry_chunks
from .plans import PatternKernels
from .product_size import require_room


def scaled(values: Array, factor: complex) -> Array:
    """Multiply by a number. As `1 + 0j`, a unit factor would turn a complex infinity into NaN."""
    if factor == 1:
        return values
    return -values if factor == -1 else values * factor


class Kernels(PatternKernels):
    """The portable kernels, each under its operation's name. A subclass replaces those that it can do faster."""

    def optional(self, name: str, pattern: CsrPattern, width: int) -> Callable[..., Array] | None:
        """Return the kernel for a primitive, or None if the generic one serves better on operands of this width.

        It takes the pattern, and views of the operands.
        """
        return None

    # Each of these returns the backend's method for arguments of this form, or None if it has no quicker one.

    def bind_matmul(self, pattern: CsrPattern, values: Array, rhs: Array, transpose: bool) -> Any:
        return None

    def bind_sampled_matmul(self, pattern: CsrPattern, lhs: Array, rhs: Array) -> Any:
        return None

    def bind_optional(self, name: str, pattern: CsrPattern, *args: Any) -> Any:
        operands = [arg for arg in args if hasattr(arg, "dtype")]
        # The last axis of a dense operand. That of values, stacked or not, holds the entries.
        widths = [array.shape[1] for array in operands if array.ndim == 2 and f"csr_{name}" not in STACKING_METHODS]
        if (kernel := self.optional(name, pattern, max(widths, default=1))) is None:
            return None
        views, leave = [self.viewer(array) or self.view for array in operands], self.exit(operands[0].dtype)

        def hand_over(result: Array) -> Array:
            return self.lend(result) if result.dtype == self.xp.int64 else leave(result)

        def call(pattern: CsrPattern, *args: Any) -> Any:
            result = kernel(pattern, *map(operator.call, views, args), *args[len(views) :])
            return tuple(map(hand_over, result)) if isinstance(result, tuple) else hand_over(result)

        return call

    def takes_batch(self, method: str, size: int) -> bool:
        """Tell whether the kernel for a backend's method takes operands with a leading axis of this size."""
        return False

    def for_products(self, array: Array) -> Array:
        """Like `prepare`, for the kernels of dense products and softmax. They may take half precision as it is."""
        return self.prepare(array)

    def readable(self, array: Array) -> Array:
        """Like `for_products`, for a dense operand. Kernels that pack it themselves leave its layout as it is."""
        return self.for_products(array)

    def take_entries(self, values: Array, index: Array) -> Array:
        return self.xp.take(values, index)

    def coalesce(self, matrix: Matrix) -> Matrix:
        if matrix.pattern.plan(self.is_canonical):
            return matrix
        pattern, slots = matrix.pattern.plan(self.merged)
        return Matrix(pattern, self.scatter_reduce(matrix.values, slots, pattern.nnz, "sum"))

    def transpose(self, matrix: Matrix) -> Matrix:
        pattern, permutation = matrix.pattern.plan(self.transposed)
        return Matrix(pattern, self.take_entries(matrix.values, permutation))

    # The kernels of `Subsets` and `Lines`, which get their values unprepared. None asks for the frontend's version.

    def take_rows(self, pattern: CsrPattern, rows: Array, values: Array | None) -> Matrix | None:
        return None

    def take_columns(self, pattern: CsrPattern, columns: Array, values: Array | None) -> Matrix | None:
        return None

    def filtered(self, pattern: CsrPattern, keep: Array, values: Array | None) -> Matrix | None:
        return None

    def intersect(self, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Array, Array] | None:
        return None

    def cells(self, pattern: CsrPattern, values: Array, rows: Array, columns: Array) -> Array | None:
        return None

    def line_sum(self, pattern: CsrPattern, values: Array, axis: int) -> Array | None:
        return None

    def scale_lines(self, pattern: CsrPattern, values: Array, vector: Array, axis: int) -> Array | None:
        return None

    # Sums

    def add_prepare(self, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Array, Array]:
        output, *slots = self._union(self.canonical(left), self.canonical(right))
        for side, pattern in enumerate((left, right)):
            if not pattern.plan(self.is_canonical):
                slots[side] = self.take_entries(slots[side], pattern.plan(self.merged).slots)
        return output, slots[0], slots[1]

    def _union(self, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Array, Array]:
        """Merge canonical patterns by ranking each one's cells in the other."""
        xp = self.xp
        self.index.require_countable("This sum", left.nnz + right.nnz)
        ranks, shared = self.finder(left)(right.plan(self.entry_rows), right.indices)
        # The right operand's entries whose cells the left lacks.
        new = ~shared
        new_before = self.index.offsets(new)
        rank_in_right = self.index.finder(right.indptr, right.indices, right.shape)
        left_shifts = xp.take(new_before, rank_in_right(left.plan(self.entry_rows), left.indices))
        left_slots = self.index.count_up(left.nnz, ranks) + left_shifts
        right_slots = ranks + new_before[:-1]
        columns = self.index.wide(xp.concat([left.indices, right.indices[new]]))
        indices = self.scatter_reduce(columns, xp.concat([left_slots, right_slots[new]]), columns.shape[0], "sum")
        output = self.canonical_pattern(left.indptr + xp.take(new_before, right.indptr), indices, left.shape)
        return output, xp.astype(left_slots, output.indices.dtype), xp.astype(right_slots, output.indices.dtype)

    def add(self, output: CsrPattern, left: Summand, right: Summand) -> Array:
        totals = [
            self.scatter_reduce(scaled(side.values, side.factor), side.slots, output.nnz, "sum")
            for side in (left, right)
        ]
        return totals[0] + totals[1]

    # Sparse times dense

    def with_rows_of(self, pattern: CsrPattern, dense: Array) -> tuple[CsrPattern, Array]:
        """Make the dense operand that the columns index `readable`. If few rows of it are used, copy only those."""
        if (compacted := pattern.plan(self.compacted)) is None:
            return pattern, self.readable(dense)
        return compacted[1], self.readable(self._dense_rows(dense, compacted[0]))

    def matmul(self, pattern: CsrPattern, values: Array, rhs: Array, transpose: bool) -> Array:
        if rhs.shape[1] == 0:
            return self.xp.zeros((pattern.shape[1 if transpose else 0], 0), dtype=values.dtype, device=values.device)
        if transpose:
            return self._transpose_matmul(pattern, values, rhs)
        return self._matmul(*self.with_rows_of(pattern, rhs), values)

    def _transpose_matmul(self, pattern: CsrPattern, values: Array, rhs: Array) -> Array:
        pattern, values = self.transpose(Matrix(pattern, values))
        return self._matmul(*self.with_rows_of(pattern, rhs), values)

    def _matmul(self, pattern: CsrPattern, rhs: Array, values: Array) -> Array:
        xp, width = self.xp, rhs.shape[1]
        rows = pattern.plan(self.entry_rows)
        out = Windows(xp, rhs, (width,))
        for chunk in entry_chunks(pattern.nnz, self.chunk_elements // width):
            first, last = int(rows[chunk.start]), int(rows[chunk.stop - 1])
            terms = values[chunk, None] * self._dense_rows(rhs, pattern.indices[chunk])
            out.add(first, self.scatter_reduce(terms, rows[chunk] - first, last + 1 - first, "sum"))
        return out.total(pattern.shape[0])

    def _dense_rows(self, dense: Array, rows: Array) -> Array:
        # NumPy's `take` first copies all of a strided array; indexing reads only the rows asked for.
        return dense[rows] if isinstance(dense, np.ndarray) else self.xp.take(dense, rows, axis=0)

    def sampled_matmul(self, pattern: CsrPattern, lhs: Array, rhs_t: Array) -> Array:
        if lhs.shape[1] == 0:
            return self.xp.zeros(pattern.nnz, dtype=lhs.dtype, device=lhs.device)
        return self._sampled_matmul(*self.with_rows_of(pattern, rhs_t), lhs)

    def _sampled_matmul(self, pattern: CsrPattern, rhs_t: Array, lhs: Array) -> Array:
        xp, rows = self.xp, pattern.plan(self.entry_rows)
        dots = [xp.zeros(0, dtype=lhs.dtype, device=lhs.device)]
        for chunk in entry_chunks(pattern.nnz, self.chunk_elements // lhs.shape[1]):
            terms = self._dense_rows(lhs, rows[chunk]) * self._dense_rows(rhs_t, pattern.indices[chunk])
            dots.append(xp.sum(terms, axis=1, dtype=lhs.dtype))
        return xp.concat(dots)

    def gather(self, pattern: CsrPattern, dense: Array) -> Array:
        return dense[self.index.wide(pattern.plan(self.entry_rows)), self.index.wide(pattern.indices)]

    def scatter_add(self, pattern: CsrPattern, values: Array) -> Array:
        cells = self.scatter_reduce(values, self.keys(pattern), pattern.shape[0] * pattern.shape[1], "sum")
        return self.xp.reshape(cells, pattern.shape)

    def hide_shadowed(self, pattern: CsrPattern, values: Array) -> Array:
        if pattern.plan(self.is_canonical):
            return values
        return self.xp.where(pattern.plan(self.visible), values, self.xp.zeros_like(values))

    # Sparse times sparse

    def product_pattern(self, left: CsrPattern, right: CsrPattern) -> CsrPattern:
        shape = (left.shape[0], right.shape[1])
        columns, (right,) = self.narrowed(self.canonical(right))
        left = self.canonical(left)
        require_room(self, left, right)
        indptr, indices = self._product_pattern(left, right)
        return self.canonical_pattern(indptr, indices if columns is None else self.xp.take(columns, indices), shape)

    def _product_pattern(self, left: CsrPattern, right: CsrPattern) -> tuple[Array, Array]:
        """Return the product's indptr and indices, for canonical operands."""
        return sparse_products.product_pattern(self, left, right)

    def sampled_sparse_matmul(
        self, mask: CsrPattern, left: Matrix, right: Matrix, transpose_left: bool, transpose_right: bool
    ) -> Array:
        slots = None if mask.plan(self.is_canonical) else mask.plan(self.merged).slots
        mask = self.canonical(mask)
        left, right = self.coalesce(left), self.coalesce(right)
        # An axis can be longer than memory only if it is the columns of every pattern that has it.
        if not transpose_right:
            mask, right_pattern = self.narrowed(mask, right.pattern)[1]
            right = Matrix(right_pattern, right.values)
        elif not transpose_left:
            left_pattern, right_pattern = self.narrowed(left.pattern, right.pattern)[1]
            left, right = Matrix(left_pattern, left.values), Matrix(right_pattern, right.values)
        left = self.transpose(left) if transpose_left else left
        right = self.transpose(right) if transpose_right else right
        values = self._sampled_sparse_matmul(mask, left, right)
        return values if slots is None else self.take_entries(values, slots)

    def _sampled_sparse_matmul(self, mask: CsrPattern, left: Matrix, right: Matrix) -> Array:
        """Return `left @ right` at the mask's entries, for canonical operands."""
        return sparse_products.sampled_sparse_matmul(self, mask, left, right)
