"""Min and max aggregation, the entries that win it, and the gradients that go to those."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...pattern import CsrPattern
from ..base import CpuBase, aligned_empty, computed_dtype, optional_kernel
from ..products import dense_products
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.machine import HAS_AVX512, VECTOR_BYTES
from ..runtime.parts import Buffer, even_share, row_share, row_span, unsigned

# Up to this length, it is cheaper to ask each entry which columns it won than each column for its winner.
_SHORT_ROW = 12
# Columns that one thread takes together. Threads that shared a cache line would take it from each other.
_STRIP = 16


@functools.cache
def find_winners(lanes: int) -> Kernel:
    """Find the first largest of `sign` times each product. The last pass over a row overlaps the one before."""

    @kernel(outputs=1, variant=lanes)
    def find_winners(
        part: int, parts: int, sign: float, indptr: Buffer, indices: Buffer, values: Buffer, rhs: Buffer, out: Buffer
    ) -> None:
        first, last = row_share(indptr, part, parts)
        width, name = rhs.shape[1], indptr.dtype.type
        lowest, signs = simd.full(rhs, -np.inf, lanes), simd.full(rhs, sign, lanes)
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            for done in range(0, width, lanes):
                at = min(done, width - lanes)
                held = lowest, simd.splat(name(start) if start < stop else name(-1), lanes)
                for entry in range(start, stop):
                    factor = simd.multiply(signs, simd.splat(simd.element(values, entry), lanes))
                    terms = simd.multiply(factor, simd.load(rhs, indices[entry], at, lanes))
                    held = simd.challenge(terms, simd.splat(name(entry), lanes), held)
                simd.store(out, row, at, simd.convert(held[1], out))

    return find_winners


@helper
def _element(matrix: Buffer, row: Any, column: Any) -> Any:
    return simd.total(simd.load(matrix, row, column, 1))


@functools.cache
def total_won(lanes: int) -> Kernel:
    """Add to each entry's zero the sum of `grad` times `rhs` over the columns that it won."""

    @kernel(outputs=1, variant=lanes)
    def total_won(
        part: int, parts: int, indptr: Buffer, indices: Buffer, grad: Buffer, rhs: Buffer, won: Buffer, out: Buffer
    ) -> None:
        first, last = row_share(indptr, part, parts)
        width, name = rhs.shape[1], indptr.dtype.type
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            if stop - start > unsigned(_SHORT_ROW):
                for k in range(unsigned(width)):
                    entry = unsigned(won[row, k])
                    if entry - start < stop - start:
                        out[entry] += _element(grad, row, k) * _element(rhs, indices[entry], k)
                continue
            for done in range(0, width, lanes):
                at = min(done, width - lanes)
                factors, winners = simd.load(grad, row, at, lanes), simd.convert(simd.load(won, row, at, lanes), indptr)
                # From 1, so that the lanes that an earlier pass has counted match no entry.
                winners = simd.clear_below(done - at, simd.add(winners, simd.splat(name(1), lanes)))
                for entry in range(start, stop):
                    terms = simd.multiply(factors, simd.load(rhs, indices[entry], at, lanes))
                    its_own = simd.where_equal(winners, simd.splat(name(entry + unsigned(1)), lanes), terms)
                    out[entry] += simd.total(its_own)

    return total_won


@kernel(outputs=1)
def spread_won(
    part: int, parts: int, indptr: Buffer, indices: Buffer, values: Buffer, grad: Buffer, won: Buffer, out: Buffer
) -> None:
    """Add each winner's value times `grad` to the element of `rhs` that it read. A part takes some of the columns."""
    width, lanes, name = unsigned(grad.shape[1]), unsigned(_STRIP), indptr.dtype.type
    left, right = even_share((grad.shape[1] + _STRIP - 1) // _STRIP, part, parts)
    left, whole, right = left * lanes, min(right, width // lanes) * lanes, min(right * lanes, width)
    for row in range(unsigned(len(out))):
        for k in range(left, right):
            out[row, k] = 0
    for row in range(unsigned(len(grad))):
        start, stop = row_span(indptr, row)
        k = left
        while k < whole and stop - start <= unsigned(_SHORT_ROW):
            factors, winners = simd.load(grad, row, k, _STRIP), simd.convert(simd.load(won, row, k, _STRIP), indptr)
            for entry in range(start, stop):
                simd.prefetch(out, indices[min(entry + unsigned(8), unsigned(len(indices) - 1))], k, _STRIP)
                terms = simd.multiply(simd.splat(simd.element(values, entry), _STRIP), factors)
                its_own = simd.where_equal(winners, simd.splat(name(entry), _STRIP), terms)
                simd.store(out, indices[entry], k, simd.add(simd.load(out, indices[entry], k, _STRIP), its_own))
            k += lanes
        while k < right:
            entry = unsigned(won[row, k])
            if entry - start < stop - start:
                out[unsigned(indices[entry]), k] += simd.element(values, entry) * _element(grad, row, k)
            k += unsigned(1)


def _lanes(rhs: Buffer) -> int:
    """The terms and their winners take up to four registers each."""
    most = (4 if HAS_AVX512 else 2) * VECTOR_BYTES // computed_dtype(rhs.dtype).itemsize
    return min(most, 1 << (rhs.shape[1].bit_length() - 1))


def _work(pattern: CsrPattern, width: int) -> int:
    return (pattern.nnz + 4 * pattern.shape[0]) * (2 + width // 4)


@optional_kernel
def extreme_entries(kernels: CpuBase, pattern: CsrPattern, values: Buffer, rhs: Buffer, op: str) -> Buffer:
    out = aligned_empty(pattern.shape[0], rhs.shape[1], np.dtype(np.int64))
    if out.size:
        pattern, rhs = kernels.with_rows_of(pattern, rhs)
        sign = 1.0 if op == "max" else -1.0
        operands = sign, pattern.indptr, pattern.indices, kernels.for_products(values), kernels.for_products(rhs)
        kernels.team.run(find_winners(_lanes(rhs)), _work(pattern, rhs.shape[1]), *operands, out)
    return out


@optional_kernel
def extreme_matmul(kernels: CpuBase, pattern: CsrPattern, values: Buffer, rhs: Buffer, op: str) -> Buffer:
    if rhs.shape[1] == 0:
        return np.empty((pattern.shape[0], 0), values.dtype)
    pattern, rhs = kernels.with_rows_of(pattern, rhs)
    return dense_products.product(kernels, pattern, rhs.dtype, rhs.shape[1], op)(kernels.for_products(values), rhs)


@optional_kernel
def pick_values(kernels: CpuBase, pattern: CsrPattern, grad: Buffer, rhs: Buffer, won: Buffer) -> Buffer:
    out = np.zeros(pattern.nnz, computed_dtype(grad.dtype))
    if grad.size:
        pattern, rhs = kernels.with_rows_of(pattern, rhs)
        operands = pattern.indptr, pattern.indices, *map(kernels.for_products, (grad, rhs)), kernels.prepare(won)
        kernels.team.run(total_won(_lanes(rhs)), _work(pattern, rhs.shape[1]), *operands, out)
    return out


@optional_kernel
def pick_rhs(kernels: CpuBase, pattern: CsrPattern, values: Buffer, grad: Buffer, won: Buffer) -> Buffer:
    out = aligned_empty(pattern.shape[1], grad.shape[1], computed_dtype(grad.dtype))
    work = 2 * grad.size + out.size // 4
    parts = max(1, min(kernels.team.size(work), out.shape[1] // _STRIP))
    operands = kernels.for_products(values), kernels.for_products(grad), kernels.prepare(won)
    kernels.team.run(spread_won, work, pattern.indptr, pattern.indices, *operands, out, parts=parts)
    return out
