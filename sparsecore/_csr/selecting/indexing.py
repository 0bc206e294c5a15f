"""`A[...]`: a submatrix, or the elements in some cells."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..._contract.aliases import Array
from ..._contract.errors import SparseIndexError
from ..._pattern.pattern import Parts, Pattern
from ..._primitives.cells import cells
from .. import masks
from .comparison import nonzero
from .index_keys import Subscript, parse
from .subsets import Subset, carried, finished, take_columns, take_rows


def _submatrix(a: Pattern, values: Array | None, rows: Subscript, columns: Subscript) -> Subset:
    axes = [range(key, key + 1) if isinstance(key, int) else key for key in (rows, columns)]
    if any(not isinstance(key, range) and key.ndim != 1 for key in axes):
        raise SparseIndexError("An index array must be 1-D, unless both indices are arrays.")
    all_rows, all_columns = (isinstance(axes[at], range) and axes[at] == range(a.shape[at]) for at in (0, 1))
    if all_columns:
        return take_rows(a, values, axes[0])
    if all_rows:
        return take_columns(a, values, axes[1])
    # Rows first, so that the cost follows their entries and not the whole matrix.
    strip, moved = take_rows(a, values, axes[0])
    if values is not None:
        return take_columns(strip, moved, axes[1])
    block, sources = take_columns(strip, None, axes[1])
    return Subset(block, a.context.xp.take(moved, sources))


class _Cells(NamedTuple):
    """The cells of a dense result of `shape`, flattened."""

    rows: Array
    columns: Array
    shape: tuple[int, ...]


def _cells(a: Pattern, rows: Subscript, columns: Subscript) -> _Cells:
    xp = a.context.xp
    if isinstance(rows, int) and isinstance(columns, int):
        cell = xp.asarray([rows, columns], dtype=xp.int64, device=a.device)
        return _Cells(cell[:1], cell[1:], ())
    keys: list[Array] = [rows, columns]
    try:
        shape = np.broadcast_shapes(keys[0].shape, keys[1].shape)
    except ValueError:
        raise SparseIndexError(
            f"Two index arrays select pointwise, but shapes {tuple(keys[0].shape)} and {tuple(keys[1].shape)} do not "
            "broadcast. For a submatrix, use A[rows][:, cols]."
        ) from None
    fix = "Two index arrays select pointwise, into a dense array. For the sparse submatrix, use A[i][:, j]."
    a.context.require_memory("A[...]", f"a selection of shape {shape}", 48 * math.prod(shape), a.device, fix)
    rows, columns = (xp.reshape(key if key.shape == shape else xp.broadcast_to(key, shape), (-1,)) for key in keys)
    return _Cells(rows, columns, shape)


def _is_outer(rows: Array, columns: Array) -> bool:
    """Tell whether a column of rows meets a row of columns, as from `np.ix_`."""
    return bool(rows.ndim == 2 and rows.shape[1] == 1 and tuple(columns.shape[:-1]) in ((), (1,)))


def _plan(a: Pattern, values: Array | None, key: Any) -> Subset | _Cells:
    rows, columns = parse(a, key)
    if isinstance(rows, range) or isinstance(columns, range) or isinstance(rows, int) != isinstance(columns, int):
        return _submatrix(a, values, rows, columns)
    if not isinstance(rows, int) and _is_outer(rows, columns):
        return _submatrix(a, values, *(a.context.xp.reshape(key, (-1,)) for key in (rows, columns)))
    return _cells(a, rows, columns)


def under_mask(a: Pattern, values: Array, mask: Pattern, marks: Array) -> Array:
    """Return the elements in the cells where a mask holds, row by row."""
    a.check_compatible("A[M]", mask)
    shape = (*marks.shape[:-1], *mask.shape)
    if not masks.is_mask(mask, marks) or shape != a.shape:
        raise SparseIndexError(
            f"A sparse index must be a mask of A's shape, {a.shape}, such as A > 0; got {marks.dtype} of shape "
            f"{shape}. To select rows or columns by a sparse line, index with M.toarray().ravel()."
        )
    return index(a, values, nonzero(*masks.as_ones(mask, marks)))


def index(a: Pattern, values: Array, key: Any) -> Parts | Array:
    """Return the parts of a submatrix, or a dense array for two integers or two arrays."""
    context = a.context
    plan = context.eagerly(_plan, a, carried(a, values), key)
    if isinstance(plan, Subset):
        return finished(plan, a, values)
    sums = context.call(cells, values, a, plan.rows, plan.columns)
    return context.xp.reshape(sums, plan.shape) if plan.shape else sums[0]
