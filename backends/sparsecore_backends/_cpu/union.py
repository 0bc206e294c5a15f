"""Sums of sparse matrices: merging sorted rows, and adding values along a plan."""

from __future__ import annotations

from typing import Any

from .compile import helper
from .launch import kernel
from .parts import Buffer, row_share, row_span, unsigned


@kernel(outputs=1)
def find_disorder(part: int, parts: int, indptr: Buffer, indices: Buffer, found: Buffer) -> None:
    """Set `found[0]` unless the columns strictly increase within each row."""
    first, last = row_share(indptr, part, parts)
    one, falls = unsigned(1), 0
    start, stop = unsigned(indptr[first]), unsigned(indptr[last])
    # Count every fall in one vectorised sweep, then excuse those at the start of a row.
    for entry in range(start + one, stop):
        falls += indices[entry] <= indices[entry - one]
    for row in range(first, last):
        begin, end = row_span(indptr, row)
        if start < begin < end:
            falls -= indices[begin] <= indices[begin - one]
    if falls:
        found[0] = 1


@kernel(outputs=3)
def merge_duplicates(part: int, parts: int, indptr: Buffer, indices: Buffer, slots: Buffer) -> None:
    """Squeeze the duplicates out of sorted rows, in place. One part does it all."""
    count = entry = 0
    for row in range(1, len(indptr)):
        previous = -1
        while entry < indptr[row]:
            column = indices[unsigned(entry)]
            count += column != previous
            indices[unsigned(count - 1)], slots[unsigned(entry)] = column, count - 1
            previous, entry = column, entry + 1
        indptr[row] = count


@kernel(outputs=4)
def merge_rows(
    part: int,
    parts: int,
    costs: Buffer,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    ends: Buffer,
    merged: Buffer,
    left_slots: Buffer,
    right_slots: Buffer,
) -> None:
    """Merge this part's rows, packed from where they would start if no entries coincided."""
    first, last = row_share(costs, part, parts)
    one, slot = unsigned(1), unsigned(costs[first])
    for row in range(first, last):
        a, a_stop = row_span(left_indptr, row)
        b, b_stop = row_span(right_indptr, row)
        # Branch-free: an entry's slot is overwritten until the entry is consumed.
        while a < a_stop and b < b_stop:
            x, y = left_indices[a], right_indices[b]
            merged[slot] = min(x, y)
            left_slots[a] = slot
            right_slots[b] = slot
            a += unsigned(x <= y)
            b += unsigned(y <= x)
            slot += one
        while a < a_stop:
            merged[slot], left_slots[a] = left_indices[a], slot
            a, slot = a + one, slot + one
        while b < b_stop:
            merged[slot], right_slots[b] = right_indices[b], slot
            b, slot = b + one, slot + one
        ends[row] = slot


@kernel(outputs=1)
def measure_parts(part: int, parts: int, costs: Buffer, ends: Buffer, sizes: Buffer) -> None:
    first, last = row_share(costs, part, parts)
    sizes[part] = ends[last - unsigned(1)] - costs[first] if first < last else 0


@kernel(outputs=4)
def close_gaps(
    part: int,
    parts: int,
    costs: Buffer,
    starts: Buffer,
    left_indptr: Buffer,
    right_indptr: Buffer,
    merged: Buffer,
    indptr: Buffer,
    indices: Buffer,
    left_slots: Buffer,
    right_slots: Buffer,
) -> None:
    """Move each part's merged rows to their final place. `indptr[1:]` holds the ends from `merge_rows`."""
    first, last = row_share(costs, part, parts)
    gap = costs[first] - starts[part]
    for slot in range(unsigned(starts[part]), unsigned(starts[part + 1])):
        indices[slot] = merged[slot + unsigned(gap)]
    if gap:
        for row in range(first + unsigned(1), last + unsigned(1)):
            indptr[row] -= gap
        for entry in range(unsigned(left_indptr[first]), unsigned(left_indptr[last])):
            left_slots[entry] -= gap
        for entry in range(unsigned(right_indptr[first]), unsigned(right_indptr[last])):
            right_slots[entry] -= gap


_BLOCK_ROWS = 64


@helper
def _scaled(value: Any, factor: Any) -> Any:
    """As `1 + 0j`, a unit factor would turn a complex infinity into NaN."""
    return value if factor == 1 else -value if factor == -1 else factor * value


@kernel(outputs=2)
def planned_add(
    part: int,
    parts: int,
    indptr: Buffer,
    left_indptr: Buffer,
    left_slots: Buffer,
    left_values: Buffer,
    right_indptr: Buffer,
    right_slots: Buffer,
    right_values: Buffer,
    factors: Buffer,
    out: Buffer,
    damaged: Buffer,
) -> None:
    """A plan passes through users' hands, so a slot outside its rows sets `damaged[0]` instead of being written."""
    first, last = row_share(indptr, part, parts)
    alpha, beta = factors[0], factors[1]
    while first < last:
        # A block of rows at a time, so that the three sweeps over it hit the cache.
        block_end = min(first + unsigned(_BLOCK_ROWS), last)
        start, stop = unsigned(indptr[first]), unsigned(indptr[block_end])
        for slot in range(start, stop):
            out[slot] = 0
        for entry in range(unsigned(left_indptr[first]), unsigned(left_indptr[block_end])):
            slot = unsigned(left_slots[entry])
            if slot - start >= stop - start:
                damaged[0] = 1
                return
            out[slot] += _scaled(left_values[entry], alpha)
        for entry in range(unsigned(right_indptr[first]), unsigned(right_indptr[block_end])):
            slot = unsigned(right_slots[entry])
            if slot - start >= stop - start:
                damaged[0] = 1
                return
            out[slot] += _scaled(right_values[entry], beta)
        first = block_end
