"""Dense times dense, at a pattern's entries. A row of `lhs` stays in registers for all its dot products."""

from __future__ import annotations

import functools
from typing import Any

from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import named_helper
from ..runtime.parts import Buffer, row_share, row_span, unsigned


@functools.cache
def sddmm(lanes: int, ragged: bool, in_fours: bool) -> Kernel:
    """A pass over a row covers two vectors of columns. If `ragged`, the last pass's overlap what is done.

    Rows of `rhs_t` are fetched `ahead` entries early, unless that is 0. If it `adds`, `out` holds earlier terms.
    `in_fours` finishes four dot products together, with the same bits, and does not prefetch for those.
    """

    def terms(held: Any, places: Any, indices: Buffer, rhs_t: Buffer, entry: Any) -> Any:
        (low, high), (low_at, high_at, low_skip, high_skip) = held, places
        x, y = simd.load(rhs_t, indices[entry], low_at, lanes), simd.load(rhs_t, indices[entry], high_at, lanes)
        if ragged:
            x, y = simd.clear_below(low_skip, x), simd.clear_below(high_skip, y)
        return simd.folded_products(low, x, high, y)

    terms_of = named_helper(f"terms_{lanes}_{ragged}", terms)

    @kernel(outputs=1, variant=(lanes, ragged, in_fours))
    def sddmm(
        part: int,
        parts: int,
        ahead: int,
        adds: bool,
        indptr: Buffer,
        indices: Buffer,
        lhs: Buffer,
        rhs_t: Buffer,
        out: Buffer,
    ) -> None:
        first, last = row_share(indptr, part, parts)
        width, final = lhs.shape[1], unsigned(len(indices) - 1)
        one, two, three = unsigned(1), unsigned(2), unsigned(3)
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
                held, places, entry = (low, high), (low_at, high_at, low_skip, high_skip), start
                while in_fours and entry + three < stop:
                    a = terms_of(held, places, indices, rhs_t, entry)
                    b = terms_of(held, places, indices, rhs_t, entry + one)
                    c = terms_of(held, places, indices, rhs_t, entry + two)
                    d = terms_of(held, places, indices, rhs_t, entry + three)
                    sums = simd.totals((a, b, c, d))
                    simd.store_flat(out, entry, simd.add(simd.load_flat(out, entry, 4), sums) if adds or done else sums)
                    entry += three + one
                while entry < stop:
                    if ahead:
                        later = indices[min(entry + unsigned(ahead), final)]
                        simd.prefetch(rhs_t, later, low_at, lanes)
                        simd.prefetch(rhs_t, later, high_at, lanes)
                        simd.prefetch(rhs_t, later, end - 1, 1)
                    total = simd.total(terms_of(held, places, indices, rhs_t, entry))
                    out[entry] = out[entry] + total if adds or done else total
                    entry += one
                done = end

    return sddmm
