"""The union of two patterns with sorted rows, and with it either a plan or the sum itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..runtime import simd
from ..runtime.launch import kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, row_share, row_span, rows_within, unsigned

_BLOCK_ENTRIES = 1024
_LANES = 8
DISORDERED = -1


@helper
def _write_keys(indptr: Buffer, indices: Buffer, first: Any, last: Any, shift: int, keys: Buffer, at: Any) -> Any:
    """Write each entry's row, counted from `first`, above its column, and then a sentinel.

    Returns the sentinel's place, and whether the keys strictly increase.
    """
    base, lanes, one = unsigned(indptr[first]), unsigned(_LANES), unsigned(1)
    for row in range(first, last):
        entry, stop = row_span(indptr, row)
        high = keys.dtype.type(np.intp(row - first) << shift)
        # Whole vectors, so that few branches depend on the row's length. The next row overwrites the excess.
        while entry < stop and entry + lanes <= unsigned(len(indices)):
            columns = simd.load_flat(indices, entry, _LANES)
            simd.store_flat(keys, at + entry - base, simd.add(columns, simd.splat(high, _LANES)))
            entry += lanes
        while entry < stop:
            keys[at + entry - base] = high + indices[entry]
            entry += one
    end, falls = at + unsigned(indptr[last]) - base, False
    keys[end] = np.iinfo(keys.dtype).max
    for place in range(at, end):
        falls |= keys[place + one] <= keys[place]
    return end, not falls


@helper
def _step(cursor: Any, keys: Buffer, ranks: Buffer, found: Buffer) -> Any:
    """Take the smaller of two keys, or both if they are equal. A key's rank is overwritten until it is taken."""
    a, b, rank = cursor
    x, y = keys[a], keys[b]
    found[rank] = min(x, y)
    ranks[a] = ranks[b] = rank
    return a + unsigned(x <= y), b + unsigned(y <= x), rank + unsigned(1)


@helper
def _steps_left(cursor: Any, ends: Any) -> Any:
    """Return how many steps are sure to remain."""
    return max(ends[0] - cursor[0], ends[1] - cursor[1])


@helper
def _begin(operands: Any, first: Any, last: Any, shift: int, keys: Buffer, at: Any) -> Any:
    """Lay out a block's keys from `at`. Returns its cursor, where that ends, and whether both operands are in order."""
    left_indptr, left_indices, right_indptr, right_indices = operands
    middle, left_sorted = _write_keys(left_indptr, left_indices, first, last, shift, keys, at)
    end, right_sorted = _write_keys(right_indptr, right_indices, first, last, shift, keys, middle + unsigned(1))
    return (at, middle + unsigned(1), at), (middle, end), left_sorted & right_sorted


@helper
def _write_slots(ranks: Buffer, gap: Any, first: Any, slots: Buffer) -> None:
    for entry in range(unsigned(len(ranks))):
        slots[first + entry] = ranks[entry] + gap


@helper
def _add_values(ranks: Buffer, gap: Any, first: Any, values: Buffer, factor: Any, out: Buffer) -> None:
    for entry in range(unsigned(len(ranks))):
        out[unsigned(ranks[entry] + gap)] += factor * values[first + entry]


@helper
def _finish(block: Any, operands: Any, shift: int, scratch: Any, numbers: Any, results: Any, slot: Any) -> Any:
    """Complete a block's merge and copy it out from `slot`. Returns the slot after it."""
    first, last, at, cursor, ends = block
    keys, ranks, found = scratch
    factors, left_values, right_values = numbers
    row_ends, merged, left_slots, right_slots, sums = results
    one = unsigned(1)
    while _steps_left(cursor, ends):
        cursor = _step(cursor, keys, ranks, found)
    ranks[ends[0]] = ranks[ends[1]] = cursor[2]
    gap, columns = np.intp(slot) - np.intp(at), keys.dtype.type((1 << shift) - 1)
    for rank in range(cursor[2] - at):
        merged[slot + rank] = found[at + rank] & columns
    left, right = unsigned(operands[0][first]), unsigned(operands[2][first])
    second = ends[0] + one
    if len(factors):
        for rank in range(cursor[2] - at):
            sums[slot + rank] = 0
        _add_values(ranks[at : ends[0]], gap, left, left_values, factors[0], sums)
        _add_values(ranks[second : ends[1]], gap, right, right_values, factors[1], sums)
    else:
        _write_slots(ranks[at : ends[0]], gap, left, left_slots)
        _write_slots(ranks[second : ends[1]], gap, right, right_slots)
    # A row ends where the next entry of either operand falls.
    for row in range(first, last):
        a, b = at + unsigned(operands[0][row + one]) - left, second + unsigned(operands[2][row + one]) - right
        row_ends[row] = min(ranks[a], ranks[b]) + gap
    return slot + cursor[2] - at


@kernel(outputs=7)
def merge_rows(
    part: int,
    parts: int,
    shift: int,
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
    """Merge this part's rows, packed from where they would start if no entries coincided.

    A block of rows is merged as one list of keys, so no branch depends on the data. A step must wait for the one
    before, so two blocks go in turn. Columns take `shift` bits. The part's size is `DISORDERED` if an operand is.
    Given two `factors`, it adds real values into `sums`; given none, it writes each entry's slot.
    """
    first, last = row_share(costs, part, parts)
    operands = left_indptr, left_indices, right_indptr, right_indices
    numbers = factors, left_values, right_values
    results = row_ends, merged, left_slots, right_slots, sums
    last_rows[part] = last
    slot = start = unsigned(costs[first])
    # A block's row numbers must fit above the columns in a key.
    most_rows = unsigned(max(1, np.iinfo(merged.dtype).max >> shift))
    longest = _BLOCK_ENTRIES
    for row in range(first, last):
        longest = max(longest, costs[row + unsigned(1)] - costs[row])
    size = min(2 * longest, int(costs[last] - costs[first])) + 4 + _LANES
    keys, ranks, found = np.empty(size, merged.dtype), np.empty(size, np.intp), np.empty(size, merged.dtype)
    while first < last:
        middle = rows_within(costs, first, min(last, first + most_rows), _BLOCK_ENTRIES)
        end = rows_within(costs, middle, min(last, middle + most_rows), _BLOCK_ENTRIES)
        upper, upper_ends, upper_sorted = _begin(operands, first, middle, shift, keys, unsigned(0))
        at = upper_ends[1] + unsigned(1)
        lower, lower_ends, lower_sorted = _begin(operands, middle, end, shift, keys, at)
        if not (upper_sorted and lower_sorted):
            sizes[part] = DISORDERED
            return
        while _steps_left(upper, upper_ends) and _steps_left(lower, lower_ends):
            for _ in range(min(_steps_left(upper, upper_ends), _steps_left(lower, lower_ends))):
                upper, lower = _step(upper, keys, ranks, found), _step(lower, keys, ranks, found)
        scratch = keys, ranks, found
        slot = _finish(
            (first, middle, unsigned(0), upper, upper_ends), operands, shift, scratch, numbers, results, slot
        )
        slot = _finish((middle, end, at, lower, lower_ends), operands, shift, scratch, numbers, results, slot)
        first = end
    sizes[part] = slot - start
