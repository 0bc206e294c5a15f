"""Primitives for the softmax over the entries of each row (`axis` 0) or each column (1)."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

from .._contract.aliases import Array
from .._dispatch.context import Context
from .._pattern.structure import Structure, places_in_transpose, transposed
from .products import for_long_sums, lines_of, native, primitive, take


def _by_backend(context: Context, method: str, a: Structure, axis: int, *arrays: Array) -> Array:
    """Backends work by rows, so columns go through the transpose."""
    if axis == 0 or context.optional(method) is None:
        return native(context, method, a.handle, *arrays)
    flipped, permutation = a.cached(transposed)
    found = native(context, method, flipped.handle, *(take.kernel(context, array, permutation) for array in arrays))
    return found if found is NotImplemented else take.kernel(context, found, a.cached(places_in_transpose))


def _by_rows(method: str, *args: Any) -> tuple[Any, ...] | None:
    *arrays, a, axis = args
    return (method, a.handle, *arrays) if axis == 0 else None


def _over_lines(context: Context, values: Array, a: Structure, axis: int, op: Literal["sum", "max"]) -> Array:
    """Give each entry the sum or the maximum of its line."""
    lines, size = lines_of(a, axis), a.shape[axis]
    context.require_memory("softmax", f"a buffer of {size} elements", size * context.item_size(values), a.device)
    return context.xp.take(context.backend.scatter_reduce(values, lines, size, op), lines)


@primitive((1,), lambda scores, a, axis: (a.nnz,), as_method=partial(_by_rows, "csr_softmax"))
def softmax(context: Context, scores: Array, a: Structure, axis: int) -> Array:
    if (found := _by_backend(context, "csr_softmax", a, axis, scores)) is not NotImplemented:
        return found
    xp, wide = context.xp, for_long_sums(context, scores)
    largest = _over_lines(context, wide, a, axis, "max")
    # A line of only -inf is shifted by nothing and divided by one, which leaves zeros.
    masked = largest == -xp.inf
    powers = xp.exp(wide - xp.where(masked, xp.zeros_like(largest), largest))
    totals = xp.where(masked, xp.ones_like(largest), _over_lines(context, powers, a, axis, "sum"))
    return xp.astype(powers / totals, scores.dtype, copy=False)


@primitive((1, 1), lambda weights, direction, a, axis: (a.nnz,), as_method=partial(_by_rows, "csr_softmax_derivative"))
def softmax_derivative(context: Context, weights: Array, direction: Array, a: Structure, axis: int) -> Array:
    """Apply the Jacobian of the softmax that gave `weights`. It is symmetric, so this serves both modes."""
    found = _by_backend(context, "csr_softmax_derivative", a, axis, weights, direction)
    if found is not NotImplemented:
        return found
    y, g = for_long_sums(context, weights), for_long_sums(context, direction)
    return context.xp.astype(y * (g - _over_lines(context, y * g, a, axis, "sum")), weights.dtype, copy=False)
