"""Some of a matrix's rows, columns or entries. A first pass sizes the result, and a second fills it.

As in `portable.host_subsets`, each function moves the `values` that it is given, or with None reports the entries'
numbers.
"""

from __future__ import annotations

import functools

import numpy as np

from ...pattern import CsrPattern, Matrix
from ...portable import host_subsets
from ..base import CpuBase
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.parts import Buffer, row_share, row_span, running_total, unsigned

_LANES = 8


# Rows


@kernel(outputs=1)
def offsets_of_rows(part: int, parts: int, indptr: Buffer, rows: Buffer, offsets: Buffer) -> None:
    """One part does it all."""
    offsets[0] = total = np.int64(0)
    for at in range(unsigned(len(rows))):
        start, stop = row_span(indptr, rows[at])
        total += np.int64(stop - start)
        offsets[at + unsigned(1)] = total


@functools.cache
def copy_rows(numbering: bool) -> Kernel:
    """When `numbering`, the values are the numbers of a vector's lanes."""

    @kernel(outputs=2, variant=numbering)
    def copy_rows(
        part: int,
        parts: int,
        offsets: Buffer,
        rows: Buffer,
        indptr: Buffer,
        indices: Buffer,
        values: Buffer,
        columns: Buffer,
        moved: Buffer,
    ) -> None:
        first, last = row_share(offsets, part, parts)
        lanes, one, limit = unsigned(_LANES), unsigned(1), unsigned(offsets[last])
        for at in range(first, last):
            entry, stop = row_span(indptr, rows[at])
            place = unsigned(offsets[at])
            # Whole vectors, so that few branches depend on the row's length. The next row overwrites the excess.
            while entry < stop and entry + lanes <= unsigned(len(indices)) and place + lanes <= limit:
                simd.store_flat(columns, place, simd.load_flat(indices, entry, _LANES))
                if numbering:
                    vector = simd.add(simd.load_flat(values, 0, _LANES), simd.splat(moved.dtype.type(entry), _LANES))
                else:
                    vector = simd.load_flat(values, entry, _LANES)
                simd.store_flat(moved, place, vector)
                entry, place = entry + lanes, place + lanes
            while entry < stop:
                columns[place], moved[place] = indices[entry], entry if numbering else values[entry]
                entry, place = entry + one, place + one

    return copy_rows


def take_rows(kernels: CpuBase, pattern: CsrPattern, rows: Buffer, values: Buffer | None) -> Matrix | None:
    if values is not None and not host_subsets.is_packed(values):
        return None
    offsets = np.empty(len(rows) + 1, np.int64)
    kernels.team.run(offsets_of_rows, 0, pattern.indptr, rows, offsets)
    indices, moved = host_subsets.room_for_rows(pattern, offsets, values)
    given = np.arange(_LANES, dtype=moved.dtype) if values is None else values
    arguments = offsets, rows, pattern.indptr, pattern.indices, given, indices, moved
    kernels.team.run(copy_rows(values is None), len(indices) + 8 * len(rows), *arguments)
    shape = len(rows), pattern.shape[1]
    return Matrix(host_subsets.part_of(kernels, pattern, offsets, indices, shape, in_order=True), moved)


# Columns and marked entries


@functools.cache
def count_kept(by_column: bool) -> Kernel:
    """`chosen` is a mark for each entry, or `by_column` the new place of each column, which is -1 for none."""

    @kernel(outputs=1, variant=by_column)
    def count_kept(part: int, parts: int, indptr: Buffer, indices: Buffer, chosen: Buffer, counts: Buffer) -> None:
        first, last = row_share(indptr, part, parts)
        for row in range(first, last):
            entry, stop = row_span(indptr, row)
            count = 0
            while entry < stop:
                count += chosen[unsigned(indices[entry])] >= 0 if by_column else chosen[entry]
                entry += unsigned(1)
            counts[row] = count

    return count_kept


@functools.cache
def copy_kept(by_column: bool) -> Kernel:
    """Each entry is written to the next free place, and only one that is kept moves that on. No values: numbers."""

    @kernel(outputs=2, variant=by_column)
    def copy_kept(
        part: int,
        parts: int,
        indptr: Buffer,
        indices: Buffer,
        chosen: Buffer,
        offsets: Buffer,
        values: Buffer,
        columns: Buffer,
        moved: Buffer,
    ) -> None:
        first, last = row_share(indptr, part, parts)
        place, limit = unsigned(offsets[first]), unsigned(offsets[last])
        for entry in range(unsigned(indptr[first]), unsigned(indptr[last])):
            if place == limit:
                break
            column = chosen[unsigned(indices[entry])] if by_column else indices[entry]
            columns[place] = column
            moved[place] = values[entry] if len(values) else moved.dtype.type(entry)
            place += unsigned(column >= 0 if by_column else chosen[entry])

    return copy_kept


def _kept(
    kernels: CpuBase, pattern: CsrPattern, chosen: Buffer, by_column: bool, values: Buffer | None
) -> tuple[Buffer, Buffer, Buffer]:
    """Return the indptr, the columns and the values of the entries that are chosen."""
    indptr, fixed = np.zeros_like(pattern.indptr), (pattern.indptr, pattern.indices, chosen)
    kernels.team.run(count_kept(by_column), pattern.nnz + 8 * len(indptr), *fixed, indptr[1:])
    count = running_total(indptr)[-1]
    given = np.empty(0, indptr.dtype) if values is None else values
    indices, moved = np.empty(count, indptr.dtype), np.empty(count, given.dtype)
    kernels.team.run(copy_kept(by_column), 2 * pattern.nnz, *fixed, indptr, given, indices, moved)
    return indptr, indices, moved


def take_columns(kernels: CpuBase, pattern: CsrPattern, columns: Buffer, values: Buffer | None) -> Matrix | None:
    if host_subsets.is_wide(pattern, len(columns)):
        return None
    shape = pattern.shape[0], len(columns)
    if (places := host_subsets.new_columns(pattern, columns)) is None:
        return host_subsets.take_columns(kernels, pattern, columns, values)
    if shape == pattern.shape:
        return host_subsets.permute_columns(kernels, pattern, places, values)
    indptr, indices, moved = _kept(kernels, pattern, places, True, values)
    return Matrix(
        host_subsets.part_of(kernels, pattern, indptr, indices, shape, host_subsets.increases(columns)), moved
    )


def filtered(kernels: CpuBase, pattern: CsrPattern, keep: Buffer, values: Buffer | None) -> Matrix:
    # A copy, so that both passes see the same marks whatever another thread writes.
    indptr, indices, moved = _kept(kernels, pattern, keep.view(np.uint8) != 0, False, values)
    return Matrix(host_subsets.part_of(kernels, pattern, indptr, indices, pattern.shape, in_order=True), moved)


# Shared cells


@kernel(outputs=1)
def find_partners(
    part: int,
    parts: int,
    columns: int,
    left_indptr: Buffer,
    left_indices: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    partners: Buffer,
) -> None:
    """Give each entry on the left the one in its cell on the right, or -1."""
    first, last = row_share(left_indptr, part, parts)
    # The last entry seen in each column. One from before the row's start is stale.
    latest, one = np.empty(columns, partners.dtype), unsigned(1)
    for column in range(unsigned(columns)):
        latest[column] = -1
    for row in range(first, last):
        entry, stop = row_span(right_indptr, row)
        while entry < stop:
            latest[unsigned(right_indices[entry])] = entry
            entry += one
        fresh = right_indptr[row]
        entry, stop = row_span(left_indptr, row)
        while entry < stop:
            partner = latest[unsigned(left_indices[entry])]
            partners[entry] = partner if partner >= fresh else -1
            entry += one


def intersect(kernels: CpuBase, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Buffer, Buffer]:
    if host_subsets.is_wide(left, right.nnz // 8):
        return host_subsets.intersect(kernels, left, right)
    partners = np.empty(left.nnz, right.indices.dtype)
    work = 2 * (left.nnz + right.nnz) + 16 * left.shape[0]
    parts = min(kernels.team.size(work), 1 + work // (1 + left.shape[1]))
    operands = left.indptr, left.indices, right.indptr, right.indices
    kernels.team.run(find_partners, work, left.shape[1], *operands, partners, parts=parts)
    shared = partners >= 0
    if shared.all():
        return left, np.arange(left.nnz, dtype=left.indices.dtype), partners
    indptr, indices, sources = _kept(kernels, left, shared, False, None)
    return kernels.canonical_pattern(indptr, indices, left.shape), sources, kernels.take_entries(partners, sources)
