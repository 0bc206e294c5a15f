"""A sparse product at a mask's entries, for canonical operands whose columns fit a dense buffer."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...pattern import CsrPattern, Matrix
from ..base import CpuBase
from ..runtime import simd
from ..runtime.launch import kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, row_share, row_span, running_total, unsigned

# A binary search costs about this many steps of a plain walk.
_SEARCH_COST = 24


@helper
def _add_row(sums: Buffer, scale: Any, indices: Buffer, values: Buffer, begin: Any, end: Any) -> None:
    four, scales = unsigned(4), simd.splat(scale, 4)
    if end < four:
        for term in range(begin, end):
            sums[unsigned(indices[term])] += scale * values[term]
        return
    while begin + four < end:
        places = simd.places(indices, begin, 4)
        simd.scatter(
            sums, places, simd.multiply_add(scales, simd.load_flat(values, begin, 4), simd.gather(sums, places))
        )
        begin += four
    # The last four end with the row. Those that are done, or are another row's, add zero and are stored first.
    places, terms = simd.places(indices, end - four, 4), simd.multiply(scales, simd.load_flat(values, end - four, 4))
    simd.scatter(
        sums, places, simd.add(simd.clear_below(np.intp(begin + four - end), terms), simd.gather(sums, places))
    )


@kernel(outputs=1)
def row_costs(
    part: int,
    parts: int,
    mask_indptr: Buffer,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    costs: Buffer,
) -> None:
    first, last = row_share(left_indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(left_indptr, row)
        wanted = np.intp(mask_indptr[row + unsigned(1)] - mask_indptr[row])
        total = 2 * wanted
        for entry in range(start, stop):
            begin, end = row_span(right_indptr, left_indices[entry])
            total += 4 + min(np.intp(end - begin), _SEARCH_COST * wanted)
        costs[row] = total


@kernel(outputs=1)
def sum_rows(
    part: int,
    parts: int,
    costs: Buffer,
    columns: int,
    mask_indptr: Buffer,
    mask_indices: Buffer,
    left_indptr: Buffer,
    left_indices: Buffer,
    left_values: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    right_values: Buffer,
    out: Buffer,
) -> None:
    """Add every term of a row into a dense buffer with no test, and read back the mask's columns.

    Other columns collect rubbish, which is cleared before anyone reads them. A row of `right` that is
    far longer than the mask's is searched instead, which keeps hubs from costing quadratic time.
    """
    first, last = row_share(costs, part, parts)
    sums = np.zeros(columns, out.dtype)
    one, four = unsigned(1), unsigned(4)
    for row in range(first, last):
        mask_start, mask_stop = row_span(mask_indptr, row)
        whole = mask_stop - ((mask_stop - mask_start) & unsigned(3))
        for slot in range(mask_start, whole, four):
            simd.scatter(sums, simd.places(mask_indices, slot, 4), simd.zeros(sums, 4))
        for slot in range(whole, mask_stop):
            sums[unsigned(mask_indices[slot])] = 0
        start, stop = row_span(left_indptr, row)
        for entry in range(start, stop):
            begin, end = row_span(right_indptr, left_indices[entry])
            scale = left_values[entry]
            if end - begin <= unsigned(_SEARCH_COST) * (mask_stop - mask_start):
                _add_row(sums, scale, right_indices, right_values, begin, end)
                continue
            for slot in range(mask_start, mask_stop):
                column, term, span = mask_indices[slot], begin, end - begin
                while span > one:
                    half = span >> one
                    term += half * unsigned(right_indices[term + half] <= column)
                    span -= half
                if right_indices[term] == column:
                    sums[unsigned(column)] += scale * right_values[term]
        for slot in range(mask_start, whole, four):
            simd.store_flat(out, slot, simd.gather(sums, simd.places(mask_indices, slot, 4)))
        for slot in range(whole, mask_stop):
            out[slot] = sums[unsigned(mask_indices[slot])]


def sampled_sparse_matmul(kernels: CpuBase, mask: CsrPattern, left: Matrix, right: Matrix) -> Buffer:
    a, b = left.pattern, right.pattern
    costs = np.zeros(mask.shape[0] + 1, np.int64)
    kernels.team.run(row_costs, 2 * a.nnz, mask.indptr, a.indptr, a.indices, b.indptr, costs[1:])
    out = np.empty(mask.nnz, left.values.dtype)
    operands = mask.indptr, mask.indices, a.indptr, a.indices, left.values, b.indptr, b.indices, right.values
    kernels.team.run_with_buffer(sum_rows, running_total(costs), mask.shape[1], *operands, out)
    return out
