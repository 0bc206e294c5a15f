"""Products with compressed arrays that their owner may write at any time, as SciPy's users may.

So nothing is planned, and each index is checked as it is read. A kernel that meets a bad one sets `is_bad[0]`.
"""

from __future__ import annotations

import functools
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ..base import CACHE_LINE, CpuBase, aligned_empty
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.machine import PRIVATE_CACHE, VECTOR_BYTES
from ..runtime.parts import Buffer, even_share, row_share, row_span, unsigned

_AHEAD = 16
# Reading an entry and checking its index cost as much as this many registers do.
_STEPS_PER_PASS = 3
_MOST_REGISTERS = 12
# Each row of a share must get this many terms, to pay for being cleared and added up.
_TERMS_PER_ROW = 6


@helper
def _all_rows(indptr: Buffer, part: int, parts: int) -> tuple[Any, Any]:
    """Like `row_share`, but together the parts cover every row even if the offsets are out of order."""
    first, last = row_share(indptr, part, parts)
    return first if part else unsigned(0), last if part < parts - 1 else unsigned(len(indptr) - 1)


@helper
def _later(indices: Buffer, entry: Any, columns: Any) -> Any:
    """Return the column that is worth prefetching at this entry. It is in range, whatever the indices hold."""
    return min(unsigned(indices[min(entry + unsigned(_AHEAD), unsigned(len(indices) - 1))]), unsigned(columns - 1))


@functools.cache
def vectors_for(width: int, item_size: int) -> tuple[int, int]:
    """Return the lanes of the two vectors that cover `width` columns in the fewest steps."""

    def registers(pair: tuple[int, int]) -> int:
        return sum(-(-lanes * item_size // VECTOR_BYTES) for lanes in pair)

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        return -(-width // sum(pair)) * (registers(pair) + _STEPS_PER_PASS), -pair[1]

    sizes = [1 << power for power in reversed(range(min(width.bit_length(), 8)))]
    pairs = [pair for pair in combinations_with_replacement(sizes, 2) if registers(pair) <= _MOST_REGISTERS]
    return min(pairs, key=cost)


@functools.cache
def gather(head: int, tail: int) -> Kernel:
    """A pass over a row fills two vectors of so many lanes, which overlap at a ragged end."""

    @kernel(outputs=2, variant=(head, tail))
    def gather(
        part: int,
        parts: int,
        ahead: bool,
        indptr: Buffer,
        indices: Buffer,
        values: Buffer,
        rhs: Buffer,
        out: Buffer,
        is_bad: Buffer,
    ) -> None:
        (first, last), (columns, width), count = _all_rows(indptr, part, parts), rhs.shape, unsigned(len(indices))
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            if not start <= stop <= count:
                is_bad[0] = True
                return
            for done in range(0, width, head + tail):
                end = min(done + head + tail, width)
                low_at, high_at = max(0, end - head - tail), end - tail
                low, high = simd.zeros(rhs, head), simd.zeros(rhs, tail)
                for entry in range(start, stop):
                    column, scale = unsigned(indices[entry]), values[entry]
                    if column >= unsigned(columns):
                        is_bad[0] = True
                        return
                    if ahead:
                        later = _later(indices, entry, columns)
                        simd.prefetch(rhs, later, low_at, head)
                        simd.prefetch(rhs, later, high_at, tail)
                    low = simd.multiply_add(simd.splat(scale, head), simd.load(rhs, column, low_at, head), low)
                    high = simd.multiply_add(simd.splat(scale, tail), simd.load(rhs, column, high_at, tail), high)
                simd.store(out, row, low_at, low)
                simd.store(out, row, high_at, high)

    return gather


@kernel(outputs=2)
def gather_vector(
    part: int, parts: int, indptr: Buffer, indices: Buffer, values: Buffer, rhs: Buffer, out: Buffer, is_bad: Buffer
) -> None:
    first, last = _all_rows(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        total = out.dtype.type(0)
        if not start <= stop <= unsigned(len(indices)):
            is_bad[0] = True
            return
        for entry in range(start, stop):
            column = unsigned(indices[entry])
            if column >= unsigned(len(rhs)):
                is_bad[0] = True
                return
            total += values[entry] * rhs[column]
        out[row] = total


@functools.cache
def scatter(head: int, tail: int, has_middle: bool) -> Kernel:
    """Each part adds its rows into a share of its own. The shares lie one below the other.

    A row is a vector of `head` lanes and one of `tail`, which may overlap, and more between them if it `has_middle`.
    """

    @kernel(outputs=2, variant=(head, tail, has_middle))
    def scatter(
        part: int,
        parts: int,
        ahead: bool,
        indptr: Buffer,
        indices: Buffer,
        values: Buffer,
        rhs: Buffer,
        shares: Buffer,
        is_bad: Buffer,
    ) -> None:
        (first, last), (top, bottom) = _all_rows(indptr, part, parts), even_share(len(shares), part, parts)
        tail_at, count = rhs.shape[1] - tail, unsigned(len(indices))
        for target in range(top, bottom):
            for at in range(rhs.shape[1]):
                shares[target, unsigned(at)] = 0
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            if not start <= stop <= count:
                is_bad[0] = True
                return
            low, high = simd.load(rhs, row, 0, head), simd.load(rhs, row, tail_at, tail)
            for entry in range(start, stop):
                column, value = unsigned(indices[entry]), values[entry]
                if column >= bottom - top:
                    is_bad[0] = True
                    return
                if ahead:
                    later = top + _later(indices, entry, bottom - top)
                    simd.prefetch(shares, later, 0, head)
                    simd.prefetch(shares, later, tail_at, tail)
                target, scale = top + column, simd.splat(value, head)
                # The last vector is summed before those that it overlaps are stored.
                end = simd.multiply_add(simd.splat(value, tail), high, simd.load(shares, target, tail_at, tail))
                simd.store(shares, target, 0, simd.multiply_add(scale, low, simd.load(shares, target, 0, head)))
                for at in range(head, tail_at if has_middle else 0, head):
                    held = simd.load(shares, target, at, head)
                    simd.store(shares, target, at, simd.multiply_add(scale, simd.load(rhs, row, at, head), held))
                simd.store(shares, target, tail_at, end)

    return scatter


@kernel(outputs=2)
def scatter_vector(
    part: int, parts: int, indptr: Buffer, indices: Buffer, values: Buffer, rhs: Buffer, shares: Buffer, is_bad: Buffer
) -> None:
    (first, last), (top, bottom) = _all_rows(indptr, part, parts), even_share(len(shares), part, parts)
    for target in range(top, bottom):
        shares[target] = 0
    for row in range(first, last):
        (start, stop), factor = row_span(indptr, row), rhs[row]
        if not start <= stop <= unsigned(len(indices)):
            is_bad[0] = True
            return
        for entry in range(start, stop):
            column = unsigned(indices[entry])
            if column >= bottom - top:
                is_bad[0] = True
                return
            shares[top + column] += values[entry] * factor


@kernel(outputs=1)
def add_up(part: int, parts: int, shares: Buffer, out: Buffer) -> None:
    """There are two shares or more."""
    first, last = even_share(len(out), part, parts)
    for at in range(first, last):
        out[at] = shares[0, at] + shares[1, at]
    for share in range(2, len(shares)):
        for at in range(first, last):
            out[at] += shares[share, at]


def product(
    kernels: CpuBase, indptr: Buffer, indices: Buffer, values: Buffer, rhs: Buffer, rows: int, is_by_rows: bool
) -> Buffer | None:
    """Return the product with a real matrix that has some elements, or None if an index is out of range."""
    width, dtype, team, is_bad = rhs.shape[1], values.dtype, kernels.team, np.zeros(1, np.bool)
    matrix, rhs = tuple(map(kernels.prepare, (indptr, indices, values))), kernels.prepare(rhs)
    work = (len(indices) + 4 * len(indptr)) * (1 + width * dtype.itemsize // 32)
    out = aligned_empty(rows, width, dtype)
    if is_by_rows and width == 1:
        team.run(gather_vector, work, *matrix, kernels.prepare(rhs[:, 0]), out[:, 0], is_bad)
    elif is_by_rows:
        rhs = kernels.for_rereading((len(rhs), width), dtype, len(indices))(rhs)
        team.run(
            gather(*vectors_for(width, dtype.itemsize)), work, rhs.nbytes > PRIVATE_CACHE, *matrix, rhs, out, is_bad
        )
    else:
        parts = max(1, min(team.size(work), len(indices) // (_TERMS_PER_ROW * rows)))
        shares = out if parts == 1 else aligned_empty(parts * rows, width, dtype)
        if width == 1:
            team.run(scatter_vector, work, *matrix, kernels.prepare(rhs[:, 0]), shares[:, 0], is_bad, parts=parts)
        else:
            head, tail = vectors_for(width, dtype.itemsize)
            if has_middle := width > head + tail:
                head = tail = CACHE_LINE // dtype.itemsize
            ahead = out.nbytes > PRIVATE_CACHE
            team.run(scatter(head, tail, has_middle), work, ahead, *matrix, rhs, shares, is_bad, parts=parts)
        if parts > 1:
            team.run(add_up, shares.size // 4, shares.reshape(parts, -1), out.reshape(-1))
    return None if is_bad[0] else out
