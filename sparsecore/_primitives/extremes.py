"""Min and max aggregation.

The result at `(i, k)` is one entry's product, and that entry has won. With the winners fixed,
the aggregation is a bilinear `pick`, whose two adjoints are bilinear too: that closes it under
differentiation. Nothing here is larger than the operands and the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Method, Primitive, Rounding
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._pattern.plans import coordinates, index_arrays, row_counts
from .casts import widened
from .movement import segment_sum

_CHUNK_ELEMENTS = 1 << 18


# The winners


def _operand_shapes(values: Array, rhs: Array, a: Pattern, largest: bool) -> tuple[tuple[int, ...], ...]:
    return (a.nnz,), (a.shape[1], rhs.shape[-1])


def _result_shape(values: Array, rhs: Array, a: Pattern, largest: bool) -> tuple[int, ...]:
    return a.shape[0], rhs.shape[-1]


def _arguments(values: Array, rhs: Array, a: Pattern, largest: bool) -> tuple[Any, ...]:
    return a.handle, values, rhs, "max" if largest else "min"


def _extreme_entries(context: Context, values: Array, rhs: Array, a: Pattern, largest: bool) -> Array:
    """Return the first entry whose product is the extreme, or is NaN; -1 in an empty row."""
    xp, width = context.xp, rhs.shape[1]
    rows, columns = coordinates(a)
    columns = a.index.wide(columns)[:, None]
    factors = widened(context, values if largest else -values)[:, None]
    # Earlier entries rank higher, and losers rank 0.
    ranks = (a.nnz - a.index.count_up(a.nnz, rows))[:, None]

    def row_maxima(array: Array) -> Array:
        return context.backend.scatter_reduce(array, rows, a.shape[0], "max")

    blocks = [xp.zeros((a.shape[0], 0), dtype=xp.int64, device=a.device)]
    step = max(1, _CHUNK_ELEMENTS // max(1, a.nnz))
    # In a program that is being exported, the width may be a symbol.
    spans = [(at, min(step, width - at)) for at in range(0, width, step)] if isinstance(width, int) else [(0, width)]
    for start, count in spans:
        features = start + a.index.count_up(count, rows)
        terms = factors * widened(context, rhs[columns, features])
        wins = xp.isnan(terms) | (terms == xp.take(row_maxima(terms), rows, axis=0))
        blocks.append(a.nnz - row_maxima(ranks * a.index.wide(wins)))
    entries = xp.concat(blocks, axis=1)
    return xp.where((row_counts(a) > 0)[:, None], entries, -xp.ones_like(entries))


def _rows_and_products(reference: Any, won: Array, handle: Any, values: Array, rhs: Array, op: str) -> Array:
    """Products that differ in double precision may tie in a backend's, so what is compared is what was picked."""
    indptr, indices = reference.csr_indices(handle)
    rows = np.searchsorted(indptr, won, side="right") - 1
    entries = won.clip(0, len(indices) - 1)
    products = values[entries] * rhs[indices[entries], np.arange(won.shape[1])]
    return np.stack([rows, np.where(won < 0, 0, products)])


def _own_size(expected: Array, *args: Any) -> Array:
    return expected


extreme_entries = Primitive(
    "extreme_entries",
    ranks=(1, 2),
    operand_shapes=_operand_shapes,
    core_shape=_result_shape,
    columnwise=True,
    kernel=_extreme_entries,
    method=Method(
        "csr_extreme_entries", _arguments, rounding=Rounding(magnitude=_own_size, measure=_rows_and_products)
    ),
    integer=True,
)


# The products of fixed winners: pick(values, rhs, won, a), and its two adjoints


class _Winners(NamedTuple):
    """For some elements `(i, k)` of the result: the entry that won there, and its column `j`."""

    i: Array
    k: Array
    entries: Array
    j: Array
    found: Array | None = None
    """Which of them have a winner, unless all do. The others stand at entry 0."""


_Locate: TypeAlias = Callable[[Context, Array, Pattern], _Winners]


def _columns_of(context: Context, entries: Array, a: Pattern) -> Array:
    return a.index.wide(context.xp.take(a.cached(index_arrays)[1], entries))


def _where_won(context: Context, won: Array, a: Pattern) -> _Winners:
    i, k = context.xp.nonzero(won >= 0)
    entries = won[i, k]
    return _Winners(i, k, entries, _columns_of(context, entries, a))


def _everywhere(context: Context, won: Array, a: Pattern) -> _Winners:
    """A compiler must know how many elements there are, so this lists those without a winner too."""
    xp, width = context.xp, won.shape[1] or 1
    entries = xp.reshape(won if a.nnz else won[:0, ...], (-1,))
    places, found = xp.arange(entries.shape[0], dtype=xp.int64, device=a.device), entries >= 0
    entries = xp.where(found, entries, xp.zeros_like(entries))
    return _Winners(places // width, places % width, entries, _columns_of(context, entries, a), found)


def _summed(context: Context, factors: tuple[Array, Array], found: Array | None, slots: Array, *shape: int) -> Array:
    """Add each product of the factors into its slot of a flattened array of `shape`."""
    xp, terms = context.xp, widened(context, factors[0]) * widened(context, factors[1])
    if found is not None:
        terms = xp.where(found, terms, xp.zeros_like(terms))
    sums = segment_sum.run(context, terms, slots, math.prod(shape))
    return xp.reshape(xp.astype(sums, factors[0].dtype, copy=False), shape)


def _pick(locate: _Locate, context: Context, values: Array, rhs: Array, won: Array, a: Pattern) -> Array:
    i, k, entries, j, found = locate(context, won, a)
    return _summed(context, (context.xp.take(values, entries), rhs[j, k]), found, i * won.shape[1] + k, *won.shape)


def _pick_values(locate: _Locate, context: Context, grad: Array, rhs: Array, won: Array, a: Pattern) -> Array:
    i, k, entries, j, found = locate(context, won, a)
    return _summed(context, (grad[i, k], rhs[j, k]), found, entries, a.nnz)


def _pick_rhs(locate: _Locate, context: Context, values: Array, grad: Array, won: Array, a: Pattern) -> Array:
    i, k, entries, j, found = locate(context, won, a)
    width = won.shape[1]
    return _summed(context, (context.xp.take(values, entries), grad[i, k]), found, j * width + k, a.shape[1], width)


def _like_result(won: Array, a: Pattern) -> tuple[int, int]:
    return a.shape[0], won.shape[-1]


def _like_rhs(won: Array, a: Pattern) -> tuple[int, int]:
    return a.shape[1], won.shape[-1]


pick: Primitive = Primitive(
    "pick",
    ranks=(1, 2, 2),
    operand_shapes=lambda values, rhs, won, a: ((a.nnz,), _like_rhs(won, a), _like_result(won, a)),
    core_shape=lambda values, rhs, won, a: _like_result(won, a),
    integer_operands=(2,),
    kernel=partial(_pick, _where_won),
    traceable=partial(_pick, _everywhere),
    derivative=Derivative(
        "bilinear",
        (
            lambda context, grad, values, rhs, won, a: context.call(pick_values, grad, rhs, won, a),
            lambda context, grad, values, rhs, won, a: context.call(pick_rhs, values, grad, won, a),
        ),
    ),
)

pick_values: Primitive = Primitive(
    "pick_values",
    ranks=(2, 2, 2),
    operand_shapes=lambda grad, rhs, won, a: (_like_result(won, a), _like_rhs(won, a), _like_result(won, a)),
    core_shape=lambda grad, rhs, won, a: (a.nnz,),
    integer_operands=(2,),
    kernel=partial(_pick_values, _where_won),
    traceable=partial(_pick_values, _everywhere),
    method=Method("csr_pick_values", rounding=Rounding(lambda longest_line, handle, grad, *rest: grad.shape[1])),
    derivative=Derivative(
        "bilinear",
        (
            lambda context, given, grad, rhs, won, a: context.call(pick, given, rhs, won, a),
            lambda context, given, grad, rhs, won, a: context.call(pick_rhs, given, grad, won, a),
        ),
    ),
)

pick_rhs: Primitive = Primitive(
    "pick_rhs",
    ranks=(1, 2, 2),
    operand_shapes=lambda values, grad, won, a: ((a.nnz,), _like_result(won, a), _like_result(won, a)),
    core_shape=lambda values, grad, won, a: _like_rhs(won, a),
    integer_operands=(2,),
    kernel=partial(_pick_rhs, _where_won),
    traceable=partial(_pick_rhs, _everywhere),
    method=Method("csr_pick_rhs"),
    derivative=Derivative(
        "bilinear",
        (
            lambda context, given, values, grad, won, a: context.call(pick_values, grad, given, won, a),
            lambda context, given, values, grad, won, a: context.call(pick, values, given, won, a),
        ),
    ),
)


# The aggregation: extreme_matmul(values, rhs, a, largest)


def _extreme_matmul(context: Context, values: Array, rhs: Array, a: Pattern, largest: bool) -> Array:
    return pick.run(context, values, rhs, extreme_entries.run(context, values, rhs, a, largest), a)


def _as_pick(
    context: Context, values: Array, rhs: Array, a: Pattern, largest: bool
) -> tuple[Primitive, tuple[Any, ...]]:
    return pick, (values, rhs, context.call(extreme_entries, values, rhs, a, largest), a)


def _at_winners(primitive: Primitive, replaced: int) -> Callable[..., Array]:
    """Return a rule that calls `primitive` with the given derivative in place of the values (0) or of `rhs` (1).

    Finding the winners only now keeps the forward pass fast.
    """

    def rule(context: Context, given: Array, values: Array, rhs: Array, a: Pattern, largest: bool) -> Array:
        won = context.call(extreme_entries, values, rhs, a, largest)
        operands = (values, given) if replaced else (given, rhs)
        return context.call(primitive, *operands, won, a)

    return rule


extreme_matmul = Primitive(
    "extreme_matmul",
    ranks=(1, 2),
    operand_shapes=_operand_shapes,
    core_shape=_result_shape,
    columnwise=True,
    kernel=_extreme_matmul,
    method=Method("csr_extreme_matmul", _arguments, batched=True, rounding=Rounding(magnitude=_own_size)),
    derivative=Derivative(
        "general",
        adjoints=(_at_winners(pick_values, replaced=0), _at_winners(pick_rhs, replaced=1)),
        tangents=(_at_winners(pick, replaced=0), _at_winners(pick, replaced=1)),
        nearby=_as_pick,
    ),
)
