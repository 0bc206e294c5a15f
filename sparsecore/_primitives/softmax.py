"""The softmax over the entries of each line: each row for `axis` 0, and each column for 1."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

import numpy as np

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Method, Primitive, Rounding
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._pattern.plans import lines_of, on_used_columns, places_in_transpose, transposed
from .arithmetic import minus, times
from .casts import for_long_sums
from .lines import line_totals
from .movement import take_entries


def _by_rows(*args: Any) -> tuple[Any, ...] | None:
    """A backend's methods work by rows."""
    *operands, a, axis = args
    return (a.handle, *operands) if axis == 0 else None


def _on_transpose(context: Context, primitive: Primitive, a: Pattern, *operands: Array) -> Array:
    """Work by columns with a backend's method."""
    flipped, permutation = transposed(a)
    moved = [take_entries.run(context, operand, permutation, a.nnz) for operand in operands]
    result = primitive.run(context, *moved, flipped, 0)
    return take_entries.run(context, result, a.cached(places_in_transpose), a.nnz)


def _over_lines(context: Context, values: Array, a: Pattern, axis: int, op: Literal["sum", "max"]) -> Array:
    """Give each entry the sum or the maximum of its line."""
    lines, size = lines_of(a, axis), a.shape[axis]
    return context.xp.take(context.backend.scatter_reduce(values, lines, size, op), lines)


def _softmax(context: Context, scores: Array, a: Pattern, axis: int) -> Array:
    a = on_used_columns(a) if axis else a
    if axis == 1 and context.has_kernel(softmax):
        return _on_transpose(context, softmax, a, scores)
    xp, wide = context.xp, for_long_sums(context, scores)
    largest = _over_lines(context, wide, a, axis, "max")
    # A line of only -inf is shifted by nothing and divided by one, which leaves zeros.
    masked = largest == -xp.inf
    powers = xp.exp(wide - xp.where(masked, xp.zeros_like(largest), largest))
    totals = xp.where(masked, xp.ones_like(largest), _over_lines(context, powers, a, axis, "sum"))
    return xp.astype(powers / totals, scores.dtype, copy=False)


def _jacobian(context: Context, given: Array, weights: Array, *rest: Any) -> Array:
    """The Jacobian is symmetric, so this is both an adjoint and a tangent."""
    a, axis = rest[-2:]
    return context.call(softmax_derivative, weights, given, a, axis)


softmax = Primitive(
    "softmax",
    ranks=(1,),
    operand_shapes=lambda scores, a, axis: ((a.nnz,),),
    core_shape=lambda scores, a, axis: (a.nnz,),
    kernel=_softmax,
    method=Method("csr_softmax", _by_rows, batched=True, rounding=Rounding(magnitude=lambda *args: 1.0)),
    derivative=Derivative("of result", (_jacobian,), (_jacobian,)),
)


def _softmax_derivative(context: Context, weights: Array, direction: Array, a: Pattern, axis: int) -> Array:
    """Apply the Jacobian of the softmax that gave `weights`."""
    a = on_used_columns(a) if axis else a
    if axis == 1 and context.has_kernel(softmax_derivative):
        return _on_transpose(context, softmax_derivative, a, weights, direction)
    y, g = for_long_sums(context, weights), for_long_sums(context, direction)
    return context.xp.astype(y * (g - _over_lines(context, y * g, a, axis, "sum")), weights.dtype, copy=False)


def curvature(context: Context, given: Array, y: Array, g: Array, a: Pattern, axis: int, *, adjoint: bool) -> Array:
    """The derivative of `y * (g - S(y * g))` in `y`, where `S` gives each entry the sum of its line."""
    multiply, subtract = partial(context.call, times), partial(context.call, minus)

    def totals(terms: Array) -> Array:
        return context.call(line_totals, terms, a, axis)

    outer, inner = (g, y) if adjoint else (y, g)
    direct = multiply(given, subtract(g, totals(multiply(y, g))))
    return subtract(direct, multiply(outer, totals(multiply(given, inner))))


softmax_derivative = Primitive(
    "softmax_derivative",
    ranks=(1, 1),
    operand_shapes=lambda weights, direction, a, axis: ((a.nnz,), (a.nnz,)),
    core_shape=lambda weights, direction, a, axis: (a.nnz,),
    kernel=_softmax_derivative,
    method=Method(
        "csr_softmax_derivative",
        _by_rows,
        batched=True,
        rounding=Rounding(magnitude=lambda expected, handle, weights, direction: np.abs(direction).max(initial=0)),
    ),
    derivative=Derivative(
        "general",
        adjoints=(partial(curvature, adjoint=True), _jacobian),
        tangents=(partial(curvature, adjoint=False), _jacobian),
    ),
)
