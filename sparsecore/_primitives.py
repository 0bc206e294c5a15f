"""The kernel calls that the frontend is built from, extended over leading axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._context import Context
from ._dtypes import HALF_DTYPES, promote_names
from ._entries import lengths_of
from ._operand_checks import broadcast, dims
from ._structure import Structure, Union, entry_rows, index_arrays
from ._typing import Array


@dataclass(frozen=True, eq=False)
class Primitive:
    """A raw 2-D kernel on validated arguments.

    Its arguments are its value operands, whose ranks without leading axes are `ranks`, and then
    structures, index arrays and Python scalars. `core_shape` maps them to the kernel's result shape.
    """

    name: str
    kernel: Callable[..., Array]
    ranks: tuple[int, ...]
    core_shape: Callable[..., tuple[int, ...]]

    elementwise: bool = False
    """Whether the kernel takes leading axes itself."""
    integer: bool = False
    """Whether the result is int64, and so has no derivative. Otherwise it has the first operand's dtype."""

    def leading_shapes(self, args: tuple[Any, ...]) -> list[tuple[int, ...]]:
        return [tuple(array.shape[:-rank]) for array, rank in zip(args, self.ranks, strict=False)]

    def shape(self, *args: Any) -> tuple[int, ...]:
        return (*broadcast(self.name, *self.leading_shapes(args)), *self.core_shape(*args))

    def run(self, context: Context, *args: Any) -> Array:
        for array, rank in zip(args, self.ranks, strict=False):
            if array.ndim != rank and not self.elementwise:
                return self._run_batch(context, args)
        return self.kernel(context, *args)

    def _run_batch(self, context: Context, args: tuple[Any, ...]) -> Array:
        xp, first, count = context.xp, args[0], len(self.ranks)
        batch, shape = broadcast(self.name, *self.leading_shapes(args)), self.shape(*args)
        size = math.prod(shape)
        context.require_memory(self.name, f"a {dims(shape)} result", size * context.item_size(first), first.device)
        dtype = xp.int64 if self.integer else first.dtype
        if size == 0:
            return xp.zeros(shape, dtype=dtype, device=first.device)
        operands = [
            xp.broadcast_to(array, (*batch, *array.shape[-rank:]))
            for array, rank in zip(args, self.ranks, strict=False)
        ]
        places = [(*index, ...) for index in itertools.product(*map(range, batch))]
        results = (self.kernel(context, *(array[place] for array in operands), *args[count:]) for place in places)
        if not context.writable:
            return xp.reshape(xp.stack(list(results)), shape)
        # Filled one matrix at a time, the result is never held twice.
        out = xp.empty(shape, dtype=dtype, device=first.device)
        for place in places:
            out[place] = next(results)
        return out


PRIMITIVES: dict[str, Primitive] = {}


def primitive(
    ranks: tuple[int, ...], core_shape: Callable[..., tuple[int, ...]], **traits: bool
) -> Callable[[Callable[..., Array]], Primitive]:
    def register(kernel: Callable[..., Array]) -> Primitive:
        return PRIMITIVES.setdefault(kernel.__name__, Primitive(kernel.__name__, kernel, ranks, core_shape, **traits))

    return register


def widened(context: Context, array: Array) -> Array:
    """Return half precision as float32, in which it accumulates."""
    return context.xp.astype(array, context.xp.float32) if context.names[array.dtype] in HALF_DTYPES else array


def for_long_sums(context: Context, array: Array) -> Array:
    """Return double precision on the CPU, where it is cheap: a float32 total drifts by 1% in a million terms."""
    if str(array.device) != "cpu" or "complex128" not in context.dtypes:
        return widened(context, array)
    return context.xp.astype(array, context.dtypes[promote_names(context.names[array.dtype], "float64")], copy=False)


def native(context: Context, method: str, *args: Any) -> Array:
    """Call an optional kernel. The result is `NotImplemented` if the backend lacks it, or declines."""
    kernel = context.optional(method)
    return NotImplemented if kernel is None else kernel(*args)


@primitive((1, 2), lambda values, rhs, a, transpose: (a.shape[1 if transpose else 0], rhs.shape[-1]))
def matmul(context: Context, values: Array, rhs: Array, a: Structure, transpose: bool) -> Array:
    return context.backend.csr_matmul(a.handle, values, rhs, transpose)


@primitive((2, 2), lambda lhs, rhs, a: (a.nnz,))
def sampled_matmul(context: Context, lhs: Array, rhs: Array, a: Structure) -> Array:
    return context.backend.csr_sampled_matmul(a.handle, lhs, rhs)


@primitive((1, 1), lambda left_values, right_values, pattern, *_: (pattern.nnz,))
def sampled_sparse_matmul(
    context: Context,
    left_values: Array,
    right_values: Array,
    pattern: Structure,
    left: Structure,
    right: Structure,
    transpose_left: bool,
    transpose_right: bool,
) -> Array:
    return context.backend.csr_sampled_sparse_matmul(
        pattern.handle, left.handle, left_values, right.handle, right_values, transpose_left, transpose_right
    )


@primitive((1, 1), lambda left_values, right_values, output, *_: (output.nnz,))
def add(
    context: Context,
    left_values: Array,
    right_values: Array,
    output: Union,
    left_entries: Array,
    right_entries: Array,
    alpha: complex,
    beta: complex,
) -> Array:
    """The entries are those of `output.plan`, and are passed for the sake of the gradient."""
    return context.backend.csr_add(output.plan, left_values, right_values, alpha, beta)


@primitive((1, 1), lambda first, second: (first.shape[-1],), elementwise=True)
def plus(context: Context, first: Array, second: Array) -> Array:
    """Inside a rule for tangents, torch does not differentiate its own operators; so for `minus` and `times`."""
    return first + second


@primitive((1, 1), lambda first, second: (first.shape[-1],), elementwise=True)
def minus(context: Context, first: Array, second: Array) -> Array:
    return first - second


@primitive((1, 1), lambda first, second: (first.shape[-1],), elementwise=True)
def times(context: Context, first: Array, second: Array) -> Array:
    return first * second


@primitive((2,), lambda dense, a: (a.nnz,))
def gather(context: Context, dense: Array, a: Structure) -> Array:
    return context.backend.csr_gather(a.handle, dense)


@primitive((1,), lambda values, a: a.shape)
def scatter_add(context: Context, values: Array, a: Structure) -> Array:
    return context.backend.csr_scatter_add(a.handle, values)


@primitive((1,), lambda values, a: a.shape)
def to_dense(context: Context, values: Array, a: Structure) -> Array:
    return context.backend.csr_to_dense(a.handle, values)


@primitive((2,), lambda grad, a: (a.nnz,))
def to_dense_backward(context: Context, grad: Array, a: Structure) -> Array:
    return context.backend.csr_to_dense_backward(a.handle, grad)


@primitive((1,), lambda values, index: (index.shape[0],))
def take(context: Context, values: Array, index: Array) -> Array:
    return (context.optional("take_entries") or context.xp.take)(values, index)


@primitive((1,), lambda values, index, size: (size,))
def segment_sum(context: Context, values: Array, index: Array, size: int) -> Array:
    sums = context.backend.scatter_reduce(widened(context, values), index, size, "sum")
    return context.xp.astype(sums, values.dtype, copy=False)


def lines_of(a: Structure, axis: int) -> Array:
    """Return each entry's position on `axis`: its row for 0, its column for 1."""
    return a.cached(index_arrays)[1] if axis else a.cached(entry_rows)


@primitive((1,), lambda vector, a, axis: (a.nnz,))
def spread(context: Context, vector: Array, a: Structure, axis: int) -> Array:
    """Give each entry the element for its row (`axis` 0) or its column (1)."""
    return take.kernel(context, vector, lines_of(a, axis))


@primitive((1,), lambda values, a, axis: (a.shape[axis],))
def line_sum(context: Context, values: Array, a: Structure, axis: int) -> Array:
    """Sum the entries of each row (`axis` 0) or each column (1)."""
    size = a.shape[axis]
    context.require_memory("sum", f"a result of {size} elements", size * context.item_size(values), a.device)
    sums = segment_sum.kernel(context, for_long_sums(context, values), lines_of(a, axis), size)
    return context.xp.astype(sums, values.dtype, copy=False)


def _row_counts(a: Structure) -> Array:
    return lengths_of(a.context.xp, a.cached(index_arrays)[0])


def _column_counts(a: Structure) -> Array:
    xp, columns = a.context.xp, lines_of(a, 1)
    return a.context.backend.scatter_reduce(xp.ones_like(columns, dtype=xp.int64), columns, a.shape[1], "sum")


@primitive((2,), lambda sums, a, axis: (sums.shape[-2], sums.shape[-1]), elementwise=True)
def per_entry(context: Context, sums: Array, a: Structure, axis: int) -> Array:
    """Divide the sums for each row (`axis` 0) or each column (1) by its number of entries, if it has any."""
    xp, counts = context.xp, a.cached(_column_counts if axis else _row_counts)
    return sums / xp.astype(xp.maximum(counts, xp.ones_like(counts)), sums.dtype)[:, None]
