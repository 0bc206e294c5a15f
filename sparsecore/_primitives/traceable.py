"""The required methods again, as whole-array operations that a compiler can trace and fuse."""

from __future__ import annotations

from typing import Any

from .._contract.aliases import Array
from .._dispatch.context import Context
from .._pattern.pattern import Pattern, Union
from .._pattern.plans import coordinates, index_arrays, row_counts, transposed
from .._pattern.remap import coalesced
from .casts import widened


def _sums(context: Context, terms: Array, slots: Array, size: int, like: Array) -> Array:
    return context.xp.astype(context.backend.scatter_reduce(terms, slots, size, "sum"), like.dtype, copy=False)


def _taken(context: Context, array: Array, index: Array) -> Array:
    return widened(context, context.xp.take(array, index, axis=0))


def matmul(context: Context, values: Array, rhs: Array, a: Pattern, transpose: bool) -> Array:
    targets, sources = coordinates(a)[:: -1 if transpose else 1]
    terms = widened(context, values)[:, None] * _taken(context, rhs, sources)
    return _sums(context, terms, targets, a.shape[1 if transpose else 0], values)


def sampled_matmul(context: Context, lhs: Array, rhs: Array, a: Pattern) -> Array:
    rows, columns = coordinates(a)
    terms = _taken(context, lhs, rows) * _taken(context, rhs.mT, columns)
    return context.xp.astype(context.xp.sum(terms, axis=1), lhs.dtype, copy=False)


def add(context: Context, left_values: Array, right_values: Array, union: Union, *rest: Any) -> Array:
    left_entries, right_entries, alpha, beta = rest
    # As `1 + 0j`, a unit factor would turn a complex infinity into NaN.
    terms = [
        widened(context, values) if factor == 1 else factor * widened(context, values)
        for values, factor in ((left_values, alpha), (right_values, beta))
    ]
    slots = context.xp.concat([left_entries, right_entries])
    return _sums(context, context.xp.concat(terms), slots, union.nnz, left_values)


# Between entries and a dense matrix


def gather(context: Context, dense: Array, a: Pattern) -> Array:
    return dense[coordinates(a)]


def scatter_add(context: Context, values: Array, a: Pattern) -> Array:
    size = a.shape[0] * a.shape[1]
    a.index.require_countable("A dense result", size)
    rows, columns = map(a.index.wide, coordinates(a))
    cells = _sums(context, widened(context, values), rows * a.shape[1] + columns, size, values)
    return context.xp.reshape(cells, a.shape)


def _merged_entries(a: Pattern) -> Array:
    """Return the entry of the sorted, duplicate-free pattern that each entry falls in."""
    _, _, sources, slots = a.cached(coalesced)
    slots = a.index.count_up(a.nnz, a.cached(index_arrays)[1]) if slots is None else a.index.wide(slots)
    return slots if sources is None else a.context.backend.scatter_reduce(slots, sources, a.nnz, "sum")


def _is_last_in_its_cell(a: Pattern) -> Array:
    return a.index.is_last_of_its_cell(_merged_entries(a), a.nnz, a.context.backend.scatter_reduce)


def without_shadowed(context: Context, values: Array, a: Pattern) -> Array:
    return context.xp.where(a.cached(_is_last_in_its_cell), values, context.xp.zeros_like(values))


def to_dense(context: Context, values: Array, a: Pattern) -> Array:
    return scatter_add(context, without_shadowed(context, values, a), a)


def to_dense_backward(context: Context, grad: Array, a: Pattern) -> Array:
    return without_shadowed(context, gather(context, grad, a), a)


# Sparse times sparse


def _terms(mask: Pattern, left: Pattern, right: Pattern, *flags: bool) -> tuple[Array, Array, Array]:
    """For each term that falls in the mask, return its entry of `left`, of `right`, and of the merged mask."""
    xp, index, (transpose_left, transpose_right) = mask.context.xp, mask.index, flags
    rows, inner = coordinates(left)[:: -1 if transpose_left else 1]
    right, sources = transposed(right) if transpose_right else (right, None)
    indptr, indices = right.cached(index_arrays)
    lengths = xp.take(right.cached(row_counts), inner)
    count = index.total(lengths) if mask.nnz else 0
    mask.context.require_memory("A traced sparse product", f"a list of {count} terms", 64 * count, mask.device)
    if count == 0:
        return rows[:0], rows[:0], rows[:0]
    lefts, rights = index.expand_ranges(xp.take(indptr, inner), lengths)
    rows, columns = xp.take(rows, lefts), xp.take(indices, rights)

    merged = mask.cached(coalesced).pattern
    slots = index.finder(*merged.cached(index_arrays), merged.shape)(rows, columns) % merged.nnz
    found_rows, found_columns = (xp.take(line, slots) for line in coordinates(merged))
    hit = (found_rows == rows) & (found_columns == columns)
    return lefts[hit], rights[hit] if sources is None else xp.take(sources, rights[hit]), slots[hit]


def sampled_sparse_matmul(
    context: Context, left_values: Array, right_values: Array, mask: Pattern, *rest: Any
) -> Array:
    lefts, rights, slots = context.eagerly(_terms, mask, *rest)
    terms = _taken(context, left_values, lefts) * _taken(context, right_values, rights)
    return context.xp.take(_sums(context, terms, slots, mask.nnz, left_values), mask.cached(_merged_entries))
