"""Sparse times dense. A row's sums stay in registers until they are complete.

A pass over a row fills two vectors. At a ragged end they overlap, so no width needs a masked tail.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import simd
from .compile import helper
from .launch import Kernel, kernel
from .parts import Buffer, even_share, row_share, row_span, unsigned

BLOCK_ROWS = 1024
_LONG_ROW = 64


@kernel(outputs=1)
def order_rows(part: int, parts: int, indptr: Buffer, order: Buffer) -> None:
    """Sort each block of rows by length.

    Taken in this order, rows end where the branch predictor expects, and the blocks keep them near
    their neighbours in cache.
    """
    first, last = even_share((len(order) + BLOCK_ROWS - 1) // BLOCK_ROWS, part, parts)
    places = np.empty(_LONG_ROW + 2, np.intp)
    for block in range(np.intp(first), np.intp(last)):
        rows = range(block * BLOCK_ROWS, min(len(order), (block + 1) * BLOCK_ROWS))
        for length in range(len(places)):
            places[length] = 0
        places[0] = block * BLOCK_ROWS
        for row in rows:
            places[min(indptr[row + 1] - indptr[row], _LONG_ROW) + 1] += 1
        for length in range(_LONG_ROW):
            places[length + 1] += places[length]
        for row in rows:
            length = min(indptr[row + 1] - indptr[row], _LONG_ROW)
            order[places[length]] = row
            places[length] += 1


@kernel(outputs=1)
def spmv(
    part: int,
    parts: int,
    costs: Buffer,
    order: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    x: Buffer,
    out: Buffer,
) -> None:
    first, last = row_share(costs, part, parts)
    one, two, three, four = unsigned(1), unsigned(2), unsigned(3), unsigned(4)
    zero = out.dtype.type(0)
    for position in range(first, last):
        row = unsigned(order[position])
        entry, stop = row_span(indptr, row)
        a = b = c = d = zero
        while entry + four <= stop:
            a += values[entry] * x[unsigned(indices[entry])]
            b += values[entry + one] * x[unsigned(indices[entry + one])]
            c += values[entry + two] * x[unsigned(indices[entry + two])]
            d += values[entry + three] * x[unsigned(indices[entry + three])]
            entry += four
        if entry + two <= stop:
            a += values[entry] * x[unsigned(indices[entry])]
            b += values[entry + one] * x[unsigned(indices[entry + one])]
            entry += two
        if entry < stop:
            c += values[entry] * x[unsigned(indices[entry])]
        out[row] = (a + b) + (c + d)


def _row_step(name: str, combine: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that folds `value` times a row of `rhs` into a pair of vectors."""

    def step(held: Any, value: Any, rhs: Buffer, row: Any, low_at: int, high_at: int) -> tuple[Any, Any]:
        low, high = held
        scale = simd.splat(value, low)
        return combine(scale, simd.load(rhs, row, low_at, low), low), combine(
            scale, simd.load(rhs, row, high_at, high), high
        )

    step.__qualname__ = name  # Cached code finds a function by its name.
    return helper(step)


_add_row = _row_step("add_row", simd.multiply_add)
_STEPS_AND_IDENTITIES = {
    "sum": (_add_row, 0.0),
    "max": (_row_step("max_row", simd.multiply_max), -np.inf),
    "min": (_row_step("min_row", simd.multiply_min), np.inf),
}


@functools.cache
def narrow_spmm(lanes: int) -> Kernel:
    """Short vectors leave registers for a second entry in flight, which hides the adder's latency."""

    @kernel(outputs=1, variant=lanes)
    def narrow_spmm(
        part: int,
        parts: int,
        costs: Buffer,
        order: Buffer,
        indptr: Buffer,
        indices: Buffer,
        values: Buffer,
        rhs: Buffer,
        out: Buffer,
    ) -> None:
        first, last = row_share(costs, part, parts)
        high_at, one = rhs.shape[1] - lanes, unsigned(1)
        for position in range(first, last):
            row = unsigned(order[position])
            entry, stop = row_span(indptr, row)
            even = odd = simd.zeros(rhs, lanes), simd.zeros(rhs, lanes)
            while entry + one < stop:
                even = _add_row(even, values[entry], rhs, indices[entry], 0, high_at)
                odd = _add_row(odd, values[entry + one], rhs, indices[entry + one], 0, high_at)
                entry += one + one
            if entry < stop:
                even = _add_row(even, values[entry], rhs, indices[entry], 0, high_at)
            simd.store(out, row, 0, simd.add(even[0], odd[0]))
            simd.store(out, row, high_at, simd.add(even[1], odd[1]))

    return narrow_spmm


@functools.cache
def wide_spmm(lanes: int, op: str) -> Kernel:
    """Rows of the dense operand are fetched `ahead` entries early, unless that is 0."""
    step, identity = _STEPS_AND_IDENTITIES[op]

    @kernel(outputs=1, variant=(lanes, op))
    def wide_spmm(
        part: int, parts: int, ahead: int, indptr: Buffer, indices: Buffer, values: Buffer, rhs: Buffer, out: Buffer
    ) -> None:
        first, last = row_share(indptr, part, parts)
        width, final = rhs.shape[1], unsigned(len(indices) - 1)
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            end = 0
            while end < width:
                end = min(end + 2 * lanes, width)
                low_at, high_at = max(0, end - 2 * lanes), end - lanes
                initial = simd.splat(rhs.dtype.type(identity if start < stop else 0.0), lanes)
                sums = initial, initial
                entry = start
                while entry < stop:
                    if ahead:
                        later = indices[min(entry + unsigned(ahead), final)]
                        simd.prefetch(rhs, later, low_at, sums[0])
                        simd.prefetch(rhs, later, high_at, sums[1])
                    sums = step(sums, values[entry], rhs, indices[entry], low_at, high_at)
                    entry += unsigned(1)
                simd.store(out, row, low_at, sums[0])
                simd.store(out, row, high_at, sums[1])

    return wide_spmm
