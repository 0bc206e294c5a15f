"""The `k`-th diagonal of a shape: above the main one for a positive `k`, and below it for a negative."""

from __future__ import annotations

from .._contract.aliases import Device, Shape
from .._contract.dtypes import index_dtype
from .._dispatch.context import Context
from .index_ops import IndexOps
from .pattern import Pattern, from_indices


def diagonal_length(shape: Shape, k: int) -> int:
    return max(0, min(shape[0] + min(k, 0), shape[1] - max(k, 0)))


def one_diagonal(op: str, context: Context, device: Device, shape: Shape, k: int) -> Pattern:
    xp, length = context.xp, diagonal_length(shape, k)
    IndexOps(xp).require_countable(op, max(shape))
    context.require_memory(op, f"a diagonal of {length} entries, in {shape[0]} rows,", 24 * shape[0], device)
    top, left = (max(-k, 0), max(k, 0)) if length else (0, 0)
    dtype = index_dtype(xp, shape, length)
    entries = xp.arange(length, dtype=dtype, device=device)
    above = xp.zeros(top, dtype=dtype, device=device)
    below = xp.full(shape[0] + 1 - top - length, length, dtype=dtype, device=device)
    return from_indices(context, xp.concat([above, entries, below]), entries + left, shape)
