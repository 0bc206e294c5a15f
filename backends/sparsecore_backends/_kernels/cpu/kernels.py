"""`CpuKernels`: allocation and dispatch for the tuned kernels, on NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from sparsecore._contract.aliases import Array, Shape
from sparsecore._contract.dtypes import index_dtype
from sparsecore._pattern.index_ops import Merge, merge_coordinates
from sparsecore._validate.sizes import host_memory

from ..._base.numpy_arrays import scatter_reduce
from ..pattern import Pattern
from ..portable.kernels import Kernels, Matrix, Summand, damaged_plan
from . import addition, aggregation, coordinates, dense_products, masked, movement, sorting, spgemm, spmv, union
from .runtime.launch import Kernel, Team
from .runtime.parts import Buffer

A = TypeVar("A")

# Below this, NumPy moves values as fast as a kernel, and needs no compiling.
_FEW_ENTRIES = 1 << 12
_NO_VALUES = (np.empty(0, np.float32),) * 3


def _running_total(counts: Buffer) -> Buffer:
    """Turn counts that follow a leading 0 into offsets, in place."""
    return np.cumsum(counts, out=counts)


class CpuKernels(Kernels):
    def __init__(self, allowed_threads: Callable[[], int] | None = None) -> None:
        super().__init__(np, scatter_reduce, lambda device: host_memory())
        self.team = Team(allowed_threads)

    def view(self, array: Array) -> Buffer:
        return np.asarray(array)

    def prepare(self, array: Buffer) -> Buffer:
        """Return an array with a unit stride on its last axis. Its rows may lie any distance apart."""
        if not array.flags.aligned:
            return array.copy()
        if array.strides[-1] == array.itemsize or array.shape[-1] <= 1:
            return array
        return np.ascontiguousarray(array) if array.ndim == 1 or array.size < 1 << 14 else self._packed(array)

    def _packed(self, matrix: Buffer) -> Buffer:
        out = dense_products.aligned_empty(matrix.shape[0], matrix.shape[1], matrix.dtype)
        self.team.run(movement.copy_tiles, 2 * matrix.size, matrix, out)
        return out

    def leave(self, result: Array, like: A) -> A:
        return cast("A", result)

    def take(self, values: Buffer, index: Buffer) -> Buffer:
        # Strided values are not packed first: the cost must follow the index, however long they are.
        if (
            len(index) < _FEW_ENTRIES
            or not values.flags.c_contiguous
            or not values.flags.aligned
            or values.itemsize < 4
        ):
            taken: Buffer = values[index]
            return taken
        out = np.empty(len(index), values.dtype)
        self.team.run(movement.take, len(index), values, index, out)
        return out

    # Plans

    def rows(self, pattern: Pattern) -> Buffer:
        rows: Buffer = np.empty_like(pattern.indices)
        self.team.run(sorting.fill_rows, pattern.nnz + 8 * pattern.shape[0], pattern.indptr, rows)
        return rows

    def is_canonical(self, pattern: Pattern) -> bool:
        found = np.zeros(1, np.int8)
        self.team.run(
            sorting.find_disorder, pattern.nnz // 4 + 4 * pattern.shape[0], pattern.indptr, pattern.indices, found
        )
        return not found[0]

    def transposed(self, pattern: Pattern) -> tuple[Pattern, Buffer]:
        indptr, indices, order = coordinates.sort_by_key(
            self, pattern.indices, pattern.shape[1], pattern.plan(self.rows)
        )
        return self.pattern(indptr, indices, (pattern.shape[1], pattern.shape[0])), order

    def merge_coordinates(self, rows: Buffer, columns: Buffer, shape: Shape) -> Merge:
        found = None if len(rows) < _FEW_ENTRIES else coordinates.merge(self, rows, columns, shape)
        return merge_coordinates(np, rows, columns, shape) if found is None else found

    def row_schedule(self, pattern: Pattern) -> tuple[Buffer, Buffer]:
        """Return the order in which products visit the rows, after the running cost of that order."""
        order, costs = np.empty(pattern.shape[0], pattern.indptr.dtype), np.zeros_like(pattern.indptr)
        self.team.run(spmv.order_rows, 8 * len(order), pattern.indptr, order, costs)
        return costs, order

    def is_scattered(self, pattern: Pattern) -> bool:
        """Estimate, from a few stretches of entries, whether neighbouring rows use different columns."""
        stretch = min(pattern.nnz, 512)
        starts = np.linspace(0, pattern.nnz - stretch, 8).astype(np.intp)
        columns = np.sort(pattern.indices[starts[:, None] + np.arange(stretch)], axis=1)
        return bool(5 * np.count_nonzero(columns[:, 1:] != columns[:, :-1]) > 2 * columns.size)

    # Sums

    def union(self, left: Pattern, right: Pattern) -> tuple[Pattern, Buffer, Buffer]:
        found = self.merge(left, right, _NO_VALUES)
        return super().union(left, right) if found is None else found[:3]

    def _union(self, left: Pattern, right: Pattern) -> tuple[Pattern, Buffer, Buffer]:
        return self.union(left, right)

    def merge(
        self, left: Pattern, right: Pattern, numbers: tuple[Buffer, Buffer, Buffer]
    ) -> tuple[Pattern, Buffer, Buffer, Buffer] | None:
        """Return the union with both operands' slots or, given factors and values, with the sum's values.

        Returns None unless the operands are canonical, which the merge finds out for itself.
        """
        canonical, summing, most = self.is_canonical.__name__, len(numbers[0]) > 0, left.nnz + right.nnz
        if not (left.plans.get(canonical, True) and right.plans.get(canonical, True)):
            return None
        dtype, work = index_dtype(np, left.shape, most), 4 * most + 16 * left.shape[0]
        operands = [array.astype(dtype, copy=False) for p in (left, right) for array in (p.indptr, p.indices)]
        costs, parts, shift = operands[0] + operands[2], self.team.size(work), left.shape[1].bit_length()
        indptr, indices, sums = (
            np.zeros(len(costs), dtype),
            np.empty(most, dtype),
            np.empty(most * summing, numbers[0].dtype),
        )
        slots, shares = [np.empty(0 if summing else p.nnz, dtype) for p in (left, right)], np.empty((2, parts), np.intp)
        results = indptr[1:], indices, *slots, sums, shares[0], shares[1]
        self.team.run(union.merge_rows, work, shift, costs, *operands, *numbers, *results, parts=parts)
        (last_rows, sizes), first, end = shares.tolist(), 0, 0
        if union.DISORDERED in sizes:
            return None
        left.plans[canonical] = right.plans[canonical] = True
        # Each part began where it would have if no entries coincided. Close the gaps.
        for last, size in zip(last_rows, sizes, strict=True):
            if gap := int(costs[first]) - end:
                indptr[first + 1 : last + 1] -= gap
                for array in (indices, sums) if summing else (indices,):
                    array[end : end + size] = array[end + gap : end + gap + size]
                for own, offsets in () if summing else zip(slots, operands[::2], strict=True):
                    own[offsets[first] : offsets[last]] -= gap
            first, end = last, end + size
        # Nothing else refers to these arrays, so they can shrink where they are.
        indices.resize(end, refcheck=False)
        sums.resize(end * summing, refcheck=False)
        return self.canonical_pattern(indptr, indices, left.shape), slots[0], slots[1], sums

    def add(self, output: Pattern, left: Summand, right: Summand) -> Buffer:
        out, damaged = np.empty(output.nnz, left.values.dtype), np.zeros(1, np.int8)
        self.team.run(
            addition.planned_add,
            2 * (left.pattern.nnz + right.pattern.nnz),
            out.dtype.kind == "f" and left.pattern.plan(self.is_canonical) and right.pattern.plan(self.is_canonical),
            output.indptr,
            *(left.pattern.indptr, left.slots, left.values),
            *(right.pattern.indptr, right.slots, right.values),
            np.array([left.factor, right.factor], out.dtype),
            out,
            damaged,
        )
        if damaged[0]:
            raise damaged_plan()
        return out

    # Sparse times dense

    def _matmul(self, pattern: Pattern, rhs: Buffer, values: Buffer) -> Buffer:
        if rhs.shape[1] == 1:
            return self.product(pattern, rhs.dtype, ())(values, np.ascontiguousarray(rhs[:, 0]))[:, None]
        return self.product(pattern, rhs.dtype, rhs.shape[1:])(values, rhs)

    def products(self, pattern: Pattern) -> dict[object, dense_products.Product]:
        return {}

    def product(
        self, pattern: Pattern, dtype: np.dtype[Any], width: tuple[int, ...], op: str = "sum"
    ) -> dense_products.Product:
        """Return the product with a matrix of shape `(N, *width)` or a vector, with its choices made once."""
        known, key = pattern.plan(self.products), (dtype, width, op)
        if (found := known.get(key)) is None:
            found = known[key] = (
                dense_products.matrix_product(self, pattern, dtype, width[0], op)
                if width
                else dense_products.vector_product(self, pattern, dtype)
            )
        return found

    def _sampled_matmul(self, pattern: Pattern, rhs_t: Buffer, lhs: Buffer) -> Buffer:
        return dense_products.sampled_matmul(self, pattern, lhs, rhs_t)

    def gather(self, pattern: Pattern, dense: Buffer) -> Buffer:
        if (
            pattern.nnz < _FEW_ENTRIES
            or dense.dtype.kind not in "fc"
            or dense.dtype == np.float16
            or not dense.flags.aligned
        ):
            return np.asarray(super().gather(pattern, dense))
        out = np.empty(pattern.nnz, dense.dtype)
        self.team.run(movement.gather, 4 * pattern.nnz, pattern.plan(self.rows), pattern.indices, dense, out)
        return out

    def scatter_add(self, pattern: Pattern, values: Buffer) -> Buffer:
        out = np.zeros(pattern.shape, values.dtype)
        self.team.run(movement.scatter_add, 4 * pattern.nnz, pattern.indptr, pattern.indices, values, out)
        return out

    # Aggregation

    def extremes(self, pattern: Pattern, values: Buffer, rhs: Buffer, op: str) -> Buffer:
        if rhs.shape[1] == 0:
            return np.empty((pattern.shape[0], 0), values.dtype)
        pattern, rhs = self._with_rows_of(pattern, rhs)
        return self.product(pattern, rhs.dtype, rhs.shape[1:], op)(values, rhs)

    def winners(self, pattern: Pattern, values: Buffer, rhs: Buffer, op: str) -> Buffer:
        pattern, rhs = self._with_rows_of(pattern, rhs)
        out, sign = np.empty((pattern.shape[0], rhs.shape[1]), np.int64), 1.0 if op == "max" else -1.0
        self.team.run(
            aggregation.winners,
            pattern.nnz * rhs.shape[1] + out.size,
            sign,
            pattern.indptr,
            pattern.indices,
            values,
            rhs,
            out,
        )
        return out

    def softmax(self, pattern: Pattern, *values: Buffer) -> Buffer:
        kernel = aggregation.softmax if len(values) == 1 else aggregation.softmax_derivative
        out = np.empty(pattern.nnz, values[0].dtype)
        self.team.run(kernel, 8 * (pattern.nnz + pattern.shape[0]), pattern.indptr, *values, out)
        return out

    # Sparse times sparse

    def _run_with_buffer(self, kernel: Kernel, costs: Buffer, columns: int, *arguments: Any) -> None:
        """Run a kernel whose parts each clear a buffer of `columns`, in few enough parts to afford that."""
        work = int(costs[-1]) + 8 * len(costs)
        threads = self.team.size(work)
        parts = 1 if threads == 1 else max(1, min(8 * threads, work // (columns + 20_000)))
        self.team.run(kernel, work, costs, columns, *arguments, parts=parts)

    def _product_operands(self, left: Pattern, right: Pattern, terms: int) -> tuple[Any, ...]:
        """Pack the right operand, unless its rows are read too seldom for that to pay."""
        pays = terms >= 8 * right.nnz
        sizes = (right.shape[0], right.nnz) if pays else (0, 0)
        packed = *(np.empty(size, right.indices.dtype) for size in sizes), np.empty(sizes[1], np.uint64)
        if pays:
            self.team.run(spgemm.pack_rows, 2 * right.nnz, right.indptr, right.indices, *packed)
        crowd = 1 + right.shape[1] // 64 if pays else terms + 1
        return crowd, left.indptr, left.indices, right.indptr, right.indices, *packed

    def _product_pattern(self, left: Pattern, right: Pattern) -> tuple[Buffer, Buffer]:
        rows, columns = left.shape[0], right.shape[1]
        costs, lengths = np.zeros(rows + 1, np.int64), np.zeros(rows + 1, np.int64)
        self.team.run(spgemm.count_terms, 2 * left.nnz, left.indptr, left.indices, right.indptr, costs[1:], lengths[1:])
        self.require_product(int(lengths.sum()), left)
        operands = self._product_operands(left, right, int(_running_total(costs)[-1]))
        self._run_with_buffer(spgemm.count_columns, costs, columns, *operands, lengths[1:])
        nnz = int(_running_total(lengths)[-1])
        self.require_product(nnz, left, exact=True)
        dtype = index_dtype(np, (rows, columns), nnz)
        indptr, indices = lengths.astype(dtype), np.empty(nnz, dtype)
        self._run_with_buffer(spgemm.fill_columns, costs, columns, *operands, indptr, indices)
        return indptr, indices

    def _masked_product(self, mask: Pattern, left: Matrix, right: Matrix) -> Buffer:
        costs, out = np.zeros(mask.shape[0] + 1, np.int64), np.empty(mask.nnz, left.values.dtype)
        a, b = left.pattern, right.pattern
        self.team.run(masked.masked_costs, 2 * a.nnz, mask.indptr, a.indptr, a.indices, b.indptr, costs[1:])
        operands = (mask.indptr, mask.indices, a.indptr, a.indices, left.values, b.indptr, b.indices, right.values)
        self._run_with_buffer(masked.masked_product, _running_total(costs), mask.shape[1], *operands, out)
        return out
