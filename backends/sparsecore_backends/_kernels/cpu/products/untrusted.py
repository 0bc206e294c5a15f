"""Products with compressed arrays that their owner may write at any time, as SciPy's users may.

So nothing is planned, and each index is checked as it is read. A kernel that meets a bad one sets `is_bad[0]`.
Every sum is taken in stored order, whatever the number of threads.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..base import CpuBase, aligned_empty
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.machine import PRIVATE_CACHE, VECTOR_BYTES
from ..runtime.parts import Buffer, row_share, row_span, unsigned
from .dense_products import lanes_for

_AHEAD = 8
_BATCH = 256


@helper
def _all_rows(indptr: Buffer, part: int, parts: int) -> tuple[Any, Any]:
    """Like `row_share`, but together the parts cover every row even if the offsets are out of order."""
    first, last = row_share(indptr, part, parts)
    return first if part else unsigned(0), last if part < parts - 1 else unsigned(len(indptr) - 1)


@functools.cache
def gather(lanes: int) -> Kernel:
    """A pass over a row fills two vectors, which overlap at a ragged end. One lane stands for a vector operand."""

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


@functools.cache
def scatter(lanes: int) -> Kernel:
    """Each part owns the rows of `out` between two `bounds`. It reads all the indices, and picks out its own."""

    @kernel(outputs=2, variant=lanes)
    def scatter(
        part: int,
        parts: int,
        bounds: Buffer,
        indptr: Buffer,
        indices: Buffer,
        values: Buffer,
        rhs: Buffer,
        out: Buffer,
        is_bad: Buffer,
    ) -> None:
        (top, bottom), tail = row_span(bounds, part), rhs.shape[1] - lanes
        entries, targets = np.empty(_BATCH, np.uintp), np.empty(_BATCH, np.uintp)
        for row in range(unsigned(len(indptr) - 1)):
            start, stop = row_span(indptr, row)
            if not start <= stop <= unsigned(len(indices)):
                is_bad[0] = True
                return
            for batch in range(start, stop, unsigned(_BATCH)):
                count = highest = unsigned(0)
                for entry in range(batch, min(batch + unsigned(_BATCH), stop)):
                    target = unsigned(indices[entry])
                    entries[count], targets[count], highest = entry, target, max(highest, target)
                    count += unsigned(target - top < bottom - top)
                if highest >= unsigned(len(out)):
                    is_bad[0] = True
                    return
                for mine in range(count):
                    target, scale = targets[mine], simd.splat(values[entries[mine]], lanes)
                    # The last vector overlaps the one before, so it is summed before that is stored.
                    end = simd.multiply_add(
                        scale, simd.load(rhs, row, tail, lanes), simd.load(out, target, tail, lanes)
                    )
                    for at in range(0, tail, lanes):
                        held = simd.load(out, target, at, lanes)
                        simd.store(out, target, at, simd.multiply_add(scale, simd.load(rhs, row, at, lanes), held))
                    simd.store(out, target, tail, end)

    return scatter


def _even_bounds(indices: Buffer, size: int, parts: int) -> Buffer:
    """Cut `size` lines into ranges with about as many entries each, judging by a sample."""
    sample = np.sort(indices[:: 1 + len(indices) // 512 | 1])
    cuts = np.clip(sample[len(sample) * np.arange(1, parts) // parts], 0, size) if parts > 1 else []
    return np.array([0, *cuts, size], np.intp)


def product(
    kernels: CpuBase, indptr: Buffer, indices: Buffer, values: Buffer, rhs: Buffer, rows: int, is_by_rows: bool
) -> Buffer | None:
    """Return the product with a real matrix that has some elements, or None if an index is out of range."""
    width, dtype, team, is_bad = rhs.shape[1], values.dtype, kernels.team, np.zeros(1, np.bool)
    arrays = *map(kernels.prepare, (indptr, indices, values)), kernels.prepare(rhs)
    work = (len(indices) + 4 * len(indptr)) * (1 + width * dtype.itemsize // 32)
    out = aligned_empty(rows, width, dtype)
    if is_by_rows:
        ahead = width > 1 and rhs.nbytes > PRIVATE_CACHE
        team.run(gather(lanes_for(width, dtype.itemsize)), work, ahead, *arrays, out, is_bad)
    else:
        out[...] = 0
        parts, lanes = team.size(work), min(1 << width.bit_length() - 1, 2 * VECTOR_BYTES // dtype.itemsize)
        team.run(scatter(lanes), work, _even_bounds(indices, rows, parts), *arrays, out, is_bad, parts=parts)
    return None if is_bad[0] else out
