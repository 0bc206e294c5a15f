"""Comparisons. They mean what they mean on the dense matrix, and so read the values."""

from __future__ import annotations

import operator

from .._contract.aliases import Array
from .._contract.errors import UnsupportedError
from .._pattern.plans import has_pattern_of
from .._pattern.remap import Remap, kept
from .._pattern.structure import Parts, Structure
from .._primitives.movement import remapped
from .reordering import coalesce

_OPERATORS = {"==": operator.eq, "!=": operator.ne}


def _where_any(a: Structure, holds: Array) -> Remap:
    """Keep the entries at which a condition holds for any matrix of a batch."""
    leading = tuple(range(holds.ndim - 1))
    return kept(a, a.context.xp.any(holds, axis=leading) if leading else holds)


def _same_entries(left: Structure, left_values: Array, right: Structure, right_values: Array) -> bool:
    """Both are canonical."""
    xp = left.context.xp
    if left is not right:
        first, second = _where_any(left, left_values != 0), _where_any(right, right_values != 0)
        if not has_pattern_of(first.structure, second.structure.handle):
            return False
        left_values = xp.take(left_values, first.sources, axis=-1)
        right_values = xp.take(right_values, second.sources, axis=-1)
    return bool(xp.all(left_values == right_values))


def same_matrix(left: Structure, left_values: Array, right: Structure, right_values: Array) -> bool:
    backends = left.context.backend, right.context.backend
    if backends[0] is not backends[1] and backends[0] != backends[1]:
        return False
    if (left.device, left.shape, left_values.shape[:-1]) != (right.device, right.shape, right_values.shape[:-1]):
        return False
    left, left_values = coalesce(left, left_values)
    right, right_values = coalesce(right, right_values)
    left_values, right_values = left.context.promote("A == B", left_values, right_values)
    return left.context.eagerly(_same_entries, left, left_values, right, right_values)


def with_number(a: Structure, values: Array, symbol: str, number: complex) -> Parts:
    compare, context = _OPERATORS[symbol], a.context
    if compare(0, number):
        opposite = "!=" if symbol == "==" else "=="
        raise UnsupportedError(
            f"A {symbol} {number} holds for every absent entry, so the result would be dense. "
            f"Use A {opposite} {number}, or compare A.values."
        )
    a, values = coalesce(a, values)
    (promoted,) = context.promote(f"A {symbol} x", values, complex_=isinstance(number, complex))
    holds = compare(promoted, number)
    return remapped(context.eagerly(_where_any, a, holds), context.xp.astype(holds, values.dtype))
