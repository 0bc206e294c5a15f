"""Kernels that only move values."""

from __future__ import annotations

import functools

import numpy as np

from .runtime import simd
from .runtime.launch import Kernel, kernel
from .runtime.parts import Buffer, even_share, row_share, row_span, unsigned

_TILE = 32


@kernel(outputs=1)
def take(part: int, parts: int, values: Buffer, index: Buffer, out: Buffer) -> None:
    first, last = even_share(len(out), part, parts)
    for entry in range(first, last):
        out[entry] = values[unsigned(index[entry])]


@kernel(outputs=1)
def copy_tiles(part: int, parts: int, source: Buffer, out: Buffer) -> None:
    """Copy a matrix of any strides, a few rows at a time so that both sides stay in cache."""
    first, last = even_share(out.shape[0], part, parts)
    for top in range(np.intp(first), np.intp(last), _TILE):
        bottom = unsigned(min(top + _TILE, np.intp(last)))
        for column in range(unsigned(out.shape[1])):
            for row in range(unsigned(top), bottom):
                out[row, column] = source[row, column]


@kernel(outputs=1)
def copy_rows(part: int, parts: int, source: Buffer, out: Buffer) -> None:
    """Copy a matrix whose rows are contiguous. The last vector of a row overlaps the one before."""
    first, last = even_share(len(out), part, parts)
    width = out.shape[1]
    for row in range(first, last):
        if width < 8:
            for column in range(width):
                out[row, column] = source[row, column]
            continue
        for done in range(0, width, 8):
            simd.store(out, row, min(done, width - 8), simd.load(source, row, min(done, width - 8), 8))


@functools.cache
def transpose_tiles(side: int) -> Kernel:
    """Copy the transpose of a matrix that is at least a tile each way. The last tiles overlap their neighbours."""

    @kernel(outputs=1, variant=side)
    def transpose_tiles(part: int, parts: int, source: Buffer, out: Buffer) -> None:
        rows, columns = source.shape
        first, last = even_share((columns + side - 1) // side, part, parts)
        for top in range(0, rows, _TILE):
            for tile in range(np.intp(first), np.intp(last)):
                for row in range(top, min(top + _TILE, rows), side):
                    simd.transpose_tile(source, min(row, rows - side), min(tile * side, columns - side), out, side)

    return transpose_tiles


@kernel(outputs=1)
def gather(part: int, parts: int, rows: Buffer, columns: Buffer, dense: Buffer, out: Buffer) -> None:
    first, last = even_share(len(out), part, parts)
    for entry in range(first, last):
        out[entry] = dense[unsigned(rows[entry]), unsigned(columns[entry])]


@kernel(outputs=1)
def scatter_add(part: int, parts: int, indptr: Buffer, indices: Buffer, values: Buffer, out: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        for entry in range(start, stop):
            out[row, unsigned(indices[entry])] += values[entry]
