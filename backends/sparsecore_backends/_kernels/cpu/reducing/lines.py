"""One number for each row or each column: sums, scaling, and the transpose's product with a vector."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...pattern import CsrPattern
from ...portable.host_subsets import is_wide
from ..base import CpuBase
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, even_share, row_share, row_span, unsigned

_ENTRIES_PER_SHARE = 20_000
_MOST_SHARES = 16


@kernel(outputs=1)
def sum_rows(part: int, parts: int, indptr: Buffer, values: Buffer, out: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        entry, stop = row_span(indptr, row)
        total = 0.0
        while entry < stop:
            total += values[entry]
            entry += unsigned(1)
        out[row] = total


@kernel(outputs=1)
def sum_columns(part: int, parts: int, indices: Buffer, values: Buffer, out: Buffer) -> None:
    """One part does it all."""
    for entry in range(unsigned(len(indices))):
        out[unsigned(indices[entry])] += values[entry]


@np.errstate(all="ignore")
def line_sum(kernels: CpuBase, pattern: CsrPattern, values: Buffer, axis: int) -> Buffer | None:
    """Add real values in stored order and in double precision, as the plain tier and the frontend do."""
    if values.dtype.kind == "c" or (axis and is_wide(pattern)):
        return None
    if axis:
        out = np.zeros(pattern.shape[1])
        kernels.team.run(sum_columns, 0, pattern.indices, values, out)
    else:
        out = np.empty(pattern.shape[0])
        kernels.team.run(sum_rows, pattern.nnz + 8 * len(out), pattern.indptr, values, out)
    return out.astype(values.dtype, copy=False)


@kernel(outputs=1)
def scale_rows(part: int, parts: int, indptr: Buffer, values: Buffer, vector: Buffer, out: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    eight, limit = unsigned(8), unsigned(indptr[last])
    for row in range(first, last):
        entry, stop = row_span(indptr, row)
        factors = simd.splat(vector[row], 8)
        # Whole vectors, so that few branches depend on the row's length. The next row overwrites the excess.
        while entry < stop and entry + eight <= limit:
            simd.store_flat(out, entry, simd.multiply(simd.load_flat(values, entry, 8), factors))
            entry += eight
        while entry < stop:
            out[entry], entry = values[entry] * vector[row], entry + unsigned(1)


@kernel(outputs=1)
def scale_columns(part: int, parts: int, indices: Buffer, values: Buffer, vector: Buffer, out: Buffer) -> None:
    first, last = even_share(len(out), part, parts)
    for entry in range(first, last):
        out[entry] = values[entry] * vector[unsigned(indices[entry])]


def scale_lines(kernels: CpuBase, pattern: CsrPattern, values: Buffer, vector: Buffer, axis: int) -> Buffer | None:
    if values.dtype.kind == "c" or is_wide(pattern):
        return None
    values, vector = kernels.prepare(values), kernels.prepare(vector)
    out = np.empty(pattern.nnz, values.dtype)
    scale, lines = (scale_columns, pattern.indices) if axis else (scale_rows, pattern.indptr)
    kernels.team.run(scale, pattern.nnz + 4 * pattern.shape[0], lines, values, vector, out)
    return out


@helper
def _add_in_fours(sums: Buffer, factors: Any, indices: Buffer, values: Buffer, entry: Any, stop: Any) -> None:
    """Add a multiple of a row that has at least four entries, and no duplicates, to a dense one."""
    four = unsigned(4)
    # The last four overlap the ones before, so they are summed before anything is stored.
    last_places = simd.places(indices, stop - four, 4)
    last = simd.multiply_add(simd.load_flat(values, stop - four, 4), factors, simd.gather(sums, last_places))
    while entry + four < stop:
        places = simd.places(indices, entry, 4)
        held = simd.gather(sums, places)
        simd.scatter(sums, places, simd.multiply_add(simd.load_flat(values, entry, 4), factors, held))
        entry += four
    simd.scatter(sums, last_places, last)


@functools.cache
def scatter_products(is_canonical: bool) -> Kernel:
    @kernel(outputs=1, variant=is_canonical)
    def scatter_products(
        part: int, parts: int, indptr: Buffer, indices: Buffer, values: Buffer, y: Buffer, shares: Buffer
    ) -> None:
        first, last = row_share(indptr, part, parts)
        size = len(shares) // parts
        mine = shares[part * size : (part + 1) * size]
        for column in range(unsigned(size)):
            mine[column] = 0
        for row in range(first, last):
            start, stop = row_span(indptr, row)
            if is_canonical and stop - start >= unsigned(4):
                _add_in_fours(mine, simd.splat(y[row], 4), indices, values, start, stop)
            else:
                for entry in range(start, stop):
                    mine[unsigned(indices[entry])] += values[entry] * y[row]

    return scatter_products


@np.errstate(all="ignore")
def transposed_vector_product(kernels: CpuBase, pattern: CsrPattern, values: Buffer, y: Buffer) -> Buffer:
    """Add up a few stretches of rows apart. How many follows from the size alone, and so do the bits."""
    columns = pattern.shape[1]
    affordable = 1 if pattern.nnz < columns + _ENTRIES_PER_SHARE else max(2, pattern.nnz // (16 * columns + 100_000))
    parts = min(_MOST_SHARES, 1 << affordable.bit_length() - 1)
    shares = np.empty(parts * columns, values.dtype)
    work = 2 * pattern.nnz + 8 * pattern.shape[0]
    scatter = scatter_products(pattern.plan(kernels.is_canonical))
    kernels.team.run(scatter, work, pattern.indptr, pattern.indices, values, y, shares, parts=parts)
    return shares if parts == 1 else np.add.reduce(shares.reshape(parts, columns))
