"""The `k` largest entries of each row, of a matrix or of a product that is never stored.

A row's best so far wait in a heap, with the worst at its root. Each has a name, and of equal values the lower name
wins. NaN counts as infinity.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...pattern import CsrPattern
from ..base import CpuBase, optional_kernel
from ..merging.spgemm import count_terms
from ..runtime import simd
from ..runtime.launch import kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, row_share, row_span, running_total, unsigned

_LANES = 32
# Looking at every column, in vectors, costs as much as going through a row's terms again if it has one for this many.
_COLUMNS_PER_TERM = 8


@helper
def _rank(value: Any) -> Any:
    return np.inf if value != value else value


@helper
def _is_worse(value: Any, name: Any, other: Any, other_name: Any) -> Any:
    mine, theirs = _rank(value), _rank(other)
    return (mine < theirs) | ((mine == theirs) & (name > other_name))


@helper
def _sink(values: Buffer, names: Buffer, at: Any, value: Any, name: Any) -> None:
    """Put a candidate in the place of the one `at` some node of a full heap, and restore the order below."""
    one, size = unsigned(1), unsigned(len(values))
    while at + at + one < size:
        child = at + at + one
        other = min(child + one, size - one)
        child += unsigned(_is_worse(values[other], names[other], values[child], names[child]))
        if not _is_worse(values[child], names[child], value, name):
            break
        values[at], names[at], at = values[child], names[child], child
    values[at], names[at] = value, name


@helper
def _offer(values: Buffer, names: Buffer, count: int, value: Any, name: Any) -> int:
    """Return how many the heap holds afterwards. It is put in order once it is full."""
    if count == len(values):
        if _is_worse(values[0], names[0], value, name):
            _sink(values, names, unsigned(0), value, name)
        return count
    values[count], names[count] = value, name
    if count + 1 == len(values):
        for at in range(count // 2, -1, -1):
            _sink(values, names, unsigned(at), values[at], names[at])
    return count + 1


@helper
def _bar(values: Buffer, count: int) -> Any:
    """Nothing below this can enter the heap."""
    return values.dtype.type(_rank(values[0]) if count == len(values) else -np.inf)


@helper
def _first_bar(values: Buffer, start: Any, stop: Any, k: int, spare: Buffer) -> Any:
    """Return a number that at least `k` values reach, and few more: the `k`-th largest of each lane's largest.

    The heap's branches cannot be predicted, so each value that this keeps from it saves more than this costs.
    """
    bar, largest = spare.dtype.type(-np.inf), simd.full(values, -np.inf, _LANES)
    if k > _LANES or stop - start < unsigned(_LANES):
        return bar
    for at in range(start + unsigned(_LANES), stop + unsigned(1), unsigned(_LANES)):
        largest = simd.maximum(simd.load_flat(values, at - unsigned(_LANES), _LANES), largest)
    simd.store_flat(spare, 0, largest)
    for lane in range(_LANES):
        reaching = simd.count_bits(simd.bits_not_below(largest, simd.splat(spare[lane], _LANES)))
        bar = max(bar, spare[lane] if reaching >= k else bar)
    return bar


@kernel(outputs=1)
def choose_entries(part: int, parts: int, k: int, indptr: Buffer, values: Buffer, offsets: Buffer, out: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    best, names, spare = np.zeros(k, values.dtype), np.zeros(k, np.int64), np.zeros(_LANES, values.dtype)
    for row in range(first, last):
        (start, stop), place = row_span(indptr, row), unsigned(offsets[row])
        count, bar, keeps_all = 0, _first_bar(values, start, stop, k, spare), stop - start <= k
        for entry in range(start, start if keeps_all else stop):
            if not values[entry] < bar:
                count = _offer(best, names, count, values[entry], np.int64(entry))
                bar = max(bar, _bar(best, count))
        for entry in range(start, stop):
            if keeps_all or not (values[entry] < bar or _is_worse(values[entry], np.int64(entry), best[0], names[0])):
                out[place], place = entry, place + unsigned(1)


@optional_kernel
def top_entries(kernels: CpuBase, pattern: CsrPattern, values: Buffer, k: int) -> Buffer:
    """Return their numbers, rising. `k` is at least 1."""
    lengths = np.diff(pattern.indptr)
    offsets = np.cumulative_sum(np.minimum(lengths, k), dtype=np.int64, include_initial=True)
    out, k = np.empty(offsets[-1], np.int64), min(k, int(lengths.max(initial=1)))
    kernels.team.run(choose_entries, 8 * pattern.nnz, k, pattern.indptr, kernels.prepare(values), offsets, out)
    return out


@helper
def _is_sum(value: Any) -> Any:
    """A column that has no term yet holds -0.0, which no sum can be."""
    return (value != 0) | (not np.signbit(value))


@helper
def _choose_by_columns(sums: Buffer, columns: int, best: Buffer, names: Buffer) -> None:
    count, bar = 0, _bar(best, 0)
    for block in range(unsigned(0), unsigned(columns), unsigned(_LANES)):
        hopeful = simd.bits_not_below(simd.load_flat(sums, block, _LANES), simd.splat(bar, _LANES))
        while hopeful:
            column, hopeful = block + unsigned(trailing_zeros(hopeful)), hopeful & (hopeful - np.uint64(1))
            if _is_sum(sums[column]):
                count = _offer(best, names, count, sums[column], np.int64(column))
                bar = _bar(best, count)
        simd.store_flat(sums, block, simd.full(sums, -0.0, _LANES))


@helper
def _choose_by_terms(sums: Buffer, terms: Buffer, listed: Buffer, spare: Buffer, best: Buffer, names: Buffer) -> None:
    """`terms` holds each term's column, and is overwritten."""
    cells = unsigned(len(terms))
    for cell in range(cells):
        # A column's later terms are struck out in place. Closing the gaps would make each step wait for the last.
        column = unsigned(terms[cell])
        value, sums[column] = sums[column], -0.0
        listed[cell], terms[cell] = (value, terms[cell]) if _is_sum(value) else (-np.inf, -1)
    count, bar = 0, _first_bar(listed, unsigned(0), cells, len(best), spare)
    for cell in range(cells):
        if not listed[cell] < bar and terms[cell] >= 0:
            count = _offer(best, names, count, listed[cell], np.int64(terms[cell]))
            bar = max(bar, _bar(best, count))


@helper
def _choose_in_row(row: Any, left: Any, right: Any, result: Any, work: Any) -> None:
    (left_indptr, left_indices, left_values), (indptr, indices, values, columns) = left, right
    (costs, offsets, out_columns, out_values), (sums, terms, listed, spare) = result, work
    (start, stop), (top, bottom) = row_span(left_indptr, row), row_span(offsets, row)
    has_few_terms, count = costs[row + unsigned(1)] - costs[row] <= len(terms), unsigned(0)
    for entry in range(start, stop):
        (begin, end), scale = row_span(indptr, left_indices[entry]), left_values[entry]
        for term in range(begin, end):
            column = indices[term]
            sums[unsigned(column)] += scale * values[term] + sums.dtype.type(0)
            if has_few_terms:
                terms[count], count = column, count + unsigned(1)
    if has_few_terms:
        _choose_by_terms(sums, terms[:count], listed, spare, out_values[top:bottom], out_columns[top:bottom])
    else:
        _choose_by_columns(sums, columns, out_values[top:bottom], out_columns[top:bottom])


@kernel(outputs=2)
def choose_in_product(
    part: int,
    parts: int,
    costs: Buffer,
    columns: int,
    left_indptr: Buffer,
    left_indices: Buffer,
    left_values: Buffer,
    right_indptr: Buffer,
    right_indices: Buffer,
    right_values: Buffer,
    offsets: Buffer,
    out_columns: Buffer,
    out_values: Buffer,
) -> None:
    """Each row's heap is its part of the result."""
    first, last = row_share(costs, part, parts)
    dtype, few = out_values.dtype, columns // _COLUMNS_PER_TERM
    work = (
        np.full(columns + _LANES, -0.0, dtype),
        np.empty(few, right_indices.dtype),
        np.empty(few, dtype),
        np.empty(_LANES, dtype),
    )
    left, right = (left_indptr, left_indices, left_values), (right_indptr, right_indices, right_values, columns)
    for row in range(first, last):
        if offsets[row] < offsets[row + unsigned(1)]:
            _choose_in_row(row, left, right, (costs, offsets, out_columns, out_values), work)


@optional_kernel
def top_of_product(
    kernels: CpuBase, left: CsrPattern, values: Buffer, right_values: Buffer, *right: Any
) -> tuple[Buffer, Buffer, Buffer]:
    """Return the rows, columns and values, in no order. The right operand is given by its arrays and its width."""
    (indptr, indices, columns, k), team = right, kernels.team
    costs, longest = np.zeros(left.shape[0] + 1, np.int64), np.empty(left.shape[0], np.int64)
    team.run(count_terms, 2 * left.nnz, left.indptr, left.indices, indptr, costs[1:], longest)
    offsets = running_total(np.minimum(costs, k))
    kernels.require_product(int(offsets[-1]), left, how_many="up to ")
    operands = left.indptr, left.indices, kernels.prepare(values), indptr, indices, kernels.prepare(right_values)
    found, sums = np.full(offsets[-1], -1), np.empty(offsets[-1], operands[2].dtype)
    team.run_with_buffer(choose_in_product, running_total(costs), columns, *operands, offsets, found, sums)
    is_used = found >= 0
    return np.repeat(np.arange(left.shape[0]), np.diff(offsets))[is_used], found[is_used], sums[is_used]
