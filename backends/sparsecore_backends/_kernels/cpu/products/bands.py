"""Sparse times a vector, for stencils and banded matrices.

A band is a run of rows in which each has the columns of the one above, moved on by one. Its rows are summed side by
side: their elements of the vector are neighbours, and only the top row's columns are read.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...pattern import CsrPattern
from ..base import CpuBase
from ..runtime import simd
from ..runtime.launch import kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, row_share, row_span, unsigned
from .spmv import term

_LANES = 8
# One thread takes a whole band, so tall ones are cut.
_TALLEST = 512
_SAMPLES = 32
# The share of the entries that must be in bands of a vector's height. The rest take a plain loop.
_LEAST_SHARE = 0.75


@kernel(outputs=1)
def mark_tops(part: int, parts: int, indptr: Buffer, indices: Buffer, is_top: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        length = stop - start
        differs = True
        if row % unsigned(_TALLEST) and unsigned(indptr[row - unsigned(1)]) + length == start:
            differs = False
            for entry in range(start, stop):
                differs |= indices[entry] != indices[entry - length] + 1
        is_top[row] = differs


def _may_have_bands(pattern: CsrPattern) -> bool:
    """Look at the length and the first column of a few rows, so that other patterns pay next to nothing."""
    if pattern.shape[0] < _LANES or not pattern.nnz:
        return False
    # The golden ratio's multiples fall in step with no grid.
    rows = (np.arange(1, _SAMPLES + 1) * 0.6180339887 % 1 * (pattern.shape[0] - 1)).astype(np.intp)
    above, start, stop = (pattern.indptr[rows + step] for step in range(3))
    moved_on = pattern.indices.take(start, mode="clip") == pattern.indices.take(above, mode="clip") + 1
    return bool(2 * np.count_nonzero(moved_on & (stop - start == start - above)) > _SAMPLES)


def find(kernels: CpuBase, pattern: CsrPattern) -> tuple[Buffer, Buffer] | None:
    """Return each band's first entry and top row, and then the ends; or None unless bands hold most entries."""

    def bands(pattern: CsrPattern) -> tuple[Buffer, Buffer] | None:
        if not _may_have_bands(pattern):
            return None
        is_top = np.ones(pattern.shape[0] + 1, np.bool_)
        kernels.team.run(mark_tops, pattern.nnz, pattern.indptr, pattern.indices, is_top)
        tops = np.flatnonzero(is_top).astype(pattern.indptr.dtype)
        offsets = pattern.indptr[tops]
        in_tall_bands = np.diff(offsets)[np.diff(tops) >= _LANES].sum()
        return (offsets, tops) if in_tall_bands > _LEAST_SHARE * pattern.nnz else None

    return pattern.plan(bands)


@helper
def _one_row(indptr: Buffer, indices: Buffer, values: Buffer, x: Buffer, row: Any) -> Any:
    start, stop = row_span(indptr, row)
    total = simd.total(simd.zeros(x, 1))
    for entry in range(start, stop):
        total += term(indices, values, x, entry)
    return total


@helper
def _eight_rows(indices: Buffer, values: Buffer, x: Buffer, start: Any, length: Any, below: Any) -> Any:
    """Return the products of the rows from `below` on, in a band whose top row has `length` entries from `start`."""
    sums = simd.zeros(x, _LANES)
    for entry in range(start, start + length):
        factors = simd.gather(values, simd.every(entry + below * length, length, _LANES))
        sums = simd.multiply_add(factors, simd.load_flat(x, unsigned(indices[entry]) + below, _LANES), sums)
    return sums


@kernel(outputs=1)
def banded_spmv(
    part: int,
    parts: int,
    offsets: Buffer,
    tops: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    x: Buffer,
    out: Buffer,
) -> None:
    first, last = row_share(offsets, part, parts)
    lanes = unsigned(_LANES)
    for band in range(first, last):
        top, bottom = row_span(tops, band)
        if bottom - top < lanes:
            for row in range(top, bottom):
                simd.set_element(out, row, _one_row(indptr, indices, values, x, row))
            continue
        start, stop = row_span(indptr, top)
        for row in range(top, bottom, lanes):
            # The last vector ends with the band, and repeats a few rows.
            below = min(row, bottom - lanes) - top
            simd.store_flat(out, top + below, _eight_rows(indices, values, x, start, stop - start, below))
