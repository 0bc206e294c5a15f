"""The union of two patterns that interleave in a regular way, as when they are alike or one is far the smaller.

A plain merge is then faster than the one in `union`, because the CPU predicts its branches.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, row_share, row_span, unsigned
from .union import DISORDERED

_SAMPLED_STRETCHES = 4
_STEPS_PER_STRETCH = 256
_HISTORIES = 64


@kernel(outputs=1)
def count_surprises(
    part: int,
    parts: int,
    costs: Buffer,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    counts: Buffer,
) -> None:
    """Count a sample of a merge's steps, and those that differ from what last followed the same three before."""
    followers, history = np.empty(_HISTORIES, np.intp), 0
    for at in range(_HISTORIES):
        followers[at] = 0
    for stretch in range(_SAMPLED_STRETCHES):
        row, last = row_share(costs, 2 * stretch + 1, 2 * _SAMPLED_STRETCHES)
        last, most = min(last, row + unsigned(_STEPS_PER_STRETCH)), counts[0] + _STEPS_PER_STRETCH
        while row < last and counts[0] < most:
            (a, a_stop), (b, b_stop) = row_span(left_indptr, row), row_span(right_indptr, row)
            while a < a_stop and b < b_stop and counts[0] < most:
                takes_left, takes_right = left_indices[a] <= right_indices[b], right_indices[b] <= left_indices[a]
                step = 2 * takes_left + takes_right
                counts[0] += 1
                counts[1] += followers[history] != step
                followers[history], history = step, (4 * history + step) % _HISTORIES
                a, b = a + unsigned(takes_left), b + unsigned(takes_right)
            row += unsigned(1)


@helper
def _add_value(side: Any, entry: Any, slot: Any, total: Any) -> Any:
    values, factor, _ = side
    return total + factor * values[entry]


@helper
def _note_slot(side: Any, entry: Any, slot: Any, total: Any) -> Any:
    side[2][entry] = slot
    return total


@helper
def _store_sum(sums: Buffer, slot: Any, total: Any) -> None:
    sums[slot] = total


@helper
def _store_nothing(sums: Buffer, slot: Any, total: Any) -> None:
    pass


@functools.cache
def merge_regular_rows(summing: bool) -> Kernel:
    """The arguments and results are those of `union.merge_rows`."""
    take, put = (_add_value, _store_sum) if summing else (_note_slot, _store_nothing)

    @kernel(outputs=7, variant=summing)
    def merge_regular_rows(
        part: int,
        parts: int,
        costs: Buffer,
        left_indptr: Buffer,
        left_indices: Buffer,
        right_indptr: Buffer,
        right_indices: Buffer,
        factors: Buffer,
        left_values: Buffer,
        right_values: Buffer,
        row_ends: Buffer,
        merged: Buffer,
        left_slots: Buffer,
        right_slots: Buffer,
        sums: Buffer,
        last_rows: Buffer,
        sizes: Buffer,
    ) -> None:
        first, last = row_share(costs, part, parts)
        slot = start = unsigned(costs[first])
        one, zero, falls = unsigned(1), factors.dtype.type(0), 0
        alpha, beta = (factors[0], factors[1]) if summing else (zero, zero)
        left, right = (left_values, alpha, left_slots), (right_values, beta, right_slots)
        for row in range(first, last):
            (a, a_stop), (b, b_stop), row_start = row_span(left_indptr, row), row_span(right_indptr, row), slot
            while a < a_stop and b < b_stop:
                x, y = left_indices[a], right_indices[b]
                if x == y:
                    merged[slot] = x
                    put(sums, slot, take(right, b, slot, take(left, a, slot, zero)))
                    a, b = a + one, b + one
                elif x < y:
                    merged[slot] = x
                    put(sums, slot, take(left, a, slot, zero))
                    a += one
                else:
                    merged[slot] = y
                    put(sums, slot, take(right, b, slot, zero))
                    b += one
                slot += one
            while a < a_stop:
                merged[slot] = left_indices[a]
                put(sums, slot, take(left, a, slot, zero))
                a, slot = a + one, slot + one
            while b < b_stop:
                merged[slot] = right_indices[b]
                put(sums, slot, take(right, b, slot, zero))
                b, slot = b + one, slot + one
            row_ends[row] = slot
            # The union increases only if both operands do. It may fall where a row starts.
            if start < row_start < slot:
                falls -= merged[row_start] <= merged[row_start - one]
        for place in range(start + one, slot):
            falls += merged[place] <= merged[place - one]
        last_rows[part], sizes[part] = last, DISORDERED if falls else np.intp(slot - start)

    return merge_regular_rows
