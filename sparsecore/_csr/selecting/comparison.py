"""Comparisons, with zero too. They mean what they mean on the dense matrix, and so read the values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..._contract.aliases import Array
from ..._contract.errors import UnsupportedError
from ..._contract.shapes import broadcast
from ..._pattern.pattern import Parts, Pattern
from ..._pattern.plans import coordinates, has_pattern_of
from ..._validate.operands import check_same_shape
from ..._validate.values import as_scalar
from .. import masks
from ..arithmetic.maps import on_union
from ..constants import constant
from ..converting.export import to_dense
from ..reordering import coalesce
from .subsets import selected, take_where_any

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ON_UNION = {"<": "less", ">": "greater", "!=": "not_equal"}
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def _same_entries(left: Pattern, left_values: Array, right: Pattern, right_values: Array) -> bool:
    """Both are canonical."""
    xp = left.context.xp
    if left is not right:
        first, second = take_where_any(left, None, left_values != 0), take_where_any(right, None, right_values != 0)
        if not has_pattern_of(first.pattern, second.pattern.handle):
            return False
        left_values = xp.take(left_values, first.moved, axis=-1)
        right_values = xp.take(right_values, second.moved, axis=-1)
    return bool(xp.all(left_values == right_values))


def same_matrix(left: Pattern, left_values: Array, right: Pattern, right_values: Array) -> bool:
    backends = left.context.backend, right.context.backend
    if backends[0] is not backends[1] and backends[0] != backends[1]:
        return False
    if (left.device, left.shape, left_values.shape[:-1]) != (right.device, right.shape, right_values.shape[:-1]):
        return False
    left, left_values = coalesce(left, left_values)
    right, right_values = coalesce(right, right_values)
    left_values, right_values = left.context.promote("A == B", left_values, right_values)
    return left.context.eagerly(_same_entries, left, left_values, right, right_values)


def as_number(other: Any) -> complex | None:
    """Return a number, or a 0-D array's, as Python's; else None."""
    is_array = getattr(other, "shape", None) == () and hasattr(other, "item")
    return as_scalar(constant("A comparison", other).item() if is_array else other)


def with_matrix(left: Pattern, left_values: Array, right: Pattern, right_values: Array, symbol: str) -> Parts:
    """Compare cell by cell."""
    if symbol not in _ON_UNION:
        raise UnsupportedError(
            f"A {symbol} B holds wherever both are absent, so the result would be dense. Use A {_OPPOSITES[symbol]} B."
        )
    return mask_of(*on_union(_ON_UNION[symbol], left, left_values, right, right_values))


def with_dense(a: Pattern, values: Array, symbol: str, other: Any) -> Array:
    """Compare with a dense matrix, which gives a dense one."""
    op, context = f"A {symbol} x", a.context
    other = context.operand(op, "x", other, a.device)
    check_same_shape(op, a.shape, other.shape, "x", " To broadcast it, compare A.toarray().")
    broadcast(op, values.shape[:-1], other.shape[:-2])
    if symbol not in ("==", "!="):
        context.require_real(op, values)
        context.require_real(op, other)
    if other.dtype == context.boolean:
        other = context.xp.astype(other, values.dtype)
    return _OPERATORS[symbol](to_dense(a, values, op), other)


def is_matrix_like(other: object) -> bool:
    """Tell whether someone could take this for a matrix. To anything else, a tensor is simply not equal."""
    return hasattr(other, "shape") or isinstance(other, list | tuple)


def with_number(a: Pattern, values: Array, symbol: str, number: complex) -> Parts:
    op, compare, context, xp = f"A {symbol} x", _OPERATORS[symbol], a.context, a.context.xp
    (empty,) = context.promote(op, values[..., :0], complex_=isinstance(number, complex))
    if symbol not in ("==", "!="):
        context.require_real(op, empty)
    # The number may round to zero in the values' dtype, so a zero of that dtype decides.
    if context.eagerly(_holds_for_zero, a, symbol, context.names[empty.dtype], number):
        raise UnsupportedError(
            f"A {symbol} {number} holds for every absent entry, so the result would be dense. "
            f"Use A {_OPPOSITES[symbol]} {number}, or compare A.values."
        )
    a, values = coalesce(a, values)
    return mask_of(a, _marks(a, compare, xp.astype(values, empty.dtype, copy=False), number))


def mask_of(a: Pattern, holds: Array) -> Parts:
    """Return the mask that stores the entries where a condition holds; in a batch, for any matrix."""
    context, xp = a.context, a.context.xp
    if holds.ndim > 1:
        result, ones = selected(take_where_any, a, xp.astype(holds, xp.float32), holds)
        return result, masks.as_booleans(context, ones)
    result = context.eagerly(_where, a, holds)
    return result, xp.ones(result.nnz, dtype=xp.bool, device=a.device)


def _marks(a: Pattern, compare: Callable[[Any, Any], Any], values: Array, number: complex = 0) -> Array:
    """Compare where patterns are worked on, as a compiler's own comparison may take a subnormal number for zero."""
    return a.context.eagerly(compare, values, number)


def _where(a: Pattern, holds: Array) -> Pattern:
    return a if bool(a.context.xp.all(holds)) else take_where_any(a, None, holds).pattern


def _holds_for_zero(a: Pattern, symbol: str, dtype: str, number: complex) -> bool:
    zero = a.context.xp.zeros((), dtype=a.context.dtypes[dtype], device=a.device)
    return bool(_OPERATORS[symbol](zero, number))


def without_zeros(a: Pattern, values: Array) -> Parts:
    a, values = coalesce(a, values)
    return selected(take_where_any, a, values, _marks(a, operator.ne, values))


def _nonzero(a: Pattern, marks: Array) -> tuple[Array, ...]:
    xp = a.context.xp
    *leading, entries = xp.nonzero(marks)
    return (*leading, *(a.index.wide(xp.take(index, entries)) for index in coordinates(a)))


def nonzero(a: Pattern, values: Array) -> tuple[Array, ...]:
    a, values = coalesce(a, values)
    found = a.context.eagerly(_nonzero, a, _marks(a, operator.ne, values))
    return tuple([a.context.adopted(index, a.device) for index in found])
