"""Kernels that only move values."""

from __future__ import annotations

import numpy as np

from .runtime.launch import kernel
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
