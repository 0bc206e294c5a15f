"""Merging two canonical patterns, into an addition plan or straight into their sum."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsecore.toolkit import index_dtype

from ...pattern import CsrPattern, Matrix
from ..base import CpuBase
from ..runtime.parts import Buffer
from .regular_union import count_surprises, merge_regular_rows
from .union import DISORDERED, merge_rows

_NO_VALUES = np.empty(0, np.float32)
# glibc reuses freed blocks below this size, but only for requests no larger than a block that it has seen freed.
# After shrinking one, each sum would fault in fresh pages, which takes longer than the merge.
_MOST_RECYCLED = 1 << 25
# A predictor that starts from nothing misses this often.
_FEW_STEPS = 32


class _Merged(NamedTuple):
    """A merge fills either the slots or the sums, and leaves the others empty."""

    pattern: CsrPattern
    left_slots: Buffer
    right_slots: Buffer
    sums: Buffer


def union(kernels: CpuBase, left: CsrPattern, right: CsrPattern) -> tuple[CsrPattern, Buffer, Buffer] | None:
    """Return the union and each operand's slots in it, or None unless both are canonical."""
    found = _merge(kernels, Matrix(left, _NO_VALUES), Matrix(right, _NO_VALUES), _NO_VALUES)
    return None if found is None else (found.pattern, found.left_slots, found.right_slots)


def plain_add(kernels: CpuBase, left: Matrix, right: Matrix, alpha: complex, beta: complex) -> Matrix | None:
    """Return the sum of real matrices without making a plan, or None unless both are canonical."""
    found = _merge(kernels, left, right, np.array([alpha, beta], left.values.dtype))
    return None if found is None else Matrix(found.pattern, found.sums)


def _is_regular(kernels: CpuBase, costs: Buffer, operands: list[Buffer]) -> bool:
    """Both merges give the same bits. The plain one is the faster while it mispredicts under a third of its steps."""
    counts = np.zeros(2, np.intp)
    kernels.team.run(count_surprises, 0, costs, *operands, counts)
    steps, surprises = counts.tolist()
    return bool(3 * surprises <= steps + _FEW_STEPS)


def _merge(kernels: CpuBase, left: Matrix, right: Matrix, factors: Buffer) -> _Merged | None:
    """The merge finds out for itself whether the operands are canonical, and leaves that in their plans."""
    patterns, canonical = (left.pattern, right.pattern), kernels.is_canonical.__name__
    if not all(pattern.cache.get(canonical, True) for pattern in patterns):
        return None
    shape, summing = left.pattern.shape, len(factors) > 0
    most = left.pattern.nnz + right.pattern.nnz
    dtype = index_dtype(np, shape, most)
    operands = [array.astype(dtype, copy=False) for p in patterns for array in (p.indptr, p.indices)]
    left_indptr, _, right_indptr, _ = operands
    costs = left_indptr + right_indptr
    work = 4 * most + 16 * shape[0]
    parts = kernels.team.size(work)

    indptr, indices = np.zeros(len(costs), dtype), np.empty(most, dtype)
    sums = np.empty(most if summing else 0, factors.dtype)
    left_slots, right_slots = (np.empty(0 if summing else pattern.nnz, dtype) for pattern in patterns)
    last_rows, sizes = np.empty((2, parts), np.intp)
    inputs = costs, *operands, factors, left.values, right.values
    outputs = indptr[1:], indices, left_slots, right_slots, sums, last_rows, sizes
    if _is_regular(kernels, costs, operands):
        kernels.team.run(merge_regular_rows(summing), work, *inputs, *outputs, parts=parts)
    else:
        kernels.team.run(merge_rows, work, shape[1].bit_length(), *inputs, *outputs, parts=parts)
    shares = list(zip(last_rows.tolist(), sizes.tolist(), strict=True))
    if any(size == DISORDERED for _, size in shares):
        return None
    left.pattern.cache[canonical] = right.pattern.cache[canonical] = True

    # Each part began where it would have if no entries coincided. Close the gaps.
    first = end = 0
    for last, size in shares:
        if gap := int(costs[first]) - end:
            indptr[first + 1 : last + 1] -= gap
            indices[end : end + size] = indices[end + gap : end + gap + size]
            if summing:
                sums[end : end + size] = sums[end + gap : end + gap + size]
            else:
                left_slots[left_indptr[first] : left_indptr[last]] -= gap
                right_slots[right_indptr[first] : right_indptr[last]] -= gap
        first, end = last, end + size
    pattern = kernels.canonical_pattern(indptr, _cut(indices, end), shape)
    return _Merged(pattern, left_slots, right_slots, _cut(sums, end))


def _cut(array: Buffer, length: int) -> Buffer:
    """Shorten an array that nothing else refers to, and give the rest back if the array is large."""
    if array.nbytes >= _MOST_RECYCLED:
        array.resize(length, refcheck=False)
    return array[:length]
