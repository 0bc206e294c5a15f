"""Row softmax, and the winners of min and max aggregation."""

from __future__ import annotations

import numpy as np

from .runtime.launch import kernel
from .runtime.parts import Buffer, row_share, row_span, unsigned


@kernel(outputs=1)
def softmax(part: int, parts: int, indptr: Buffer, scores: Buffer, out: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        # A NaN is passed over here, and reaches the whole row through the total.
        largest = out.dtype.type(-np.inf)
        for entry in range(start, stop):
            largest = scores[entry] if scores[entry] > largest else largest
        shift, total = out.dtype.type(0) if largest == -np.inf else largest, 0.0
        for entry in range(start, stop):
            out[entry] = np.exp(scores[entry] - shift)
            total += out[entry]
        scale = out.dtype.type(1 / total if total != 0 else 0)
        for entry in range(start, stop):
            out[entry] *= scale


@kernel(outputs=1)
def softmax_derivative(part: int, parts: int, indptr: Buffer, weights: Buffer, direction: Buffer, out: Buffer) -> None:
    first, last = row_share(indptr, part, parts)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        total = 0.0
        for entry in range(start, stop):
            total += weights[entry] * direction[entry]
        mean = out.dtype.type(total)
        for entry in range(start, stop):
            out[entry] = weights[entry] * (direction[entry] - mean)


@kernel(outputs=1)
def winners(
    part: int, parts: int, sign: float, indptr: Buffer, indices: Buffer, values: Buffer, rhs: Buffer, out: Buffer
) -> None:
    """Find the first largest of `sign` times each product. The first NaN beats everything."""
    first, last = row_share(indptr, part, parts)
    width = unsigned(rhs.shape[1])
    best, won = np.empty(width, rhs.dtype), np.empty(width, indptr.dtype)
    for row in range(first, last):
        start, stop = row_span(indptr, row)
        for k in range(width):
            best[k], won[k] = -np.inf, np.intp(start) if start < stop else -1
        for entry in range(start, stop):
            value, column = rhs.dtype.type(sign) * values[entry], unsigned(indices[entry])
            for k in range(width):
                term, held = value * rhs[column, k], best[k]
                better = (held == held) & ~np.bool_(term <= held)
                best[k], won[k] = term if better else held, indptr.dtype.type(entry) if better else won[k]
        for k in range(width):
            out[row, k] = won[k]
