"""The gradient of min or max aggregation, shared among tied entries as torch's `scatter_reduce` shares it.

`best` is the aggregation's result, and an entry is tied in column `k` if its product there equals `best[row, k]`.
Products are found again and compared, so nothing is stored for each entry and column. As in torch, the others' shares
are multiplied by zero rather than skipped, so a NaN reaches the same places. In each kernel, the last pass over a row
overlaps the one before.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...pattern import CsrPattern, Matrix
from ..base import CpuBase, aligned_empty, computed_dtype, optional_kernel
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.machine import HAS_AVX512, VECTOR_BYTES
from ..runtime.parts import Buffer, row_share, row_span, unsigned


@helper
def _upcoming(indices: Buffer, entry: Any) -> Any:
    """Return the column of an entry that is far enough ahead to prefetch for."""
    return indices[min(entry + unsigned(8), unsigned(len(indices) - 1))]


@functools.cache
def divide_among_ties(lanes: int) -> Kernel:
    """Divide `grad` by the number of tied entries, and one more where `best` is zero."""

    @kernel(outputs=1, variant=lanes)
    def divide_among_ties(
        part: int,
        parts: int,
        indptr: Buffer,
        indices: Buffer,
        values: Buffer,
        rhs: Buffer,
        best: Buffer,
        grad: Buffer,
        out: Buffer,
    ) -> None:
        first, last = row_share(indptr, part, parts)
        width, zeros, ones = rhs.shape[1], simd.full(rhs, 0.0, lanes), simd.full(rhs, 1.0, lanes)
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            for done in range(0, width, lanes):
                at = min(done, width - lanes)
                wanted = simd.load(best, row, at, lanes)
                counts = simd.where_equal(wanted, zeros, ones)
                for entry in range(start, stop):
                    simd.prefetch(rhs, _upcoming(indices, entry), at, lanes)
                    value = simd.splat(simd.element(values, entry), lanes)
                    terms = simd.multiply(value, simd.load(rhs, indices[entry], at, lanes))
                    counts = simd.add(counts, simd.where_equal(terms, wanted, ones))
                simd.store(out, row, at, simd.divide(simd.load(grad, row, at, lanes), counts))

    return divide_among_ties


@functools.cache
def total_by_entry(lanes: int) -> Kernel:
    """Add to each entry's zero the sum of `shares` times `rhs` over the columns in which it is tied."""

    @kernel(outputs=1, variant=lanes)
    def total_by_entry(
        part: int,
        parts: int,
        indptr: Buffer,
        indices: Buffer,
        values: Buffer,
        rhs: Buffer,
        best: Buffer,
        shares: Buffer,
        out: Buffer,
    ) -> None:
        first, last = row_share(indptr, part, parts)
        width, ones = rhs.shape[1], simd.full(rhs, 1.0, lanes)
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            for done in range(0, width, lanes):
                at = min(done, width - lanes)
                wanted, offered = simd.load(best, row, at, lanes), simd.load(shares, row, at, lanes)
                for entry in range(start, stop):
                    simd.prefetch(rhs, _upcoming(indices, entry), at, lanes)
                    read = simd.load(rhs, indices[entry], at, lanes)
                    terms = simd.multiply(simd.splat(simd.element(values, entry), lanes), read)
                    taken = simd.multiply(simd.where_equal(terms, wanted, ones), offered)
                    out[entry] += simd.total(simd.clear_below(done - at, simd.multiply(taken, read)))

    return total_by_entry


@functools.cache
def total_by_source(lanes: int) -> Kernel:
    """Sum, for each element of `rhs`, value times share over the tied entries that read it. Takes the transpose."""

    @kernel(outputs=1, variant=lanes)
    def total_by_source(
        part: int,
        parts: int,
        indptr: Buffer,
        indices: Buffer,
        values: Buffer,
        rhs: Buffer,
        best: Buffer,
        shares: Buffer,
        out: Buffer,
    ) -> None:
        first, last = row_share(indptr, part, parts)
        width, zeros = rhs.shape[1], simd.full(rhs, 0.0, lanes)
        for source in range(first, last):
            start, stop = row_span(indptr, source)
            for done in range(0, width, lanes):
                at = min(done, width - lanes)
                read, total = simd.load(rhs, source, at, lanes), zeros
                for entry in range(start, stop):
                    simd.prefetch(best, _upcoming(indices, entry), at, lanes)
                    simd.prefetch(shares, _upcoming(indices, entry), at, lanes)
                    row, value = indices[entry], simd.splat(simd.element(values, entry), lanes)
                    factors = simd.where_equal(simd.multiply(value, read), simd.load(best, row, at, lanes), value)
                    total = simd.multiply_add(factors, simd.load(shares, row, at, lanes), total)
                simd.store(out, source, at, total)

    return total_by_source


def _run(kernels: CpuBase, make: Any, pattern: CsrPattern, values: Buffer, *dense: Buffer, out: Buffer) -> Buffer:
    width, item_size = dense[0].shape[1], out.itemsize
    if width:
        # Two vectors stay in registers, beside the terms.
        lanes = min((8 if HAS_AVX512 else 4) * VECTOR_BYTES // item_size, 64, 1 << (width.bit_length() - 1))
        work = (pattern.nnz + 4 * pattern.shape[0]) * (2 + width // 4)
        operands = map(kernels.for_products, (values, *dense))
        kernels.team.run(make(lanes), work, pattern.indptr, pattern.indices, *operands, out)
    return out


@optional_kernel
def tie_shares(
    kernels: CpuBase, pattern: CsrPattern, values: Buffer, rhs: Buffer, best: Buffer, grad: Buffer
) -> Buffer:
    out = aligned_empty(pattern.shape[0], rhs.shape[1], computed_dtype(rhs.dtype))
    return _run(kernels, divide_among_ties, pattern, values, rhs, best, grad, out=out)


@optional_kernel
def tied_values(
    kernels: CpuBase, pattern: CsrPattern, values: Buffer, rhs: Buffer, best: Buffer, shares: Buffer
) -> Buffer:
    out = np.zeros(pattern.nnz, computed_dtype(rhs.dtype))
    return _run(kernels, total_by_entry, pattern, values, rhs, best, shares, out=out)


@optional_kernel
def tied_rhs(
    kernels: CpuBase, pattern: CsrPattern, values: Buffer, rhs: Buffer, best: Buffer, shares: Buffer
) -> Buffer:
    out = aligned_empty(pattern.shape[1], rhs.shape[1], computed_dtype(rhs.dtype))
    return _run(kernels, total_by_source, *kernels.transpose(Matrix(pattern, values)), rhs, best, shares, out=out)
