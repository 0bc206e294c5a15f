"""Min and max aggregation, and the entries that win it."""

from __future__ import annotations

import numpy as np

from ..pattern import Pattern
from . import dense_products
from .base import CpuBase, optional_kernel
from .runtime.launch import kernel
from .runtime.parts import Buffer, row_share, row_span, unsigned


@kernel(outputs=1)
def find_winners(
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
                best[k] = term if better else held
                won[k] = indptr.dtype.type(entry) if better else won[k]
        for k in range(width):
            out[row, k] = won[k]


@optional_kernel
def extreme_entries(kernels: CpuBase, pattern: Pattern, values: Buffer, rhs: Buffer, op: str) -> Buffer:
    pattern, rhs = kernels.with_rows_of(pattern, rhs)
    out = np.empty((pattern.shape[0], rhs.shape[1]), np.int64)
    sign = 1.0 if op == "max" else -1.0
    work = pattern.nnz * rhs.shape[1] + out.size
    kernels.team.run(find_winners, work, sign, pattern.indptr, pattern.indices, kernels.prepare(values), rhs, out)
    return out


@optional_kernel
def extreme_matmul(kernels: CpuBase, pattern: Pattern, values: Buffer, rhs: Buffer, op: str) -> Buffer:
    values = kernels.prepare(values)
    if rhs.shape[1] == 0:
        return np.empty((pattern.shape[0], 0), values.dtype)
    pattern, rhs = kernels.with_rows_of(pattern, rhs)
    return dense_products.product(kernels, pattern, rhs.dtype, rhs.shape[1:], op)(values, rhs)
