"""The entries in some rows, columns or cells, on any backend.

Rows are selected first, so the cost follows their entries and not the whole matrix.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from .._contract.aliases import Array
from .pattern import Pattern
from .plans import index_arrays

# Columns are looked up in a few pieces, so that the temporaries stay smaller than the matrix.
_PIECES = 16
_SHORTEST_PIECE = 1 << 12

Locate: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""Maps some entries' columns to those of the entries that are selected, in order, and to their new columns."""


class Entries(NamedTuple):
    """Selected entries, grouped by row: their columns, and where they came from."""

    indptr: Array
    columns: Array
    sources: Array


def _expand(a: Pattern, starts: Array, lengths: Array) -> tuple[Array, Array]:
    count = a.index.total(lengths)
    a.context.require_memory("A[...]", f"a selection of {count} entries", 32 * count, a.device)
    return a.index.expand_ranges(starts, lengths)


def _step(positions: range) -> int:
    # With fewer than two positions the step is arbitrary, and may not fit an integer dtype.
    return positions.step if len(positions) > 1 else 1


def as_array(a: Pattern, positions: range | Array) -> Array:
    if not isinstance(positions, range):
        return positions
    xp, start = a.context.xp, positions.start if positions else 0
    return xp.arange(len(positions), dtype=xp.int64, device=a.device) * _step(positions) + start


def in_rows(a: Pattern, rows: Array) -> Entries:
    xp = a.context.xp
    indptr, indices = a.cached(index_arrays)
    starts = xp.take(indptr, rows)
    lengths = a.index.wide(xp.take(indptr, rows + 1) - starts)
    sources = _expand(a, starts, lengths)[1]
    return Entries(a.index.offsets(lengths), xp.take(indices, sources), sources)


def _in_slice(a: Pattern, columns: range) -> Locate:
    def locate(stored: Array) -> tuple[Array, Array]:
        distance = stored - (columns.start if columns else 0)
        places = distance // _step(columns)
        chosen = (distance % _step(columns) == 0) & (places >= 0) & (places < len(columns))
        return a.context.xp.nonzero(chosen)[0], places[chosen]

    return locate


def _in_list(a: Pattern, order: Array, ranked: Array) -> Locate:
    """An entry appears once for each time that its column is asked for."""
    xp = a.context.xp

    def locate(stored: Array) -> tuple[Array, Array]:
        first = xp.searchsorted(ranked, stored)
        owners, ranks = _expand(a, first, xp.searchsorted(ranked, stored, side="right") - first)
        return owners, xp.take(order, ranks)

    return locate


def in_columns(a: Pattern, indptr: Array, indices: Array, columns: range | Array) -> Entries:
    """Select among the entries that `indptr` and `indices` describe: those of `a`, or of some of its rows."""
    xp, count = a.context.xp, indices.shape[0]
    step = max(_SHORTEST_PIECE, count // _PIECES)
    if isinstance(columns, range):
        locate = _in_slice(a, columns)
    else:
        order = xp.argsort(columns, stable=True)
        ranked = xp.take(columns, order)
        locate = _in_list(a, order, ranked)
        if not bool(xp.all(a.index.run_starts(ranked))):
            # With repeats the result may be too large, which only a count of the whole can tell at once.
            step = max(1, count)
    sources, places = [], []
    for start in range(0, max(1, count), step):
        chosen, renumbered = locate(a.index.wide(indices[start : min(count, start + step)]))
        sources.append(a.index.wide(chosen) + start)
        places.append(renumbered)
    joined = xp.concat(sources)
    return Entries(xp.searchsorted(joined, a.index.wide(indptr)), xp.concat(places), joined)


def in_cells(a: Pattern, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return the entries that lie in the cells, and which cell each is in."""
    xp = a.context.xp
    used_rows, used_columns = a.index.distinct(rows), a.index.distinct(columns)
    # Sort the submatrix of the rows and columns in use, and find each cell's run of entries in it.
    strip = in_rows(a, used_rows)
    block = in_columns(a, strip.indptr, strip.columns, used_columns)
    # One more column, so that the cell after each is in the same row.
    block_shape = used_rows.shape[0], used_columns.shape[0] + 1
    order = a.index.sort_order(a.index.entry_rows(block.indptr), block.columns, block_shape)
    rank = a.index.finder(block.indptr, xp.take(block.columns, order), block_shape)
    rows, columns = xp.searchsorted(used_rows, rows), xp.searchsorted(used_columns, columns)
    first = rank(rows, columns)
    slots, ranks = _expand(a, first, rank(rows, columns + 1) - first)
    return xp.take(strip.sources, xp.take(block.sources, xp.take(order, ranks))), slots
