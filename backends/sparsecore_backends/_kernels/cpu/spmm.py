"""Sparse times dense. A row's sums stay in registers until they are complete.

A pass over a row fills two vectors. At a ragged end they overlap, so no width needs a masked tail.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .runtime import simd
from .runtime.launch import Kernel, kernel
from .runtime.lowering import helper
from .runtime.parts import Buffer, row_share, row_span, unsigned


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
                initial = simd.splat(rhs.dtype.type(identity if start < stop else 0.0), lanes)
                sums = initial, initial
                entry = start
                while entry < stop:
                    if ahead:
                        later = indices[min(entry + unsigned(ahead), final)]
                        simd.prefetch(rhs, later, low_at, sums[0])
                        simd.prefetch(rhs, later, high_at, sums[1])
                        # A row that starts within a cache line reaches into one more.
                        simd.prefetch(rhs, later, end - 1, 1)
                    sums = step(sums, values[entry], rhs, indices[entry], low_at, high_at)
                    entry += unsigned(1)
                store(out, row, low_at, sums[0])
                store(out, row, high_at, sums[1])
        simd.fence()

    return wide_spmm
