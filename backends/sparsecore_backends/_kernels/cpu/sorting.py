"""Stable counting sorts, for transposition and coordinates, and the order within rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from .runtime import simd
from .runtime.launch import kernel
from .runtime.lowering import helper
from .runtime.parts import Buffer, even_share, row_share, row_span, unsigned

_AHEAD = 16


@kernel(outputs=1)
def fill_rows(part: int, parts: int, indptr: Buffer, rows: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    eight, limit = unsigned(8), unsigned(indptr[last])
    for row in range(first, last):
        entry, stop = row_span(indptr, row)
        # Whole vectors, so that few branches depend on the row's length. The next row overwrites the excess.
        while entry < stop and entry + eight <= limit:
            simd.store_flat(rows, entry, simd.splat(rows.dtype.type(row), 8))
            entry += eight
        while entry < stop:
            rows[entry], entry = row, entry + unsigned(1)


@kernel(outputs=1)
def count_keys(part: int, parts: int, keys: Buffer, counts: Buffer) -> None:
    first, last = even_share(len(keys), part, parts)
    size = len(counts) // parts
    mine = counts[part * size : (part + 1) * size]
    for entry in range(first, last):
        mine[unsigned(keys[entry])] += 1


@kernel(outputs=2)
def place_keys(part: int, parts: int, histograms: int, counts: Buffer, indptr: Buffer) -> None:
    """Turn the counts into each histogram's first place for each key. One part does it all."""
    size, place = unsigned(len(indptr) - 1), 0
    for key in range(size):
        indptr[key] = place
        for histogram in range(unsigned(histograms)):
            at = histogram * size + key
            counts[at], place = place, place + counts[at]
    indptr[size] = place


@kernel(outputs=3)
def scatter_by_key(
    part: int, parts: int, keys: Buffer, payload: Buffer, places: Buffer, sorted_payload: Buffer, order: Buffer
) -> None:
    first, last = even_share(len(keys), part, parts)
    size = len(places) // parts
    mine = places[part * size : (part + 1) * size]
    for entry in range(first, last):
        # A store that misses the cache holds up all after it, so its line is fetched early.
        soon = mine[unsigned(keys[min(entry + unsigned(_AHEAD), last - unsigned(1))])]
        simd.prefetch_flat(sorted_payload, soon)
        simd.prefetch_flat(order, soon)
        key = unsigned(keys[entry])
        place = mine[key]
        mine[key] = place + 1
        sorted_payload[unsigned(place)] = payload[entry]
        order[unsigned(place)] = entry


@kernel(outputs=2)
def sort_short_rows(part: int, parts: int, longest: int, indptr: Buffer, columns: Buffer, order: Buffer) -> None:
    """Sort each row by column, stably and in place, by counting the entries that go before each one.

    That is quadratic in a row's length, but has no branch to mispredict and runs in vectors.
    """
    first, last = row_share(indptr, part, parts)
    keys, sources = np.empty(longest + 8, columns.dtype), np.empty(longest, order.dtype)
    seen = np.empty(longest, np.uintp)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        length = stop - start
        for at in range(length):
            keys[at], sources[at], seen[at] = columns[start + at], order[start + at], 0
        simd.store_flat(keys, length, simd.splat(keys.dtype.type(np.iinfo(keys.dtype).max), 8))
        for at in range(length):
            key, counts = simd.splat(keys[at], 8), simd.zeros(keys, 8)
            for other in range(unsigned(0), length, unsigned(8)):
                counts = simd.count_less(simd.load_flat(keys, other, 8), key, counts)
            # Equal columns have one rank, and take its places in turn.
            rank = unsigned(simd.total(counts))
            place, seen[rank] = start + rank + seen[rank], seen[rank] + unsigned(1)
            columns[place], order[place] = keys[at], sources[at]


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


@helper
def _merge(indptr: Buffer, indices: Buffer, slots: Buffer) -> None:
    count = entry = 0
    for row in range(1, len(indptr)):
        previous = -1
        while entry < indptr[row]:
            column = indices[unsigned(entry)]
            count += column != previous
            indices[unsigned(count - 1)], slots[unsigned(entry)] = column, count - 1
            previous, entry = column, entry + 1
        indptr[row] = count


@kernel(outputs=3)
def merge_duplicates(part: int, parts: int, indptr: Buffer, indices: Buffer, slots: Buffer) -> None:
    """Squeeze the duplicates out of sorted rows, in place. One part does it all."""
    _merge(indptr, indices, slots)


@helper
def _first_places(keys: Buffer, indptr: Buffer) -> None:
    """Turn zeros into each key's first place, at `key + 1`. Once each place has been taken, that is an indptr."""
    for key in keys:
        indptr[unsigned(key + 1)] += 1
    place = 0
    for at in range(len(indptr)):
        indptr[at], place = place, place + indptr[at]


@helper
def _take_place(indptr: Buffer, key: Any) -> Any:
    place = indptr[unsigned(key + 1)]
    indptr[unsigned(key + 1)] = place + 1
    return unsigned(place)


@kernel(outputs=6)
def sort_alone(
    part: int,
    parts: int,
    rows: Buffer,
    columns: Buffer,
    values: Buffer,
    by_columns: Buffer,
    indptr: Buffer,
    indices: Buffer,
    order: Buffer,
    slots: Buffer,
    sums: Buffer,
) -> None:
    """Sort by column and then by row, and merge, along with any values. The outputs start as zeros.

    A coordinate outside the shape sets `indptr[0]` to -1.
    """
    for entry in range(len(rows)):
        if not (0 <= rows[entry] < len(indptr) - 1 and 0 <= columns[entry] < len(by_columns) - 1):
            indptr[0] = -1
            return
    _first_places(columns, by_columns)
    _first_places(rows, indptr)
    for entry in range(len(columns)):
        slots[_take_place(by_columns, columns[entry])] = entry
    for entry in slots:
        place = _take_place(indptr, rows[unsigned(entry)])
        order[place], indices[place] = entry, columns[unsigned(entry)]
    _merge(indptr, indices, slots)
    # Values that only move are not added to zero, which would lose the sign of -0.0.
    only_move = indptr[-1] == len(rows)
    for place in range(len(values)):
        slot, value = unsigned(slots[place]), values[unsigned(order[place])]
        sums[slot] = value if only_move else sums[slot] + value


@kernel(outputs=3)
def transpose_alone(
    part: int, parts: int, indptr: Buffer, indices: Buffer, offsets: Buffer, rows: Buffer, order: Buffer
) -> None:
    """`offsets` starts as zeros."""
    _first_places(indices, offsets)
    for row in range(len(indptr) - 1):
        start, stop = row_span(indptr, row)
        for entry in range(start, stop):
            place = _take_place(offsets, indices[entry])
            rows[place], order[place] = row, entry
