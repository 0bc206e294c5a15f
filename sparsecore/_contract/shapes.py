"""Shapes: what a valid one is, how leading axes broadcast, and how messages spell them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from .aliases import Shape
from .dtypes import INT64_MAX
from .errors import ShapeError


def dims(shape: Sequence[int]) -> str:
    return "x".join(str(size) for size in shape)


def oriented(shape: Shape, transpose: bool) -> Shape:
    return (shape[1], shape[0]) if transpose else shape


def as_shape(op: str, shape: Any) -> Shape:
    try:
        # A compiler's symbolic size passes for an int, and `index` would fix it.
        rows, columns = (size if type(size) is int else operator.index(size) for size in shape)
    except (TypeError, ValueError):
        raise ShapeError(f"{op}: shape must be two integers, (rows, columns); got {shape!r}.") from None
    if min(rows, columns) < 0 or max(rows, columns) >= INT64_MAX:
        raise ShapeError(f"{op}: each size must be from 0 to 2**63 - 2; got shape {(rows, columns)}.")
    return rows, columns


def broadcast(op: str, *shapes: Sequence[int]) -> tuple[int, ...]:
    """Return the broadcast of the operands' leading axes."""
    result = [1] * max([len(shape) for shape in shapes])
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] != 1 and shape[axis] != result[axis]:
                listed = " and ".join([str(tuple(shape)) for shape in shapes])
                raise ShapeError(f"{op}: the leading axes {listed} do not broadcast.")
    return tuple(result)
