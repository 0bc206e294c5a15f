"""The named patterns, smallest first, and seeded numbers to put on them."""

from __future__ import annotations

import copy
import functools
import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.inputs import Dense, Handle


def from_rows(columns: int, *rows: Any) -> Handle:
    """Return the pattern that has `columns` columns, and in each row the columns listed."""
    indptr = np.cumsum([0, *map(len, rows)])
    indices = np.concatenate([np.zeros(0, np.int64), *(np.asarray(row, np.int64) for row in rows)])
    return Handle(indptr, indices, (len(rows), columns))


def from_cells(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> Handle:
    order = np.argsort(rows, kind="stable")
    indptr = np.searchsorted(rows[order], np.arange(shape[0] + 1))
    return Handle(indptr, columns[order].astype(np.int64), shape)


def transposed(pattern: Handle) -> Handle:
    return from_cells(pattern.indices, pattern.rows, (pattern.shape[1], pattern.shape[0]))


def without_duplicates(pattern: Handle, sort: bool = False) -> Handle:
    cells = np.stack([pattern.rows, pattern.indices])
    _, first = np.unique(cells, axis=1, return_index=True)
    chosen = first if sort else np.sort(first)
    return from_cells(pattern.rows[chosen], pattern.indices[chosen], pattern.shape)


def longest_line(pattern: Handle) -> int:
    """Return the most entries in any row or column."""
    row_lengths = np.diff(pattern.indptr)
    _, column_lengths = np.unique(pattern.indices, return_counts=True)
    return int(max(row_lengths.max(initial=0), column_lengths.max(initial=0)))


class Draw:
    """Seeded inputs in one dtype.

    By default they are small multiples of a half, so that every sum is exact in any order and
    results can be compared exactly. With a `scale`, they use every bit of the dtype.
    """

    def __init__(self, seed: str, dtype: str, scale: float = 0.0) -> None:
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))
        self.dtype = dtype
        self.scale = scale
        self.is_complex = dtype.startswith("complex")
        self.host_dtype = "float32" if dtype == "bfloat16" else dtype

    def rescaled(self, scale: float) -> Draw:
        """Return a source of numbers of another scale, which goes on with this one's sequence."""
        other = copy.copy(self)
        other.scale = scale
        return other

    def _reals(self, shape: tuple[int, ...]) -> NDArray[Any]:
        if self.scale:
            return self.scale * self.rng.standard_normal(shape)
        return self.rng.choice([-2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2, 2.5], shape)

    def wrap(self, numbers: Any) -> Dense:
        """Return the given numbers as an input of this dtype."""
        host = np.array(numbers, self.host_dtype)
        if self.dtype != "bfloat16":
            return Dense(host)
        # A bfloat16 is the upper half of a float32.
        upper_bits = host.view(np.uint32) & np.uint32(0xFFFF0000)
        return Dense(upper_bits.view(np.float32).reshape(host.shape), dtype="bfloat16")

    def dense(self, *shape: int) -> Dense:
        numbers = self._reals(shape)
        if self.is_complex:
            numbers = numbers + 1j * self._reals(shape)
        return self.wrap(numbers)

    def broadcast(self, stored: tuple[int, int], shape: tuple[int, int]) -> Dense:
        """Return an array of `shape` that is a broadcast of one of shape `stored`."""
        return replace(self.dense(*stored), layout="broadcast", shape=shape)

    def scalar(self) -> complex:
        return complex(*self._reals((2,))) if self.is_complex else float(self._reals(()))

    def pattern(self, shape: tuple[int, int], nnz: int) -> Handle:
        """Return unsorted rows that may hold duplicates."""
        nnz = nnz if min(shape) else 0
        rows, columns = (self.rng.integers(0, max(size, 1), nnz) for size in shape)
        return from_cells(rows, columns, shape)

    def near(self, pattern: Handle) -> Handle:
        """Return a pattern of the same shape that shares about half its cells."""
        other = self.pattern(pattern.shape, pattern.nnz // 2 + 2)
        shared = self.rng.random(pattern.nnz) < 0.5
        rows = np.append(other.rows, pattern.rows[shared])
        columns = np.append(other.indices, pattern.indices[shared])
        return from_cells(rows, columns, pattern.shape)


WORKED_EXAMPLE = from_rows(3, [2, 0, 2], [1])
UNSORTED = from_rows(4, [3, 0], [], [2, 1, 3])


@functools.cache
def small_cases() -> dict[str, Handle]:
    draw = Draw("small", "float32")
    return {
        "one entry": from_rows(1, [0]),
        "no entries": from_rows(3, [], []),
        "no rows": from_rows(3),
        "no columns": from_rows(0, [], []),
        "no rows or columns": from_rows(0),
        "one duplicate": from_rows(1, [0, 0]),
        "diagonal": from_rows(3, [0], [1], [2]),
        "permutation": from_rows(3, [1], [2], [0]),
        "worked example": WORKED_EXAMPLE,
        "unsorted rows": UNSORTED,
        "sorted duplicates": from_rows(3, [0, 0, 2], [1, 1, 1]),
        "one column across rows": from_rows(3, [0, 1], [1], [1, 2]),
        "empty first, middle and last rows": from_rows(4, [], [1, 2], [], [], [0], []),
        "empty first and last columns": from_rows(5, [1, 3], [2]),
        "single row": from_rows(6, [0, 2, 3, 5]),
        "single column": from_rows(1, [0], [], [0], [0]),
        "full": from_rows(3, [0, 1, 2], [0, 1, 2], [0, 1, 2]),
        "full, descending": from_rows(3, [2, 1, 0], [2, 1, 0]),
        "as many entries as cells, with duplicates": from_rows(2, [1, 1], [0, 1]),
        "more entries than cells": from_rows(2, [1, 0, 1, 1, 0], [0, 0, 0]),
        "symmetric pattern": from_rows(4, [1, 3], [0, 2], [1, 2], [0]),
        "square, unsorted": draw.pattern((7, 7), 20),
        "sorted, tall": without_duplicates(draw.pattern((19, 5), 40), sort=True),
        "few columns in use": draw.pattern((3, 200), 7),
    }


@functools.cache
def medium_cases() -> dict[str, Handle]:
    draw = Draw("medium", "float32")
    return {
        "every row length to 35": from_rows(40, *(draw.rng.permutation(40)[:length] for length in range(36))),
        "300 duplicates of a cell": from_rows(2, [1] * 300, [0]),
        "a full row of 256": from_rows(256, range(256), [7]),
        "sorted, 140 by 130": without_duplicates(draw.pattern((140, 130), 700), sort=True),
        "a long column": from_rows(3, *([1] for _ in range(1100))),
        "one very long row": from_rows(1500, [3], draw.rng.integers(0, 1500, 4200), [], [1499]),
    }


@functools.cache
def large_cases() -> dict[str, Handle]:
    """Past 16-bit counts, and past 32-bit products of a row and a column."""
    draw = Draw("large", "float32")
    size = 70_001
    corners = np.array([0, 1, 2**15, 2**16, 61_357, size - 1])
    rows, columns = (axis.ravel() for axis in np.meshgrid(corners, corners[::-1]))
    return {
        "rows times columns past 2**32": from_cells(rows, columns, (size, size)),
        "a row of 70,001 entries": from_rows(size, [5], draw.rng.permutation(size), [size - 1]),
        "70,001 entries in short rows": draw.pattern((9000, 300), size),
    }


@functools.cache
def wide_cases() -> dict[str, Handle]:
    """Columns that collide if they pass through int32, uint32 or float64."""
    return {
        "2**31 - 1 columns": from_rows(2**31 - 1, [2**31 - 2, 0], [2**24 + 1, 2**24]),
        "2**31 + 1 columns": from_rows(2**31 + 1, [2**31, 0], [2**31 - 1]),
        "2**40 columns": from_rows(2**40, [2**40 - 1, 5, 2**32 + 5, 5], [], [2**32, 0]),
        "2**62 columns": from_rows(2**62, [2**62 - 1, 2**53 + 1], [2**53], [], [], [2**62 - 1, 2**53 + 1]),
    }


def named_cases(*names: str) -> dict[str, Handle]:
    """Return some of the small and medium cases."""
    cases = small_cases() | medium_cases()
    return {name: cases[name] for name in names}


_AROUND_VECTOR_SIZES = [size + step for size in (4, 8, 16, 32, 64, 128, 256) for step in (-1, 0, 1)]
# Widths of dense operands: both sides of each vector size, up to several passes of the widest.
WIDTHS = sorted([0, 1, 2, 3, 12, 24, 48, 96, 1025, *_AROUND_VECTOR_SIZES])
