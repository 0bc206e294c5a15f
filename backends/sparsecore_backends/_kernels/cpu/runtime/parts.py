"""How a kernel finds its share of a job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .lowering import helper

Buffer: TypeAlias = NDArray[Any]


# Numba emits a negative-index check for every signed subscript, and none for an unsigned one.
unsigned: Callable[[Any], Any] = np.uintp


@helper
def even_share(count: int, part: int, parts: int) -> tuple[Any, Any]:
    """Return this part's range of `count` items of equal cost."""
    return unsigned(count * part // parts), unsigned(count * (part + 1) // parts)


@helper
def _row_at(offsets: Buffer, part: int, parts: int) -> Any:
    low, high = 0, len(offsets) - 1
    target = (np.int64(offsets[high]) + 4 * high) * part // parts
    while low < high:
        middle = (low + high) >> 1
        if offsets[middle] + 4 * middle < target:
            low = middle + 1
        else:
            high = middle
    return unsigned(low)


@helper
def row_share(offsets: Buffer, part: int, parts: int) -> tuple[Any, Any]:
    """Return this part's range of rows. `offsets` accumulates their cost; a row itself costs 4."""
    return _row_at(offsets, part, parts), _row_at(offsets, part + 1, parts)


@helper
def row_span(indptr: Buffer, row: Any) -> tuple[Any, Any]:
    return unsigned(indptr[unsigned(row)]), unsigned(indptr[unsigned(row) + unsigned(1)])


@helper
def rows_within(offsets: Buffer, first: Any, last: Any, size: int) -> Any:
    """Return the end of the rows from `first` that have at most `size` entries. It takes one row, if there is any."""
    low = min(first + unsigned(1), last)
    high = min(last, first + unsigned(size))
    bound = np.int64(offsets[first]) + size
    while low < high:
        middle = (low + high + unsigned(1)) >> unsigned(1)
        low, high = (middle, high) if offsets[middle] <= bound else (low, middle - unsigned(1))
    return low


def running_total(counts: Buffer) -> Buffer:
    """Turn counts that follow a leading 0 into offsets, in place."""
    return np.cumsum(counts, out=counts)
