"""Sparse times a vector, and the order in which it and the narrow products visit the rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..runtime import simd
from ..runtime.launch import kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, even_share, row_share, row_span, unsigned

_BLOCK_ROWS = 256
_LANES = 8


@kernel(outputs=2)
def order_rows(part: int, parts: int, indptr: Buffer, order: Buffer, costs: Buffer) -> None:
    """Sort the short rows of each block by length, and accumulate the lengths in that order after `costs[0]`.

    Short rows then end where the branch predictor expects. Long ones keep their order, which the CPU's own
    prefetching follows.
    """
    first, last = even_share((len(order) + _BLOCK_ROWS - 1) // _BLOCK_ROWS, part, parts)
    places = np.empty(_LANES + 2, np.intp)
    for block in range(np.intp(first), np.intp(last)):
        top, bottom = block * _BLOCK_ROWS, min(len(order), (block + 1) * _BLOCK_ROWS)
        for length in range(len(places)):
            places[length] = 0
        places[0] = top
        for row in range(top, bottom):
            places[min(indptr[row + 1] - indptr[row], _LANES) + 1] += 1
        for length in range(_LANES):
            places[length + 1] += places[length]
        for row in range(top, bottom):
            length = min(indptr[row + 1] - indptr[row], _LANES)
            order[places[length]] = row
            places[length] += 1
        total = indptr[top]
        for position in range(top, bottom):
            total += indptr[order[position] + 1] - indptr[order[position]]
            costs[position + 1] = total


@helper
def _products(indices: Buffer, values: Buffer, x: Buffer, entry: Any, sums: Any) -> Any:
    gathered = simd.gather(x, simd.places(indices, entry, sums))
    return simd.multiply_add(simd.load_flat(values, entry, sums), gathered, sums)


@helper
def term(indices: Buffer, values: Buffer, x: Buffer, entry: Any) -> Any:
    return simd.element(values, entry) * simd.element(x, indices[entry])


@helper
def _short_row(indices: Buffer, values: Buffer, x: Buffer, entry: Any, length: Any) -> Any:
    one, two, four = unsigned(1), unsigned(2), unsigned(4)
    first = second = simd.total(simd.zeros(x, 1))
    if length & four:
        first = simd.total(_products(indices, values, x, entry, simd.zeros(x, 4)))
        entry += four
    if length & two:
        second = term(indices, values, x, entry) + term(indices, values, x, entry + one)
        entry += two
    if length & one:
        first += term(indices, values, x, entry)
    return first + second


@helper
def _long_row(indices: Buffer, values: Buffer, x: Buffer, entry: Any, stop: Any) -> Any:
    lanes = unsigned(_LANES)
    even = odd = zeros = simd.zeros(x, _LANES)
    while entry + lanes + lanes < stop:
        even, odd = _products(indices, values, x, entry, even), _products(indices, values, x, entry + lanes, odd)
        entry += lanes + lanes
    if entry + lanes < stop:
        even = _products(indices, values, x, entry, even)
        entry += lanes
    # The last vector ends with the row, and drops what the others have counted.
    rest = simd.clear_below(np.intp(entry + lanes - stop), _products(indices, values, x, stop - lanes, zeros))
    return simd.total(simd.add(simd.add(even, odd), rest))


@kernel(outputs=1)
def spmv(
    part: int,
    parts: int,
    costs: Buffer,
    order: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    x: Buffer,
    out: Buffer,
) -> None:
    first, last = row_share(costs, part, parts)
    for position in range(first, last):
        row = unsigned(order[position])
        start, stop = row_span(indptr, row)
        if stop - start < unsigned(_LANES):
            simd.set_element(out, row, _short_row(indices, values, x, start, stop - start))
        else:
            simd.set_element(out, row, _long_row(indices, values, x, start, stop))
