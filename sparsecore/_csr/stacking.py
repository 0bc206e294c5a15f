"""Matrices made of a diagonal, or of other matrices."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from .._contract.aliases import Device, DType, Operation
from .._contract.dtypes import as_int64
from .._contract.errors import DTypeError, ShapeError
from .._contract.indices import as_shape
from .._pattern import index_ops as _entries
from .._pattern.remap import Remap
from .._pattern.structure import Structure, from_indices, index_arrays
from .._validate.operands import broadcast, dims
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
    inputs, n = Inputs("eye", backend, device, dtype, operation), as_shape("eye", (n, n))[0]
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
    return assemble(inputs.finish((inputs.context.eagerly(_diagonal_structure, inputs, values.shape[-1]), values)))


def _stack_plan(op: str, down: bool, across: bool, *blocks: Structure) -> Remap:
    context, xp = blocks[0].context, blocks[0].context.xp
    sizes = [[block.shape[axis] for block in blocks] for axis in (0, 1)]
    shape = as_shape(op, [sum(size) if grows else size[0] for size, grows in zip(sizes, (down, across), strict=True)])
    shifts = accumulate(sizes[1] if across else [0] * len(blocks), initial=0)
    lengths = [_entries.lengths_of(xp, block.cached(index_arrays)[0]) for block in blocks]
    columns = xp.concat(
        [as_int64(xp, block.cached(index_arrays)[1]) + shift for block, shift in zip(blocks, shifts, strict=False)]
    )
    indptr = _entries.offsets_of(xp, xp.concat(lengths))
    if down:
        return Remap(from_indices(context, indptr, columns, shape), columns.shape[0])
    # Side by side: stack the blocks downwards, then take the first row of each, the second of each, and so on.
    starts, lengths_by_row = (
        xp.reshape(xp.reshape(x, (len(blocks), shape[0])).mT, (-1,)) for x in (indptr[:-1], xp.concat(lengths))
    )
    sources = _entries.expand_ranges(xp, starts, lengths_by_row)[1]
    indptr = _entries.offsets_of(xp, lengths_by_row)[:: len(blocks)]
    return Remap(from_indices(context, indptr, xp.take(columns, sources), shape), columns.shape[0], sources)


def _stack(op: str, tensors: Iterable[CsrTensor[B]], down: bool, across: bool) -> CsrTensor[B]:
    if isinstance(tensors, CsrTensor) or not isinstance(tensors, Iterable):
        raise DTypeError(f"{op}: expected a list of tensors, as in {op}([A, B]); got {type(tensors).__name__}.")
    parts = [parts_of(op, f"item {at}", tensor) for at, tensor in enumerate(tensors)]
    if not parts:
        raise ShapeError(f"{op}: expected at least one tensor; got none.")
    first, context, shared = parts[0][0], parts[0][0].context, int(down)
    for at, (block, _) in enumerate(parts):
        first.check_compatible(op, block)
        if down != across and block.shape[shared] != first.shape[shared]:
            raise ShapeError(
                f"{op}: item 0 is {dims(first.shape)}, so each needs {first.shape[shared]} "
                f"{'columns' if down else 'rows'}; item {at} is {dims(block.shape)}."
            )
    batch = broadcast(op, *[values.shape[:-1] for _, values in parts])
    values = context.promote(op, *[context.xp.broadcast_to(values, (*batch, block.nnz)) for block, values in parts])
    plan = context.eagerly(_stack_plan, op, down, across, *[block for block, _ in parts])
    return assemble(plan.apply(context.xp.concat(values, axis=-1)))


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
