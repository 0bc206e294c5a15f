"""How entries are sorted, for transposition and `from_coo`."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparsecore.toolkit import Shape, index_dtype

from ...pattern import CsrPattern
from .. import sorting
from ..base import FEW_ENTRIES, CpuBase
from ..runtime.parts import Buffer

_COMPARISONS_PER_PASS = 100
# Below this many entries, one kernel on one thread is done before several could be started.
_ALONE = 1 << 14

Sorted: TypeAlias = tuple[Buffer, Buffer, Buffer, Buffer | None]
"""As `IndexOps.sort_coordinates` returns."""


class Histograms(NamedTuple):
    parts: int
    places: Buffer
    indptr: Buffer


def transposed(kernels: CpuBase, pattern: CsrPattern) -> tuple[Buffer, Buffer, Buffer]:
    """Return the transpose's index arrays, and the permutation."""
    indices, size = pattern.indices, pattern.shape[1]
    if pattern.nnz >= _ALONE:
        return sort_by_key(kernels, indices, size, pattern.plan(kernels.entry_rows))
    result = np.zeros(size + 1, indices.dtype), np.empty_like(indices), np.empty_like(indices)
    kernels.team.run(sorting.transpose_alone, 0, pattern.indptr, indices, *result)
    return result


def sort_by_key(kernels: CpuBase, keys: Buffer, size: int, payload: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    """Sort by keys below `size`, stably: return the offset of each key, the payload and the permutation."""
    return _scatter(kernels, _histograms(kernels, keys, size, payload.dtype), keys, payload)


def _histograms(kernels: CpuBase, keys: Buffer, size: int, dtype: np.dtype[Any]) -> Histograms:
    # Each part has its own histogram, and together they must not outweigh the entries.
    parts = max(1, min(kernels.team.size(4 * len(keys)), len(keys) // max(1, size)))
    counts, indptr = np.zeros(parts * size, dtype), np.empty(size + 1, dtype)
    kernels.team.run(sorting.count_keys, 2 * len(keys), keys, counts, parts=parts)
    kernels.team.run(sorting.place_keys, 0, parts, counts, indptr)
    return Histograms(parts, counts, indptr)


def _scatter(kernels: CpuBase, histograms: Histograms, keys: Buffer, payload: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    parts, places, indptr = histograms
    sorted_payload, order = np.empty_like(payload), np.empty_like(payload)
    kernels.team.run(sorting.scatter_by_key, 4 * len(keys), keys, payload, places, sorted_payload, order, parts=parts)
    return indptr, sorted_payload, order


def is_small(count: int, shape: Shape) -> bool:
    return count < _ALONE and shape[0] + shape[1] < 16 * count


def sort_alone(
    kernels: CpuBase, rows: Buffer, columns: Buffer, values: Buffer, shape: Shape
) -> tuple[Sorted, Buffer] | None:
    """Sort and merge a small matrix, and its values unless those are empty. None if it has a cell outside its shape."""
    count = len(rows)
    # In one width, so that the kernel is compiled once.
    rows, columns = (
        kernels.prepare(rows.astype(np.int64, copy=False)),
        kernels.prepare(columns.astype(np.int64, copy=False)),
    )
    by_columns, indptr = np.zeros(shape[1] + 1, np.int32), np.zeros(shape[0] + 1, np.int32)
    indices, order, slots = np.zeros(count, np.int32), np.zeros(count, np.int32), np.zeros(count, np.int32)
    sums = np.zeros(len(values), values.dtype)
    kernels.team.run(sorting.sort_alone, 0, rows, columns, values, by_columns, indptr, indices, order, slots, sums)
    if indptr[0] < 0:
        return None
    nnz = int(indptr[-1])
    return (indptr, indices[:nnz], order, None if nnz == count else slots), sums[:nnz]


def sort_and_merge(kernels: CpuBase, rows: Buffer, columns: Buffer, shape: Shape) -> Sorted | None:
    """Sort by row and column, stably, and then merge neighbours that share a cell.

    Returns None if that would take a buffer far longer than the entries.
    """
    count = len(rows)
    dtype = index_dtype(np, shape, count)
    if is_small(count, shape) and (found := sort_alone(kernels, rows, columns, np.empty(0, np.float32), shape)):
        return found[0]
    if count < FEW_ENTRIES or shape[0] > 16 * count:
        return None
    rows, columns = (kernels.prepare(array.astype(dtype, copy=False)) for array in (rows, columns))
    histograms = _histograms(kernels, rows, shape[0], dtype)
    lengths = np.diff(histograms.indptr)
    # The comparisons that sorting each row on its own would take, against a second pass over all entries.
    if np.einsum("i,i", lengths, lengths, dtype=float) <= _COMPARISONS_PER_PASS * count:
        indptr, columns, order = _scatter(kernels, histograms, rows, columns)
        kernels.team.run(sorting.sort_short_rows, 16 * count, int(lengths.max()), indptr, columns, order)
    elif shape[1] > 4 * (count + shape[0]):
        return None
    else:
        column_offsets, rows, by_column = sort_by_key(kernels, columns, shape[1], rows)
        columns = kernels.entry_rows(kernels.pattern(column_offsets, rows, (shape[1], shape[0])))
        indptr, columns, by_row = sort_by_key(kernels, rows, shape[0], columns)
        order = kernels.take_entries(by_column, by_row)
    if kernels.is_canonical(kernels.pattern(indptr, columns, shape)):
        return indptr, columns, order, None
    slots = np.empty(count, dtype)
    kernels.team.run(sorting.merge_duplicates, 0, indptr, columns, slots)
    return indptr, columns[: indptr[-1]].copy(), order, slots
