"""A payload as a dense array or a sparse matrix."""

from __future__ import annotations

import math

from .. import _primitives
from .._context import Context
from .._dtypes import INT64_MAX
from .._entries import count_up
from .._errors import ShapeError, SizeError
from .._operand_checks import dims
from .._structure import Parts, Structure, from_indices
from .._typing import Array, Device
from .layout import Layout


def along_axis(context: Context, like: Array, shape: tuple[int, ...], axis: int) -> Array:
    """Return the positions on one axis, shaped to broadcast against `shape`."""
    positions = count_up(context.xp, shape[axis], like)
    return context.xp.reshape(positions, tuple(size if at == axis else 1 for at, size in enumerate(shape)))


def to_dense(context: Context, layout: Layout, payload: Array) -> Array:
    xp, size, shape = context.xp, math.prod(layout.dims), layout.payload_shape
    what = f"a dense {dims(layout.dims)} result"
    context.require_memory("to_dense", what, size * context.item_size(payload), payload.device)
    if math.prod(filter(None, layout.dims)) * context.item_size(payload) > INT64_MAX:
        raise SizeError(f"to_dense: {what} is empty, but no array can have that shape.")
    if len(shape) == len(layout.dims) or size == 0:
        return xp.reshape(context.copy(payload), layout.dims)[...]
    # A step along a class is a step along each of its axes.
    steps = [0] * len(shape)
    for axis, name in enumerate(layout.classes):
        steps[name] += math.prod(layout.dims[axis + 1 :])
    places = sum(along_axis(context, payload, shape, name) * step for name, step in enumerate(steps))
    flat = context.call(_primitives.segment_sum, xp.reshape(payload, (-1,)), xp.reshape(places, (-1,)), size)
    return xp.reshape(flat, layout.dims)


def _pattern(context: Context, layout: Layout, device: Device) -> Structure:
    xp, (rows, columns) = context.xp, layout.dims
    length = 1 if layout.classes == (0, 0) else columns
    context.require_memory("to_csr", f"the indices of {rows} rows", 8 * (rows + 1) * (length + 1), device)
    indptr, entries = (xp.arange(count, dtype=xp.int64, device=device) for count in (rows + 1, rows * length))
    return from_indices(context, indptr * length, entries % max(1, columns), (rows, columns))


def to_csr(context: Context, layout: Layout, payload: Array) -> Parts:
    if len(layout.dims) != 2:
        raise ShapeError(f"to_csr: expected a tensor of rank 2; got logical_dims {layout.dims}.")
    values = context.xp.reshape(payload, (math.prod(payload.shape),))
    return context.eagerly(_pattern, context, layout, payload.device), values
