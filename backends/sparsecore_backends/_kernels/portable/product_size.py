"""A quick refusal of a sparse product that will not fit. Counting its entries could take as long as forming it."""

from __future__ import annotations

import statistics

import numpy as np

from sparsecore.toolkit import Array

from ..pattern import CsrPattern
from .plans import PatternKernels

_SAMPLED_ROWS = 64
_STANDARD_ERRORS = 6
_ENTRY_BYTES = 12
# No device lacks room for this many entries.
_FEW_ENTRIES = 1 << 20


def require_room(kernels: PatternKernels, left: CsrPattern, right: CsrPattern) -> None:
    """Raise `SizeError` if the product of canonical patterns is clearly too large. One near the limit passes."""
    xp, index = kernels.xp, kernels.index
    most = min(left.nnz * right.nnz, left.shape[0] * right.shape[1])
    if most < _FEW_ENTRIES:
        return
    room = kernels.total_memory(left.indptr.device) // _ENTRY_BYTES
    if most <= room or left.nnz * int(xp.max(right.indptr[1:] - right.indptr[:-1])) <= room:
        return
    # The terms that each entry of `left` brings.
    terms = xp.take(index.lengths(right.indptr), left.indices)
    if (total := index.total(terms)) <= room:
        return
    rows = left.plan(kernels.entry_rows)
    # A row of the product is at least as long as the longest row that feeds it.
    longest = kernels.scatter_reduce(terms, rows, left.shape[0], "max")
    kernels.require_product(index.total(longest[index.lengths(left.indptr) > 0]), left)

    # Draw rows in proportion to their terms. The mean share of terms that open a cell then gives the size.
    draws = np.random.default_rng(0).integers(0, total, _SAMPLED_ROWS).tolist()
    entries = xp.searchsorted(xp.cumulative_sum(terms), xp.asarray(draws, device=terms.device), side="right")
    sampled = [int(rows[int(entries[at])]) for at in range(_SAMPLED_ROWS)]
    share_of = {row: _share_of_new_cells(kernels, left, right, terms, row) for row in set(sampled)}
    shares = [share_of[row] for row in sampled]
    # Rows that the sample missed may be of any kind, even if all that it met are alike.
    error = (statistics.stdev(shares) + statistics.mean(shares) / 4) / _SAMPLED_ROWS**0.5
    kernels.require_product(int(total * (statistics.mean(shares) - _STANDARD_ERRORS * error)), left, "an estimated ")


def _share_of_new_cells(kernels: PatternKernels, left: CsrPattern, right: CsrPattern, terms: Array, row: int) -> float:
    xp, index = kernels.xp, kernels.index
    span = slice(int(left.indptr[row]), int(left.indptr[row + 1]))
    entries = index.expand_ranges(xp.take(right.indptr, left.indices[span]), terms[span])[1]
    return float(index.distinct(xp.take(right.indices, entries)).shape[0] / entries.shape[0])
