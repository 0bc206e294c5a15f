"""Between the entries and one number for each line. A line is a row for `axis` 0, and a column for 1."""

from __future__ import annotations

from typing import Any

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Method, Primitive, Rounding, adjoint_is
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._pattern.plans import column_counts, lines_of, on_used_columns, row_counts
from .casts import conjugate, for_long_sums
from .movement import segment_sum, take_entries


def _spread(context: Context, vector: Array, a: Pattern, axis: int) -> Array:
    """Give each entry the element for its line."""
    return take_entries.run(context, vector, lines_of(a, axis), a.shape[axis])


spread: Primitive = Primitive(
    "spread",
    ranks=(1,),
    operand_shapes=lambda vector, a, axis: ((a.shape[axis],),),
    core_shape=lambda vector, a, axis: (a.nnz,),
    kernel=_spread,
    derivative=adjoint_is(lambda: line_sum),
)


def _line_sum(context: Context, values: Array, a: Pattern, axis: int) -> Array:
    size = a.shape[axis]
    wide = for_long_sums(context, values)
    item_sizes = {context.item_size(values), context.item_size(wide)}
    context.require_memory("sum", f"a result of {size} elements", size * sum(item_sizes), a.device)
    sums = segment_sum.run(context, wide, lines_of(a, axis), size)
    return context.xp.astype(sums, values.dtype, copy=False)


line_sum: Primitive = Primitive(
    "line_sum",
    ranks=(1,),
    operand_shapes=lambda values, a, axis: ((a.nnz,),),
    core_shape=lambda values, a, axis: (a.shape[axis],),
    kernel=_line_sum,
    method=Method("csr_line_sum"),
    derivative=adjoint_is(lambda: spread),
)


def _scale_lines(context: Context, values: Array, vector: Array, a: Pattern, axis: int) -> Array:
    """Multiply each entry by the element for its line."""
    return values * spread.run(context, vector, a, axis)


def _scaled_values(context: Context, grad: Array, values: Any, vector: Array, a: Pattern, axis: int) -> Array:
    return context.call(scale_lines, grad, conjugate(context, vector), a, axis)


def _scaling_vector(context: Context, grad: Array, values: Array, vector: Any, a: Pattern, axis: int) -> Array:
    return context.call(line_sum, grad * conjugate(context, values), a, axis)


scale_lines: Primitive = Primitive(
    "scale_lines",
    ranks=(1, 1),
    operand_shapes=lambda values, vector, a, axis: ((a.nnz,), (a.shape[axis],)),
    core_shape=lambda values, vector, a, axis: (a.nnz,),
    kernel=_scale_lines,
    method=Method("csr_scale_lines", rounding=Rounding(lambda *arguments: 1)),
    derivative=Derivative("bilinear", (_scaled_values, _scaling_vector)),
)


def _line_totals(context: Context, values: Array, a: Pattern, axis: int) -> Array:
    """Give each entry the sum of its line."""
    a = on_used_columns(a) if axis else a
    return spread.run(context, line_sum.run(context, values, a, axis), a, axis)


line_totals: Primitive = Primitive(
    "line_totals",
    ranks=(1,),
    operand_shapes=lambda values, a, axis: ((a.nnz,),),
    core_shape=lambda values, a, axis: (a.nnz,),
    kernel=_line_totals,
    derivative=adjoint_is(lambda: line_totals),
)


def _per_entry(context: Context, sums: Array, a: Pattern, axis: int) -> Array:
    """Divide each line's sums by its number of entries, if it has any."""
    xp = context.xp
    counts = a.cached(column_counts if axis else row_counts)
    divisors = xp.astype(xp.maximum(counts, xp.ones_like(counts)), sums.dtype)
    return sums / divisors[:, None]


per_entry: Primitive = Primitive(
    "per_entry",
    ranks=(2,),
    operand_shapes=lambda sums, a, axis: ((a.shape[axis], sums.shape[-1]),),
    core_shape=lambda sums, a, axis: (sums.shape[-2], sums.shape[-1]),
    kernel=_per_entry,
    elementwise=True,
    derivative=adjoint_is(lambda: per_entry),
)
