"""Sums over the dense matrix: `sum`, `mean` and `count_nonzero`."""

from __future__ import annotations

import math
from typing import Any

from ..._contract.aliases import Array, DType
from ..._contract.errors import SizeError
from ..._pattern.pattern import Pattern
from ..._pattern.plans import column_counts, row_counts
from ..._primitives.casts import widened
from ..._primitives.dense import scatter_add
from ..._primitives.lines import line_sum
from .. import masks
from ..arithmetic.elementwise import astype
from ..axes import Axes, Axis, parse_axes
from ..reordering import coalesce

_EXACT_IN_SINGLE = 2**24


def summed(a: Pattern, values: Array, axes: Axes) -> Array:
    """Return the sums, without the axes that `keepdims` keeps."""
    context, xp = a.context, a.context.xp
    if len(axes.matrix) == 2:
        everything = len(axes.leading) == values.ndim - 1
        return xp.sum(values, axis=None if everything else (*axes.leading, -1), dtype=values.dtype)
    if axes.leading:
        values = xp.sum(values, axis=axes.leading, dtype=values.dtype)
    if not axes.matrix:
        return context.call(scatter_add, values, a)
    return context.call(line_sum, values, a, -1 - axes.matrix[0])


def _cast(op: str, a: Pattern, values: Array, dtype: DType) -> Array:
    return astype(a, values, a.context.resolve_dtype(op, dtype), op)[1]


def total(a: Pattern, values: Array, axis: Axis, dtype: DType = None, out: Any = None, keepdims: bool = False) -> Array:
    axes = parse_axes("sum", a, values, axis, keepdims, out)
    if dtype is None and masks.is_mask(a, values):
        return _count(a, values, axes)
    return axes.shaped(a, summed(a, values if dtype is None else _cast("sum", a, values, dtype), axes))


def mean(a: Pattern, values: Array, axis: Axis, dtype: DType, out: Any, keepdims: bool) -> Array:
    axes = parse_axes("mean", a, values, axis, keepdims, out)
    if dtype is not None:
        values = _cast("mean", a, values, dtype)
    # The sum may overflow half precision where the mean does not.
    means = summed(a, widened(a.context, values), axes) / float(axes.cells)
    return axes.shaped(a, means if means.dtype == values.dtype else a.context.xp.astype(means, values.dtype))


def _longest_line(a: Pattern, along: int) -> int:
    return int(a.context.xp.max(a.cached(row_counts if along == -1 else column_counts))) if a.nnz else 0


def counting_dtype(op: str, a: Pattern, matrices: int, along: int | None = None) -> DType:
    """Return a float that counts exactly to this many matrices, or to their entries in one line `along` an axis."""
    context = a.context
    if "float64" in context.backend.dtypes:
        return context.xp.float64
    count = matrices if along is None else matrices * context.eagerly(_longest_line, a, along)
    if count > _EXACT_IN_SINGLE:
        raise SizeError(f"{op}: counting to {count} needs double precision. Turn on the library's 64-bit types.")
    return context.xp.float32


def any_of(a: Pattern, values: Array, axis: Axis, out: Any, keepdims: bool) -> Array:
    return _count(a, values, parse_axes("any", a, values, axis, keepdims, out)) > 0


def all_of(a: Pattern, values: Array, axis: Axis, out: Any, keepdims: bool) -> Array:
    axes = parse_axes("all", a, values, axis, keepdims, out)
    # No count exceeds the values, and the number of cells may not fit the counts' dtype.
    return _count(a, values, axes) == min(axes.cells, math.prod(values.shape) + 1)


def count_nonzero(a: Pattern, values: Array, axis: Axis, keepdims: bool) -> Array:
    return _count(a, values, parse_axes("count_nonzero", a, values, axis, keepdims))


def _count(a: Pattern, values: Array, axes: Axes) -> Array:
    context, xp = a.context, a.context.xp
    a, values = masks.logically(coalesce, a, values)
    marks = values if masks.is_mask(a, values) else values != 0
    if len(axes.matrix) == 2:
        everything = len(axes.leading) == values.ndim - 1
        return axes.shaped(a, xp.count_nonzero(marks, axis=None if everything else (*axes.leading, -1)))
    if axes.matrix and marks.ndim == 1 and context.reads_freely(marks) and bool(xp.all(marks)):
        by_row = axes.matrix == (-1,)
        size = a.shape[0 if by_row else 1]
        context.require_memory("count_nonzero", f"a result of {size} elements", 16 * size, a.device)
        return axes.shaped(a, context.copy(a.cached(row_counts if by_row else column_counts)))
    along = None if not axes.matrix else axes.matrix[0]
    dtype = counting_dtype("count_nonzero", a, math.prod(values.shape[axis] for axis in axes.leading), along)
    return axes.shaped(a, xp.astype(summed(a, xp.astype(marks, dtype), axes), xp.int64))
