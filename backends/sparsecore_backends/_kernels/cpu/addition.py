"""Adding the values of two sparse matrices along a plan."""

from __future__ import annotations

from typing import Any

from .runtime import simd
from .runtime.compile import helper
from .runtime.launch import kernel
from .runtime.parts import Buffer, row_share, rows_within, unsigned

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
    entry, stop, four = unsigned(own_indptr[first]), unsigned(own_indptr[last]), unsigned(4)
    low, high, strays = indptr[first], indptr[last], False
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
