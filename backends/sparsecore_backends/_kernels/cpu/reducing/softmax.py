"""The softmax of each row, and its derivative, for one matrix or a batch. Totals are in double precision.

A row is whole vectors and then a tail of at least one entry, which stays in a register from pass to pass.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...pattern import CsrPattern
from ..base import CpuBase, aligned_empty, optional_kernel
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.machine import VECTOR_BYTES
from ..runtime.parts import Buffer, row_share, row_span, unsigned


@helper
def _tail_start(start: Any, stop: Any, step: Any) -> Any:
    return start + (stop - start - unsigned(1)) // step * step


@functools.cache
def softmax_rows(lanes: int, is_half: bool) -> Kernel:
    """The powers wait in `out` for their total, unless that would round them."""

    @kernel(outputs=1, variant=(lanes, is_half))
    def softmax_rows(part: int, parts: int, indptr: Buffer, scores: Buffer, out: Buffer) -> None:
        first, last = row_share(indptr, part, parts)
        step, doubles = unsigned(lanes), simd.splat(0.0, lanes)
        lowest = simd.full(scores, -np.inf, lanes)
        for matrix in range(len(scores)):
            for row in range(first, last):
                start, stop = row_span(indptr, row)
                if start == stop:
                    continue
                tail_at = _tail_start(start, stop, step)
                top = tail = simd.load_first(scores, matrix, tail_at, stop - tail_at, lowest)
                for entry in range(start, tail_at, step):
                    top = simd.maximum(simd.load(scores, matrix, entry, lanes), top)
                # A NaN that is passed over here reaches the whole row through the total.
                largest = simd.largest(top)
                shift = simd.zeros(scores, lanes) if largest == -np.inf else simd.splat(largest, lanes)

                tail = simd.exp(simd.subtract(tail, shift))
                sums = simd.convert(tail, doubles)
                for entry in range(start, tail_at, step):
                    powers = simd.exp(simd.subtract(simd.load(scores, matrix, entry, lanes), shift))
                    sums = simd.add(sums, simd.convert(powers, doubles))
                    simd.store(out, matrix, entry, powers)
                total = simd.total(sums)
                scale = simd.full(scores, 1 / total if total != 0 else 0.0, lanes)

                for entry in range(start, tail_at, step):
                    if is_half:
                        powers = simd.exp(simd.subtract(simd.load(scores, matrix, entry, lanes), shift))
                    else:
                        powers = simd.load(out, matrix, entry, lanes)
                    simd.store(out, matrix, entry, simd.multiply(powers, scale))
                simd.store_first(out, matrix, tail_at, stop - tail_at, simd.multiply(tail, scale))

    return softmax_rows


@functools.cache
def softmax_derivative_rows(lanes: int) -> Kernel:
    @kernel(outputs=1, variant=lanes)
    def softmax_derivative_rows(
        part: int, parts: int, indptr: Buffer, weights: Buffer, direction: Buffer, out: Buffer
    ) -> None:
        first, last = row_share(indptr, part, parts)
        step, doubles, zeros = unsigned(lanes), simd.splat(0.0, lanes), simd.zeros(weights, lanes)
        for matrix in range(len(weights)):
            for row in range(first, last):
                start, stop = row_span(indptr, row)
                if start == stop:
                    continue
                tail_at = _tail_start(start, stop, step)
                tail_weights = simd.load_first(weights, matrix, tail_at, stop - tail_at, zeros)
                tail = simd.load_first(direction, matrix, tail_at, stop - tail_at, zeros)
                sums = simd.convert(simd.multiply(tail_weights, tail), doubles)
                for entry in range(start, tail_at, step):
                    y, g = simd.load(weights, matrix, entry, lanes), simd.load(direction, matrix, entry, lanes)
                    sums = simd.add(sums, simd.convert(simd.multiply(y, g), doubles))
                mean = simd.full(weights, simd.total(sums), lanes)
                for entry in range(start, tail_at, step):
                    y, g = simd.load(weights, matrix, entry, lanes), simd.load(direction, matrix, entry, lanes)
                    simd.store(out, matrix, entry, simd.multiply(y, simd.subtract(g, mean)))
                tail = simd.multiply(tail_weights, simd.subtract(tail, mean))
                simd.store_first(out, matrix, tail_at, stop - tail_at, tail)

    return softmax_derivative_rows


def _lanes(array: Buffer) -> int:
    return VECTOR_BYTES // max(4, array.itemsize)


def _by_rows(kernels: CpuBase, rows_kernel: Kernel, pattern: CsrPattern, *operands: Buffer) -> Buffer:
    stacks = list(map(kernels.for_products, map(np.atleast_2d, operands)))
    out = aligned_empty(len(stacks[0]), pattern.nnz, stacks[0].dtype)
    kernels.team.run(rows_kernel, len(out) * (2 * pattern.nnz + 24 * pattern.shape[0]), pattern.indptr, *stacks, out)
    return out.reshape(operands[0].shape)


@optional_kernel
def softmax(kernels: CpuBase, pattern: CsrPattern, scores: Buffer) -> Buffer:
    return _by_rows(kernels, softmax_rows(_lanes(scores), scores.itemsize == 2), pattern, scores)


@optional_kernel
def softmax_derivative(kernels: CpuBase, pattern: CsrPattern, weights: Buffer, direction: Buffer) -> Buffer:
    return _by_rows(kernels, softmax_derivative_rows(_lanes(weights)), pattern, weights, direction)
