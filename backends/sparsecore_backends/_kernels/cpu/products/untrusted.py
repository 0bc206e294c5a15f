"""Products with compressed arrays that their owner may write at any time, as SciPy's users may.

So nothing is planned, and each index is checked as it is read. A kernel that meets a bad one sets `is_bad[0]`.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..base import CACHE_LINE, CpuBase, aligned_empty
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.machine import PRIVATE_CACHE
from ..runtime.parts import Buffer, even_share, row_share, row_span, unsigned
from .dense_products import lanes_for

_AHEAD = 8
# Each row of a share must get this many terms, to pay for being cleared and added up.
_TERMS_PER_ROW = 6


@helper
def _all_rows(indptr: Buffer, part: int, parts: int) -> tuple[Any, Any]:
    """Like `row_share`, but together the parts cover every row even if the offsets are out of order."""
    first, last = row_share(indptr, part, parts)
    return first if part else unsigned(0), last if part < parts - 1 else unsigned(len(indptr) - 1)


@functools.cache
def gather(lanes: int) -> Kernel:
    """A pass over a row fills two vectors, which overlap at a ragged end."""

    @kernel(outputs=2, variant=lanes)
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
            for done in range(0, width, 2 * lanes):
                end = min(done + 2 * lanes, width)
                low_at, high_at = max(0, end - 2 * lanes), end - lanes
                low = high = simd.zeros(rhs, lanes)
                for entry in range(start, stop):
                    column, scale = unsigned(indices[entry]), simd.splat(values[entry], lanes)
                    if column >= unsigned(columns):
                        is_bad[0] = True
                        return
                    if ahead:
                        later = min(
                            unsigned(indices[min(entry + unsigned(_AHEAD), count - unsigned(1))]), unsigned(columns - 1)
                        )
                        simd.prefetch(rhs, later, low_at, lanes)
                        simd.prefetch(rhs, later, high_at, lanes)
                    low = simd.multiply_add(scale, simd.load(rhs, column, low_at, lanes), low)
                    high = simd.multiply_add(scale, simd.load(rhs, column, high_at, lanes), high)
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
def scatter(lanes: int, has_middle: bool) -> Kernel:
    """Each part adds its rows into a share of its own. The shares lie one below the other.

    A row is a first vector and a last one, which may overlap, and more between them if it `has_middle`.
    """

    @kernel(outputs=2, variant=(lanes, has_middle))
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
        tail, count = rhs.shape[1] - lanes, unsigned(len(indices))
        for target in range(top, bottom):
            for at in range(0, tail if has_middle else 1, lanes):
                simd.store(shares, target, at, simd.zeros(shares, lanes))
            simd.store(shares, target, tail, simd.zeros(shares, lanes))
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            if not start <= stop <= count:
                is_bad[0] = True
                return
            low, high = simd.load(rhs, row, 0, lanes), simd.load(rhs, row, tail, lanes)
            for entry in range(start, stop):
                column, scale = unsigned(indices[entry]), simd.splat(values[entry], lanes)
                if column >= bottom - top:
                    is_bad[0] = True
                    return
                if has_middle and ahead:
                    later = top + unsigned(indices[min(entry + unsigned(_AHEAD), count - unsigned(1))])
                    simd.prefetch(shares, min(later, bottom - unsigned(1)), 0, lanes)
                    simd.prefetch(shares, min(later, bottom - unsigned(1)), tail, lanes)
                target = top + column
                # The last vector is summed before those that it overlaps are stored.
                end = simd.multiply_add(scale, high, simd.load(shares, target, tail, lanes))
                simd.store(shares, target, 0, simd.multiply_add(scale, low, simd.load(shares, target, 0, lanes)))
                for at in range(lanes, tail if has_middle else 0, lanes):
                    held = simd.load(shares, target, at, lanes)
                    simd.store(shares, target, at, simd.multiply_add(scale, simd.load(rhs, row, at, lanes), held))
                simd.store(shares, target, tail, end)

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
        team.run(gather(lanes_for(width, dtype.itemsize)), work, rhs.nbytes > PRIVATE_CACHE, *matrix, rhs, out, is_bad)
    else:
        parts = max(1, min(team.size(work), len(indices) // (_TERMS_PER_ROW * rows)))
        shares = out if parts == 1 else aligned_empty(parts * rows, width, dtype)
        if width == 1:
            team.run(scatter_vector, work, *matrix, kernels.prepare(rhs[:, 0]), shares[:, 0], is_bad, parts=parts)
        else:
            ahead, lanes = out.nbytes > PRIVATE_CACHE, min(1 << width.bit_length() - 1, CACHE_LINE // dtype.itemsize)
            team.run(scatter(lanes, width > 2 * lanes), work, ahead, *matrix, rhs, shares, is_bad, parts=parts)
        if parts > 1:
            team.run(add_up, shares.size // 4, shares.reshape(parts, -1), out.reshape(-1))
    return None if is_bad[0] else out
