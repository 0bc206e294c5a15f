"""How entries are sorted, for transposition and `from_coo`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsecore._contract.aliases import Shape
from sparsecore._contract.dtypes import index_dtype
from sparsecore._pattern.index_ops import Merge

from ..pattern import Pattern
from . import sorting
from .runtime.parts import Buffer

if TYPE_CHECKING:
    from .kernels import CpuKernels

_COMPARISONS_PER_PASS = 100


class Histograms(NamedTuple):
    parts: int
    places: Buffer
    indptr: Buffer


def sort_by_key(kernels: CpuKernels, keys: Buffer, size: int, payload: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    """Sort by keys below `size`, stably: return the offset of each key, the payload and the permutation."""
    return _scatter(kernels, _histograms(kernels, keys, size, payload.dtype), keys, payload)


def _histograms(kernels: CpuKernels, keys: Buffer, size: int, dtype: np.dtype[Any]) -> Histograms:
    # Each part has its own histogram, and together they must not outweigh the entries.
    parts = max(1, min(kernels.team.size(4 * len(keys)), len(keys) // max(1, size)))
    counts, indptr = np.zeros(parts * size, dtype), np.empty(size + 1, dtype)
    kernels.team.run(sorting.count_keys, 2 * len(keys), keys, counts, parts=parts)
    kernels.team.run(sorting.place_keys, 0, parts, counts, indptr)
    return Histograms(parts, counts, indptr)


def _scatter(
    kernels: CpuKernels, histograms: Histograms, keys: Buffer, payload: Buffer
) -> tuple[Buffer, Buffer, Buffer]:
    (parts, places, indptr), sorted_payload, order = histograms, np.empty_like(payload), np.empty_like(payload)
    kernels.team.run(sorting.scatter_by_key, 4 * len(keys), keys, payload, places, sorted_payload, order, parts=parts)
    return indptr, sorted_payload, order


def merge(kernels: CpuKernels, rows: Buffer, columns: Buffer, shape: Shape) -> Merge | None:
    """Sort by row and column, stably, and then merge neighbours that share a cell.

    Returns None if that would take a buffer far longer than the entries.
    """
    count = len(rows)
    dtype = index_dtype(np, shape, count)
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
        columns = kernels.rows(Pattern(kernels, column_offsets, rows, (shape[1], shape[0])))
        indptr, columns, by_row = sort_by_key(kernels, rows, shape[0], columns)
        order = kernels.take(by_column, by_row)
    if kernels.is_canonical(Pattern(kernels, indptr, columns, shape)):
        return Merge(indptr, columns, order, None)
    slots = np.empty(count, dtype)
    kernels.team.run(sorting.merge_duplicates, 0, indptr, columns, slots)
    return Merge(indptr, columns[: indptr[-1]].copy(), order, slots)
