"""Portable products of two canonical sparse matrices, a bounded chunk of terms at a time.

A term is a triple `(i, k, j)` with `left[i, k]` and `right[k, j]` both stored.
"""

from __future__ import annotations

from sparsecore.toolkit import Array

from ..pattern import CsrPattern, Matrix
from .chunks import Windows, weighted_chunks
from .plans import PatternKernels


def product_pattern(kernels: PatternKernels, left: CsrPattern, right: CsrPattern) -> tuple[Array, Array]:
    xp, index = kernels.xp, kernels.index
    shape = left.shape[0], right.shape[1]
    left_rows = index.wide(left.plan(kernels.entry_rows))
    lengths = xp.take(index.lengths(right.indptr), left.indices)
    # The cells of the last row seen, which the next chunk may add to.
    open_rows = open_columns = xp.zeros(0, dtype=xp.int64, device=lengths.device)
    row_lengths, found, count = Windows(xp, open_rows), [], 0

    def close(rows: Array, columns: Array) -> None:
        """Record the cells of finished rows."""
        found.append(xp.astype(columns, right.indices.dtype))
        if rows.shape[0]:
            first, last = int(rows[0]), int(rows[-1])
            row_lengths.add(first, index.lengths(index.row_offsets(rows - first, last + 1 - first)))

    for chunk in weighted_chunks(xp, lengths, kernels.chunk_elements):
        owners, entries = index.expand_ranges(xp.take(right.indptr, left.indices[chunk]), lengths[chunk])
        rows = xp.concat([open_rows, xp.take(left_rows[chunk], owners)])
        columns = xp.concat([open_columns, index.wide(xp.take(right.indices, entries))])
        rows, columns = index.distinct_cells(rows, columns, shape)
        closed = rows < left_rows[chunk.stop - 1]
        open_rows, open_columns = rows[~closed], columns[~closed]
        close(rows[closed], columns[closed])
        count += found[-1].shape[0]
        kernels.require_product(count, left)
    close(open_rows, open_columns)
    return index.offsets(row_lengths.total(shape[0])), xp.concat(found)


class _Lookup:
    """A pattern's rows, for walking one and searching another."""

    def __init__(self, kernels: PatternKernels, pattern: CsrPattern) -> None:
        self.xp, self.index = kernels.xp, kernels.index
        self.pattern = pattern
        self.lengths = kernels.index.lengths(pattern.indptr)
        self.find = kernels.finder(pattern)

    def join(self, rows: Array, lengths: Array, other: _Lookup, other_rows: Array) -> tuple[Array, Array, Array]:
        """Find the columns shared by `rows[n]` here and `other_rows[n]` there: `n`, and the two entries."""
        xp, index = self.xp, self.index
        owners, entries = index.expand_ranges(xp.take(self.pattern.indptr, rows), lengths)
        places, hit = other.find(xp.take(other_rows, owners), xp.take(self.pattern.indices, entries))
        return owners[hit], entries[hit], places[hit]


def sampled_sparse_matmul(kernels: PatternKernels, mask: CsrPattern, left: Matrix, right: Matrix) -> Array:
    """For each `left[i, k]`, walk the shorter of the mask's row `i` and `right`'s row `k`, and search the other."""
    xp, out = kernels.xp, Windows(kernels.xp, left.values)
    wanted, offered = _Lookup(kernels, mask), _Lookup(kernels, right.pattern)
    i, k = left.pattern.plan(kernels.entry_rows), left.pattern.indices
    mask_lengths, right_lengths = xp.take(wanted.lengths, i), xp.take(offered.lengths, k)
    steps = xp.minimum(mask_lengths, right_lengths)
    walk_mask = mask_lengths < right_lengths
    for chunk in weighted_chunks(xp, steps, kernels.chunk_elements):
        mask_steps = steps[chunk] * xp.astype(walk_mask[chunk], xp.int64)
        owners, slots, entries = wanted.join(i[chunk], mask_steps, offered, k[chunk])
        more_owners, more_entries, more_slots = offered.join(k[chunk], steps[chunk] - mask_steps, wanted, i[chunk])
        terms = xp.take(left.values[chunk], xp.concat([owners, more_owners]))
        terms = terms * xp.take(right.values, xp.concat([entries, more_entries]))
        first_row, last_row = int(i[chunk.start]), int(i[chunk.stop - 1])
        start, stop = int(mask.indptr[first_row]), int(mask.indptr[last_row + 1])
        out.add(start, kernels.scatter_reduce(terms, xp.concat([slots, more_slots]) - start, stop - start, "sum"))
    return out.total(mask.nnz)
