"""Leading axes: a primitive's kernel is run for each matrix, or for many at once if the backend can."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

from .._contract.aliases import Array, Namespace
from .._contract.primitive import Primitive
from .._contract.shapes import broadcast
from .arrays import BackendArrays
from .guards import require_result

Piece: TypeAlias = tuple[tuple[Any, ...], Array]
"""A subscript of the result, and what belongs there."""

# Costs are counted in elements copied. A call costs about this many, and a copy this many more for each row.
_CALL_COST, _ROW_COST = 1 << 15, 8
_MOST_FOLDED_ELEMENTS = 1 << 22


def run_batch(arrays: BackendArrays, primitive: Primitive, *args: Any) -> Array:
    xp, first = arrays.xp, args[0]
    batch = broadcast(primitive.name, *primitive.leading_shapes(args))
    shape = (*batch, *primitive.core_shape(*args))
    require_result(arrays, primitive, shape, first)
    dtype = xp.int64 if primitive.integer else first.dtype
    device, writable = arrays.device_of(first), arrays.can_write_like(first)
    if 0 in shape:
        return xp.zeros(shape, dtype=dtype, device=device)

    if writable and _is_worth_folding(primitive, args, shape[-2:]):
        return _run_folded(arrays, primitive, args, xp.empty(shape, dtype=dtype, device=device))

    pieces = _pieces(arrays, primitive, batch, args)
    place, piece = next(pieces)
    if piece.ndim == len(shape):
        return piece
    if not writable:
        return xp.reshape(xp.stack([piece, *(piece for _, piece in pieces)]), shape)
    # Each piece is freed before the next is made, so the result is never held twice.
    out = xp.empty(shape, dtype=dtype, device=device)
    out[place] = piece
    del piece
    for place, piece in pieces:
        out[place] = piece
        del piece
    return out


def side_by_side(xp: Namespace, stack: Array) -> Array:
    """Return the matrices of a stack as one wide matrix."""
    (rows, width), count = stack.shape[-2:], math.prod(stack.shape[:-2])
    return xp.reshape(xp.permute_dims(xp.reshape(stack, (count, rows, width)), (1, 0, 2)), (rows, count * width))


def _is_worth_folding(primitive: Primitive, args: tuple[Any, ...], core_shape: tuple[int, ...]) -> bool:
    """Folding copies the stack and the result. It saves the calls, and the lanes that narrow matrices leave idle."""
    if not primitive.columnwise or args[0].ndim > 1:
        return False
    (rows, width), pattern = core_shape, args[2]
    return bool((rows + args[1].shape[-2]) * (width + _ROW_COST) <= _CALL_COST + pattern.nnz // width)


def _run_folded(arrays: BackendArrays, primitive: Primitive, args: tuple[Any, ...], out: Array) -> Array:
    """Fill `out` from many matrices of the stack at a time, taken along its longest axis."""
    xp, (values, stack, *rest) = arrays.xp, args
    *batch, rows, width = out.shape
    axis = batch.index(max(batch))
    step = max(1, _MOST_FOLDED_ELEMENTS // ((rows + stack.shape[-2]) * width))
    subscripts: list[Any] = [range(size) for size in batch]
    subscripts[axis] = [slice(start, min(start + step, batch[axis])) for start in range(0, batch[axis], step)]
    for place in itertools.product(*subscripts):
        product = primitive.run(arrays, values, side_by_side(xp, stack[(*place, ...)]), *rest)
        out[(*place, ...)] = xp.permute_dims(xp.reshape(product, (rows, product.shape[1] // width, width)), (1, 0, 2))
    return out


def _pieces(
    arrays: BackendArrays, primitive: Primitive, batch: tuple[int, ...], args: tuple[Any, ...]
) -> Iterator[Piece]:
    operands = [
        arrays.xp.broadcast_to(operand, (*batch, *operand.shape[-rank:]))
        for operand, rank in zip(args, primitive.ranks, strict=False)
    ]
    rest = args[len(operands) :]
    for outer in itertools.product(*map(range, batch[:-1])):
        stacks = [operand[(*outer, ...)] for operand in operands]
        together = _run_together(arrays, primitive, (*stacks, *rest))
        if together is not NotImplemented:
            yield (*outer, ...), together
            del together
            continue
        for at in range(batch[-1]):
            yield (*outer, at, ...), primitive.run(arrays, *(stack[at, ...] for stack in stacks), *rest)


def _run_together(arrays: BackendArrays, primitive: Primitive, args: tuple[Any, ...]) -> Array:
    """Offer the backend operands with one leading axis."""
    found, method = arrays.capabilities, primitive.method
    if arrays.traces or method is None or not method.batched or not found.may_go_round("csr_batched", method.name):
        return NotImplemented
    arguments = primitive.method_arguments(args)
    return NotImplemented if arguments is None else found.kernel("csr_batched")(method.name, *arguments)
