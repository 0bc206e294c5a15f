"""The split of a pattern's rows into pieces of work of about one size."""

from __future__ import annotations

from typing import NamedTuple

from sparsecore.toolkit import Array, IndexOps, Namespace

_SEGMENT_ENTRIES = 256
# One thread joins a row's pieces, so past this many they grow longer instead.
_MOST_PIECES = 2048


class Segments(NamedTuple):
    """Each row is one segment or, if it is long, several pieces. The arrays have the pattern's index dtype."""

    bounds: Array
    """The first entry of each segment, and then nnz."""
    targets: Array
    """The row of a segment that is one; for a piece, `~piece`."""
    long_rows: Array
    first_pieces: Array
    """The first piece of each long row, and then the number of pieces."""
    places: Array
    """The segment that each piece is."""
    owners: Array
    """The position in `long_rows` of each piece's row."""


def split_rows(xp: Namespace, indptr: Array) -> Segments:
    index = IndexOps(xp)
    lengths = index.lengths(indptr)
    counts = xp.clip((lengths + (_SEGMENT_ENTRIES - 1)) // _SEGMENT_ENTRIES, 1, _MOST_PIECES)
    rows, turns = index.expand_ranges(xp.zeros_like(counts), counts)
    shares = xp.take(counts, rows)
    starts = xp.take(indptr, rows) + xp.take(lengths, rows) * turns // shares
    is_piece, long_rows = shares > 1, xp.nonzero(counts > 1)[0]
    first_pieces = index.offsets(xp.take(counts, long_rows))
    arrays = (
        xp.concat([starts, xp.astype(indptr[-1:], xp.int64)]),
        xp.where(is_piece, ~index.offsets(is_piece)[:-1], rows),
        long_rows,
        first_pieces,
        xp.nonzero(is_piece)[0],
        index.entry_rows(first_pieces),
    )
    return Segments(*(xp.astype(array, indptr.dtype) for array in arrays))
