"""Portable products of two canonical sparse matrices, a bounded chunk of terms at a time.

A term is a triple `(i, k, j)` with `left[i, k]` and `right[k, j]` both stored. A cell's key is
`row * columns + column`, which fits int64 because very wide patterns were narrowed first.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparsecore._contract.aliases import Array
from sparsecore._contract.dtypes import as_int64
from sparsecore._pattern.index_ops import distinct, expand_ranges, lengths_of, offsets_of, row_offsets

from ..pattern import Pattern
from .chunks import Windows, weighted_chunks

if TYPE_CHECKING:
    from .kernels import Kernels, Matrix


def product_pattern(kernels: Kernels, left: Pattern, right: Pattern) -> tuple[Array, Array]:
    xp, (rows, columns) = kernels.xp, (left.shape[0], max(1, right.shape[1]))
    left_rows = as_int64(xp, left.plan(kernels.rows))
    lengths = xp.take(lengths_of(xp, right.indptr), left.indices)
    # A row of the product is at least as long as the longest row that feeds it.
    longest = kernels.scatter_reduce(lengths, left_rows, rows, "max")
    kernels.require_product(int(xp.sum(longest[lengths_of(xp, left.indptr) > 0])), left)

    found, count = [], 0
    # The keys of the last row seen, which the next chunk may add to.
    open_row = xp.zeros(0, dtype=xp.int64, device=lengths.device)
    row_lengths = Windows(xp, open_row)
    for chunk in weighted_chunks(xp, lengths, kernels.chunk_elements):
        owners, entries = expand_ranges(xp, xp.take(right.indptr, left.indices[chunk]), lengths[chunk])
        keys = xp.take(left_rows[chunk], owners) * columns + as_int64(xp, xp.take(right.indices, entries))
        keys = distinct(xp, xp.concat([open_row, keys]))
        closed = keys < int(left_rows[chunk.stop - 1]) * columns
        open_row = keys[~closed]
        found.append(_close(kernels, keys[closed], columns, row_lengths, right))
        count += found[-1].shape[0]
        kernels.require_product(count, left)
    found.append(_close(kernels, open_row, columns, row_lengths, right))
    return offsets_of(xp, row_lengths.total(rows)), xp.concat(found)


def _close(kernels: Kernels, keys: Array, columns: int, row_lengths: Windows, like: Pattern) -> Array:
    """Record the lengths of the finished rows that `keys` cover, and return their column indices."""
    xp = kernels.xp
    if keys.shape[0]:
        rows = keys // columns
        first, last = int(rows[0]), int(rows[-1])
        row_lengths.add(first, lengths_of(xp, row_offsets(xp, rows - first, last + 1 - first)))
    return xp.astype(keys % columns, like.indices.dtype)


class _Lookup:
    """A pattern's rows, for walking one and searching another."""

    def __init__(self, kernels: Kernels, pattern: Pattern) -> None:
        self.xp = xp = kernels.xp
        self.pattern = pattern
        self.lengths = lengths_of(xp, pattern.indptr)
        self.keys = kernels.keys(pattern)

    def join(self, rows: Array, lengths: Array, other: _Lookup, other_rows: Array) -> tuple[Array, Array, Array]:
        """Find the columns shared by `rows[n]` here and `other_rows[n]` there: `n`, and the two entries."""
        xp = self.xp
        owners, entries = expand_ranges(xp, xp.take(self.pattern.indptr, rows), lengths)
        columns = as_int64(xp, xp.take(self.pattern.indices, entries))
        wanted = as_int64(xp, xp.take(other_rows, owners)) * other.pattern.shape[1] + columns
        places = xp.searchsorted(other.keys, wanted) % other.pattern.nnz
        hit = xp.take(other.keys, places) == wanted
        return owners[hit], entries[hit], places[hit]


def masked_product(kernels: Kernels, mask: Pattern, left: Matrix, right: Matrix) -> Array:
    """For each `left[i, k]`, walk the shorter of the mask's row `i` and `right`'s row `k`, and search the other."""
    xp, out = kernels.xp, Windows(kernels.xp, left.values)
    wanted, offered = _Lookup(kernels, mask), _Lookup(kernels, right.pattern)
    i, k = left.pattern.plan(kernels.rows), left.pattern.indices
    mask_lengths, right_lengths = xp.take(wanted.lengths, i), xp.take(offered.lengths, k)
    steps, walk_mask = xp.minimum(mask_lengths, right_lengths), mask_lengths < right_lengths
    for chunk in weighted_chunks(xp, steps, kernels.chunk_elements):
        mask_steps = steps[chunk] * xp.astype(walk_mask[chunk], xp.int64)
        owners, slots, entries = wanted.join(i[chunk], mask_steps, offered, k[chunk])
        more_owners, more_entries, more_slots = offered.join(k[chunk], steps[chunk] - mask_steps, wanted, i[chunk])
        terms = xp.take(left.values[chunk], xp.concat([owners, more_owners]))
        terms = terms * xp.take(right.values, xp.concat([entries, more_entries]))
        start, stop = int(mask.indptr[int(i[chunk.start])]), int(mask.indptr[int(i[chunk.stop - 1]) + 1])
        out.add(start, kernels.scatter_reduce(terms, xp.concat([slots, more_slots]) - start, stop - start, "sum"))
    return out.total(mask.nnz)
