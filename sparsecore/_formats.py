"""CSR from each input format."""

from __future__ import annotations

from typing import Any

from . import _entries
from ._data import CsrData
from ._dtypes import as_int64
from ._errors import DTypeError, FormatError, ShapeError
from ._index_checks import as_shape, check_choice, check_compressed, check_index_base, check_range
from ._inputs import Inputs
from ._operand_checks import dims, oriented
from ._remap import Remap, grouped, merged, transpose
from ._structure import Parts, Structure, from_indices
from ._typing import Array, Shape


def _zero_based(array: Array, base: int) -> Array:
    return array - 1 if base else array


def from_data(inputs: Inputs, data: CsrData) -> Parts:
    if not isinstance(data, CsrData):
        raise DTypeError(f"{inputs.op}: expected a CsrData; got {type(data).__name__}.")
    if inputs.dtype is not None:
        return from_csr(inputs, data.indptr, data.indices, data.values, data.shape, data.index_base)
    backend = inputs.context.backend
    handle = backend.csr_from_data(data, inputs.device)
    return Structure(inputs.context, handle, inputs.device), backend.csr_values(handle)


def from_csr(
    inputs: Inputs,
    indptr: Any,
    indices: Any,
    values: Any,
    shape: Any,
    base: int,
    axes: tuple[str, str] = ("rows", "columns"),
) -> Parts:
    shape = as_shape(inputs.op, shape)
    indptr, indices = inputs.indices("indptr", indptr), inputs.indices("indices", indices)
    check_compressed(inputs.op, inputs.xp, indptr, indices, shape, base, axes)
    values = inputs.values(values, indices.shape[0])
    # Subtracting copies, even when the base is 0: the caller keeps no way to write the pattern.
    return from_indices(inputs.context, indptr - int(base), indices - int(base), shape), values


def from_csc(inputs: Inputs, indptr: Any, indices: Any, values: Any, shape: Any, base: int) -> Parts:
    rows, columns = as_shape(inputs.op, shape)
    return transpose(*from_csr(inputs, indptr, indices, values, (columns, rows), base, ("columns", "rows")))


def _block_plan(inputs: Inputs, indptr: Array, indices: Array, shape: Shape, block: Shape, order: str) -> Remap:
    xp, (height, width) = inputs.xp, block
    inputs.require_rows(shape[0])
    block_rows = _entries.count_up(xp, shape[0], indptr) // height
    lengths = xp.take(_entries.lengths_of(xp, indptr), block_rows)
    rows, blocks = _entries.expand_ranges(xp, xp.take(indptr, block_rows), lengths)
    across = _entries.count_up(xp, width, indptr)
    columns = as_int64(xp, xp.take(indices, blocks))[:, None] * width + across
    row_step, column_step = (width, 1) if order == "C" else (1, height)
    sources = (blocks * (height * width) + rows % height * row_step)[:, None] + across * column_step
    structure = from_indices(
        inputs.context, _entries.offsets_of(xp, lengths * width), xp.reshape(columns, (-1,)), shape
    )
    return Remap(structure, structure.nnz, xp.reshape(sources, (-1,)))


def from_bsr(inputs: Inputs, indptr: Any, indices: Any, blocks: Any, shape: Any, order: str, base: int) -> Parts:
    op = inputs.op
    shape = as_shape(op, shape)
    check_choice(op, "block_order", order, ("C", "F"))
    indptr, indices = inputs.indices("indptr", indptr), inputs.indices("indices", indices)
    blocks = inputs.numbers("blocks", blocks)
    if blocks.ndim < 3 or blocks.shape[-3] != indices.shape[0] or 0 in blocks.shape[-2:]:
        raise FormatError(
            f"{op}: there are {indices.shape[0]} indices, so blocks needs shape ({indices.shape[0]}, R, C) "
            f"with R and C at least 1; got {tuple(blocks.shape)}."
        )
    block = oriented((blocks.shape[-2], blocks.shape[-1]), order == "F")
    if shape[0] % block[0] or shape[1] % block[1]:
        raise FormatError(f"{op}: blocks of {dims(block)} do not tile shape {shape}, which counts elements.")
    grid = (shape[0] // block[0], shape[1] // block[1])
    check_compressed(op, inputs.xp, indptr, indices, grid, base, ("block rows", "block columns"))
    plan = _block_plan(inputs, _zero_based(indptr, base), _zero_based(indices, base), shape, block, order)
    return plan.apply(inputs.xp.reshape(blocks, (*blocks.shape[:-3], plan.given)))


def coordinate_plan(inputs: Inputs, rows: Any, cols: Any, shape: Any, base: int, sum_duplicates: bool) -> Remap:
    op = inputs.op
    shape = as_shape(op, shape)
    check_index_base(op, base)
    check_choice(op, "sum_duplicates", sum_duplicates, (True, False))
    rows, cols = inputs.indices("rows", rows), inputs.indices("cols", cols)
    if rows.shape != cols.shape:
        raise FormatError(f"{op}: rows has {rows.shape[0]} entries, so cols must too; got {cols.shape[0]}.")
    check_range(op, "rows", inputs.xp, rows, shape[0], "rows", base)
    check_range(op, "cols", inputs.xp, cols, shape[1], "columns", base)
    inputs.require_rows(shape[0])
    arrange = merged if sum_duplicates else grouped
    return arrange(inputs.context, _zero_based(rows, base), _zero_based(cols, base), shape)


def from_coo(inputs: Inputs, rows: Any, cols: Any, values: Any, shape: Any, base: int, sum_duplicates: bool) -> Parts:
    plan = coordinate_plan(inputs, rows, cols, shape, base, sum_duplicates)
    return plan.apply(inputs.values(values, plan.given))


def _nonzero_plan(inputs: Inputs, dense: Array) -> Remap:
    xp, shape = inputs.xp, (dense.shape[-2], dense.shape[-1])
    inputs.require_rows(shape[0])
    stored = dense != 0
    rows, columns = xp.nonzero(xp.any(stored, axis=tuple(range(dense.ndim - 2))) if dense.ndim > 2 else stored)
    structure = from_indices(inputs.context, _entries.row_offsets(xp, rows, shape[0]), columns, shape)
    return Remap(structure, shape[0] * shape[1], as_int64(xp, rows) * shape[1] + as_int64(xp, columns))


def from_dense(inputs: Inputs, dense: Any) -> Parts:
    dense = inputs.numbers("dense", dense)
    if dense.ndim < 2:
        raise ShapeError(f"{inputs.op}: expected a matrix; got shape {tuple(dense.shape)}.")
    flat = inputs.xp.reshape(dense, (*dense.shape[:-2], dense.shape[-2] * dense.shape[-1]))
    return _nonzero_plan(inputs, dense).apply(flat)
