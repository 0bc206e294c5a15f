"""Matrices made of a diagonal, or of other matrices."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from .._contract.aliases import Array, Device, DType, Operation
from .._contract.errors import DTypeError, ShapeError
from .._contract.shapes import as_shape, broadcast, dims
from .._pattern.plans import index_arrays, row_counts
from .._pattern.remap import Remap
from .._pattern.structure import Structure, from_indices
from .._primitives.movement import remapped
from .inputs import Inputs
from .tensor import B, CsrTensor, assemble, parts_of


def _diagonal_structure(inputs: Inputs, size: int) -> Structure:
    inputs.context.require_memory(inputs.op, f"a diagonal of {size} entries", 24 * size, inputs.device)
    offsets = inputs.xp.arange(size + 1, dtype=inputs.xp.int64, device=inputs.device)
    return from_indices(inputs.context, offsets, offsets[:-1], (size, size))


def eye(
    n: int, *, backend: B | str | None = None, device: Device = None, dtype: DType = None, operation: Operation = "none"
) -> CsrTensor[B]:
    """Return the `n` by `n` identity. The keywords are those of the `CsrTensor` constructors.

    Examples
    --------
    >>> sc.eye(2, dtype="float32")
    <CsrTensor 2x2, 2 entries, float32, numpy on cpu>
    """
    inputs = Inputs("eye", backend, device, dtype, operation)
    n = as_shape("eye", (n, n))[0]
    return assemble((inputs.context.eagerly(_diagonal_structure, inputs, n), inputs.values(None, n)))


def diag(
    v: Any, *, backend: B | str | None = None, device: Device = None, dtype: DType = None, operation: Operation = "none"
) -> CsrTensor[B]:
    """Return the square matrix with `v` on its diagonal. Zeros are stored, and leading axes make a batch.

    Examples
    --------
    >>> sc.diag([1.0, 0.0]).nnz
    2
    """
    inputs = Inputs("diag", backend, device, dtype, operation, v)
    values = inputs.numbers("v", v)
    if values.ndim == 0:
        raise ShapeError("diag: v must be a vector; got a scalar.")
    structure = inputs.context.eagerly(_diagonal_structure, inputs, values.shape[-1])
    return assemble(inputs.finish((structure, values)))


def _stack_plan(op: str, down: bool, across: bool, *blocks: Structure) -> Remap:
    """Each block starts below the one before if `down`, and to its right if `across`."""
    context, xp, index = blocks[0].context, blocks[0].context.xp, blocks[0].index
    heights = [block.shape[0] for block in blocks]
    widths = [block.shape[1] for block in blocks]
    shape = as_shape(op, (sum(heights) if down else heights[0], sum(widths) if across else widths[0]))
    index.require_countable(op, max(shape))
    shifts = accumulate(widths[:-1], initial=0) if across else [0] * len(blocks)
    shifted = [index.wide(block.cached(index_arrays)[1]) + shift for block, shift in zip(blocks, shifts, strict=True)]
    columns = xp.concat(shifted)
    lengths = xp.concat([row_counts(block) for block in blocks])
    indptr = index.offsets(lengths)
    if down:
        return Remap(from_indices(context, indptr, columns, shape), columns.shape[0])

    # Side by side: stack the blocks downwards, then take the first row of each, the second of each, and so on.
    def interleaved(by_block: Array) -> Array:
        return xp.reshape(xp.reshape(by_block, (len(blocks), shape[0])).mT, (-1,))

    lengths = interleaved(lengths)
    sources = index.expand_ranges(interleaved(indptr[:-1]), lengths)[1]
    indptr = index.offsets(lengths)[:: len(blocks)]
    return Remap(from_indices(context, indptr, xp.take(columns, sources), shape), columns.shape[0], sources)


def _require_room(op: str, value_bytes: int, down: bool, *blocks: Structure) -> None:
    """One matrix may be listed any number of times, so the result can be far larger than the inputs."""
    rows, entries = sum(block.shape[0] for block in blocks), sum(block.nnz for block in blocks)
    # What is held at the peak: 64-bit lengths, offsets and columns, and side by side also their sources.
    row_bytes, entry_bytes = (24, 12 + value_bytes) if down else (48, 32 + value_bytes)
    what = f"a result of {entries} entries, from blocks with {rows} rows in all,"
    blocks[0].context.require_memory(op, what, row_bytes * rows + entry_bytes * entries, blocks[0].device)
    blocks[0].index.require_countable(op, max(rows, entries))


def _stack(op: str, tensors: Iterable[CsrTensor[B]], down: bool, across: bool) -> CsrTensor[B]:
    if isinstance(tensors, CsrTensor) or not isinstance(tensors, Iterable):
        raise DTypeError(f"{op}: expected a list of tensors, as in {op}([A, B]); got {type(tensors).__name__}.")
    parts = [parts_of(op, f"item {at}", tensor) for at, tensor in enumerate(tensors)]
    if not parts:
        raise ShapeError(f"{op}: expected at least one tensor; got none.")
    first = parts[0][0]
    context = first.context
    shared = 1 if down else 0  # The axis whose sizes must agree.
    for at, (block, _) in enumerate(parts):
        first.check_compatible(op, block)
        if down != across and block.shape[shared] != first.shape[shared]:
            raise ShapeError(
                f"{op}: item 0 is {dims(first.shape)}, so each needs {first.shape[shared]} "
                f"{'columns' if down else 'rows'}; item {at} is {dims(block.shape)}."
            )
    batch = broadcast(op, *[values.shape[:-1] for _, values in parts])
    value_bytes = math.prod(batch) * context.item_size(parts[0][1])
    context.eagerly(_require_room, op, value_bytes, down, *[block for block, _ in parts])
    values = context.promote(op, *[context.xp.broadcast_to(values, (*batch, block.nnz)) for block, values in parts])
    plan = context.eagerly(_stack_plan, op, down, across, *[block for block, _ in parts])
    return assemble(remapped(plan, context.xp.concat(values, axis=-1)))


def vstack(ts: Iterable[CsrTensor[B]]) -> CsrTensor[B]:
    """Join matrices one below the other, keeping their entries as stored.

    Examples
    --------
    >>> sc.vstack([sc.eye(2), sc.eye(2)]).shape
    (4, 2)
    """
    return _stack("vstack", ts, down=True, across=False)


def hstack(ts: Iterable[CsrTensor[B]]) -> CsrTensor[B]:
    """Join matrices side by side, keeping their entries as stored.

    Examples
    --------
    >>> sc.hstack([sc.eye(2), sc.eye(2)]).indices.tolist()
    [0, 2, 1, 3]
    """
    return _stack("hstack", ts, down=False, across=True)


def block_diag(ts: Iterable[CsrTensor[B]]) -> CsrTensor[B]:
    """Join matrices along the diagonal, keeping their entries as stored.

    Examples
    --------
    >>> sc.block_diag([sc.eye(1), sc.diag([2.0])]).to_dense()
    array([[1., 0.],
           [0., 2.]])
    """
    return _stack("block_diag", ts, down=True, across=True)
