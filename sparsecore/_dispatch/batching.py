"""Leading axes: a primitive's kernel is run for each matrix, or for many at once if the backend can."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from .._contract.aliases import Array
from .._contract.primitive import Primitive
from .._contract.shapes import broadcast
from .arrays import BackendArrays
from .guards import require_result

RunOne: TypeAlias = Callable[[tuple[Any, ...]], Array]
Piece: TypeAlias = tuple[tuple[Any, ...], Array]
"""A subscript of the result, and what belongs there."""


def run_batch(arrays: BackendArrays, primitive: Primitive, args: tuple[Any, ...], run_one: RunOne) -> Array:
    xp, first = arrays.xp, args[0]
    batch = broadcast(primitive.name, *primitive.leading_shapes(args))
    shape = (*batch, *primitive.core_shape(*args))
    require_result(arrays, primitive, shape, first)
    dtype = xp.int64 if primitive.integer else first.dtype
    if 0 in shape:
        return xp.zeros(shape, dtype=dtype, device=first.device)

    pieces = _pieces(arrays, primitive, batch, args, run_one)
    place, piece = next(pieces)
    if piece.ndim == len(shape):
        return piece
    if not arrays.writable:
        return xp.reshape(xp.stack([piece, *(piece for _, piece in pieces)]), shape)
    # Each piece is freed before the next is made, so the result is never held twice.
    out = xp.empty(shape, dtype=dtype, device=first.device)
    out[place] = piece
    del piece
    for place, piece in pieces:
        out[place] = piece
        del piece
    return out


def _pieces(
    arrays: BackendArrays, primitive: Primitive, batch: tuple[int, ...], args: tuple[Any, ...], run_one: RunOne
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
            yield (*outer, at, ...), run_one((*(stack[at, ...] for stack in stacks), *rest))


def _run_together(arrays: BackendArrays, primitive: Primitive, args: tuple[Any, ...]) -> Array:
    """Offer the backend operands with one leading axis."""
    csr_batched, method = arrays.capabilities.kernels.csr_batched, primitive.method
    if csr_batched is None or method is None or not method.batched:
        return NotImplemented
    arguments = primitive.method_arguments(args)
    return NotImplemented if arguments is None else csr_batched(method.name, *arguments)
