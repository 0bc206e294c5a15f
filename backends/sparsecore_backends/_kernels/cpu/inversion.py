"""Some elements of the inverse of `L @ D @ L.H`, by Takahashi's recurrence, for about the work of factorising.

Let `s` be the rows of column `j` of `L`, below the diagonal. The inverse `Z` has `Z[s, j] = -Z[s, s] @ L[s, j]`, and
all of `Z[s, s]` lies on the pattern of later columns. So `Z` is found on the pattern of `L`, from the last column back.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..pattern import CsrPattern
from .base import CpuBase, optional_kernel
from .runtime import simd
from .runtime.launch import kernel
from .runtime.lowering import helper
from .runtime.parts import Buffer, row_span, unsigned

_LANES = 4


@kernel(outputs=5)
def fill_columns(
    part: int,
    parts: int,
    indptr: Buffer,
    indices: Buffer,
    parents: Buffer,
    seen: Buffer,
    ends: Buffer,
    rows: Buffer,
    places: Buffer,
) -> None:
    """Append each row of `L` to its columns: those on the paths up the elimination tree from the matrix's entries.

    If `rows` is empty, only count them. `places` gets the place in `rows` of each of those entries.
    """
    for row in range(len(indptr) - 1):
        start, stop = row_span(indptr, row)
        for entry in range(start, stop):
            column = unsigned(indices[entry])
            while seen[column] != row:
                if len(rows):
                    rows[unsigned(ends[column])] = row
                ends[column] += 1
                seen[column] = row
                if parents[column] < 0 and column != unsigned(row):
                    parents[column] = row
                if column != unsigned(row):
                    column = unsigned(parents[column])
            places[entry] = ends[unsigned(indices[entry])] - 1


@helper
def _find(rows: Buffer, low: Any, high: Any, row: Any) -> Any:
    """Return the place of a row that lies between `low` and `high`. Most often it is the first."""
    while rows[low] != row:
        middle = (low + high) >> unsigned(1)
        low, high = (middle, high) if rows[middle] <= row else (low, middle)
    return low


@helper
def _add_products(front: Buffer, row: Any, at: Any, factors: Any, sums: Any) -> Any:
    return simd.multiply_add(simd.load(front, row, at, _LANES), factors, sums)


@helper
def _four_dots(front: Buffer, row: Any, column: Buffer, start: Any, stop: Any) -> Any:
    """Multiply four rows by a column. That is zero outside `start:stop`, so whole vectors may overhang."""
    a = b = c = d = simd.zeros(column, _LANES)
    for at in range(start, stop, unsigned(_LANES)):
        factors = simd.load_flat(column, at, _LANES)
        a, b = _add_products(front, row, at, factors, a), _add_products(front, row + unsigned(1), at, factors, b)
        c = _add_products(front, row + unsigned(2), at, factors, c)
        d = _add_products(front, row + unsigned(3), at, factors, d)
    return simd.totals((a, b, c, d))


@kernel(outputs=5)
def invert(
    part: int,
    parts: int,
    firsts: Buffer,
    offsets: Buffer,
    rows: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    pivots: Buffer,
    where: Buffer,
    column: Buffer,
    dots: Buffer,
    front: Buffer,
    inverse: Buffer,
) -> None:
    """Work on the columns of one supernode, from `firsts`, in a dense `front` that holds `Z` on their rows."""
    one = unsigned(1)
    for node in range(len(firsts) - 2, -1, -1):
        first, width = unsigned(firsts[node]), unsigned(firsts[node + 1] - firsts[node])
        top, bottom = row_span(offsets, first)
        size = bottom - top
        for a in range(size):
            where[unsigned(rows[top + a])] = a
        for a in range(width, size):
            place, end = row_span(offsets, rows[top + a])
            for b in range(a, size):
                place = _find(rows, place, end, rows[top + b])
                front[b, a], front[a, b] = inverse[place], inverse[place].conjugate()
                place += one
        for done in range(width):
            a = width - one - done
            start, stop = row_span(indptr, first + a)
            for entry in range(start, stop):
                column[unsigned(where[unsigned(indices[entry])])] = values[entry]
            for b in range(a + one, size, unsigned(4)):
                simd.store_flat(dots, b, _four_dots(front, b, column, a + one, size))
            place, diagonal = unsigned(offsets[first + a]) - a, 1 / pivots[first + a]
            for b in range(a + one, size):
                diagonal += (column[b].conjugate() * dots[b]).real
                front[b, a] = inverse[place + b] = -dots[b]
                front[a, b], column[b] = -dots[b].conjugate(), 0
            front[a, a] = inverse[place + a] = diagonal
            column[a] = 0


@optional_kernel
def inverse_from_factors(
    kernels: CpuBase, lower: CsrPattern, values: Buffer, indptr: Buffer, indices: Buffer, pivots: Buffer
) -> Buffer:
    """Return the inverse at the entries of `lower`, which holds the matrix's lower triangle and its diagonal.

    `L` is given by columns, in any order. It lacks the elements that came out as zero, so its pattern is found again.
    """
    size = lower.shape[0]
    parents, places = np.full(size, -1), np.empty(lower.nnz, np.int64)

    def fill(ends: Buffer, rows: Buffer) -> None:
        kernels.team.run(fill_columns, 0, lower.indptr, lower.indices, parents, np.full(size, -1), ends, rows, places)

    counts = np.zeros(size, np.int64)
    fill(counts, np.empty(0, np.int32))
    offsets = np.cumulative_sum(counts, include_initial=True)
    rows = np.empty(offsets[-1], np.int32)
    fill(offsets[:-1].copy(), rows)
    # In a supernode, each column has the rows of the one before, less the first.
    continues = (parents[:-1] == np.arange(1, size)) & (counts[:-1] == counts[1:] + 1)
    firsts = np.flatnonzero(np.concatenate([[True], ~continues, [True]]))
    # An odd number of cache lines apart, the rows of the front do not compete for the same few.
    side = 8 * ((int(counts.max()) + _LANES) // 8 + 1 | 1)
    work = np.empty(size, np.int64), *(np.zeros(shape, values.dtype) for shape in (side, side, (side, side)))
    inverse = np.empty(len(rows), values.dtype)
    kernels.team.run(invert, 0, firsts, offsets, rows, indptr, indices, values, pivots, *work, inverse)
    found: Buffer = inverse[places]
    return found
