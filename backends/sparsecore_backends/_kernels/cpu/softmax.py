"""The softmax of each row, and its derivative."""

from __future__ import annotations

import numpy as np

from ..pattern import Pattern
from .base import CpuBase, optional_kernel
from .runtime.launch import Kernel, kernel
from .runtime.parts import Buffer, row_share, row_span


@kernel(outputs=1)
def softmax_rows(part: int, parts: int, indptr: Buffer, scores: Buffer, out: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        # A NaN is passed over here, and reaches the whole row through the total.
        largest = out.dtype.type(-np.inf)
        for entry in range(start, stop):
            largest = scores[entry] if scores[entry] > largest else largest
        shift = out.dtype.type(0) if largest == -np.inf else largest
        total = 0.0
        for entry in range(start, stop):
            out[entry] = np.exp(scores[entry] - shift)
            total += out[entry]
        scale = out.dtype.type(1 / total if total != 0 else 0)
        for entry in range(start, stop):
            out[entry] *= scale


@kernel(outputs=1)
def softmax_derivative_rows(
    part: int, parts: int, indptr: Buffer, weights: Buffer, direction: Buffer, out: Buffer
) -> None:
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        total = 0.0
        for entry in range(start, stop):
            total += weights[entry] * direction[entry]
        mean = out.dtype.type(total)
        for entry in range(start, stop):
            out[entry] = weights[entry] * (direction[entry] - mean)


def _by_rows(kernels: CpuBase, rows_kernel: Kernel, pattern: Pattern, *operands: Buffer) -> Buffer:
    prepared = [kernels.prepare(operand) for operand in operands]
    out = np.empty(pattern.nnz, prepared[0].dtype)
    kernels.team.run(rows_kernel, 8 * (pattern.nnz + pattern.shape[0]), pattern.indptr, *prepared, out)
    return out


@optional_kernel
def softmax(kernels: CpuBase, pattern: Pattern, scores: Buffer) -> Buffer:
    return _by_rows(kernels, softmax_rows, pattern, scores)


@optional_kernel
def softmax_derivative(kernels: CpuBase, pattern: Pattern, weights: Buffer, direction: Buffer) -> Buffer:
    return _by_rows(kernels, softmax_derivative_rows, pattern, weights, direction)
