"""Index algorithms on any array namespace, shared by the frontend and the base class."""

from __future__ import annotations

from typing import NamedTuple

from .._contract.aliases import Array, Namespace, Shape
from .._contract.dtypes import INT64_MAX, as_int64, index_dtype


class Merge(NamedTuple):
    """Coordinates sorted by row and column, with duplicates merged."""

    indptr: Array
    indices: Array
    order: Array
    """The stable sorting permutation."""
    slots: Array | None
    """The merged entry that each sorted coordinate falls in; None if there were no duplicates."""


def count_up(xp: Namespace, stop: int, like: Array) -> Array:
    return xp.arange(stop, dtype=xp.int64, device=like.device)


def lengths_of(xp: Namespace, indptr: Array) -> Array:
    return as_int64(xp, indptr[1:] - indptr[:-1])


def offsets_of(xp: Namespace, lengths: Array) -> Array:
    return xp.cumulative_sum(xp.astype(lengths, xp.int64, copy=False), include_initial=True)


def entry_rows(xp: Namespace, indptr: Array) -> Array:
    """Return the row of each entry."""
    return xp.repeat(count_up(xp, indptr.shape[0] - 1, indptr), lengths_of(xp, indptr))


def row_offsets(xp: Namespace, sorted_rows: Array, count: int) -> Array:
    """Return the indptr of entries that are grouped by row."""
    nnz, device = sorted_rows.shape[0], sorted_rows.device
    if count <= nnz:
        return xp.searchsorted(as_int64(xp, sorted_rows), count_up(xp, count + 1, sorted_rows))
    # Mostly empty rows: allocate nothing as long as them but the result.
    ends = xp.asarray([-1, count], dtype=xp.int64, device=device)
    gaps = lengths_of(xp, xp.concat([ends[:1], as_int64(xp, sorted_rows), ends[1:]]))
    return xp.repeat(xp.arange(nnz + 1, dtype=index_dtype(xp, (count, 0), nnz), device=device), gaps)


def expand_ranges(xp: Namespace, starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Concatenate the ranges `starts[i] + arange(lengths[i])`; return each element's `i`, and the elements."""
    offsets = offsets_of(xp, lengths)
    owners = entry_rows(xp, offsets)
    shifts = as_int64(xp, starts) - offsets[:-1]
    return owners, xp.take(shifts, owners) + count_up(xp, owners.shape[0], starts)


def starts_run(xp: Namespace, *keys: Array) -> Array:
    """Mark each position where any of the key arrays differs from the position before."""
    first = xp.ones(min(1, keys[0].shape[0]), dtype=xp.bool, device=keys[0].device)
    if keys[0].shape[0] < 2:
        return first
    changed = keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        changed = changed | (key[1:] != key[:-1])
    return xp.concat([first, changed])


def distinct(xp: Namespace, keys: Array) -> Array:
    """Return the distinct keys, sorted, which `unique_values` does not promise."""
    keys = xp.sort(keys, stable=False)
    return keys[starts_run(xp, keys)]


def is_canonical(xp: Namespace, rows: Array, columns: Array) -> bool:
    """Tell whether entries that are grouped by row have strictly increasing columns in each."""
    if rows.shape[0] < 2:
        return True
    return bool(xp.all((columns[1:] > columns[:-1]) | (rows[1:] != rows[:-1])))


def sort_order(xp: Namespace, rows: Array, columns: Array, shape: Shape) -> Array:
    if shape[0] * shape[1] <= INT64_MAX:
        return xp.argsort(as_int64(xp, rows) * shape[1] + as_int64(xp, columns), stable=True)
    by_column = xp.argsort(columns, stable=True)
    return xp.take(by_column, xp.argsort(xp.take(rows, by_column), stable=True))


def merge_coordinates(xp: Namespace, rows: Array, columns: Array, shape: Shape) -> Merge:
    order = sort_order(xp, rows, columns, shape)
    rows, columns = xp.take(rows, order), xp.take(columns, order)
    first = starts_run(xp, rows, columns)
    if bool(xp.all(first)):
        return Merge(row_offsets(xp, rows, shape[0]), columns, order, None)
    slots = offsets_of(xp, first)[1:] - 1
    return Merge(row_offsets(xp, rows[first], shape[0]), columns[first], order, slots)
