"""The layout for any pattern: one row at a time, with four sums in flight. They are four heads, if there are so many.

Otherwise they are two heads of two entries, or one head of four.
"""

from __future__ import annotations

import functools
from typing import Any

from ..runtime import simd
from ..runtime.lowering import named_helper
from ..runtime.parts import Buffer, unsigned
from .layout import Layout

_AHEAD = 6


@functools.cache
def layout(heads: int, lanes: int, step: int, span: int) -> Layout:
    """The widths of all arrays are multiples of `span`, and that of `step`. So much of a row is held in registers."""
    name, entries, half = f"by_heads_{heads}_{lanes}_{step}_{span}", 4 // heads, span // 2

    def helper(function: Any) -> Any:
        return named_helper(f"{name}_{function.__name__}", function)

    @helper
    def halves(matrix: Buffer, row: Any, at: Any) -> tuple[Any, Any]:
        return simd.load(matrix, row, at, half), simd.load(matrix, row, at + unsigned(half), half)

    @helper
    def terms(unit: Any, other: Buffer, at: Any, first: Any, slot: int, held: Any) -> Any:
        head, _, _, stop, indices, _ = unit
        head, entry = head + unsigned(slot % heads), first + unsigned(slot // heads)
        column = indices[entry if slot < heads else min(entry, stop - unsigned(1))]
        simd.prefetch(other[head], indices[min(entry + unsigned(_AHEAD), unsigned(len(indices) - 1))], at, span)
        low, high = halves(other[head], column, at)
        return simd.folded_products(held[0], low, held[1], high)

    @helper
    def dots(unit: Any, own: Buffer, other: Buffer, scale: Any, absent: float, spare: Buffer, into: Buffer) -> None:
        (head, row, start, stop, _, _), width = unit, unsigned(own.shape[2])
        for at in range(unsigned(0), width, unsigned(span)):
            a, b = halves(own[head], row, at), halves(own[head + unsigned(1 % heads)], row, at)
            c, d = halves(own[head + unsigned(2 % heads)], row, at), halves(own[head + unsigned(3 % heads)], row, at)
            factor = simd.full(into, scale if at + unsigned(span) == width else 1.0, 4)
            for first in range(start, stop, unsigned(entries)):
                left = terms(unit, other, at, first, 0, a), terms(unit, other, at, first, 1, b)
                right = terms(unit, other, at, first, 2, c), terms(unit, other, at, first, 3, d)
                sums, place = simd.totals((left[0], left[1], right[0], right[1])), (first - start) * unsigned(heads)
                if at:
                    sums = simd.add(sums, simd.load_flat(into, place, 4))
                simd.store_flat(into, place, simd.multiply(sums, factor))
        simd.store_flat(into, (stop - start) * unsigned(heads), simd.full(into, absent, lanes))

    @helper
    def add_row(unit: Any, weights: Buffer, other: Buffer, first: Any, slot: int, at: Any, sums: Any) -> Any:
        head, _, start, stop, indices, _ = unit
        entry = first + unsigned(slot // heads)
        if slot >= heads and entry >= stop:
            return sums
        weight = simd.splat(weights[(first - start) * unsigned(heads) + unsigned(slot)], step)
        return simd.multiply_add(
            weight, simd.load(other[head + unsigned(slot % heads)], indices[entry], at, step), sums
        )

    @helper
    def mix(unit: Any, weights: Buffer, other: Buffer, out: Buffer) -> None:
        head, row, start, stop, _, _ = unit
        for at in range(unsigned(0), unsigned(other.shape[2]), unsigned(step)):
            a = b = c = d = simd.zeros(weights, step)
            for first in range(start, stop, unsigned(entries)):
                a, b = add_row(unit, weights, other, first, 0, at, a), add_row(unit, weights, other, first, 1, at, b)
                c, d = add_row(unit, weights, other, first, 2, at, c), add_row(unit, weights, other, first, 3, at, d)
            if heads < 4:
                a, b = simd.add(a, c), simd.add(b, d)
            else:
                simd.store(out[head + unsigned(2)], row, at, c)
                simd.store(out[head + unsigned(3)], row, at, d)
            if heads < 2:
                a = simd.add(a, b)
            else:
                simd.store(out[head + unsigned(1)], row, at, b)
            simd.store(out[head], row, at, a)

    return Layout(name, heads, 1, lanes, dots, mix)
