"""The Kronecker product.

Row `(i, k)` of it is row `k` of the right factor, once for each entry in row `i` of the left. So it is two selections
of rows: each of the left's once for each `k`, and then one of the right's for each entry of that.
"""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

from ..._contract.aliases import Array, Device, DType, Operation
from ..._contract.dtypes import index_dtype
from ..._contract.shapes import as_shape, broadcast
from ..._pattern.pattern import Parts, Pattern, from_indices
from ..._pattern.plans import entry_rows, index_arrays, row_counts
from ..._primitives.movement import take_entries
from ..._validate.options import check_format
from .. import masks
from ..selecting.subsets import Subset, carried, finished, take_rows
from ..tensor import B as Backend
from ..tensor import CsrTensor, assemble
from .blocks import as_blocks


class _Plan(NamedTuple):
    pattern: Pattern
    outer: Subset
    """The left factor's rows, repeated."""
    inner: Subset
    """A row of the right factor for each entry of `outer`. Its entries are the product's."""
    owners: Array
    """The entry of `outer` that each entry of the product has as its factor."""


def _plan(
    left: Pattern, left_values: Array | None, right: Pattern, right_values: Array | None, value_bytes: int
) -> _Plan:
    context, xp, index = left.context, left.context.xp, left.index
    shape = as_shape("kron", (left.shape[0] * right.shape[0], left.shape[1] * right.shape[1]))
    count = left.nnz * right.nnz
    index.require_countable("kron", max(*shape, count))
    needed = 32 * shape[0] + (24 + 2 * value_bytes) * count
    context.require_memory("kron", f"a product of {count} entries in {shape[0]} rows", needed, left.device)

    # Without the right's empty rows, nothing here is longer than the result.
    is_filled = row_counts(right) > 0
    filled = index.wide(xp.nonzero(is_filled)[0])
    outer = take_rows(left, left_values, xp.repeat(index.count_up(left.shape[0], filled), filled.shape[0]))
    outer_indptr, outer_columns = outer.pattern.cached(index_arrays)
    right_rows = xp.repeat(xp.tile(filled, (left.shape[0],)), index.lengths(outer_indptr))
    inner = take_rows(right, right_values, right_rows)
    inner_indptr, inner_columns = inner.pattern.cached(index_arrays)

    dtype, owners = index_dtype(xp, shape, count), inner.pattern.cached(entry_rows)
    corners = xp.astype(outer_columns, dtype, copy=False) * right.shape[1]
    columns = xp.take(corners, owners) + xp.astype(inner_columns, dtype, copy=False)
    indptr = xp.take(inner_indptr, outer_indptr)
    if filled.shape[0] < right.shape[0]:
        indptr = xp.take(indptr, index.offsets(xp.tile(is_filled, (left.shape[0],))))
    return _Plan(from_indices(context, indptr, columns, shape), outer, inner, owners)


def kron(
    A: Any,
    B: Any,
    format: str | None = None,
    *,
    backend: Backend | str | None = None,
    device: Device = None,
    dtype: DType = None,
    operation: Operation = "none",
) -> CsrTensor[Backend]:
    """Return the Kronecker product, with an entry for each pair of entries.

    A factor is a tensor, a dense matrix or a SciPy matrix. The keywords are those of the `CsrTensor` constructors, and
    by default follow the first tensor.

    Examples
    --------
    >>> sc.kron(sc.diag([1.0, 10.0]), [[2, 3]]).toarray()
    array([[ 2.,  3.,  0.,  0.],
           [ 0.,  0., 20., 30.]])
    """
    check_format("kron", format)
    inputs, factors = as_blocks("kron", [A, B], backend, device, dtype, operation)
    return assemble(inputs.finish(masks.combined(_product, *factors)))


def _product(left: Pattern, left_values: Array, right: Pattern, right_values: Array) -> Parts:
    context = left.context
    batch = broadcast("kron", left_values.shape[:-1], right_values.shape[:-1])
    left_values, right_values = context.promote("kron", left_values, right_values)
    value_bytes = math.prod(batch) * context.item_size(left_values)
    plan = context.eagerly(_plan, left, carried(left, left_values), right, carried(right, right_values), value_bytes)
    outer, factors = finished(plan.outer, left, left_values)
    factors = context.call(take_entries, factors, plan.owners, outer.nnz)
    values = context.beside(operator.mul, factors, finished(plan.inner, right, right_values)[1])
    return plan.pattern, values
