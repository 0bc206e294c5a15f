"""The transpose times a narrow matrix, without transposing: each row adds to the rows of the result that it names.

That reads the values in their own order, and needs no plan. A few stretches of rows add into buffers of their own.
How many follows from the size alone, and so do the bits.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...pattern import CsrPattern, Product
from ..base import CpuBase, aligned_empty, computed_dtype
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.parts import Buffer, even_share, row_share, row_span, unsigned

# On wider rows, the sums that a kept transpose holds in registers outweigh the gathering of its values.
_MOST_ROW_BYTES = 128
# Each row of a buffer must get about this many terms, to pay for being cleared and added up.
_TERMS_PER_ROW = 64
_MOST_SHARES = 16


@functools.cache
def scatter_rows(lanes: int) -> Kernel:
    @kernel(outputs=1, variant=lanes)
    def scatter_rows(
        part: int, parts: int, indptr: Buffer, indices: Buffer, values: Buffer, rhs: Buffer, shares: Buffer
    ) -> None:
        first, last = row_share(indptr, part, parts)
        top, bottom = even_share(len(shares), part, parts)
        zeros = simd.zeros(shares, lanes)
        for row in range(top, bottom):
            simd.store(shares, row, 0, zeros)
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            factors = simd.load_first(rhs, row, 0, rhs.shape[1], zeros)
            for entry in range(start, stop):
                target, scale = top + unsigned(indices[entry]), simd.splat(simd.element(values, entry), lanes)
                simd.store(shares, target, 0, simd.multiply_add(scale, factors, simd.load(shares, target, 0, lanes)))

    return scatter_rows


@functools.cache
def add_shares(lanes: int) -> Kernel:
    @kernel(outputs=1, variant=lanes)
    def add_shares(part: int, parts: int, shares: Buffer, out: Buffer) -> None:
        first, last = even_share(len(out), part, parts)
        for row in range(first, last):
            sums = simd.zeros(shares, lanes)
            for place in range(row, unsigned(len(shares)), unsigned(len(out))):
                sums = simd.add(sums, simd.load(shares, place, 0, lanes))
            simd.store_first(out, row, 0, out.shape[1], sums)

    return add_shares


def product(kernels: CpuBase, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product | None:
    """Return a function of the values and a matrix of `width` columns, or None if a transposed pattern is better."""
    columns, computed, lanes = pattern.shape[1], computed_dtype(dtype), 1 << (width - 1).bit_length()
    affordable = pattern.nnz // (_TERMS_PER_ROW * columns + 20_000)
    if lanes * computed.itemsize > _MOST_ROW_BYTES or not affordable:
        return None
    parts = min(_MOST_SHARES, 1 << affordable.bit_length())
    indptr, indices, team = pattern.indptr, pattern.indices, kernels.team
    steps = 1 + lanes * computed.itemsize // 32
    work = 2 * pattern.nnz * steps

    def multiply(values: Buffer, rhs: Buffer) -> Buffer:
        shares, out = aligned_empty(parts * columns, lanes, computed), aligned_empty(columns, width, dtype)
        team.run(scatter_rows(lanes), work, indptr, indices, values, kernels.for_products(rhs), shares, parts=parts)
        team.run(add_shares(lanes), 2 * len(shares) * steps, shares, out)
        return out

    return multiply
