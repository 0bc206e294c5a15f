"""Dense times dense, at a pattern's entries. A row of `lhs` stays in registers for all its dot products."""

from __future__ import annotations

import functools

from .runtime import simd
from .runtime.launch import Kernel, kernel
from .runtime.parts import Buffer, row_share, row_span, unsigned


@functools.cache
def sddmm(lanes: int, ragged: bool) -> Kernel:
    """A pass over a row covers two vectors of columns. If `ragged`, the last pass's overlap what is done.

    Rows of `rhs_t` are fetched `ahead` entries early, unless that is 0.
    """

    @kernel(outputs=1, variant=(lanes, ragged))
    def sddmm(
        part: int, parts: int, ahead: int, indptr: Buffer, indices: Buffer, lhs: Buffer, rhs_t: Buffer, out: Buffer
    ) -> None:
        first, last = row_share(indptr, part, parts)
        width, final = lhs.shape[1], unsigned(len(indices) - 1)
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            done = 0
            while done < width and start < stop:
                end = min(done + 2 * lanes, width)
                low_at, high_at = max(0, end - 2 * lanes), end - lanes
                low, high = simd.load(lhs, row, low_at, lanes), simd.load(lhs, row, high_at, lanes)
                # Both factors lose the lanes that are counted elsewhere, as zero times infinity is NaN.
                low_skip, high_skip = done - low_at, max(done, low_at + lanes) - high_at
                if ragged:
                    low, high = simd.clear_below(low_skip, low), simd.clear_below(high_skip, high)
                entry = start
                while entry < stop:
                    if ahead:
                        later = indices[min(entry + unsigned(ahead), final)]
                        simd.prefetch(rhs_t, later, low_at, lanes)
                        simd.prefetch(rhs_t, later, high_at, lanes)
                        simd.prefetch(rhs_t, later, end - 1, 1)
                    x, y = (
                        simd.load(rhs_t, indices[entry], low_at, lanes),
                        simd.load(rhs_t, indices[entry], high_at, lanes),
                    )
                    if ragged:
                        x, y = simd.clear_below(low_skip, x), simd.clear_below(high_skip, y)
                    total = simd.dot(low, x, high, y)
                    out[entry] = out[entry] + total if done else total
                    entry += unsigned(1)
                done = end

    return sddmm
