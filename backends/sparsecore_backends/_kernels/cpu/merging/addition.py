"""Adding the values of two sparse matrices along a plan."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsecore import FormatError

from ...pattern import CsrPattern, Summand
from ..base import CpuBase
from ..runtime import simd
from ..runtime.launch import kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, row_share, rows_within, unsigned

_BLOCK_SLOTS = 2048


@helper
def _scaled(value: Any, factor: Any) -> Any:
    """As `1 + 0j`, a unit factor would turn a complex infinity into NaN."""
    return value if factor == 1 else -value if factor == -1 else factor * value


@helper
def _add_rows(
    side: Any, factor: Any, plain: bool, fresh: bool, first: Any, last: Any, indptr: Buffer, out: Buffer
) -> bool:
    """Add one operand's rows into `out`, or return False if a slot lies outside them. `fresh` rows are zero."""
    own_indptr, slots, values = side
    entry, stop = unsigned(own_indptr[first]), unsigned(own_indptr[last])
    low, high = indptr[first], indptr[last]
    four, strays = unsigned(4), False
    for at in range(entry, stop):
        strays |= (slots[at] < low) | (slots[at] >= high)
    if strays:
        return False
    factors = simd.splat(factor, 4)
    while plain and entry + four <= stop:
        places, terms = simd.places(slots, entry, 4), simd.multiply(factors, simd.load_flat(values, entry, 4))
        simd.scatter(out, places, simd.add(simd.zeros(out, 4) if fresh else simd.gather(out, places), terms))
        entry += four
    for at in range(entry, stop):
        out[unsigned(slots[at])] += _scaled(values[at], factor)
    return True


@kernel(outputs=2)
def planned_add(
    part: int,
    parts: int,
    plain: bool,
    indptr: Buffer,
    left_indptr: Buffer,
    left_slots: Buffer,
    left_values: Buffer,
    right_indptr: Buffer,
    right_slots: Buffer,
    right_values: Buffer,
    factors: Buffer,
    out: Buffer,
    damaged: Buffer,
) -> None:
    """A plan passes through users' hands, so a slot outside its rows sets `damaged[0]` instead of being written.

    `plain` says that the values are real and neither operand has duplicates, so that four can be added at once.
    """
    first, last = row_share(indptr, part, parts)
    left, right = (left_indptr, left_slots, left_values), (right_indptr, right_slots, right_values)
    while first < last:
        # A block of rows at a time, so that the sweeps over it hit the cache.
        end = rows_within(indptr, first, last, _BLOCK_SLOTS)
        for slot in range(unsigned(indptr[first]), unsigned(indptr[end])):
            out[slot] = 0
        if not (
            _add_rows(left, factors[0], plain, True, first, end, indptr, out)
            and _add_rows(right, factors[1], plain, False, first, end, indptr, out)
        ):
            damaged[0] = 1
            return
        first = end


def add(kernels: CpuBase, output: CsrPattern, left: Summand, right: Summand) -> Buffer:
    out, damaged = np.empty(output.nnz, left.values.dtype), np.zeros(1, np.int8)
    canonical = kernels.is_canonical
    plain = out.dtype.kind == "f" and left.pattern.plan(canonical) and right.pattern.plan(canonical)
    sides = left.pattern.indptr, left.slots, left.values, right.pattern.indptr, right.slots, right.values
    factors = np.array([left.factor, right.factor], out.dtype)
    work = 2 * (left.pattern.nnz + right.pattern.nnz)
    kernels.team.run(planned_add, work, plain, output.indptr, *sides, factors, out, damaged)
    if damaged[0]:
        raise FormatError("csr_add: the plan's entries are not those that csr_add_prepare made.")
    return out
