"""Sparse times sparse, row by row, for canonical operands whose columns fit a dense buffer."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .compile import helper
from .launch import kernel
from .parts import Buffer, row_share, row_span, unsigned

# A binary search costs about this many steps of a plain walk.
_SEARCH_COST = 24


@kernel(outputs=2)
def count_terms(
    part: int,
    parts: int,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    terms: Buffer,
    longest: Buffer,
) -> None:
    """For each row of the product: how many terms it has, and the longest row that feeds it."""
    first, last = row_share(left_indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(left_indptr, row)
        total = most = np.intp(0)
        for entry in range(start, stop):
            begin, end = row_span(right_indptr, left_indices[entry])
            total += np.intp(end - begin)
            most = np.maximum(most, np.intp(end - begin))
        terms[row], longest[row] = total, most


@kernel(outputs=1)
def count_columns(
    part: int,
    parts: int,
    costs: Buffer,
    columns: int,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    lengths: Buffer,
) -> None:
    """`lengths` holds each row's longest feeding row, which is the answer when there is only one."""
    first, last = row_share(costs, part, parts)
    seen_in = np.zeros(columns, left_indptr.dtype)
    for row in range(first, last):
        start, stop = row_span(left_indptr, row)
        if stop - start > 1:
            stamp, count = left_indptr.dtype.type(row + unsigned(1)), 0
            for entry in range(start, stop):
                begin, end = row_span(right_indptr, left_indices[entry])
                for term in range(begin, end):
                    column = unsigned(right_indices[term])
                    count += seen_in[column] != stamp
                    seen_in[column] = stamp
            lengths[row] = count


@helper
def _bit(position: Any) -> Any:
    return np.uint64(1) << (position & np.uint64(63))


@kernel(outputs=1)
def fill_columns(
    part: int,
    parts: int,
    costs: Buffer,
    columns: int,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    indptr: Buffer,
    indices: Buffer,
) -> None:
    """Mark a row's columns in a tree of bitmaps and read them back in order, so that nothing is sorted.

    A bit of each level stands for a word of the level below, so an empty stretch costs almost nothing.
    """
    first, last = row_share(costs, part, parts)
    leaves = np.zeros((columns >> 6) + 1, np.uint64)
    branches = np.zeros((columns >> 12) + 1, np.uint64)
    roots = np.zeros((columns >> 18) + 1, np.uint64)
    one, six, none = np.uint64(1), np.uint64(6), np.uint64(0)
    for row in range(first, last):
        start, stop = row_span(left_indptr, row)
        slot, slot_stop = row_span(indptr, row)
        # A full row has too few empty words to be worth skipping: then only the leaves are marked.
        crowded = 2 * np.intp(slot_stop - slot) >= len(leaves)
        for entry in range(start, stop):
            begin, end = row_span(right_indptr, left_indices[entry])
            if end - begin == slot_stop - slot:
                for term in range(begin, end):
                    indices[slot + term - begin] = right_indices[term]
                start = stop
                break
        if start == stop:
            continue
        for entry in range(start, stop):
            begin, end = row_span(right_indptr, left_indices[entry])
            if crowded:
                for term in range(begin, end):
                    column = unsigned(right_indices[term])
                    leaves[column >> six] |= _bit(column)
            else:
                for term in range(begin, end):
                    column = unsigned(right_indices[term])
                    leaf = column >> six
                    branch = leaf >> six
                    leaves[leaf] |= _bit(column)
                    branches[branch] |= _bit(leaf)
                    roots[branch >> six] |= _bit(branch)
        if crowded:
            for leaf in range(unsigned(len(leaves))):
                slot = _drain(leaves, leaf, indices, slot)
            continue
        for root in range(unsigned(len(roots))):
            above, roots[root] = roots[root], none
            while above:
                branch = (root << six) + trailing_zeros(above)
                above &= above - one
                below, branches[branch] = branches[branch], none
                while below:
                    slot = _drain(leaves, (branch << six) + trailing_zeros(below), indices, slot)
                    below &= below - one


@helper
def _drain(leaves: Buffer, leaf: Any, indices: Buffer, slot: Any) -> Any:
    bits, leaves[leaf] = leaves[leaf], 0
    while bits:
        indices[slot] = (leaf << np.uint64(6)) + trailing_zeros(bits)
        bits &= bits - np.uint64(1)
        slot += unsigned(1)
    return slot


@kernel(outputs=1)
def masked_costs(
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
def masked_product(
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
    sums, one = np.zeros(columns, out.dtype), unsigned(1)
    for row in range(first, last):
        mask_start, mask_stop = row_span(mask_indptr, row)
        for slot in range(mask_start, mask_stop):
            sums[unsigned(mask_indices[slot])] = 0
        start, stop = row_span(left_indptr, row)
        for entry in range(start, stop):
            begin, end = row_span(right_indptr, left_indices[entry])
            scale = left_values[entry]
            if end - begin <= unsigned(_SEARCH_COST) * (mask_stop - mask_start):
                for term in range(begin, end):
                    sums[unsigned(right_indices[term])] += scale * right_values[term]
                continue
            for slot in range(mask_start, mask_stop):
                column, term, span = mask_indices[slot], begin, end - begin
                while span > one:
                    half = span >> one
                    term += half * unsigned(right_indices[term + half] <= column)
                    span -= half
                if right_indices[term] == column:
                    sums[unsigned(column)] += scale * right_values[term]
        for slot in range(mask_start, mask_stop):
            out[slot] = sums[unsigned(mask_indices[slot])]
