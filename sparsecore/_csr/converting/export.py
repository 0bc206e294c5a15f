"""A matrix as arrays, or as text."""

from __future__ import annotations

import numpy as np

from ..._contract.aliases import Array
from ..._contract.data import CsrData
from ..._contract.indices import check_index_base
from ..._contract.shapes import dims
from ..._pattern.copies import fresh_index_arrays
from ..._pattern.pattern import Pattern
from ..._pattern.plans import entry_rows, index_arrays
from ..._primitives import dense as primitives
from ..._validate.options import check_choice
from .. import masks
from ..reordering import transpose


def to_data(a: Pattern, values: Array, index_base: int = 0) -> CsrData:
    check_index_base("to_data", index_base)
    data = a.context.backend.csr_to_data(a.handle, masks.as_ones(a, values)[1])
    if masks.is_mask(a, values):
        data = CsrData(data.indptr, data.indices, data.values != 0, data.shape)
    if index_base == 0:
        return data
    return CsrData(data.indptr + np.int64(1), data.indices + np.int64(1), data.values, data.shape, 1)


def to_coo(a: Pattern, values: Array) -> tuple[Array, Array, Array]:
    columns = a.context.copy(a.cached(index_arrays)[1])
    rows = a.context.xp.astype(a.cached(entry_rows), columns.dtype, copy=True)
    return rows, columns, values


def to_csc(a: Pattern, values: Array) -> tuple[Array, Array, Array]:
    by_columns, values = masks.logically(transpose, a, values)
    indptr, indices = fresh_index_arrays(by_columns)
    return indptr, indices, values


def to_dense(a: Pattern, values: Array, op: str, order: str = "C", duplicates: str = "sum") -> Array:
    check_choice(op, "order", order, ("C", "F"))
    check_choice(op, "duplicates", duplicates, ("sum", "last"))
    primitive = primitives.scatter_add if duplicates == "sum" else primitives.to_dense
    if order == "C":
        return a.context.call(primitive, values, a)
    by_columns, values = transpose(a, values)
    return a.context.call(primitive, values, by_columns).mT


def describe(a: Pattern, values: Array) -> str:
    entries = "1 entry" if a.nnz == 1 else f"{a.nnz} entries"
    if not hasattr(values, "dtype"):
        # A library that maps over trees may put anything in the place of the values.
        return f"<CsrTensor {dims(a.shape)}, {entries}, holding {values!r}>"
    shape = dims((*values.shape[:-1], *a.shape))
    dtype = a.context.dtype_name(values)
    return f"<CsrTensor {shape}, {entries}, {dtype}, {a.context.backend.name} on {a.device}>"
