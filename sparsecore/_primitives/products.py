"""The kernel calls that the frontend is built from, extended over leading axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .._contract.aliases import Array
from .._contract.dtypes import HALF_DTYPES, promote_names
from .._dispatch.context import Context
from .._pattern.index_ops import lengths_of
from .._pattern.structure import Structure, Union, entry_rows, index_arrays
from .._validate.operands import broadcast, dims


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
    as_method: Callable[..., tuple[Any, ...] | None] | None = None
    """Maps the arguments to the name and arguments of the one backend method that they call, for `csr_batched`."""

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
        results = self._results(context, batch, operands, args[count:])
        place, result = next(results)
        if result.ndim == len(shape):
            return result
        if not context.writable:
            return xp.reshape(xp.stack([result, *(result for _, result in results)]), shape)
        # Filled one matrix at a time, the result is never held twice.
        out = xp.empty(shape, dtype=dtype, device=first.device)
        out[place] = result
        del result
        for place, result in results:
            out[place] = result
            del result
        return out

    def _results(
        self, context: Context, batch: tuple[int, ...], operands: list[Array], rest: tuple[Any, ...]
    ) -> Iterator[tuple[tuple[Any, ...], Array]]:
        """Yield places in the result and what goes there: the last leading axis at once, if the backend can."""
        for outer in itertools.product(*map(range, batch[:-1])):
            arrays = [array[(*outer, ...)] for array in operands]
            call = self.as_method and self.as_method(*arrays, *rest)
            if call and (result := native(context, "csr_batched", *call)) is not NotImplemented:
                yield (*outer, ...), result
                del result
                continue
            for at in range(batch[-1]):
                yield (*outer, at, ...), self.kernel(context, *(array[at, ...] for array in arrays), *rest)


PRIMITIVES: dict[str, Primitive] = {}


def primitive(
    ranks: tuple[int, ...], core_shape: Callable[..., tuple[int, ...]], **traits: Any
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


def method_primitive(
    ranks: tuple[int, ...], core_shape: Callable[..., tuple[int, ...]]
) -> Callable[[Callable[..., tuple[Any, ...]]], Primitive]:
    """Make a primitive of a function that returns the name and the arguments of a protocol method."""

    def register(as_method: Callable[..., tuple[Any, ...]]) -> Primitive:
        def kernel(context: Context, *args: Any) -> Array:
            method, *arguments = as_method(*args)
            return getattr(context.backend, method)(*arguments)

        kernel.__name__ = as_method.__name__
        return primitive(ranks, core_shape, as_method=as_method)(kernel)

    return register


@method_primitive((1, 2), lambda values, rhs, a, transpose: (a.shape[1 if transpose else 0], rhs.shape[-1]))
def matmul(values: Array, rhs: Array, a: Structure, transpose: bool) -> tuple[Any, ...]:
    return "csr_matmul", a.handle, values, rhs, transpose


@method_primitive((2, 2), lambda lhs, rhs, a: (a.nnz,))
def sampled_matmul(lhs: Array, rhs: Array, a: Structure) -> tuple[Any, ...]:
    return "csr_sampled_matmul", a.handle, lhs, rhs


@method_primitive((1, 1), lambda left_values, right_values, pattern, *_: (pattern.nnz,))
def sampled_sparse_matmul(
    left_values: Array, right_values: Array, pattern: Structure, left: Structure, right: Structure, *flags: bool
) -> tuple[Any, ...]:
    """The flags say which of the factors are transposed."""
    return "csr_sampled_sparse_matmul", pattern.handle, left.handle, left_values, right.handle, right_values, *flags


@method_primitive((1, 1), lambda left_values, right_values, output, *_: (output.nnz,))
def add(
    left_values: Array,
    right_values: Array,
    output: Union,
    left_entries: Array,
    right_entries: Array,
    alpha: complex,
    beta: complex,
) -> tuple[Any, ...]:
    """The entries are those of `output.plan`, and are passed for the sake of the gradient."""
    return "csr_add", output.plan, left_values, right_values, alpha, beta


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
