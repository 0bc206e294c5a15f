"""Reductions over the stored entries, each duplicate on its own: aggregation, `reduce` and `softmax`."""

from __future__ import annotations

from functools import partial

from ..._contract.aliases import Array
from ..._contract.errors import UnsupportedError
from ..._dispatch.binding import Call
from ..._pattern.pattern import Parts, Pattern, from_indices
from ..._pattern.plans import index_arrays
from ..._primitives.casts import widened
from ..._primitives.extremes import extreme_matmul
from ..._primitives.lines import line_sum, per_entry
from ..._primitives.products import matmul
from ..._primitives.softmax import softmax as softmax_primitive
from ..._validate.options import check_choice
from .. import masks
from ..arithmetic import products
from ..axes import from_the_end
from ..reordering import transpose
from .totals import total

_REDUCTIONS = ("sum", "mean", "min", "max")


def _lines(op: str, axis: int, values: Array) -> int:
    """Return 0 if there is one result for each row, and 1 if for each column."""
    if (negative := from_the_end(op, axis, values)) < -2:
        raise UnsupportedError(f"{op}: axis {axis} is a leading axis. Use -1 or -2, or work on A.values.")
    return -1 - negative


def aggregate(a: Pattern, values: Array, rhs: Array, how: str) -> Array:
    """Return `A @ rhs` with the sum over each row's products replaced by `how`."""
    check_choice("matmul", "reduce", how, _REDUCTIONS)
    if how == "sum":
        return products.matmul("matmul", a, values, rhs, False)
    context = a.context
    if masks.is_mask(a, values):
        a.check_still_fit(values)
        a, values = masks.as_numbers(a, values, masks.dtype_beside(context, rhs))
    values, matrix = products.dense_operands("matmul", a, values, rhs, False)
    if how == "mean":
        # The sum may overflow half precision where the mean does not.
        sums = context.call(matmul, widened(context, values), widened(context, matrix), a, False)
        result = context.xp.astype(context.call(per_entry, sums, a, 0), values.dtype, copy=False)
    else:
        a.context.require_real(f"matmul: reduce={how!r}", values)
        result = context.call(extreme_matmul, values, matrix, a, how == "max")
    return result[..., 0] if rhs.ndim == 1 else result


def _in_one_column(a: Pattern) -> Pattern:
    indptr, indices = a.cached(index_arrays)
    return from_indices(a.context, indptr, a.context.xp.zeros_like(indices), (a.shape[0], 1))


def as_one_column(a: Pattern, values: Array) -> tuple[Array, Array, Pattern]:
    """Return the arguments with which an aggregation's products are the values themselves."""
    return values, a.context.xp.ones((1, 1), dtype=values.dtype, device=a.device), a.cached(_in_one_column)


def reduce(a: Pattern, values: Array, how: str, axis: int) -> Array:
    check_choice("reduce", "op", how, _REDUCTIONS)
    context, xp = a.context, a.context.xp
    if how == "sum":
        return total(a, values, from_the_end("reduce", axis, values))
    lines = _lines("reduce", axis, values)
    if how == "mean":
        sums = context.call(line_sum, widened(context, values), a, lines)
        means = context.call(per_entry, sums[..., None], a, lines)
        return xp.astype(means[..., 0], values.dtype, copy=False)
    a.context.require_real(f"reduce: {how}", values)
    if lines:
        # Transposition is stable, so a tie still goes to the entry stored first.
        a, values = transpose(a, values)
    return context.call(extreme_matmul, *as_one_column(a, values), how == "max")[..., 0]


def softmax(a: Pattern, values: Array, axis: int) -> Parts:
    """The values are as they are stored, and need not have been checked."""
    lines = -1 - axis if type(axis) is int and axis in (-1, -2) else _lines("softmax", axis, values)
    if values.dtype == a.context.boolean:
        # A stored False takes no part, as an absent cell takes none.
        a, ones = masks.as_numbers(a, values)
        values = a.context.xp.where(ones == 0, ones - a.context.xp.inf, ones)
    return a, a.bound(_bind_softmax, (values,), lines)(values, a, lines)


def _bind_softmax(a: Pattern, has_form: bool, values: Array, lines: int) -> Call:
    a.check_still_fit(values)
    a.context.require_real("softmax", values)
    if has_form:
        return a.context.bind(softmax_primitive, (values, a, lines))
    return partial(a.context.call, softmax_primitive)
