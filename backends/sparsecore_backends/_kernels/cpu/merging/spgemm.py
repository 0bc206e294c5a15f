"""The pattern of a sparse product, row by row, for canonical operands whose columns fit a bitmap.

A row with at least `crowd` terms sweeps the whole bitmap, and reads the right operand packed into 64-bit words of
columns, where neighbouring entries cost one step.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from sparsecore.toolkit import index_dtype

from ...pattern import CsrPattern
from ..base import CpuBase
from ..runtime import simd
from ..runtime.launch import kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, row_share, row_span, running_total, unsigned


@helper
def _bit(position: Any) -> Any:
    return np.uint64(1) << (position & np.uint64(63))


@kernel(outputs=3)
def pack_rows(
    part: int, parts: int, indptr: Buffer, indices: Buffer, ends: Buffer, words: Buffer, bits: Buffer
) -> None:
    """Give each row the numbers and the bits of its words, from where its entries start up to `ends[row]`."""
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        end, previous, held = start, unsigned(-1), np.uint64(0)
        for entry in range(start, stop):
            column = unsigned(indices[entry])
            fresh = unsigned(column >> np.uint64(6) != previous)
            end += fresh
            previous = column >> np.uint64(6)
            # A fresh word starts from no bits.
            held = held & (fresh - unsigned(1)) | _bit(column)
            words[end - unsigned(1)], bits[end - unsigned(1)] = previous, held
        ends[row] = end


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


@helper
def _mark_words(leaves: Buffer, feeders: Buffer, start: Any, stop: Any, packed: Any) -> None:
    starts, ends, words, bits = packed
    for entry in range(start, stop):
        feeder = unsigned(feeders[entry])
        for term in range(unsigned(starts[feeder]), unsigned(ends[feeder])):
            leaves[unsigned(words[term])] |= bits[term]


@kernel(outputs=1)
def count_columns(
    part: int,
    parts: int,
    costs: Buffer,
    columns: int,
    crowd: int,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    ends: Buffer,
    words: Buffer,
    bits: Buffer,
    lengths: Buffer,
) -> None:
    """`lengths` holds each row's longest feeding row, which is the answer when there is only one."""
    first, last = row_share(costs, part, parts)
    seen_in, leaves = np.zeros(columns, left_indptr.dtype), np.zeros((columns >> 6) + 1, np.uint64)
    for row in range(first, last):
        start, stop = row_span(left_indptr, row)
        if stop - start < 2:
            continue
        stamp, count = left_indptr.dtype.type(row + unsigned(1)), 0
        if costs[row + unsigned(1)] - costs[row] >= crowd:
            _mark_words(leaves, left_indices, start, stop, (right_indptr, ends, words, bits))
            for leaf in range(unsigned(len(leaves))):
                count += simd.count_bits(leaves[leaf])
                leaves[leaf] = 0
        else:
            for entry in range(start, stop):
                begin, end = row_span(right_indptr, left_indices[entry])
                for term in range(begin, end):
                    column = unsigned(right_indices[term])
                    count += seen_in[column] != stamp
                    seen_in[column] = stamp
        lengths[row] = count


@helper
def _drain(leaves: Buffer, leaf: Any, indices: Buffer, slot: Any, limit: Any) -> Any:
    """Write out a word's columns and clear it. Up to `limit`, what follows them may be overwritten."""
    held, leaves[leaf] = leaves[leaf], 0
    base, end, one = leaf << np.uint64(6), slot + unsigned(simd.count_bits(held)), np.uint64(1)
    # Four at a time, even if there are none, so that the loop's length is easier to predict.
    while slot + unsigned(4) <= limit:
        for _ in range(4):
            indices[slot] = base + trailing_zeros(held)
            held, slot = held & (held - one), slot + one
        if slot >= end:
            break
    while slot < end:
        indices[slot] = base + trailing_zeros(held)
        held, slot = held & (held - one), slot + one
    return end


@kernel(outputs=1)
def fill_columns(
    part: int,
    parts: int,
    costs: Buffer,
    columns: int,
    crowd: int,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    ends: Buffer,
    words: Buffer,
    bits: Buffer,
    indptr: Buffer,
    indices: Buffer,
) -> None:
    """Mark a row's columns in a tree of bitmaps and read them back in order, so that nothing is sorted.

    A bit of each level stands for a word of the level below, so an empty stretch costs almost nothing.
    """
    first, last = row_share(costs, part, parts)
    leaves, branches = np.zeros((columns >> 6) + 1, np.uint64), np.zeros((columns >> 12) + 1, np.uint64)
    limbs, roots = np.zeros((columns >> 18) + 1, np.uint64), np.zeros((columns >> 24) + 1, np.uint64)
    one, six, none, limit = np.uint64(1), np.uint64(6), np.uint64(0), unsigned(indptr[last])
    for row in range(first, last):
        start, stop = row_span(left_indptr, row)
        slot, slot_stop = row_span(indptr, row)
        if slot_stop - slot == unsigned(columns) or slot_stop == slot:
            for column in range(slot_stop - slot):
                indices[slot + column] = column
            continue
        if stop - start == 1:
            begin = unsigned(right_indptr[unsigned(left_indices[start])])
            for term in range(slot_stop - slot):
                indices[slot + term] = right_indices[begin + term]
            continue
        if costs[row + one] - costs[row] >= crowd:
            _mark_words(leaves, left_indices, start, stop, (right_indptr, ends, words, bits))
            for leaf in range(unsigned(len(leaves))):
                slot = _drain(leaves, leaf, indices, slot, limit)
            continue
        for entry in range(start, stop):
            begin, end = row_span(right_indptr, left_indices[entry])
            for term in range(begin, end):
                column = unsigned(right_indices[term])
                leaf, branch = column >> six, column >> six >> six
                leaves[leaf] |= _bit(column)
                branches[branch] |= _bit(leaf)
                limbs[branch >> six] |= _bit(branch)
                if len(limbs) > 1:
                    roots[branch >> six >> six] |= _bit(branch >> six)
        roots[0] |= one
        for root in range(unsigned(len(roots))):
            top, roots[root] = roots[root], none
            while top:
                limb, top = (root << six) + trailing_zeros(top), top & (top - one)
                above, limbs[limb] = limbs[limb], none
                while above:
                    branch, above = (limb << six) + trailing_zeros(above), above & (above - one)
                    below, branches[branch] = branches[branch], none
                    while below:
                        slot = _drain(leaves, (branch << six) + trailing_zeros(below), indices, slot, limit)
                        below &= below - one


def _operands(kernels: CpuBase, left: CsrPattern, right: CsrPattern, terms: int) -> tuple[Any, ...]:
    """Return the arguments, with the right operand packed unless its rows are read too seldom for that to pay."""
    pays = terms >= 8 * right.nnz
    rows, entries = (right.shape[0], right.nnz) if pays else (0, 0)
    ends, words = np.empty(rows, right.indices.dtype), np.empty(entries, right.indices.dtype)
    bits = np.empty(entries, np.uint64)
    if pays:
        kernels.team.run(pack_rows, 2 * right.nnz, right.indptr, right.indices, ends, words, bits)
    crowd = 1 + right.shape[1] // 64 if pays else terms + 1
    return crowd, left.indptr, left.indices, right.indptr, right.indices, ends, words, bits


def product_pattern(kernels: CpuBase, left: CsrPattern, right: CsrPattern) -> tuple[Buffer, Buffer]:
    team, rows, columns = kernels.team, left.shape[0], right.shape[1]
    costs, lengths = np.zeros(rows + 1, np.int64), np.zeros(rows + 1, np.int64)
    team.run(count_terms, 2 * left.nnz, left.indptr, left.indices, right.indptr, costs[1:], lengths[1:])
    kernels.require_product(int(lengths.sum()), left)
    operands = _operands(kernels, left, right, int(running_total(costs)[-1]))
    team.run_with_buffer(count_columns, costs, columns, *operands, lengths[1:])
    nnz = int(running_total(lengths)[-1])
    kernels.require_product(nnz, left, how_many="")
    dtype = index_dtype(np, (rows, columns), nnz)
    indptr, indices = lengths.astype(dtype), np.empty(nnz, dtype)
    team.run_with_buffer(fill_columns, costs, columns, *operands, indptr, indices)
    return indptr, indices
