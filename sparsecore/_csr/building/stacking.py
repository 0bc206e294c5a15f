"""Matrices made of other matrices, laid out on a grid."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from ..._contract.aliases import Array, Device, DType, Operation, Shape
from ..._contract.dtypes import index_dtype
from ..._contract.errors import DTypeError, ShapeError
from ..._contract.shapes import as_shape, broadcast, dims
from ..._pattern.pattern import Parts, Pattern, from_indices
from ..._pattern.plans import index_arrays
from ..._validate.arrays import type_name
from ..._validate.options import check_format
from .. import masks
from ..arithmetic.elementwise import astype
from ..selecting.subsets import Subset, selected, take_rows
from ..tensor import B, CsrTensor, assemble, stored_in
from .blocks import as_blocks

Bands: TypeAlias = tuple[tuple[int, int], ...]
"""For each row of the grid: its height, and how many blocks it has."""


def _one_below_another(width: int, lefts: tuple[int, ...], *blocks: Pattern) -> Pattern:
    """Give each block rows of its own, with its columns moved to where it starts."""
    xp = blocks[0].context.xp
    shape = sum(block.shape[0] for block in blocks), width
    starts = list(accumulate((block.nnz for block in blocks), initial=0))
    dtype = index_dtype(xp, shape, starts[-1])

    def moved(array: Array, shift: int) -> Array:
        array = xp.astype(array, dtype, copy=False)
        return array + shift if shift else array

    arrays = [block.cached(index_arrays) for block in blocks]
    ends = [moved(indptr[1:], start) for (indptr, _), start in zip(arrays, starts, strict=False)]
    columns = [moved(indices, left) for (_, indices), left in zip(arrays, lefts, strict=True)]
    zero = xp.zeros(1, dtype=dtype, device=blocks[0].device)
    return from_indices(blocks[0].context, xp.concat([zero, *ends]), xp.concat(columns), shape)


def _side_by_side(tall: Pattern, values: Array | None, bands: Bands) -> Subset:
    """In each band, take the first row of each block, the second of each, and so on, and join those that meet."""
    xp, order, ends, top = tall.context.xp, [], [], 0
    for height, count in bands:
        rows = xp.arange(top, top + count * height, dtype=xp.int64, device=tall.device)
        order.append(xp.reshape(xp.reshape(rows, (count, height)).mT, (-1,)))
        ends.append(rows[::count])
        top += count * height
    apart, moved = take_rows(tall, values, xp.concat(order))
    indptr, indices = apart.cached(index_arrays)
    indptr = xp.concat([xp.take(indptr, xp.concat(ends)), indptr[-1:]])
    return Subset(from_indices(tall.context, indptr, indices, (indptr.shape[0] - 1, tall.shape[1])), moved)


def _require_room(op: str, value_bytes: int, width: int, interleaved: bool, *blocks: Pattern) -> None:
    """One matrix may be listed any number of times, so the result can be far larger than the inputs."""
    rows, entries = sum(block.shape[0] for block in blocks), sum(block.nnz for block in blocks)
    # What is held at the peak: offsets and columns a few times over, and side by side also their sources.
    row_bytes, entry_bytes = (48, 32 + value_bytes) if interleaved else (24, 12 + value_bytes)
    what = f"a result of {entries} entries, from blocks with {rows} rows in all,"
    blocks[0].context.require_memory(op, what, row_bytes * rows + entry_bytes * entries, blocks[0].device)
    blocks[0].index.require_countable(op, max(rows, entries, width))


def _grid(op: str, parts: list[Parts], lefts: Iterable[int], width: int, bands: Bands) -> Parts:
    """Join blocks that are listed band by band. `lefts` has the first column of each. Masks alone give a mask."""
    context = parts[0][0].context
    if all([masks.is_mask(*block) for block in parts]):  # noqa: C419  torch.compile cannot trace a generator.
        ones = [masks.as_ones(*block, context.xp.float32) for block in parts]
        joined, values = _grid(op, ones, lefts, width, bands)
        return joined, masks.as_booleans(context, values)
    parts = masks.in_numbers(parts)
    blocks = [block for block, _ in parts]
    width = as_shape(op, (sum([height for height, _ in bands]), width))[1]
    interleaved = len(blocks) > len(bands)
    batch = broadcast(op, *[values.shape[:-1] for _, values in parts])
    value_bytes = math.prod(batch) * context.item_size(parts[0][1])
    context.eagerly(_require_room, op, value_bytes, width, interleaved, *blocks)
    spread = [v if v.shape[:-1] == batch else context.xp.broadcast_to(v, (*batch, a.nnz)) for a, v in parts]
    values = context.xp.concat(context.promote(op, *spread), axis=-1)
    tall = context.eagerly(_one_below_another, width, tuple(lefts), *blocks)
    return selected(_side_by_side, tall, values, bands) if interleaved else (tall, values)


def _listed(
    op: str, tensors: Iterable[CsrTensor[B]], format: str | None, dtype: DType, shared_axis: int | None
) -> tuple[list[Parts], list[Shape]]:
    check_format(op, format)
    if isinstance(tensors, CsrTensor) or not isinstance(tensors, Iterable):
        raise DTypeError(f"{op}: expected a list of tensors, as in {op}([A, B]); got {type(tensors).__name__}.")
    parts = [stored_in(op, f"item {at}", tensor) for at, tensor in enumerate(tensors)]
    if dtype is not None:
        parts = [astype(*block, dtype, op) for block in parts]
    if not parts:
        raise ShapeError(f"{op}: expected at least one tensor; got none.")
    first = parts[0][0]
    for at, (block, _) in enumerate(parts):
        first.check_compatible(op, block)
        if shared_axis is not None and block.shape[shared_axis] != first.shape[shared_axis]:
            raise ShapeError(
                f"{op}: item 0 is {dims(first.shape)}, so each needs {first.shape[shared_axis]} "
                f"{'columns' if shared_axis else 'rows'}; item {at} is {dims(block.shape)}."
            )
    return parts, [block.shape for block, _ in parts]


def vstack(ts: Iterable[CsrTensor[B]], format: str | None = None, dtype: DType = None) -> CsrTensor[B]:
    """Join matrices one below the other, keeping their entries as stored. SciPy's `format` may be "csr".

    Examples
    --------
    >>> sc.vstack([sc.eye(2), sc.eye(2)]).shape
    (4, 2)
    """
    parts, shapes = _listed("vstack", ts, format, dtype, shared_axis=1)
    return assemble(_grid("vstack", parts, [0] * len(parts), shapes[0][1], tuple([(rows, 1) for rows, _ in shapes])))


def hstack(ts: Iterable[CsrTensor[B]], format: str | None = None, dtype: DType = None) -> CsrTensor[B]:
    """Join matrices side by side, keeping their entries as stored. SciPy's `format` may be "csr".

    Examples
    --------
    >>> sc.hstack([sc.eye(2), sc.eye(2)]).indices.tolist()
    [0, 2, 1, 3]
    """
    parts, shapes = _listed("hstack", ts, format, dtype, shared_axis=0)
    *lefts, width = accumulate([columns for _, columns in shapes], initial=0)
    return assemble(_grid("hstack", parts, lefts, width, ((shapes[0][0], len(parts)),)))


def block_diag(ts: Iterable[CsrTensor[B]], format: str | None = None, dtype: DType = None) -> CsrTensor[B]:
    """Join matrices along the diagonal, keeping their entries as stored. SciPy's `format` may be "csr".

    Examples
    --------
    >>> sc.block_diag([sc.eye(1), sc.diag([2.0])]).to_dense()
    array([[1., 0.],
           [0., 2.]])
    """
    parts, shapes = _listed("block_diag", ts, format, dtype, shared_axis=None)
    *lefts, width = accumulate([columns for _, columns in shapes], initial=0)
    return assemble(_grid("block_diag", parts, lefts, width, tuple([(rows, 1) for rows, _ in shapes])))


def _filled_places(blocks: Any) -> dict[tuple[int, int], Any]:
    rows = blocks.tolist() if isinstance(blocks, np.ndarray) and blocks.dtype == object else blocks
    if not isinstance(rows, Sequence) or not all(isinstance(row, Sequence) for row in rows):
        raise DTypeError(f"bmat: expected a list of lists, as in bmat([[A, B], [None, C]]); got {type_name(blocks)}.")
    if len({len(row) for row in rows}) > 1:
        raise ShapeError(f"bmat: each row needs the same number of blocks; got {[len(row) for row in rows]}.")
    filled = {(i, j): block for i, row in enumerate(rows) for j, block in enumerate(row) if block is not None}
    if not filled:
        raise ShapeError("bmat: expected at least one block that is not None.")
    return filled


def _sizes(places: list[tuple[int, int]], parts: list[Parts], axis: int) -> dict[int, int]:
    """Return the height of each row of the grid that has a block, or the width of each such column, in order."""
    sizes: dict[int, int] = {}
    for place, (block, _) in zip(places, parts, strict=True):
        if (size := sizes.setdefault(place[axis], block.shape[axis])) != block.shape[axis]:
            line = "column" if axis else "row"
            raise ShapeError(
                f"bmat: the blocks in {line} {place[axis]} of the grid have {size} {line}s; "
                f"block {list(place)} is {dims(block.shape)}."
            )
    return dict(sorted(sizes.items()))


def bmat(
    blocks: Sequence[Sequence[Any]],
    format: str | None = None,
    dtype: DType = None,
    *,
    backend: B | str | None = None,
    device: Device = None,
    operation: Operation = "none",
) -> CsrTensor[B]:
    """Join a grid of matrices, as `scipy.sparse.bmat` does, keeping their entries as stored.

    A block is a tensor, a dense matrix, a SciPy matrix, or None for zeros. The keywords are those of the `CsrTensor`
    constructors, and by default follow the first tensor.

    Examples
    --------
    >>> sc.bmat([[sc.eye(1), [[2, 3]]], [None, sc.eye(1, 2)]]).toarray()
    array([[1., 2., 3.],
           [0., 1., 0.]])
    """
    check_format("bmat", format)
    filled = _filled_places(blocks)
    inputs, parts = as_blocks("bmat", list(filled.values()), backend, device, dtype, operation)
    heights, widths = (_sizes(list(filled), parts, axis) for axis in (0, 1))
    lefts = dict(zip(widths, accumulate(widths.values(), initial=0), strict=False))
    counts = dict.fromkeys(heights, 0)
    for row, _ in filled:
        counts[row] += 1
    bands = tuple([(height, counts[row]) for row, height in heights.items()])
    return assemble(inputs.finish(_grid("bmat", parts, [lefts[j] for _, j in filled], sum(widths.values()), bands)))
