"""Sparse times dense. A row's sums stay in registers until they are complete.

A pass over a row fills two vectors. At a ragged end they overlap, so no width needs a masked tail.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import named_helper
from ..runtime.parts import Buffer, row_share, row_span, unsigned


def _row_step(name: str, combine: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that folds an entry's value times its row of `rhs` into a pair of vectors."""

    def step(held: Any, operands: Any, entry: Any, low_at: int, high_at: int) -> tuple[Any, Any]:
        (low, high), (indices, values, rhs) = held, operands
        row, scale = indices[entry], simd.splat(simd.element(values, entry), low)
        return combine(scale, simd.load(rhs, row, low_at, low), low), combine(
            scale, simd.load(rhs, row, high_at, high), high
        )

    return named_helper(name, step)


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
        high_at, one, operands = rhs.shape[1] - lanes, unsigned(1), (indices, values, rhs)
        for position in range(first, last):
            row = unsigned(order[position])
            entry, stop = row_span(indptr, row)
            even = odd = simd.zeros(rhs, lanes), simd.zeros(rhs, lanes)
            while entry + one < stop:
                even = _add_row(even, operands, entry, 0, high_at)
                odd = _add_row(odd, operands, entry + one, 0, high_at)
                entry += one + one
            if entry < stop:
                even = _add_row(even, operands, entry, 0, high_at)
            simd.store(out, row, 0, simd.add(even[0], odd[0]))
            simd.store(out, row, high_at, simd.add(even[1], odd[1]))

    return narrow_spmm


@functools.cache
def slim_spmm(lanes: int, is_masked: bool) -> Kernel:
    """Like `narrow_spmm`, for rows that fit one vector. Unless it `is_masked`, they fill it."""

    def add_row(sums: Any, indices: Buffer, values: Buffer, rhs: Buffer, entry: Any) -> Any:
        if is_masked:
            row = simd.load_first(rhs, indices[entry], 0, rhs.shape[1], simd.zeros(rhs, lanes))
        else:
            row = simd.load(rhs, indices[entry], 0, lanes)
        return simd.multiply_add(simd.splat(simd.element(values, entry), lanes), row, sums)

    step = named_helper(f"add_slim_row_{lanes}_{is_masked}", add_row)

    @kernel(outputs=1, variant=(lanes, is_masked))
    def slim_spmm(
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
        one, two, three = unsigned(1), unsigned(2), unsigned(3)
        for position in range(first, last):
            row = unsigned(order[position])
            entry, stop = row_span(indptr, row)
            a = b = c = d = simd.zeros(rhs, lanes)
            while entry + three < stop:
                a, b = step(a, indices, values, rhs, entry), step(b, indices, values, rhs, entry + one)
                c, d = step(c, indices, values, rhs, entry + two), step(d, indices, values, rhs, entry + three)
                entry += three + one
            if entry + one < stop:
                a, b = step(a, indices, values, rhs, entry), step(b, indices, values, rhs, entry + one)
                entry += two
            if entry < stop:
                c = step(c, indices, values, rhs, entry)
            sums = simd.add(simd.add(a, b), simd.add(c, d))
            if is_masked:
                simd.store_first(out, row, 0, rhs.shape[1], sums)
            else:
                simd.store(out, row, 0, sums)

    return slim_spmm


@functools.cache
def wide_spmm(lanes: int, op: str, streaming: bool) -> Kernel:
    """Rows of the dense operand are fetched `ahead` entries early, unless that is 0.

    `streaming` stores past the cache, and needs every vector of the result to start on a cache line.
    """
    store = simd.stream if streaming else simd.store
    step, identity = _STEPS_AND_IDENTITIES[op]

    @kernel(outputs=1, variant=(lanes, op, streaming))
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
                initial = simd.full(rhs, identity if start < stop else 0.0, lanes)
                sums = initial, initial
                entry = start
                while entry < stop:
                    if ahead:
                        later = indices[min(entry + unsigned(ahead), final)]
                        simd.prefetch(rhs, later, low_at, sums[0])
                        simd.prefetch(rhs, later, high_at, sums[1])
                        # A row that starts within a cache line reaches into one more.
                        simd.prefetch(rhs, later, end - 1, 1)
                    sums = step(sums, (indices, values, rhs), entry, low_at, high_at)
                    entry += unsigned(1)
                store(out, row, low_at, sums[0])
                store(out, row, high_at, sums[1])
        simd.fence()

    return wide_spmm
