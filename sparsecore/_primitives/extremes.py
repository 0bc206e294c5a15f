"""Primitives for min and max aggregation.

The result at `(i, k)` is one entry's product, and that entry is its winner. With the winners fixed,
the aggregation is a bilinear `pick`, whose two adjoints are bilinear too: that closes it under
differentiation. Nothing here is larger than the operands and the result.
"""

from __future__ import annotations

import math
from typing import Any

from .._contract.aliases import Array
from .._contract.dtypes import as_int64
from .._dispatch.context import Context
from .._pattern.index_ops import count_up, lengths_of
from .._pattern.structure import Structure, coordinates, index_arrays
from .._validate.operands import dims
from .products import native, primitive, widened

_CHUNK_ELEMENTS = 1 << 18


def _result_shape(values: Array, rhs: Array, *rest: object) -> tuple[int, ...]:
    a: Any = next(arg for arg in rest if hasattr(arg, "nnz"))
    return a.shape[0], rhs.shape[-1]


@primitive((1, 2), _result_shape, integer=True)
def winners(context: Context, values: Array, rhs: Array, a: Structure, largest: bool) -> Array:
    """Return the first entry whose product is the extreme, or is NaN; -1 in an empty row."""
    found = native(context, "csr_extreme_entries", a.handle, values, rhs, "max" if largest else "min")
    if found is not NotImplemented:
        return found
    xp, reduce, (rows, columns) = context.xp, context.backend.scatter_reduce, coordinates(a)
    values, columns = widened(context, values if largest else -values)[:, None], as_int64(xp, columns)[:, None]
    # Earlier entries rank higher, and losers rank 0.
    ranks = (a.nnz - count_up(xp, a.nnz, rows))[:, None]
    blocks, step = (
        [xp.zeros((a.shape[0], 0), dtype=xp.int64, device=a.device)],
        max(1, _CHUNK_ELEMENTS // max(1, a.nnz)),
    )
    for start in range(0, rhs.shape[1], step):
        terms = values * widened(context, rhs[columns, start + count_up(xp, min(step, rhs.shape[1] - start), rows)])
        wins = xp.isnan(terms) | (terms == xp.take(reduce(terms, rows, a.shape[0], "max"), rows, axis=0))
        blocks.append(a.nnz - reduce(ranks * xp.astype(wins, xp.int64), rows, a.shape[0], "max"))
    entries = xp.concat(blocks, axis=1)
    return xp.where((lengths_of(xp, a.cached(index_arrays)[0]) > 0)[:, None], entries, -xp.ones_like(entries))


def _locate(context: Context, won: Array, a: Structure) -> tuple[Array, ...]:
    """Return `i`, `k`, the entry and its column, for each element of the result that has a winner."""
    xp = context.xp
    i, k = xp.nonzero(won >= 0)
    entries = won[i, k]
    return i, k, entries, as_int64(xp, xp.take(a.cached(index_arrays)[1], entries))


def _summed(context: Context, first: Array, second: Array, slots: Array, shape: tuple[int, ...]) -> Array:
    terms = widened(context, first) * widened(context, second)
    sums = context.backend.scatter_reduce(terms, slots, math.prod(shape), "sum")
    return context.xp.reshape(context.xp.astype(sums, first.dtype, copy=False), shape)


@primitive((1, 2, 2), _result_shape)
def pick(context: Context, values: Array, rhs: Array, won: Array, a: Structure) -> Array:
    i, k, entries, j = _locate(context, won, a)
    return _summed(context, context.xp.take(values, entries), rhs[j, k], i * won.shape[1] + k, tuple(won.shape))


@primitive((2, 2, 2), lambda grad, rhs, won, a: (a.nnz,))
def pick_values(context: Context, grad: Array, rhs: Array, won: Array, a: Structure) -> Array:
    i, k, entries, j = _locate(context, won, a)
    return _summed(context, grad[i, k], rhs[j, k], entries, (a.nnz,))


@primitive((1, 2, 2), lambda values, grad, won, a: (a.shape[1], grad.shape[-1]))
def pick_rhs(context: Context, values: Array, grad: Array, won: Array, a: Structure) -> Array:
    (i, k, entries, j), width = _locate(context, won, a), won.shape[1]
    return _summed(context, context.xp.take(values, entries), grad[i, k], j * width + k, (a.shape[1], width))


def _extreme_method(values: Array, rhs: Array, a: Structure, largest: bool) -> tuple[Any, ...]:
    return "csr_extreme_matmul", a.handle, values, rhs, "max" if largest else "min"


@primitive((1, 2), _result_shape, as_method=_extreme_method)
def extreme_matmul(context: Context, values: Array, rhs: Array, a: Structure, largest: bool) -> Array:
    found = native(context, *_extreme_method(values, rhs, a, largest))
    if found is not NotImplemented:
        return found
    shape = a.shape[0], rhs.shape[1]
    context.require_memory(
        "matmul", f"a dense {dims(shape)} result", math.prod(shape) * context.item_size(rhs), a.device
    )
    return pick.kernel(context, values, rhs, winners.kernel(context, values, rhs, a, largest), a)
