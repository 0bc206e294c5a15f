"""The layout for windows, blocks and causal masks: neighbouring rows side by side, on the union of their columns.

Each load of a key or a value then serves all the rows, as in a dense product, and nothing is summed across lanes.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...pattern import CsrPattern
from ..base import CpuBase
from ..runtime import simd
from ..runtime.launch import kernel
from ..runtime.lowering import named_helper
from ..runtime.parts import Buffer, row_span, unsigned
from .layout import Layout, Lines

# Tiles are faster for as long as they have at most this many slots for each entry.
_MOST_WASTE = 2


@kernel(outputs=4)
def unite_rows(
    part: int,
    parts: int,
    rows: int,
    indptr: Buffer,
    indices: Buffer,
    bits: Buffer,
    offsets: Buffer,
    columns: Buffer,
    masks: Buffer,
) -> None:
    """Leave the last offset as it is if `columns` has too little room, or a cell has duplicates. `bits` is zeros."""
    count = 0
    for tile in range(len(offsets) - 1):
        for row in range(tile * rows, min((tile + 1) * rows, len(indptr) - 1)):
            start, stop = row_span(indptr, row)
            for entry in range(start, stop):
                column = unsigned(indices[entry])
                if bits[column] >> row % rows or (count == len(columns) and not bits[column]):
                    return
                if not bits[column]:
                    columns[count] = column
                    count += 1
                bits[column] |= 1 << row % rows
        for place in range(offsets[tile], count):
            masks[place], bits[unsigned(columns[place])] = bits[unsigned(columns[place])], 0
        offsets[tile + 1] = count


def find(kernels: CpuBase, pattern: CsrPattern, rows: int) -> Lines | None:
    """Return the tiles of so many rows, or None if too few of their slots would be entries."""

    def tiles(pattern: CsrPattern) -> Lines | None:
        room, dtype = _MOST_WASTE * pattern.nnz // rows, pattern.indices.dtype
        found = np.zeros(-(-pattern.shape[0] // rows) + 1, dtype), np.empty(room, dtype), np.empty(room, np.uint16)
        bits = np.zeros(pattern.shape[1], np.uint16)
        kernels.team.run(unite_rows, 0, rows, pattern.indptr, pattern.indices, bits, *found)
        offsets, columns, masks = found
        if not (count := offsets[-1]):
            return None
        return Lines(offsets, columns[:count].copy(), masks[:count].copy(), int(np.diff(offsets).max()))

    tiles.__name__ = f"tiles of {rows} rows"
    return pattern.plan(tiles)


@functools.cache
def layout(rows: int, step: int) -> Layout:
    """The widths of all arrays are multiples of `step`."""
    name = f"by_tiles_{rows}_{step}"

    def helper(function: Any) -> Any:
        return named_helper(f"{name}_{function.__name__}", function)

    @helper
    def number(matrix: Buffer, row: Any, column: Any) -> Any:
        return simd.total(simd.load(matrix, row, column, 1))

    @helper
    def add_multiple(matrix: Buffer, row: Any, column: Any, vector: Any, sums: Any) -> Any:
        return simd.multiply_add(simd.splat(number(matrix, row, column), rows), vector, sums)

    @helper
    def keep(unit: Any, entry: Any, sums: Any, scale: Any, absent: float, into: Buffer) -> None:
        if entry < unit[3]:
            scaled = simd.multiply(sums, simd.full(into, scale, rows))
            kept = simd.where_bits(unit[5][entry], scaled, simd.full(into, absent, rows))
            simd.store_flat(into, (entry - unit[2]) * unsigned(rows), kept)

    @helper
    def dots(unit: Any, own: Buffer, other: Buffer, scale: Any, absent: float, spare: Buffer, into: Buffer) -> None:
        head, tile, start, stop, indices, _ = unit
        width, top, matrix, one = unsigned(own.shape[2]), tile * unsigned(rows), other[head], unsigned(1)
        for row in range(min(unsigned(rows), unsigned(own.shape[1]) - top)):
            for column in range(width):
                spare[column * unsigned(rows) + row] = number(own[head], top + row, column)
        for first in range(start, stop, unsigned(4)):
            second, third, fourth = first + one, first + unsigned(2), first + unsigned(3)
            i, j = indices[first], indices[min(second, stop - one)]
            k, m = indices[min(third, stop - one)], indices[min(fourth, stop - one)]
            a = b = c = d = simd.zeros(into, rows)
            for column in range(width):
                mine = simd.load_flat(spare, column * unsigned(rows), rows)
                a, b = add_multiple(matrix, i, column, mine, a), add_multiple(matrix, j, column, mine, b)
                c, d = add_multiple(matrix, k, column, mine, c), add_multiple(matrix, m, column, mine, d)
            keep(unit, first, a, scale, absent, into)
            keep(unit, second, b, scale, absent, into)
            keep(unit, third, c, scale, absent, into)
            keep(unit, fourth, d, scale, absent, into)

    @helper
    def add_row(weights: Buffer, place: Any, vector: Any, sums: Any) -> Any:
        return simd.multiply_add(simd.splat(weights[place], step), vector, sums)

    @helper
    def finish(unit: Any, weights: Buffer, matrix: Buffer, slot: Any, at: Any, sums: Any, out: Buffer) -> None:
        head, tile, start, stop, indices, masks = unit
        row = tile * unsigned(rows) + slot
        if row >= unsigned(out.shape[1]):
            return
        # A zero weight does not keep out another row's NaN. Without those terms, the sum has the same bits.
        if simd.total(simd.subtract(sums, sums)) != 0:
            sums = simd.zeros(weights, step)
            for entry in range(start, stop):
                if masks[entry] >> slot & 1:
                    vector = simd.load(matrix, indices[entry], at, step)
                    sums = add_row(weights, (entry - start) * unsigned(rows) + slot, vector, sums)
        simd.store(out[head], row, at, sums)

    @helper
    def mix(unit: Any, weights: Buffer, other: Buffer, out: Buffer) -> None:
        head, _, start, stop, indices, _ = unit
        matrix, one, two, three = other[head], unsigned(1), unsigned(2), unsigned(3)
        for at in range(unsigned(0), unsigned(other.shape[2]), unsigned(step)):
            for slot in range(unsigned(0), unsigned(rows), unsigned(4)):
                a = b = c = d = simd.zeros(weights, step)
                for entry in range(start, stop):
                    vector, place = simd.load(matrix, indices[entry], at, step), (entry - start) * unsigned(rows) + slot
                    a, b = add_row(weights, place, vector, a), add_row(weights, place + one, vector, b)
                    c, d = add_row(weights, place + two, vector, c), add_row(weights, place + three, vector, d)
                for done, sums in enumerate((a, b, c, d)):
                    finish(unit, weights, matrix, slot + unsigned(done), at, sums, out)

    return Layout(name, 1, rows, rows, dots, mix)
