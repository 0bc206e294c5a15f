"""`A[...]`. Rows are selected first, so the cost follows their entries and not the whole matrix."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._contract.aliases import Array
from .._contract.errors import SparseIndexError
from .._pattern.plans import index_arrays
from .._pattern.remap import Remap
from .._pattern.structure import Parts, Structure, from_indices
from .._primitives.movement import remapped, segment_sum, take_entries
from .index_keys import Subscript, parse


class _Rows(NamedTuple):
    """Selected entries, grouped by row: their columns, and where they came from."""

    indptr: Array
    columns: Array
    sources: Array


def _expand(a: Structure, starts: Array, lengths: Array) -> tuple[Array, Array]:
    count = a.index.total(lengths)
    a.context.require_memory("A[...]", f"a selection of {count} entries", 32 * count, a.device)
    return a.index.expand_ranges(starts, lengths)


def _select_rows(a: Structure, rows: range | Array) -> _Rows:
    xp = a.context.xp
    indptr, indices = a.cached(index_arrays)
    if isinstance(rows, range):
        rows = a.index.count_up(len(rows), indptr) * _step(rows) + (rows.start if rows else 0)
    starts = xp.take(indptr, rows)
    lengths = a.index.wide(xp.take(indptr, rows + 1) - starts)
    sources = _expand(a, starts, lengths)[1]
    return _Rows(a.index.offsets(lengths), a.index.wide(xp.take(indices, sources)), sources)


def _step(positions: range) -> int:
    # With fewer than two positions the step is arbitrary, and may not fit an integer dtype.
    return positions.step if len(positions) > 1 else 1


def _select_columns(a: Structure, rows: _Rows, columns: range | Array) -> _Rows:
    xp = a.context.xp
    if isinstance(columns, range):
        distance = rows.columns - (columns.start if columns else 0)
        places = distance // _step(columns)
        counts = (distance % _step(columns) == 0) & (places >= 0) & (places < len(columns))
        places, sources = places[counts], rows.sources[counts]
    else:
        # An entry appears once for each time that its column is asked for.
        order = xp.argsort(columns, stable=True)
        ranked = xp.take(columns, order)
        first = xp.searchsorted(ranked, rows.columns)
        counts = xp.searchsorted(ranked, rows.columns, side="right") - first
        owners, ranks = _expand(a, first, counts)
        places, sources = xp.take(order, ranks), xp.take(rows.sources, owners)
    return _Rows(xp.take(a.index.offsets(counts), rows.indptr), places, sources)


def _submatrix(a: Structure, rows: Subscript, columns: Subscript) -> Remap:
    axes = [range(key, key + 1) if isinstance(key, int) else key for key in (rows, columns)]
    if any(not isinstance(key, range) and key.ndim != 1 for key in axes):
        raise SparseIndexError("An index array must be 1-D, unless both indices are arrays.")
    height, width = (len(key) if isinstance(key, range) else key.shape[0] for key in axes)
    selected = _select_rows(a, axes[0])
    if not isinstance(axes[1], range) or axes[1] != range(a.shape[1]):
        selected = _select_columns(a, selected, axes[1])
    return Remap(from_indices(a.context, selected.indptr, selected.columns, (height, width)), a.nnz, selected.sources)


class _Points(NamedTuple):
    """The values at `sources` are summed into `slots` of a dense array of `shape`."""

    sources: Array
    slots: Array
    shape: tuple[int, ...]


def _points(a: Structure, rows: Subscript, columns: Subscript) -> _Points:
    xp = a.context.xp
    rows, columns = (xp.asarray(key, dtype=xp.int64, device=a.device) for key in (rows, columns))
    try:
        shape = np.broadcast_shapes(rows.shape, columns.shape)
    except ValueError:
        raise SparseIndexError(
            f"Two index arrays select pointwise, but shapes {tuple(rows.shape)} and {tuple(columns.shape)} do not "
            "broadcast. For a submatrix, use A[rows][:, cols]."
        ) from None
    fix = "Two index arrays select pointwise, into a dense array. For the sparse submatrix, use A[i][:, j]."
    a.context.require_memory("A[...]", f"a selection of shape {shape}", 48 * math.prod(shape), a.device, fix)
    rows, columns = (xp.reshape(xp.broadcast_to(key, shape), (-1,)) for key in (rows, columns))
    used_rows, used_columns = a.index.distinct(rows), a.index.distinct(columns)
    # Sort the submatrix of the rows and columns in use, and find each cell's run of entries in it.
    block = _select_columns(a, _select_rows(a, used_rows), used_columns)
    # One more column, so that the cell after each is in the same row.
    block_shape = used_rows.shape[0], used_columns.shape[0] + 1
    order = a.index.sort_order(a.index.entry_rows(block.indptr), block.columns, block_shape)
    rank = a.index.finder(block.indptr, xp.take(block.columns, order), block_shape)
    rows, columns = xp.searchsorted(used_rows, rows), xp.searchsorted(used_columns, columns)
    first = rank(rows, columns)
    slots, ranks = _expand(a, first, rank(rows, columns + 1) - first)
    return _Points(xp.take(block.sources, xp.take(order, ranks)), slots, shape)


def _plan(a: Structure, key: Any) -> Remap | _Points:
    rows, columns = parse(a, key)
    if isinstance(rows, range) or isinstance(columns, range) or isinstance(rows, int) != isinstance(columns, int):
        return _submatrix(a, rows, columns)
    return _points(a, rows, columns)


def index(a: Structure, values: Array, key: Any) -> Parts | Array:
    """Return the parts of a submatrix, or a dense array for two integers or two arrays."""
    context = a.context
    plan = context.eagerly(_plan, a, key)
    if isinstance(plan, Remap):
        return remapped(plan, values)
    found = context.call(take_entries, values, plan.sources, a.nnz)
    sums = context.call(segment_sum, found, plan.slots, math.prod(plan.shape))
    return context.xp.reshape(sums, plan.shape) if plan.shape else sums[0]
