"""`Remap`: a structural operation, as a new pattern plus index arrays into the old values."""

from __future__ import annotations

from typing import NamedTuple

from .._contract.aliases import Array, Shape
from .._dispatch.context import Context
from .index_ops import IndexOps
from .pattern import Pattern, around, from_indices
from .plans import coordinates, index_arrays, inverse, transposed


class Remap(NamedTuple):
    """Of `given` old values, those at `sources` are summed into `slots` of `pattern`. None skips a step."""

    pattern: Pattern
    given: int
    sources: Array | None = None
    slots: Array | None = None


def merged(context: Context, rows: Array, columns: Array, shape: Shape) -> Remap:
    """Sort validated coordinates and merge their duplicates."""
    if (found := context.capabilities.kernel("csr_sort_coordinates")(rows, columns, shape)) is not NotImplemented:
        handle, order, slots = found
        pattern = around(context, handle, rows.device)
    else:
        indptr, indices, order, slots = IndexOps(context.xp).sort_coordinates(rows, columns, shape)
        pattern = from_indices(context, indptr, indices, shape)
    return Remap(pattern, rows.shape[0], order, slots)


def grouped(context: Context, rows: Array, columns: Array, shape: Shape) -> Remap:
    """Group validated coordinates by row, and otherwise keep them as given."""
    xp, count = context.xp, rows.shape[0]
    # Transposing is the backend's own stable sort by column.
    as_one_row = from_indices(context, xp.asarray([0, count], device=rows.device), rows, (1, shape[0]))
    by_row, order = transposed(as_one_row)
    indptr = by_row.cached(index_arrays)[0]
    return Remap(from_indices(context, indptr, xp.take(columns, order), shape), count, order)


def kept(a: Pattern, keep: Array, columns: Array | None = None, width: int | None = None) -> Remap:
    """Keep the entries that are marked. They may be given other `columns`, of a matrix of another `width`."""
    xp = a.context.xp
    indptr, indices = a.cached(index_arrays)
    sources = xp.nonzero(keep)[0]
    indptr = xp.take(a.index.offsets(keep), indptr)
    columns = xp.take(indices, sources) if columns is None else columns
    shape = a.shape if width is None else (a.shape[0], width)
    return Remap(from_indices(a.context, indptr, columns, shape), a.nnz, sources)


def coalesced(a: Pattern) -> Remap:
    """The plan that sorts each row and merges its duplicates."""
    # A sort that has been put in front of the kernels is the one to use.
    if not a.context.capabilities.may_go_round("bind", "csr_sort_coordinates") or (found := a.merged()) is None:
        return merged(a.context, *coordinates(a), a.shape)
    result, slots = a.sibling(found[0]), found[1]
    if result.nnz == a.nnz:
        # Values that only move must not be added to zero, which would lose the sign of -0.0.
        return Remap(result, a.nnz, sources=inverse(a, slots))
    return Remap(result, a.nnz, slots=slots)
