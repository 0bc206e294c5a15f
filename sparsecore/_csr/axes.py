"""The `axis` and `keepdims` of a reduction."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

from .._contract.aliases import Array
from .._contract.errors import ShapeError, UnsupportedError
from .._pattern.pattern import Pattern
from .._validate.options import check_choice
from .constants import constant_integer

Axis: TypeAlias = int | tuple[int, ...] | None


def from_the_end(op: str, axis: int, values: Array) -> int:
    """Return an axis as a negative number: -1 runs along a row, and -2 down a column."""
    ndim: int = values.ndim + 1
    axis = constant_integer(op, "axis", axis)
    if not -ndim <= axis < ndim:
        raise ShapeError(f"{op}: A has {ndim} axes, so axis must be from {-ndim} to {ndim - 1}; got {axis}.")
    return axis % ndim - ndim


class Axes(NamedTuple):
    """The axes that are reduced."""

    leading: tuple[int, ...]
    """Those of the batch, counted from the front."""
    matrix: tuple[int, ...]
    """Of -2 and -1, in the order given."""
    cells: int
    """How many cells go into each element of the result."""
    kept_shape: tuple[int, ...] | None
    """The shape of the result, if `keepdims` asks for one."""

    def shaped(self, a: Pattern, result: Array) -> Array:
        return result if self.kept_shape is None else a.context.xp.reshape(result, self.kept_shape)


def parse_axes(op: str, a: Pattern, values: Array, axis: Axis, keepdims: bool = False, out: Any = None) -> Axes:
    if out is not None:
        raise UnsupportedError(f"{op}: out= is not supported. Assign the result.")
    if keepdims is not False:
        check_choice(op, "keepdims", keepdims, (False, True))
    shape = (*values.shape[:-1], *a.shape)
    if axis is None:
        return Axes(tuple(range(len(shape) - 2)), (-2, -1), math.prod(shape), (1,) * len(shape) if keepdims else None)
    chosen = [from_the_end(op, one, values) for one in (axis if isinstance(axis, tuple) else (axis,))]
    if len(set(chosen)) < len(chosen):
        raise ShapeError(f"{op}: axis names one axis twice; got {axis}.")
    return Axes(
        tuple([one + len(shape) for one in chosen if one < -2]),
        tuple([one for one in chosen if one >= -2]),
        math.prod([shape[one] for one in chosen]),
        tuple([1 if one in chosen else shape[one] for one in range(-len(shape), 0)]) if keepdims else None,
    )
