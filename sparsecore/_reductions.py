"""Dense reductions over the stored entries."""

from __future__ import annotations

import operator

from . import _primitives
from ._errors import DTypeError, ShapeError
from ._structure import Structure
from ._typing import Array


def from_the_end(op: str, axis: int, ndim: int) -> int:
    """Return an axis as a negative number: -1 runs along a row, and -2 down a column."""
    try:
        axis = operator.index(axis)
    except TypeError:
        raise DTypeError(f"{op}: axis must be an integer; got {axis!r}.") from None
    if not -ndim <= axis < ndim:
        raise ShapeError(f"{op}: A has {ndim} axes, so axis must be from {-ndim} to {ndim - 1}; got {axis}.")
    return axis % ndim - ndim


def total(a: Structure, values: Array, axis: int | None) -> Array:
    context = a.context
    if axis is None:
        return context.xp.sum(values, dtype=values.dtype)
    axis = from_the_end("sum", axis, values.ndim + 1)
    if axis < -2:
        return context.call(_primitives.scatter_add, context.xp.sum(values, axis=axis + 1, dtype=values.dtype), a)
    return context.call(_primitives.line_sum, values, a, 0 if axis == -1 else 1)
