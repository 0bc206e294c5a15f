"""The values in given cells."""

from __future__ import annotations

import numpy as np

from ...pattern import CsrPattern
from ...portable import host_subsets
from ..base import CpuBase
from ..runtime.launch import kernel
from ..runtime.parts import Buffer, even_share, row_span, unsigned


@kernel(outputs=1)
def bisect_cells(
    part: int, parts: int, indptr: Buffer, indices: Buffer, values: Buffer, rows: Buffer, columns: Buffer, out: Buffer
) -> None:
    first, last = even_share(len(out), part, parts)
    zero, one = out.dtype.type(0), unsigned(1)
    for at in range(first, last):
        low, stop = row_span(indptr, rows[at])
        length = stop - low
        while length > one:
            half = length >> one
            # Arithmetic, and not a branch that would be mispredicted every other time.
            low += half * unsigned(indices[low + half] <= columns[at])
            length -= half
        out[at] = zero + values[low] if length and indices[low] == columns[at] else zero


def cells(kernels: CpuBase, pattern: CsrPattern, values: Buffer, rows: Buffer, columns: Buffer) -> Buffer | None:
    # For a few cells, finding out whether the rows are sorted would cost more than reading theirs.
    few = 256 * len(rows) < pattern.nnz
    if few or not host_subsets.is_packed(values) or not pattern.plan(kernels.is_canonical):
        return host_subsets.cells(kernels, pattern, values, rows, columns)
    out = np.empty(len(rows), values.dtype)
    kernels.team.run(bisect_cells, 20 * len(rows), pattern.indptr, pattern.indices, values, rows, columns, out)
    return out
