"""A payload as a dense array or a sparse matrix."""

from __future__ import annotations

import math

import numpy as np

from .._contract.aliases import Array, Device
from .._contract.dtypes import INT64_MAX
from .._contract.errors import ShapeError, SizeError
from .._contract.shapes import dims
from .._dispatch.context import Context
from .._pattern.index_ops import IndexOps
from .._pattern.pattern import Parts, Pattern, from_indices
from .._primitives.movement import segment_sum
from .layout import Layout

_MOST_AXES = 64


def along_axis(context: Context, like: Array, shape: tuple[int, ...], axis: int) -> Array:
    """Return the positions on one axis, shaped to broadcast against `shape`."""
    positions = IndexOps(context.xp).count_up(shape[axis], like)
    return context.xp.reshape(positions, tuple(size if at == axis else 1 for at, size in enumerate(shape)))


def require_array(context: Context, op: str, what: str, shape: tuple[int, ...], item_size: int, like: Array) -> None:
    if len(shape) > _MOST_AXES:
        raise SizeError(f"{op}: {what} would have {len(shape)} axes, and an array can have {_MOST_AXES}.")
    if context.device_of(like) is None and not isinstance(like, np.ndarray):
        # A tracer takes no memory, and its sizes may be symbols.
        return
    what = f"{what}, {dims(shape)},"
    if math.prod(filter(None, shape)) * item_size > INT64_MAX:
        raise SizeError(f"{op}: {what} is larger than any array can be.")
    context.require_memory(op, what, math.prod(shape) * item_size, context.device_of(like))


def _places(context: Context, layout: Layout, device: Device) -> Array:
    """Return where each element of the payload lies in the flattened dense array."""
    xp, shape = context.xp, layout.payload_shape
    # A step along a class is a step along each of its axes.
    steps = [0] * len(shape)
    for axis, name in enumerate(layout.classes):
        steps[name] += math.prod(layout.dims[axis + 1 :])
    like = xp.zeros(0, device=device)
    return xp.reshape(sum(along_axis(context, like, shape, name) * step for name, step in enumerate(steps)), (-1,))


def to_dense(context: Context, layout: Layout, payload: Array) -> Array:
    xp, shape = context.xp, layout.payload_shape
    size = math.prod(layout.dims)
    require_array(context, "to_dense", "the dense result", layout.dims, context.item_size(payload), payload)
    if len(shape) == len(layout.dims) or size == 0:
        return xp.reshape(context.copy(payload), layout.dims)[...]
    IndexOps(xp).require_countable("to_dense", size)
    # The index arrays of a primitive may not be traced.
    places = context.eagerly(_places, context, layout, context.device_of(payload))
    flat = context.call(segment_sum, xp.reshape(payload, (-1,)), places, size)
    return xp.reshape(flat, layout.dims)


def _pattern(context: Context, layout: Layout, device: Device) -> Pattern:
    xp = context.xp
    rows, columns = layout.dims
    length = 1 if layout.classes == (0, 0) else columns
    context.require_memory("to_csr", f"the indices of {rows} rows", 8 * (rows + 1 + rows * length), device)
    IndexOps(xp).require_countable("to_csr", rows * length)
    indptr, entries = (xp.arange(count, dtype=xp.int64, device=device) for count in (rows + 1, rows * length))
    return from_indices(context, indptr * length, entries % max(1, columns), (rows, columns))


def to_csr(context: Context, layout: Layout, payload: Array) -> Parts:
    if len(layout.dims) != 2:
        raise ShapeError(f"to_csr: expected a tensor of rank 2; got logical_dims {layout.dims}.")
    values = context.xp.reshape(payload, (math.prod(payload.shape),))
    return context.eagerly(_pattern, context, layout, context.device_of(payload)), values
