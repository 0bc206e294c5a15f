"""`topk`, of a matrix or of a product.

The entries are chosen as work on patterns. Their values then come by an ordinary primitive, which has a derivative.
In a batch, the pattern has each entry that any matrix chose, and the others hold zero there.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from ..._contract.aliases import Array
from ..._contract.errors import OptionError, ShapeError
from ..._pattern.pattern import Parts, Pattern, from_indices
from ..._pattern.plans import entry_rows, index_arrays, on_used_columns, row_counts
from ..._pattern.remap import Remap, merged
from ..._primitives.movement import remapped
from ..arithmetic import products
from ..axes import from_the_end
from ..constants import constant_integer
from ..reordering import coalesce, transpose
from .subsets import selected, take_marked, take_rows

# Without a backend's kernel, a product is made in blocks of rows that have about this many terms.
_BLOCK_TERMS = 1 << 20


class _Choice(NamedTuple):
    pattern: Pattern
    found: Array
    """What the function that chose says it is."""
    marks: Array | None = None
    """For a batch: which entries each matrix chose."""

    def parts(self, values: Array) -> Parts:
        xp = self.pattern.context.xp
        return self.pattern, values if self.marks is None else xp.where(self.marks, values, xp.zeros_like(values))


def _count(op: str, name: str, k: Any) -> int:
    if (count := constant_integer(op, name, k)) < 0:
        raise OptionError(f"{op}: {name} must be 0 or more; got {count}. For the smallest, use -(-A).topk(k).")
    return count


def _by_kernel(name: str, a: Pattern, *args: Any) -> Any:
    return a.context.capabilities.bound(name, a.handle, *args)(a.handle, *args)


def _top_entries(a: Pattern, values: Array, k: int) -> Array:
    """Return the numbers of one matrix's entries, rising."""
    if k and (found := _by_kernel("csr_top_entries", a, values, k)) is not NotImplemented:
        return found
    xp, rows = a.context.xp, a.cached(entry_rows)
    falling = xp.argsort(-xp.where(xp.isnan(values), xp.full_like(values, math.inf), values), stable=True)
    by_row = xp.take(falling, xp.argsort(xp.take(rows, falling), stable=True))
    ranks = a.index.count_up(a.nnz, rows) - xp.take(a.cached(index_arrays)[0], rows)
    return xp.sort(by_row[ranks < k])


def _top_of_matrix(a: Pattern, values: Array, k: int) -> _Choice:
    """It finds the numbers of the entries."""
    context, xp, k = a.context, a.context.xp, min(k, a.shape[1])
    if values.ndim == 1:
        entries, lengths = _top_entries(a, values, k), row_counts(a)
        indptr = a.index.offsets(xp.minimum(lengths, xp.full_like(lengths, k)))
        return _Choice(from_indices(context, indptr, xp.take(a.cached(index_arrays)[1], entries), a.shape), entries)
    marks = [xp.zeros((0, a.nnz), dtype=xp.bool, device=a.device)]
    for place in np.ndindex(tuple(values.shape[:-1])):
        entries = _top_entries(a, values[(*place, ...)], k)
        marks.append(context.backend.scatter_reduce(xp.ones_like(entries), entries, a.nnz, "sum")[None, :] > 0)
    chosen = xp.concat(marks)
    pattern, entries = take_marked(a, None, xp.any(chosen, axis=0))
    return _Choice(pattern, entries, xp.reshape(xp.take(chosen, entries, axis=1), (*values.shape[:-1], pattern.nnz)))


def topk(a: Pattern, values: Array, k: Any, axis: Any) -> Parts:
    op, context = "topk", a.context
    context.require_real(op, values)
    if (along := from_the_end(op, axis, values)) < -2:
        raise ShapeError(f"{op} works along rows or columns, so axis must be -1 or -2; got {axis}.")
    if along == -2:
        return transpose(*topk(*transpose(a, values), k, -1))
    a, values = coalesce(a, values)
    choice = context.eagerly(_top_of_matrix, a, context.constant(values), _count(op, "k", k))
    return choice.parts(remapped(Remap(choice.pattern, a.nnz, choice.found), values)[1])


def _blocks(left: Pattern, right: Pattern) -> list[range]:
    xp = left.context.xp
    indptr, indices = left.cached(index_arrays)
    ends = left.context.backend.to_host(xp.take(left.index.offsets(xp.take(row_counts(right), indices)), indptr))
    firsts = np.flatnonzero(np.diff(ends[:-1] // max(_BLOCK_TERMS, right.nnz))) + 1
    return list(itertools.starmap(range, itertools.pairwise([0, *firsts.tolist(), left.shape[0]])))


def _top_of_product(left: Pattern, left_values: Array, right: Pattern, right_values: Array, k: int) -> _Choice:
    """It finds the values."""
    context, xp, shape = left.context, left.context.xp, (left.shape[0], right.shape[1])
    if (k := min(k, shape[1])) and left_values.ndim == right_values.ndim == 1 and on_used_columns(right) is right:
        found = _by_kernel(
            "csr_top_of_product", left, left_values, right_values, *right.cached(index_arrays), shape[1], k
        )
        if found is not NotImplemented:
            return _Choice(*remapped(merged(context, found[0], found[1], shape), found[2]))
    choices = []
    for rows in _blocks(left, right):
        block = selected(take_rows, left, left_values, rows)
        product, values = products.sparse_matmul("sparse_matmul", None, *block, right, right_values)
        choice = _top_of_matrix(product, values, k)
        choices.append(choice._replace(found=xp.take(values, choice.found, axis=-1)))
    patterns, found, marks = zip(*choices, strict=True)
    indptr = left.index.offsets(xp.concat([row_counts(pattern) for pattern in patterns]))
    indices = xp.concat([left.index.wide(pattern.cached(index_arrays)[1]) for pattern in patterns])
    all_marks = None if marks[0] is None else xp.concat(marks, axis=-1)
    return _Choice(from_indices(context, indptr, indices, shape), xp.concat(found, axis=-1), all_marks)


def top_of_product(k: Any, left: Pattern, left_values: Array, right: Pattern, right_values: Array) -> Parts:
    op, context = "sparse_matmul", left.context
    left_values, right_values = products.sparse_operands(op, None, left, left_values, right, right_values)
    context.require_real(f"{op}: topk", left_values)
    constants = left, context.constant(left_values), right, context.constant(right_values)
    choice = context.eagerly(_top_of_product, *constants, _count(op, "topk", k))
    if not context.differentiates:
        return choice.parts(choice.found)
    return choice.parts(products.sparse_matmul(op, choice.pattern, left, left_values, right, right_values)[1])
