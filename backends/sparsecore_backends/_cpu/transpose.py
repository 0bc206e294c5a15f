"""Transposition as a stable counting sort, with one histogram for each part."""

from __future__ import annotations

from .launch import kernel
from .parts import Buffer, even_share, row_share, row_span, unsigned


@kernel(outputs=1)
def fill_rows(part: int, parts: int, indptr: Buffer, rows: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        for entry in range(start, stop):
            rows[entry] = row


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
        key = unsigned(keys[entry])
        place = mine[key]
        mine[key] = place + 1
        sorted_payload[unsigned(place)] = payload[entry]
        order[unsigned(place)] = entry
