"""Some of a matrix's entries, on NumPy arrays: by SciPy's loops, and the steps that the compiled kernels share.

Each function moves the `values` that it is given, or with None reports the entries' numbers. It returns None to
leave the work to the frontend.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import _sparsetools, csr_array

from sparsecore.toolkit import Array, Shape, host_memory, index_dtype, read_only, require_memory

from ..pattern import CsrPattern, Matrix
from .kernels import Kernels

_loops: Any = _sparsetools
_MOST_STEPS_PER_CELL = 64


def as_scipy(pattern: CsrPattern, values: Array) -> Any:
    return csr_array((values, read_only(pattern.indices), read_only(pattern.indptr)), pattern.shape, copy=False)


def is_packed(values: Array) -> bool:
    """Tell whether loops can read the array as it is. Copying it would cost more than a few rows or cells may."""
    return bool(values.flags.c_contiguous and values.flags.aligned and values.itemsize >= 4)


def is_wide(pattern: CsrPattern, columns_asked: int = 0) -> bool:
    """Tell whether a buffer with an element for each column would be out of proportion to the job."""
    return pattern.shape[1] > 2 * (pattern.nnz + pattern.shape[0]) + 16 * columns_asked


def part_of(
    kernels: Kernels, whole: CsrPattern, indptr: Array, indices: Array, shape: Shape, in_order: bool
) -> CsrPattern:
    """Wrap a selection. If it keeps each row's entries `in_order`, it is canonical where the whole is known to be."""
    is_canonical = in_order and whole.cache.get(kernels.is_canonical.__name__, False)
    return (kernels.canonical_pattern if is_canonical else kernels.pattern)(indptr, indices, shape)


def _or_numbers(pattern: CsrPattern, values: Array | None) -> Array:
    return np.arange(pattern.nnz, dtype=pattern.indices.dtype) if values is None else values


# Rows


def room_for_rows(pattern: CsrPattern, offsets: Array, values: Array | None) -> tuple[Array, Array]:
    """Return empty columns and values for rows with these 64-bit offsets. A row may be listed any number of times."""
    count, dtype = int(offsets[-1]), pattern.indices.dtype
    moved = dtype if values is None else values.dtype
    if count > pattern.nnz:
        require_memory("A[...]", f"a selection of {count} entries", count * (8 + moved.itemsize), host_memory())
    return np.empty(count, dtype), np.empty(count, moved)


def take_rows(kernels: Kernels, pattern: CsrPattern, rows: Array, values: Array) -> Matrix:
    """This needs values: numbering every entry would cost more than the rows that are asked for."""
    offsets = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(pattern.indptr[1:].take(rows) - pattern.indptr.take(rows), out=offsets[1:])
    indices, moved = room_for_rows(pattern, offsets, values)
    _loops.csr_row_index(len(rows), rows.astype(indices.dtype), pattern.indptr, pattern.indices, values, indices, moved)
    return Matrix(part_of(kernels, pattern, offsets, indices, (len(rows), pattern.shape[1]), in_order=True), moved)


# Columns


def new_columns(pattern: CsrPattern, columns: Array) -> Array | None:
    """Return where each column goes, or -1 if nowhere; None if one is asked for twice."""
    places = np.full(pattern.shape[1], -1, pattern.indices.dtype)
    places[columns] = np.arange(len(columns), dtype=places.dtype)
    return places if np.count_nonzero(places >= 0) == len(columns) else None


def increases(columns: Array) -> bool:
    return bool((columns[1:] > columns[:-1]).all())


def permute_columns(kernels: Kernels, pattern: CsrPattern, places: Array, values: Array | None) -> Matrix:
    """Every entry stays where it is, under another column."""
    result = kernels.pattern(pattern.indptr, kernels.take_entries(places, pattern.indices), pattern.shape)
    return Matrix(result, _or_numbers(pattern, None) if values is None else values.copy())


def take_columns(kernels: Kernels, pattern: CsrPattern, columns: Array, values: Array | None) -> Matrix | None:
    if is_wide(pattern, len(columns)):
        return None
    dtype, shape = pattern.indices.dtype, (pattern.shape[0], len(columns))
    places = new_columns(pattern, columns)
    if places is None:
        most = pattern.nnz * int(np.bincount(columns).max())
        if index_dtype(np, shape, most) != dtype or 32 * most > host_memory():
            # SciPy's count may wrap, or the result may not fit.
            return None
    elif shape == pattern.shape:
        return permute_columns(kernels, pattern, places, values)
    columns, values = columns.astype(dtype), _or_numbers(pattern, values)
    ends, indptr = np.zeros(pattern.shape[1], dtype), np.empty_like(pattern.indptr)
    _loops.csr_column_index1(len(columns), columns, *pattern.shape, pattern.indptr, pattern.indices, ends, indptr)
    order = np.argsort(columns, kind="stable").astype(dtype) if places is None else places[places >= 0]
    indices, moved = np.empty(indptr[-1], dtype), np.empty(indptr[-1], values.dtype)
    _loops.csr_column_index2(order, ends, pattern.nnz, pattern.indices, values, indices, moved)
    return Matrix(part_of(kernels, pattern, indptr, indices, shape, increases(columns)), moved)


# Entries


def filtered(kernels: Kernels, pattern: CsrPattern, keep: Array, values: Array | None) -> Matrix:
    sources = np.flatnonzero(keep)
    indptr, indices = sources.searchsorted(pattern.indptr), pattern.indices.take(sources)
    result = part_of(kernels, pattern, indptr, indices, pattern.shape, in_order=True)
    return Matrix(result, sources if values is None else values.take(sources))


def intersect(kernels: Kernels, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Array, Array]:
    def numbered(pattern: CsrPattern) -> Any:
        # From 1, as SciPy drops zeros.
        return as_scipy(pattern, np.arange(1, pattern.nnz + 1, dtype=pattern.indices.dtype))

    from_left = numbered(left) * as_scipy(right, np.ones(right.nnz, right.indices.dtype))
    shared = kernels.canonical_pattern(from_left.indptr, from_left.indices, left.shape)
    from_right = numbered(right) * as_scipy(shared, np.ones(shared.nnz, right.indices.dtype))
    return shared, from_left.data - 1, from_right.data - 1


def cells(kernels: Kernels, pattern: CsrPattern, values: Array, rows: Array, columns: Array) -> Array | None:
    if not is_packed(values):
        return None
    # SciPy bisects if there are many cells and the pattern is canonical. Otherwise it reads each one's whole row.
    bisects = len(rows) > pattern.nnz // 10 and pattern.plan(kernels.is_canonical)
    if len(rows) > _MOST_STEPS_PER_CELL and not bisects:
        steps = (pattern.indptr[1:].take(rows) - pattern.indptr.take(rows)).sum()
        if steps > _MOST_STEPS_PER_CELL * (len(rows) + pattern.nnz):
            return None
    dtype, out = pattern.indices.dtype, np.empty(len(rows), values.dtype)
    wanted = len(rows), rows.astype(dtype), columns.astype(dtype)
    _loops.csr_sample_values(*pattern.shape, pattern.indptr, pattern.indices, values, *wanted, out)
    if bisects:
        # A cell is a sum, which starts from 0 and so is never -0.0.
        out += 0
    return out
