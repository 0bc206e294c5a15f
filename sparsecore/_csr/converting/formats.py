"""CSR from each input format: a plan made from the index arrays alone, then applied to the values."""

from __future__ import annotations

import math
from typing import Any

from ..._contract.aliases import Array, Shape
from ..._contract.data import CsrData
from ..._contract.dtypes import is_integer
from ..._contract.errors import DTypeError, FormatError, ShapeError
from ..._contract.indices import check_compressed, check_index_base, check_range, first_true
from ..._contract.shapes import as_shape, dims, oriented
from ..._pattern.pattern import Parts, Pattern, around, from_indices
from ..._pattern.remap import Remap, grouped, merged
from ..._primitives.movement import remapped
from ..._validate.arrays import is_array
from ..._validate.options import check_choice
from ..._validate.sizes import SMALL_RESULT
from ..constants import constant
from ..reordering import transpose
from .inputs import Inputs


def _zero_based(array: Array, base: int) -> Array:
    return array - 1 if base else array


def _flattened(inputs: Inputs, array: Array, axes: int) -> Array:
    return inputs.xp.reshape(array, (*array.shape[:-axes], math.prod(array.shape[-axes:])))


def _require_indexable(inputs: Inputs, shape: Shape) -> None:
    inputs.index.require_countable(f"{inputs.op}: shape {shape}", max(shape))


def _checked_shape(inputs: Inputs, given: Any) -> Shape:
    shape = as_shape(inputs.op, constant(inputs.op, given))
    _require_indexable(inputs, shape)
    return shape


def _data_parts(inputs: Inputs, data: CsrData) -> Parts:
    backend = inputs.context.backend
    handle = backend.csr_from_data(data, inputs.device)
    return around(inputs.context, handle, inputs.device), backend.csr_values(handle)


def from_data(inputs: Inputs, data: CsrData) -> Parts:
    if not isinstance(data, CsrData):
        raise DTypeError(f"{inputs.op}: expected a CsrData; got {type(data).__name__}.")
    if inputs.dtype is not None or inputs.asks_for_mask or data.values.dtype == bool:
        return from_csr(inputs, data.indptr, data.indices, data.values, data.shape, data.index_base)
    # A new one, as the caller could have written the arrays since they were validated, or could do so later.
    own = CsrData(data.indptr, data.indices, data.values, data.shape, data.index_base)
    _require_indexable(inputs, own.shape)
    pattern, values = inputs.context.eagerly(_data_parts, inputs, own)
    return pattern, inputs.context.adopted(values, inputs.device)


def _compressed(inputs: Inputs, indptr: Any, indices: Any, shape: Shape, base: int, axes: tuple[str, str]) -> Pattern:
    indptr, indices = inputs.indices("indptr", indptr), inputs.indices("indices", indices)
    check_compressed(inputs.op, inputs.xp, indptr, indices, shape, base, axes)
    # Subtracting copies, even when the base is 0: the caller keeps no way to write the pattern.
    return from_indices(inputs.context, indptr - int(base), indices - int(base), shape)


def from_csr(inputs: Inputs, indptr: Any, indices: Any, values: Any, shape: Any, base: int = 0) -> Parts:
    shape = _checked_shape(inputs, shape)
    pattern = inputs.context.eagerly(_compressed, inputs, indptr, indices, shape, base, ("rows", "columns"))
    return pattern, inputs.values(values, pattern.nnz)


def from_csc(inputs: Inputs, indptr: Any, indices: Any, values: Any, shape: Any, base: int = 0) -> Parts:
    rows, columns = _checked_shape(inputs, shape)
    pattern = inputs.context.eagerly(_compressed, inputs, indptr, indices, (columns, rows), base, ("columns", "rows"))
    inputs.require_rows(rows)
    return transpose(pattern, inputs.values(values, pattern.nnz))


def _block_plan(inputs: Inputs, indptr: Any, indices: Any, shape: Shape, block: Shape, order: str, base: int) -> Remap:
    xp = inputs.xp
    height, width = block
    indptr, indices = inputs.indices("indptr", indptr), inputs.indices("indices", indices)
    grid = (shape[0] // height, shape[1] // width)
    check_compressed(inputs.op, xp, indptr, indices, grid, base, ("block rows", "block columns"))
    inputs.require_rows(shape[0], bytes_each=48)
    block_rows = inputs.index.count_up(shape[0], indptr) // height
    lengths = xp.take(inputs.index.lengths(indptr), block_rows)
    rows, blocks = inputs.index.expand_ranges(xp.take(_zero_based(indptr, base), block_rows), lengths)
    across = inputs.index.count_up(width, indptr)
    columns = inputs.index.wide(xp.take(_zero_based(indices, base), blocks))[:, None] * width + across
    row_step, column_step = (width, 1) if order == "C" else (1, height)
    sources = (blocks * (height * width) + rows % height * row_step)[:, None] + across * column_step
    offsets = inputs.index.offsets(lengths * width)
    pattern = from_indices(inputs.context, offsets, _flattened(inputs, columns, 2), shape)
    return Remap(pattern, pattern.nnz, _flattened(inputs, sources, 2))


def from_bsr(
    inputs: Inputs, indptr: Any, indices: Any, blocks: Any, shape: Any, order: str = "C", base: int = 0
) -> Parts:
    op = inputs.op
    shape = _checked_shape(inputs, shape)
    check_choice(op, "block_order", order, ("C", "F"))
    blocks = inputs.numbers("blocks", blocks)
    inputs.require_elements("blocks", blocks, 4)
    if blocks.ndim < 3 or 0 in blocks.shape[-2:]:
        raise FormatError(f"{op}: blocks needs shape (n, R, C), with R and C at least 1; got {tuple(blocks.shape)}.")
    block = oriented((blocks.shape[-2], blocks.shape[-1]), order == "F")
    if shape[0] % block[0] or shape[1] % block[1]:
        raise FormatError(f"{op}: blocks of {dims(block)} do not tile shape {shape}, which counts elements.")
    # The pattern is built once for a whole batch.
    if (entries := math.prod(blocks.shape[-3:])) > SMALL_RESULT:
        inputs.context.require_memory(op, "the pattern of the blocks", 24 * entries, inputs.device)
    plan = inputs.context.eagerly(_block_plan, inputs, indptr, indices, shape, block, order, base)
    if (count := plan.given // math.prod(block)) != blocks.shape[-3]:
        raise FormatError(f"{op}: there are {count} indices, so {count} blocks are needed; got {blocks.shape[-3]}.")
    return remapped(plan, _flattened(inputs, blocks, 3))


def _ell_plan(inputs: Inputs, indices: Any, shape: Shape, base: int) -> tuple[Remap, Shape]:
    op, xp = inputs.op, inputs.xp
    indices = inputs.array("indices", indices)
    inputs.require_elements("indices", indices, 8)
    if indices.shape == (0,):
        indices = xp.reshape(indices, (0, 0))
    if indices.ndim != 2 or indices.shape[0] != shape[0]:
        raise FormatError(f"{op}: indices needs shape ({shape[0]}, width); got {tuple(indices.shape)}.")
    if 0 not in indices.shape and not is_integer(xp, indices):
        raise FormatError(f"{op}: indices must hold integers; got dtype {indices.dtype}.")
    width = indices.shape[1]
    columns = inputs.index.wide(_flattened(inputs, indices, 2))
    # The largest uint64 has just wrapped to -1.
    narrow_unsigned = xp.isdtype(indices.dtype, "unsigned integer") and xp.iinfo(indices.dtype).bits < 64
    stored = columns != (xp.iinfo(indices.dtype).max if narrow_unsigned else -1)
    outside = stored & ((columns < base) | (columns >= shape[1] + base))
    if bool(xp.any(outside)):
        row, place = divmod(first_true(xp, outside), width)
        raise FormatError(
            f"{op}: indices[{row}, {place}] is {inputs.context.backend.to_host(indices[row, place])}, outside "
            f"{shape[1]} columns counted from {base}. Padding is -1, or the largest value of an unsigned dtype."
        )
    sources = xp.nonzero(stored)[0]
    indptr = inputs.index.row_offsets(sources // max(width, 1), shape[0])
    pattern = from_indices(inputs.context, indptr, xp.take(columns, sources) - int(base), shape)
    return Remap(pattern, columns.shape[0], sources), (shape[0], width)


def from_ell(inputs: Inputs, indices: Any, values: Any, shape: Any, base: int) -> Parts:
    check_index_base(inputs.op, base)
    plan, table = inputs.context.eagerly(_ell_plan, inputs, indices, _checked_shape(inputs, shape), base)
    if values is None:
        return plan.pattern, inputs.values(None, plan.pattern.nnz)
    values = inputs.numbers("values", values)
    if values.shape == (0,) and plan.given == 0:
        return remapped(plan, values)
    if tuple(values.shape[-2:]) != table:
        raise FormatError(f"{inputs.op}: indices has shape {table}, so values must too; got {tuple(values.shape)}.")
    return remapped(plan, _flattened(inputs, values, 2))


def _coordinate_plan(inputs: Inputs, rows: Any, cols: Any, shape: Shape, base: int, sum_duplicates: bool) -> Remap:
    op = inputs.op
    rows, cols = inputs.indices("rows", rows), inputs.indices("cols", cols)
    if rows.shape != cols.shape:
        raise FormatError(f"{op}: rows has {rows.shape[0]} entries, so cols must too; got {cols.shape[0]}.")
    check_range(op, "rows", inputs.xp, rows, shape[0], "rows", base)
    check_range(op, "cols", inputs.xp, cols, shape[1], "columns", base)
    inputs.require_rows(shape[0])
    arrange = merged if sum_duplicates else grouped
    return arrange(inputs.context, _zero_based(rows, base), _zero_based(cols, base), shape)


def coordinate_plan(inputs: Inputs, rows: Any, cols: Any, shape: Any, base: int, sum_duplicates: bool) -> Remap:
    check_index_base(inputs.op, base)
    check_choice(inputs.op, "sum_duplicates", sum_duplicates, (True, False))
    return inputs.context.eagerly(
        _coordinate_plan, inputs, rows, cols, _checked_shape(inputs, shape), base, sum_duplicates
    )


def _in_one_call(inputs: Inputs, rows: Any, cols: Any, values: Any, shape: Any) -> Parts | None:
    """Ask the backend to check, sort and sum at once. For a small matrix, the calls are most of the cost."""
    context = inputs.context
    if not context.capabilities.offers("csr_from_coo") or context.form_of(rows, cols) is None:
        return None
    if rows.ndim != 1 or rows.shape != cols.shape or not rows.device == cols.device == inputs.device:
        return None
    values = inputs.values(values, rows.shape[0])
    if values.ndim != 1 or context.form_of(values) is None:
        return None
    found = context.capabilities.kernel("csr_from_coo")(rows, cols, values, _checked_shape(inputs, shape))
    return None if found is NotImplemented else (around(context, found[0], inputs.device), found[1])


def from_coo(
    inputs: Inputs, rows: Any, cols: Any, values: Any, shape: Any, base: int = 0, sum_duplicates: bool = True
) -> Parts:
    check_index_base(inputs.op, base)
    if sum_duplicates is True and base == 0 and (parts := _in_one_call(inputs, rows, cols, values, shape)):
        return parts
    plan = coordinate_plan(inputs, rows, cols, shape, base, sum_duplicates)
    return remapped(plan, inputs.values(values, plan.given))


def _nonzero_plan(inputs: Inputs, dense: Array) -> Remap:
    xp, shape = inputs.xp, (dense.shape[-2], dense.shape[-1])
    inputs.require_rows(shape[0])
    stored = dense != 0
    if dense.ndim > 2:
        stored = xp.any(stored, axis=tuple(range(dense.ndim - 2)))
    rows, columns = xp.nonzero(stored)
    pattern = from_indices(inputs.context, inputs.index.row_offsets(rows, shape[0]), columns, shape)
    return Remap(pattern, shape[0] * shape[1], inputs.index.wide(rows) * shape[1] + inputs.index.wide(columns))


def from_dense(inputs: Inputs, dense: Any) -> Parts:
    if is_array(dense):
        inputs.require_elements("dense", dense, 1)
    dense = inputs.numbers("dense", dense)
    if dense.ndim < 2:
        raise ShapeError(f"{inputs.op}: expected a matrix; got shape {tuple(dense.shape)}.")
    plan = inputs.context.eagerly(_nonzero_plan, inputs, dense)
    return remapped(plan, _flattened(inputs, dense, 2))
