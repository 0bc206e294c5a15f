"""The kernel calls that the frontend is built from, extended over leading axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._context import Context
from ._dtypes import HALF_DTYPES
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
        if size == 0:
            return xp.zeros(shape, dtype=first.dtype, device=first.device)
        operands = [
            xp.broadcast_to(array, (*batch, *array.shape[-rank:]))
            for array, rank in zip(args, self.ranks, strict=False)
        ]
        results = [
            self.kernel(context, *(array[(*index, ...)] for array in operands), *args[count:])
            for index in itertools.product(*map(range, batch))
        ]
        return xp.reshape(xp.stack(results) if len(results) > 1 else results[0], shape)


PRIMITIVES: dict[str, Primitive] = {}


def primitive(
    ranks: tuple[int, ...], core_shape: Callable[..., tuple[int, ...]], elementwise: bool = False
) -> Callable[[Callable[..., Array]], Primitive]:
    def register(kernel: Callable[..., Array]) -> Primitive:
        return PRIMITIVES.setdefault(
            kernel.__name__, Primitive(kernel.__name__, kernel, ranks, core_shape, elementwise)
        )

    return register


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
    """For tangents, where some libraries do not differentiate their own `+`."""
    return first + second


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
    xp = context.xp
    wide = xp.astype(values, xp.float32) if context.names[values.dtype] in HALF_DTYPES else values
    return xp.astype(context.backend.scatter_reduce(wide, index, size, "sum"), values.dtype, copy=False)


def _lines(a: Structure, axis: int) -> Array:
    """Return each entry's position on `axis`: its row for 0, its column for 1."""
    return a.cached(index_arrays)[1] if axis else a.cached(entry_rows)


@primitive((1,), lambda vector, a, axis: (a.nnz,))
def spread(context: Context, vector: Array, a: Structure, axis: int) -> Array:
    """Give each entry the element for its row (`axis` 0) or its column (1)."""
    return take.kernel(context, vector, _lines(a, axis))


@primitive((1,), lambda values, a, axis: (a.shape[axis],))
def line_sum(context: Context, values: Array, a: Structure, axis: int) -> Array:
    """Sum the entries of each row (`axis` 0) or each column (1)."""
    size = a.shape[axis]
    context.require_memory("sum", f"a result of {size} elements", size * context.item_size(values), a.device)
    return segment_sum.kernel(context, values, _lines(a, axis), size)
